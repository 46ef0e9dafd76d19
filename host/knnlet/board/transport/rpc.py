"""Remote procedure calls over a link that may drop, corrupt or duplicate data.

The raw REPL has no error detection, so each request and reply carries a CRC-32. A request may
execute twice, and must be idempotent.
"""

import ast
import base64
import contextlib
import random
import re
import threading
import time
import warnings
import zlib
from typing import Any

from knnlet.board.transport.diagnosis import INSTALL_HINT
from knnlet.board.transport.repl import END, ENTER_RAW, RAW_BANNER, SOFT_REBOOT, ProgramError, Repl
from knnlet.errors import BoardError
from knnlet.firmware import minify_script
from knnlet_device.protocol import MAX_LINE_BYTES

_MAX_TRANSMISSIONS = 6
_MAX_PINGS_BEFORE_OK = 3  # a board that has not acknowledged the request is not executing it
_PROMPT = END + b">"
_SCRIPT_WINDOW_BITS = 11
_WARNINGS_LOCK = threading.Lock()  # catch_warnings changes the state of every thread
_RUN_COMPRESSED_SCRIPT = (
    "exec(__import__('deflate').DeflateIO(__import__('io').BytesIO("
    "__import__('binascii').a2b_base64(%a))).read(),globals())"
)


class RpcClient:
    """Calls the functions of the firmware's scripts, and sends each script on its first use.

    Reset the board through `reset`, which tracks that its variables are gone.
    """

    def __init__(self, repl: Repl) -> None:
        self.repl = repl
        self.running_function: str | None = None  # started by `start_function`
        self._defined_scripts: set[str] = set()
        self._has_handler = False

    def reset(self) -> None:
        """Soft-reset the board."""
        self._clear_state()
        self.repl.reset()

    def interrupt(self) -> None:
        """Stop any code on the board without a reset, and assume that no script is defined."""
        self._clear_state()
        self.repl.interrupt()

    def clear_heap(self) -> None:
        """Soft-reset the board, unless no script has run since the last reset."""
        if self._defined_scripts:
            self.reset()

    def call(self, script_name: str, function: str, *arguments: object) -> Any:
        """Return the result of `function(*arguments)`, defined in scripts/`script_name`.py."""
        self._define_script(script_name)
        return self.eval(f"{function}(*{arguments!a})")

    def eval(self, expression: str) -> Any:
        """Return the value of the ASCII `expression`, whose repr must be a literal."""
        self._stop_function()
        code = _add_nonce(expression)
        request = _format_request(code)
        if len(request) > MAX_LINE_BYTES:
            self._upload_code(code)
            request = b"_rpc(_knnlet['_code'],%d)" % zlib.crc32(code) + END
        return self._send_request(request, zlib.crc32(code))

    def start_function(self, script_name: str, function: str) -> None:
        """Start a `function` that uses the link until the next call interrupts it.

        This request has no CRC, so the function takes no arguments.
        """
        self._define_script(script_name)
        self._stop_function()
        for timeout_s in self.repl.timeouts.control_s:
            marker = random.getrandbits(28)
            self.repl.write(f"print({marker});_knnlet[{function!a}]()".encode() + END)
            if self.repl.port.read_until(b"%d\r\n" % marker, timeout_s):
                self.running_function = function
                return
            self.repl.interrupt()
        raise self.repl.make_link_error()

    def _clear_state(self) -> None:
        self.running_function, self._has_handler = None, False
        self._defined_scripts.clear()

    def _stop_function(self) -> None:
        if self.running_function:
            self.repl.interrupt()
            self.running_function = None

    def _define_script(self, script_name: str) -> None:
        if script_name not in self._defined_scripts:
            compressed = zlib.compress(minify_script(script_name).encode(), 9, _SCRIPT_WINDOW_BITS)
            self.eval(_RUN_COMPRESSED_SCRIPT % base64.b64encode(compressed).decode())
            self._defined_scripts.add(script_name)

    def _upload_code(self, code: bytes) -> None:
        """Assemble `code` in the board's variable `_code`, one line at a time."""
        start = 0
        while start < len(code):
            prefix = f"_code[:{start}]+" if start else ""
            for end in range(start + MAX_LINE_BYTES, start, -4):
                step = _add_nonce(f"globals().update(_code={prefix}{code[start:end]!r})")
                if len(_format_request(step)) <= MAX_LINE_BYTES:
                    break
            self._send_request(_format_request(step), zlib.crc32(step))
            start = end

    def _send_request(self, request: bytes, crc: int) -> Any:
        import_error_count = 0
        for _ in range(_MAX_TRANSMISSIONS):
            if not self._has_handler:
                output = self._exchange_code(minify_script("rpc").encode() + END)
                import_error_count += b"ImportError" in output
            reply = parse_reply(self._exchange_code(request, crc), crc)
            self._has_handler = reply is not None
            if isinstance(reply, list):
                return reply[0]
            if reply is not None:
                raise ProgramError(reply.encode())
        if import_error_count == _MAX_TRANSMISSIONS:
            raise BoardError(f"the board's Python has no binascii.crc32. {INSTALL_HINT}")
        raise self.repl.make_link_error()

    def _exchange_code(self, request: bytes, crc: int | None = None) -> bytes:
        """Send `request`, and return the board's output until it has replied or is idle."""
        port = self.repl.port
        port.write(request)
        output = b""
        for ping_count, timeout_s in enumerate(self.repl.timeouts.call_s):
            if ping_count:  # a busy board responds later; an idle one discards a partial line
                port.write(ENTER_RAW)
            deadline = time.monotonic() + timeout_s
            while chunk := port.read_until(
                b"|".join([_PROMPT, RAW_BANNER, SOFT_REBOOT, b"OK"]), deadline - time.monotonic()
            ):
                output += chunk
                if chunk.endswith(SOFT_REBOOT):
                    raise self.repl.make_link_error()
                is_complete = crc is None or parse_reply(output, crc) is not None
                if chunk.endswith(_PROMPT) and is_complete:
                    return output
                if chunk.endswith(RAW_BANNER) and ping_count:
                    return output
            if ping_count >= _MAX_PINGS_BEFORE_OK and b"OK" not in output:
                break
        raise self.repl.make_link_error()


def parse_reply(output: bytes, crc: int) -> list[Any] | str | None:
    """Return [value], an exception's repr, or None if `output` has no valid reply for `crc`."""
    for checksum, quoted in re.findall(rb"@ (\d{1,10}) (b['\"][ -~]*)\r\n", output):
        with (
            contextlib.suppress(SyntaxError, ValueError),
            _WARNINGS_LOCK,
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # corruption can create an invalid escape sequence
            text = ast.literal_eval(quoted.decode())
            if isinstance(text, bytes) and zlib.crc32(text, crc) == int(checksum):
                return ast.literal_eval(text.decode(errors="replace"))
    return None


def _add_nonce(expression: str) -> bytes:
    """Make the CRC unique, so that a late reply cannot match a later, identical request."""
    return f"{expression}#{random.getrandbits(24):06x}".encode()


def _format_request(code: bytes) -> bytes:
    return b"_rpc(%a,%d)" % (code, zlib.crc32(code)) + END
