"""Every timeout and retry limit of a connection to a board."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timeouts:
    """Timeouts in seconds. A tuple has one timeout per transmission, so it limits retries too."""

    write_s: float = 10
    # For a native USB port to reappear after a hard reset.
    reconnect_s: float = 5
    # For the raw REPL after Ctrl-C. Opening a port may reset an ESP32, which then ignores Ctrl-C.
    interrupt_s: tuple[float, ...] = (0.2, 0.3, 0.5, 1, 1, 2, 2, 3)
    # For the REPL to acknowledge a control character or a started function.
    control_s: tuple[float, ...] = (1, 2, 4)
    # For boot.py to finish, which may include joining a network.
    boot_s: tuple[float, ...] = (1, 2, 4, 8)
    # For a remote procedure call, such as hashing or loading a large model.
    call_s: tuple[float, ...] = (0.5, 1, 2, 4, 8, 15, 30)
    # For the reply to one protocol frame. A late reply to an earlier copy is accepted.
    frame_s: tuple[float, ...] = (0.25, 0.5, 1, 2, 4, 8)
    # After `frame_s`, for the reply to a save, which writes the whole model to flash twice.
    save_s: tuple[float, ...] = (15, 30, 60, 120)
    # For the acknowledgment of one chunk of a file, which may include a flash erase.
    chunk_s: tuple[float, ...] = (0.5, 1, 2, 4, 8)
    # How often an operation runs in total, with a soft reset before each repetition.
    attempt_count: int = 4


DEFAULT_TIMEOUTS = Timeouts()
