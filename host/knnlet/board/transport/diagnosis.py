"""Error messages with the cause and the remedy for a board that cannot be reached."""

import errno

from knnlet.board.transport.usb import find_usb_port, has_board_in_bootsel, is_micropython_port

INSTALL_HINT = "Install MicroPython 1.29 from micropython.org/download."
_BOOTSEL_MESSAGE = (
    "a board is in BOOTSEL mode, where it has no serial port. Reconnect it without holding "
    "the button, or copy MicroPython's .uf2 from micropython.org/download to its drive."
)
_CIRCUITPYTHON_BANNERS = (b"CircuitPython", b"Press any key to enter the REPL")


def diagnose_missing_port() -> str:
    """Return the message for a host with no USB serial port."""
    if has_board_in_bootsel():
        return _BOOTSEL_MESSAGE
    return (
        "no USB serial port was found. Connect a MicroPython board with a data cable, "
        "name its port with -p, or try `-p virtual`."
    )


def diagnose_open_failure(error: Exception) -> str:
    """Return the cause of, and the remedy for, pyserial's `error` from opening a port."""
    code = getattr(error, "errno", None)
    # On Windows pyserial sets no errno, and "access denied" means that the port is in use.
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return "the port is busy. Close the program that has it open, such as Thonny."
    if code == errno.EACCES:
        return "permission denied. Join the port's group (often dialout) and log in again."
    if code == errno.ENOENT or "FileNotFoundError" in str(error):
        if has_board_in_bootsel():
            return _BOOTSEL_MESSAGE
        return "no such port. Connect the board; `knnlet boards` lists the ports."
    return f"{str(error).rstrip('.')}. `knnlet boards` lists the ports."


def diagnose_missing_prompt(url: str, recent_input: bytes, had_prompt: bool) -> str:
    """Return why `url` shows no raw REPL prompt, judging by the `recent_input` from it."""
    if had_prompt or b"raw REPL" in recent_input:
        return f"the board on {url} stopped responding. Check its cable and power, and reset it."
    if any(banner in recent_input for banner in _CIRCUITPYTHON_BANNERS):
        return f"the board on {url} runs CircuitPython, which has no viper. {INSTALL_HINT}"
    if b"waiting for download" in recent_input:
        return f"the board on {url} is in its bootloader. Reset it without holding BOOT."
    if b"invalid header" in recent_input:  # printed by an ESP32's ROM when its flash is erased
        return f"the board on {url} has no firmware. {INSTALL_HINT}"
    port = find_usb_port(url)
    has_banner = b"MicroPython" in recent_input or b"MPY:" in recent_input
    if has_banner or (port and is_micropython_port(port)):
        return (
            f"the program on {url} does not stop for Ctrl-C. Reset the board and retry "
            "immediately, then make its main.py re-raise KeyboardInterrupt."
        )
    if text := recent_input.decode("ascii", "ignore").strip():
        return (
            f"{url} prints {text.splitlines()[-1][-40:]!r} but no MicroPython prompt. If that is "
            f"your main.py, make it re-raise KeyboardInterrupt. Otherwise: {INSTALL_HINT}"
        )
    return f"{url} sends no data. Check that it is the board's port, and that it runs MicroPython."
