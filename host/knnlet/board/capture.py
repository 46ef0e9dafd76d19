"""Reading the samples that a board prints. Nothing is written to the port."""

import contextlib
import math
import time
from collections.abc import Iterator

from knnlet.board.ports import open_port, require_persistent_port
from knnlet.board.transport.serial_port import SerialPort
from knnlet.board.transport.usb import find_usb_port
from knnlet.errors import BoardError
from knnlet.messages import format_count, quote_text
from knnlet.tables.printed_lines import parse_line
from knnlet.tables.printed_stream import PrintedSample, SampleExtractor

DRAIN_DURATION_S = 0.5

_LINE_END_PATTERN = rb"[\r\n]"


class SampleReader:
    """Extracts samples from a board's output, with a timeout of `timeout_s` per sample."""

    def __init__(self, serial_port: SerialPort, timeout_s: float, expected_count: int) -> None:
        """`expected_count` is the number of readings per sample, or 0 if it is unknown."""
        self.stop_time_s = math.inf  # the time.monotonic() at which `read_samples` returns
        self._extractor = SampleExtractor(expected_count)
        self._received_line_count = 0
        self._serial_port = serial_port
        self._timeout_s = timeout_s
        self._deadline = 0.0
        self._last_line = ""
        self._last_line_end = b""

    @property
    def skipped_line_count(self) -> int:
        return self._received_line_count - self._extractor.used_line_count

    @property
    def damaged_line_count(self) -> int:
        return self._extractor.damaged_line_count

    def read_samples(self) -> Iterator[PrintedSample]:
        """Yield samples as they arrive. If their format changes, the caller rejects them."""
        self._discard_stale_input()
        max_candidate_count = 0
        while (line := self._read_line()) is not None:
            samples = self._extractor.add_line(line, time.monotonic())
            # While the format is unconfirmed, allow a slow board the timeout for each sample.
            if samples or self._extractor.candidate_count > max_candidate_count:
                max_candidate_count = self._extractor.candidate_count
                self._restart_timeout()
            yield from samples

    def _discard_stale_input(self) -> None:
        # MicroPython's USB port buffers output while it is closed, and sends it once it is opened.
        # Those readings predate this capture, and may belong to the previous class.
        if find_usb_port(self._serial_port.url):
            deadline = time.monotonic() + DRAIN_DURATION_S
            while (remaining_s := deadline - time.monotonic()) > 0:
                line = self._serial_port.read_until(_LINE_END_PATTERN, remaining_s)
                self._extractor.add_stale_line(self._record_line(line))
        self._restart_timeout()
        self._extractor.add_stale_line(self._read_line() or "")  # it may be truncated
        self._restart_timeout()

    def _read_line(self) -> str | None:
        """Return the next line, stripped, or None at `stop_time_s`."""
        while (remaining_s := min(self._deadline, self.stop_time_s) - time.monotonic()) > 0:
            line = self._serial_port.read_until(_LINE_END_PATTERN, remaining_s)
            is_rest_of_line_end = self._last_line_end == b"\r" and line in (b"\r", b"\n")
            self._last_line_end = line[-1:]
            if line and not is_rest_of_line_end:
                return self._record_line(line)
        if self.stop_time_s <= self._deadline:
            return None
        raise BoardError(self._format_timeout_message())

    def _record_line(self, line: bytes) -> str:
        """Return `line` decoded and stripped. If it is not empty, count it and store it."""
        if text := line.decode(errors="replace").strip():
            self._received_line_count += 1
            self._last_line = text
        return text

    def _restart_timeout(self) -> None:
        self._deadline = time.monotonic() + self._timeout_s
        self._last_line = ""

    def _format_timeout_message(self) -> str:
        url = self._serial_port.url
        prefix = f"timed out after {self._timeout_s:g} s waiting for a row from {url}"
        if (record := parse_line(self._last_line)) and (readings := record.readings):
            return (
                f"{prefix}; the last line had {format_count(len(readings), 'number')}. "
                "Print every sample alike, with the same number of readings."
            )
        if self._last_line:
            return (
                f"{prefix}; the last line was {quote_text(self._last_line)}. "
                "Run a program on the board that prints numbers, such as print(x, y, z)."
            )
        return (
            f"{prefix}. Run a program on the board that prints one line per sample, "
            "or increase --wait."
        )


@contextlib.contextmanager
def open_sample_reader(
    port: str | None, timeout_s: float, expected_count: int
) -> Iterator[SampleReader]:
    """Open `port` without interrupting the board's program. See SampleReader."""
    with (
        open_port(require_persistent_port(port)) as url,
        contextlib.closing(SerialPort(url)) as serial_port,
    ):
        yield SampleReader(serial_port, timeout_s, expected_count)
