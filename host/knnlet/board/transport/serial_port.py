"""Byte I/O on a serial port."""

import contextlib
import re
import time
from collections.abc import Iterator

import serial

from knnlet.board.transport.control_lines import close_serial, open_serial
from knnlet.board.transport.diagnosis import diagnose_open_failure
from knnlet.board.transport.timeouts import DEFAULT_TIMEOUTS, Timeouts
from knnlet.board.transport.usb import find_usb_port, list_usb_ports
from knnlet.errors import BoardError

_BAUD_RATE = 115200
_POLL_INTERVAL_S = 0.02
_MAX_BUFFERED_BYTES = 1 << 20
_RECENT_INPUT_BYTES = 2048


class LinkError(BoardError):
    """A transient failure: the operation may succeed after a soft reset."""


class SerialPort:
    """An open port. Every read and write has a timeout, and every failure is a BoardError."""

    def __init__(self, url: str, timeouts: Timeouts | None = None) -> None:
        self.timeouts = timeouts or DEFAULT_TIMEOUTS
        self.recent_input = b""  # for diagnosing a device that shows no prompt
        self._buffer = b""
        self._usb_port = find_usb_port(url)
        self._open_url(url)

    def write(self, content: bytes) -> None:
        with self._translate_errors():
            self._serial.write(content)

    def read_until(self, pattern: bytes, timeout_s: float) -> bytes:
        """Consume the input through the first match of the regular expression `pattern`.

        After `timeout_s` without a match, return b"" and keep the input buffered.
        """
        deadline = time.monotonic() + timeout_s
        while not (match := re.search(pattern, self._buffer)):
            if time.monotonic() >= deadline:
                return b""
            with self._translate_errors():
                received = self._serial.read(self._serial.in_waiting or 1)
            self._buffer = (self._buffer + received)[-_MAX_BUFFERED_BYTES:]
            self.recent_input = (self.recent_input + received)[-_RECENT_INPUT_BYTES:]
        consumed, self._buffer = self._buffer[: match.end()], self._buffer[match.end() :]
        return consumed

    def discard_input(self) -> None:
        self._buffer = b""

    def close(self) -> None:
        close_serial(self._serial)

    def _open_url(self, url: str) -> None:
        is_rfc2217 = url.lower().startswith("rfc2217://")  # it rejects a write timeout
        try:
            connection = serial.serial_for_url(
                url,
                _BAUD_RATE,
                timeout=_POLL_INTERVAL_S,
                write_timeout=None if is_rfc2217 else self.timeouts.write_s,
                exclusive=True,
                do_not_open=True,
            )
            open_serial(connection, self._usb_port)
        except (OSError, ValueError) as error:
            raise BoardError(f"cannot open {url}: {diagnose_open_failure(error)}") from None
        self.url, self._serial = url, connection

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        disconnect_message = (
            f"lost the link to {self.url}. Check the cable, close other programs that use the "
            "port, and try again."
        )
        if not self._serial.is_open:
            raise BoardError(disconnect_message)
        try:
            yield
        except serial.SerialTimeoutException:
            raise BoardError(
                f"a write to {self.url} timed out after {self.timeouts.write_s:g} s. "
                "Reset the board and try again."
            ) from None
        except OSError:
            self.close()
            raise (LinkError if self._reopen_port() else BoardError)(disconnect_message) from None

    def _reopen_port(self) -> bool:
        """Reopen a native USB port after a hard reset, which may change its device name."""
        if not (self._usb_port and self._usb_port.serial_number):
            return False
        # Some USB-to-serial chips share one serial number, so the location must match too.
        expected = self._usb_port.serial_number, self._usb_port.location
        deadline = time.monotonic() + self.timeouts.reconnect_s
        while time.monotonic() < deadline:
            time.sleep(0.1)
            for port in list_usb_ports():
                if (port.serial_number, port.location) == expected:
                    with contextlib.suppress(BoardError):
                        self._open_url(port.device)
                        return True
        return False
