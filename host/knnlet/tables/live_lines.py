"""Reading the lines of a live stream: enough to detect its format, then each batch on arrival."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO

from knnlet.messages import quote_text
from knnlet.tables.arff import is_arff
from knnlet.tables.pipe import LineDecoder, PipeReader
from knnlet.tables.printed_lines import Record, parse_line, strip_log_markup
from knnlet.tables.printed_samples import get_shape, is_message
from knnlet.tables.printed_table import count_readings, is_sentence, parse_header

START_TIMEOUT_S = 0.05  # a pause that distinguishes a live stream from a piped file

_HEAD_TIMEOUT_S = 1  # for more rows, if the first ones have a tag or extra columns
_MAX_HEAD_LINES = 200
_MIN_WORDY_SAMPLES = 5  # lines of one shape, to accept them although they resemble a message
_CLOCK_ROW_COUNT = 12  # to recognize an unnamed clock or counter by its values
_MIN_CLOCK_VALUE = 1000  # for a single row to suggest a clock


class LiveLineReader:
    """Decodes `pipe` to lines. `content` is what has been read from it so far."""

    def __init__(self, pipe: PipeReader, codec: str, content: bytes) -> None:
        self._pipe = pipe
        self._decoder = LineDecoder(codec)
        self.notes: list[str] = []
        self._may_be_truncated = pipe.may_start_within_line
        self._head_lines = self._decode_lines(content)

    def read_head_lines(self, feature_count: int, copy: IO[bytes]) -> list[str] | None:
        """Return the lines that determine the format, or None once `copy` holds all the input."""
        lines, deadline = self._head_lines, None
        while not self._pipe.is_finished:
            if not is_arff(lines):
                data_lines = _remove_messages(lines, feature_count)
                reading_count = count_readings(data_lines, feature_count)
                is_unconfirmed = reading_count == feature_count and _has_single_tag(data_lines)
                if len(lines) >= _MAX_HEAD_LINES or (
                    reading_count == feature_count and not is_unconfirmed
                ):
                    return self._finish_head_lines(lines, data_lines)
                has_extra_readings = reading_count > feature_count
                if has_extra_readings and _may_have_unnamed_clock(lines, reading_count):
                    deadline = None
                elif (
                    has_extra_readings or is_unconfirmed or re.match(r"\W*\d", "".join(lines[-1:]))
                ):
                    deadline = deadline or time.monotonic() + _HEAD_TIMEOUT_S
                    if time.monotonic() >= deadline:
                        return self._finish_head_lines(lines, data_lines)
                else:  # a header or boot messages so far
                    deadline = None
            batch = self._pipe.read_batch(deadline and max(deadline - time.monotonic(), 0))
            copy.write(batch)
            lines += self._decode_lines(batch)
        return None

    def read_batches(self) -> Iterator[list[str]]:
        """Yield the lines that follow the head lines, as they arrive."""
        while not self._pipe.is_finished:
            yield self._complete_quoted_cell(self._decode_lines(self._pipe.read_batch()))

    def _finish_head_lines(self, lines: list[str], data_lines: list[str]) -> list[str]:
        """Return `lines` without the messages before the first of `data_lines` that has values."""
        start = next((index for index, line in enumerate(data_lines) if parse_line(line)), 0)
        pairs = zip(lines[:start], data_lines, strict=False)
        if messages := [line.strip() for line, data_line in pairs if line != data_line]:
            self.notes.append(f"Skipped the startup message {quote_text(messages[0])}.")
        return self._complete_quoted_cell(data_lines[:start] + lines[start:])

    def _complete_quoted_cell(self, lines: list[str]) -> list[str]:
        """Extend `lines` while they end within a multi-line cell and the pipe has more input."""
        deadline = time.monotonic() + _HEAD_TIMEOUT_S
        while "".join(lines).count('"') % 2 and not self._pipe.is_finished:
            lines += self._decode_lines(self._pipe.read_batch(START_TIMEOUT_S))
            if time.monotonic() >= deadline:
                break
        return lines

    def _decode_lines(self, batch: bytes) -> list[str]:
        lines = self._decoder.decode_lines(batch, self._pipe.is_finished)
        if lines and self._may_be_truncated:
            self._may_be_truncated = False
            if parse_line(lines[0]):  # a header is kept
                lines[0] = "\n"
                self.notes.append("Skipped the port's first line, which may be truncated.")
        return list(map(strip_log_markup, lines))


def _remove_messages(lines: list[str], feature_count: int) -> list[str]:
    """Return the head of `lines`, with those like `Starting in 3` empty unless their shape recurs.

    `Offsets: 10 20` is a message too, once a line with `feature_count` readings and no tag follows.
    """
    pairs = [(line, parse_line(line)) for line in lines[:_MAX_HEAD_LINES]]
    records = [record for _, record in pairs if record]
    shape_counts = Counter(map(get_shape, records))
    has_untagged_samples = any(
        not record.tag and len(record.readings) >= feature_count and not is_message(record)
        for record in records[-1:]
    )

    def is_skipped(record: Record) -> bool:
        return shape_counts[get_shape(record)] < _MIN_WORDY_SAMPLES and (
            is_message(record) or is_sentence(record) or bool(record.tag and has_untagged_samples)
        )

    return ["\n" if record and is_skipped(record) else line for line, record in pairs]


def _has_single_tag(lines: list[str]) -> bool:
    """Return whether the readings in `lines` have a tag that has not recurred, like a message."""
    tags = [record.tag for record in map(parse_line, lines) if record]
    return all(tags) and len(set(tags)) == len(tags)


def _may_have_unnamed_clock(lines: Sequence[str], reading_count: int) -> bool:
    """Return whether the first reading rises, in too few `lines` to confirm that it is a clock."""
    records = [record for record in map(parse_line, lines) if record]
    fields = [record.readings[0] for record in records if len(record.readings) == reading_count]
    values = [float(field.value) for field in fields if field.value and not field.name]
    if any(parse_header(line, reading_count) for line in lines):
        return False
    if len(values) == 1:
        return values[0] >= _MIN_CLOCK_VALUE
    return 1 < len(values) < _CLOCK_ROW_COUNT and all(a < b for a, b in pairwise(values))
