"""Extracting samples from printed lines as they arrive, without seeing the whole log first."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from knnlet.tables.printed_lines import Field, Record, parse_line, strip_log_markup
from knnlet.tables.printed_samples import SampleAssembler, SampleFormat, detect_format, is_message
from knnlet.tables.printed_table import parse_header

# A format is accepted after this many samples: consecutive, or interleaved with other lines.
MIN_CONSECUTIVE_SAMPLES = 3
MIN_INTERLEAVED_SAMPLES = 10

_MAX_PENDING_LINES = 200


@dataclass(frozen=True)
class PrintedSample:
    readings: list[str]  # as the board formatted them; "" for a missing value
    names: list[str]  # "" for a reading that has none
    is_sparse: bool  # other samples may have other names
    arrival_s: float


class _Line(NamedTuple):
    text: str
    record: Record | None
    arrival_s: float


class SampleExtractor:
    """Detects the format from the first lines, and again if the lines stop matching it."""

    def __init__(self, expected_count: int) -> None:
        """A line of `expected_count` unnamed readings is accepted at once, unless that is 0."""
        self.candidate_count = 0  # the samples that await a confirmed format
        self.used_line_count = 0
        self.damaged_line_count = 0  # between samples: cut, glued or corrupted
        self._expected_count = expected_count
        self._assembler: SampleAssembler | None = None
        self._header: list[str] | None = None
        self._pending_lines: deque[_Line] = deque(maxlen=_MAX_PENDING_LINES)
        self._recent_records: deque[Record] = deque(maxlen=MIN_INTERLEAVED_SAMPLES)

    def add_stale_line(self, text: str) -> None:
        """Add a line that may be the header, but whose readings are outdated or truncated."""
        if not parse_line(text):
            self._pending_lines.append(_Line(text, None, 0))

    def add_line(self, text: str, arrival_s: float) -> list[PrintedSample]:
        """Return the samples that the line `text` completes or confirms."""
        text = strip_log_markup(text)
        record = _parse_tagged_line(text)
        if record and self._assembler:
            self._recent_records.append(record)
            if fields := self._assembler.add_record(record):
                line_count = len(self._assembler.sample_format.shapes) or 1
                skipped_lines = list(self._pending_lines)[
                    : len(self._pending_lines) + 1 - line_count
                ]
                self.damaged_line_count += sum(map(_is_damaged, skipped_lines))
                self._pending_lines.clear()
                self.candidate_count = 0
                return [self._accept_sample(fields, arrival_s, self._assembler.sample_format)]
            if self._assembler.sample_format.has_any_name(record):
                recent_format = detect_format(self._recent_records)
                if recent_format and recent_format.is_sparse:
                    self._assembler = SampleAssembler(recent_format)
        self._pending_lines.append(_Line(text, record, arrival_s))
        if not record or (self._assembler and self._assembler.is_pending(record)):
            return []
        return self._confirm_format()

    def _confirm_format(self) -> list[PrintedSample]:
        """Adopt the format of the pending lines and return their samples, if there are enough."""
        lines = list(self._pending_lines)
        sample_format = detect_format([line.record for line in lines])
        if sample_format is None:
            return []
        assembler = SampleAssembler(sample_format)
        samples: list[tuple[int, list[Field]]] = []
        consecutive_count = damaged_count = 0
        for index, (text, record, _) in enumerate(lines):
            if fields := record and assembler.add_record(record):
                samples.append((index, fields))
                consecutive_count += 1
            elif text and not (record and assembler.is_pending(record)):
                consecutive_count = 0
                damaged_count += bool(samples and record and _is_plain(record))
        self.candidate_count = len(samples) - damaged_count
        if not samples or not (last_record := lines[samples[-1][0]].record):
            return []
        reading_count = len(last_record.readings)
        is_expected = not self._assembler or self._assembler.sample_format == sample_format
        if is_expected and _is_plain(last_record) and reading_count == self._expected_count:
            pass
        elif consecutive_count >= MIN_CONSECUTIVE_SAMPLES and not is_message(last_record):
            if reading_count == 1:  # a boot log has single numbers too
                samples = samples[-consecutive_count:]
        elif self.candidate_count < MIN_INTERLEAVED_SAMPLES:
            return []
        reading_count = sum(not field.is_text for field in samples[0][1])
        headers = (parse_header(line.text, reading_count) for line in lines[: samples[0][0]][::-1])
        self._header = next(filter(None, headers), None)
        self.used_line_count += bool(self._header)
        line_count = len(sample_format.shapes) or 1
        for (start, _), (stop, _) in pairwise(samples):
            self.damaged_line_count += sum(
                map(_is_damaged, lines[start + 1 : stop + 1 - line_count])
            )
        self._assembler, self.candidate_count = assembler, 0
        self._pending_lines.clear()
        return [
            self._accept_sample(fields, lines[index].arrival_s, sample_format)
            for index, fields in samples
        ]

    def _accept_sample(
        self, fields: list[Field], arrival_s: float, sample_format: SampleFormat
    ) -> PrintedSample:
        self.used_line_count += len(sample_format.shapes) or 1
        readings = [field for field in fields if not field.is_text]
        names = [field.name for field in readings]
        if self._header and len(self._header) == len(names) and not any(names):
            names = self._header
        values = [field.value for field in readings]
        return PrintedSample(values, names, sample_format.is_sparse, arrival_s)


def _parse_tagged_line(text: str) -> Record | None:
    """Parse `text`. A leading word is a tag, as the label does not come from the board."""
    record = parse_line(text)
    if record and not record.tag and record.fields[0].is_text and not record.fields[0].name:
        record.tag = record.fields.pop(0).value
    return record


def _is_damaged(line: _Line) -> bool:
    """Return whether the skipped `line` is the remains of a sample rather than a message."""
    if line.record:
        return bool(line.record.readings) and not is_message(line.record)
    return sum(map(str.isdigit, line.text)) > sum(map(str.isalpha, line.text)) / 2


def _is_plain(record: Record) -> bool:
    return not record.tag and not any(field.name or field.is_text for field in record.fields)
