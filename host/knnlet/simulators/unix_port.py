"""MicroPython's unix port behind a pseudo-terminal, with a board's boot and reset behavior."""

import contextlib
import os
import re
import select
import subprocess
import termios
import threading
import time
import tty
from pathlib import Path

from knnlet.firmware import SOURCE_DIR

# The shell is a session leader, so the terminal that it opens becomes its controlling terminal.
# That turns Ctrl-C into SIGINT, and sends MicroPython SIGHUP even if knnlet is killed.
_EXEC_ON_TERMINAL = 'trap "" INT; exec "$@" <>"$0" >&0 2>&0'
_RAW_SOFT_RESET_REPLY = b"OK\r\n"  # the raw REPL's last output before a soft reset
_POLL_INTERVAL_S = 0.01
_WRITE_TIMEOUT_S = 0.5
_BOOT_TIMEOUT_S = 1
_INTERRUPT = b"\x03"


class UnixBoard:
    """A context manager that runs the executable `micropython` with `root` as its filesystem.

    Inside the context, `url` is the board's serial port. A thread relays bytes between that port
    and MicroPython's own terminal. A soft reset exits the unix port, so the thread restarts it.
    """

    def __init__(self, micropython: Path, root: Path, heap_bytes: int = 32 << 20) -> None:
        boot_script = SOURCE_DIR / "scripts" / "unix_boot.py"
        self._command = [str(micropython), "-X", f"heapsize={heap_bytes}", "-i", str(boot_script)]
        self.root = root

    def __enter__(self) -> UnixBoard:
        self._port_master, self._port_slave = os.openpty()
        tty.setraw(self._port_slave)
        os.set_blocking(self._port_master, False)
        self.url = os.ttyname(self._port_slave)
        self._stop_event = threading.Event()
        self._boot(raw_repl=False)
        self._thread = threading.Thread(target=self._relay_bytes, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._stop_process()
        os.close(self._port_master)
        os.close(self._port_slave)

    def _boot(self, raw_repl: bool) -> None:
        """Start MicroPython on a new terminal. With `raw_repl`, skip main.py, as a board does."""
        self._console_master, self._console_slave = os.openpty()
        tty.setraw(self._console_slave)  # cooked mode would double the REPL's carriage returns
        attributes = termios.tcgetattr(self._console_slave)
        attributes[tty.LFLAG] |= termios.ISIG | termios.NOFLSH
        disabled = bytes([os.fpathconf(self._console_slave, "PC_VDISABLE")])
        for control_index in (termios.VQUIT, termios.VSUSP):
            attributes[tty.CC][control_index] = disabled
        termios.tcsetattr(self._console_slave, termios.TCSANOW, attributes)
        os.set_blocking(self._console_master, False)
        script_names = ["boot.py"] if raw_repl else ["boot.py", "main.py"]
        terminal_path = os.ttyname(self._console_slave)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _EXEC_ON_TERMINAL, terminal_path, *self._command, *script_names],
            cwd=self.root,
            env={},  # no HOME, so no history file and none of the user's modules
            start_new_session=True,
        )
        self._pending_input = b"\x01" if raw_repl else b""
        self._last_output = b""
        self._boot_deadline = time.monotonic() + _BOOT_TIMEOUT_S

    def _is_booting(self) -> bool:
        """Return whether the process has yet to block for the first time. Only Linux tells."""
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self._process.pid}/status").read_text()
            if time.monotonic() < self._boot_deadline and re.search(r"State:\s+[RD]", status):
                return True
        self._boot_deadline = 0
        return False

    def _stop_process(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._console_master)
        os.close(self._console_slave)

    def _relay_bytes(self) -> None:
        defers_input = False
        while not self._stop_event.is_set():
            has_exited = self._process.poll() is not None
            writers = [self._console_master] if self._pending_input and not defers_input else []
            readers = [self._port_master, self._console_master]
            readable = select.select(readers, writers, [], _POLL_INTERVAL_S)[0]
            if self._console_master in readable and (output := self._read_console()):
                self._send_to_host(output)
            elif has_exited:
                self._stop_process()
                self._boot(raw_repl=self._last_output == _RAW_SOFT_RESET_REPLY)
                self._send_to_host(b"MPY: soft reboot\r\n")
            if self._port_master in readable:
                self._pending_input += os.read(self._port_master, 4096)
            # The unix port raises KeyboardInterrupt from its signal handler, and deadlocks if that
            # happens during a garbage collection, where a boot spends much of its time.
            defers_input = _INTERRUPT in self._pending_input and self._is_booting()
            if defers_input:  # Ctrl-C discards the input before it
                self._pending_input = self._pending_input[self._pending_input.rfind(_INTERRUPT) :]
            with contextlib.suppress(OSError):  # the terminal's buffer is full, or it closed
                if self._pending_input and not defers_input:
                    written_count = os.write(self._console_master, self._pending_input)
                    self._pending_input = self._pending_input[written_count:]

    def _read_console(self) -> bytes:
        try:
            return os.read(self._console_master, 4096)
        except OSError:
            return b""

    def _send_to_host(self, output: bytes) -> None:
        """Write `output` to the serial port, translating each bare LF to CRLF."""
        previous_byte = self._last_output[-1:]
        translated = re.sub(rb"(?<=[^\r])\n", b"\r\n", previous_byte + output)[len(previous_byte) :]
        self._last_output = (self._last_output + output)[-len(_RAW_SOFT_RESET_REPLY) :]
        # Like a board's USB port, discard the output if the host stops reading.
        while translated and select.select([], [self._port_master], [], _WRITE_TIMEOUT_S)[1]:
            with contextlib.suppress(BlockingIOError):
                translated = translated[os.write(self._port_master, translated) :]
