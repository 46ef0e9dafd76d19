"""A board's raw REPL: entering it, soft resets, and restarting the board's program."""

import ast
import contextlib
import time
from collections.abc import Iterator
from typing import Any, Self

from knnlet.board.transport.diagnosis import diagnose_missing_prompt
from knnlet.board.transport.serial_port import LinkError, SerialPort
from knnlet.board.transport.timeouts import Timeouts
from knnlet.errors import BoardError

ENTER_RAW, LEAVE_RAW, INTERRUPT, END = b"\x01", b"\x02", b"\x03", b"\x04"
RAW_BANNER = b"raw REPL; CTRL-B to exit\r\n>"
SOFT_REBOOT = b"soft reboot\r\n"
_INTERRUPTS_AT_CLOSE = 5  # fewer than at the start, so that an error is reported promptly


class ProgramError(LinkError):
    """Code on the board raised an exception; `reason` is the last line of its traceback."""

    def __init__(self, traceback: bytes) -> None:
        self.traceback = traceback.decode(errors="replace")
        last_line = self.traceback.strip().rpartition("\n")[2]
        self.reason = "".join(filter(str.isprintable, last_line)) or "the program ended"
        super().__init__(f"the board reported {self.reason}. Reset it and try again.")


class Repl:
    """The raw REPL on `url`. A `with` block starts with a soft reset and ends with `close`.

    `exec`, `eval`, `start` and `finish` assume a reliable link, as a simulated board has.
    `RpcClient` is for any link.
    """

    def __init__(self, url: str, timeouts: Timeouts | None = None) -> None:
        self.port = SerialPort(url, timeouts)
        self.timeouts = self.port.timeouts
        self.restarts_on_close = True
        self._has_stopped_program = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            self.reset()
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Restart the board's main.py if it was stopped, and close the port."""
        # The caller has either finished or has a more informative error.
        with contextlib.closing(self.port), contextlib.suppress(BoardError):
            if self._has_stopped_program and self.restarts_on_close:
                self._restart_program()

    def make_link_error(self) -> LinkError:
        return LinkError(
            f"the board on {self.port.url} keeps resetting or losing lines. "
            "Check its cable and its power."
        )

    def reset(self) -> None:
        """Stop the running code and soft-reset, which empties the heap and skips main.py."""
        for timeout_s in self.timeouts.control_s:
            self.interrupt()
            self.write(INTERRUPT + END)  # Ctrl-C discards stray input, which Ctrl-D would run
            if self.port.read_until(SOFT_REBOOT, timeout_s):
                break
        else:
            raise self.make_link_error()
        for timeout_s in self.timeouts.boot_s:
            if self.port.read_until(RAW_BANNER, timeout_s):
                return
            self.write(ENTER_RAW)  # requests the banner again, in case it was lost
        raise BoardError(
            f"the board on {self.port.url} shows no prompt {sum(self.timeouts.boot_s):g} s after a "
            "soft reset. Check its cable, that it runs MicroPython, and that its boot.py ends."
        )

    def interrupt(self, max_attempts: int | None = None) -> None:
        """Stop the running code and enter the raw REPL. The board's variables are kept."""
        self.port.discard_input()
        had_prompt, self._has_stopped_program = self._has_stopped_program, True
        for timeout_s in self.timeouts.interrupt_s[:max_attempts]:
            self.write(b"\r" + INTERRUPT)
            self.write(b"\r" + ENTER_RAW)
            if self.port.read_until(RAW_BANNER, timeout_s):
                return
        self._has_stopped_program = had_prompt
        raise BoardError(diagnose_missing_prompt(self.port.url, self.port.recent_input, had_prompt))

    def exec(self, code: str, timeout_s: float = 60) -> str:
        """Run `code` and return its output."""
        self.start(code)
        return self.finish(timeout_s)

    def eval(self, expression: str, timeout_s: float = 60) -> Any:
        """Return the value of `expression`, whose repr must be a literal."""
        # Printing a list streams its item's repr, where `repr` needs one block of RAM for it.
        return ast.literal_eval(self.exec(f"print([({expression})])", timeout_s).strip())[0]

    def start(self, code: str, timeout_s: float = 60) -> None:
        """Start `code` and leave it running."""
        self.write(code.encode() + END)
        self._read_before(b"OK", timeout_s)

    def finish(self, timeout_s: float = 60) -> str:
        """Wait for the running code to end, and return its unread output."""
        output = self._read_before(END, timeout_s)
        if traceback := self._read_before(END + b">", timeout_s):
            raise ProgramError(traceback)
        return output.decode(errors="replace").replace("\r\n", "\n")

    def write(self, content: bytes) -> None:
        """Send `content` to the running code."""
        self.port.write(content)

    def read_lines(self, timeout_s: float) -> Iterator[bytes]:
        """Yield the lines that the running code prints within `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        while line := self.port.read_until(b"[\n%b]" % END, deadline - time.monotonic()):
            if not line.endswith(END):
                yield line.strip(b"\r\n")
            # END without a following prompt is line noise.
            elif traceback := self.port.read_until(END + b">", self.timeouts.control_s[0]):
                raise ProgramError(traceback[:-2])

    def _read_before(self, terminator: bytes, timeout_s: float) -> bytes:
        if not (text := self.port.read_until(terminator, timeout_s)):
            raise self.make_link_error()
        return text.removesuffix(terminator)

    def _restart_program(self) -> None:
        for timeout_s in self.timeouts.control_s:
            self.interrupt(_INTERRUPTS_AT_CLOSE)
            self.write(b"\r" + LEAVE_RAW)
            if self.port.read_until(b">>> ", timeout_s):
                self.write(END)  # from the friendly REPL, a soft reset runs main.py
                if self.port.read_until(SOFT_REBOOT, timeout_s):
                    return
