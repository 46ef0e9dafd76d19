"""Converting a log of printed lines to rows of text cells below a header."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.tables.numbers import is_number
from knnlet.tables.printed_lines import Field, Record, parse_line
from knnlet.tables.printed_samples import (
    SampleAssembler,
    SampleFormat,
    Shape,
    allow_variable_tag,
    detect_format,
    get_shape,
)
from knnlet.tables.rows import Row
from knnlet.tables.text import normalize_text

_HEAD_LINE_COUNT = 200  # lines used to detect the format
_MAX_CELLS = 20_000_000
_MIN_OTHER_FORMAT_LINES = 5  # skipped lines of one shape that indicate data, not damage
_BOOT_LOG_PATTERN = re.compile(r"[a-z]: ?0x[0-9a-f]|^MicroPython v|^MPY: ")
# A reading that shares its cell with a counter or a time before it, or with a label after it.
_SHARED_CELL_PATTERN = re.compile(
    r"^[^,;|\t]*\d(?::|:\d\d[.\d]*) +[-+]?[.\d]+ ?[,;]|\d ?[-=]> ?\w[^,;|\t]*$"
)
_PROSE_PATTERN = re.compile(
    r"[.!?:]$|^[-=*]|[a-z]{3}ing\b(?<!heading)(?<!reading)"
    r"|\b(?:the|is|to|now|ok|go|ready|done|found|hello|start|started|press|hold|wait|test|init)\b",
    re.IGNORECASE,
)


type _Sample = tuple[int, dict[str | int, Field]]  # the last line's number, and the fields by key


class _SkippedLine(NamedTuple):
    number: int
    text: str
    record: Record | None


def parse_header(line: str, column_count: int) -> list[str] | None:
    """Return the `column_count` names in `line`, or None if it is a message or has other counts."""
    text = line.strip().strip("#;,").strip("[]() ")
    delimiter = next((delimiter for delimiter in ",;\t|" if delimiter in text), None)
    names = [normalize_text(name).strip("'\"") for name in text.split(delimiter) if name]
    if len(set(names)) != column_count or len(names) != column_count:
        return None
    is_prose = _PROSE_PATTERN.search(text) or (
        delimiter is None and text[1:].islower() and text[0].isupper()
    )
    is_delimited = delimiter is not None and f"{delimiter} " not in text
    has_valid_names = all(re.fullmatch(r"[^\W\d][^=:\ufffd]*", name) for name in names)
    return names if has_valid_names and (is_delimited or not is_prose) else None


def is_sentence(record: Record) -> bool:
    """Return whether the words of `record` are prose, as in `Calibrating 3 axes: 10 20`."""
    first = record.fields[0]
    is_partly_named = len({bool(field.name) for field in record.readings}) > 1
    if first.is_text and not first.name and (record.tag or is_partly_named):
        return True
    return bool(_PROSE_PATTERN.search(record.tag))


def is_printed_log(head_lines: Sequence[str]) -> bool:
    """Return whether most readings in `head_lines` have names, units or brackets."""
    lines = head_lines[:_HEAD_LINE_COUNT]
    parsed_lines = [(line, record) for line in lines if (record := parse_line(line))]
    reading_count = sum(len(record.readings) for _, record in parsed_lines)
    if 2 * sum(_count_marked_up_readings(*pair) for pair in parsed_lines) <= reading_count:
        return False
    # A header that fits the delimited cells, and not the parsed fields, overrules the markup.
    line, record = parsed_lines[len(parsed_lines) // 2]
    cell_count = len(line.split(next((symbol for symbol in "\t;|," if symbol in line), None)))
    field_count = sum(not field.is_unit for field in record.fields)
    has_header = cell_count > 1 and parse_header(lines[0], cell_count)
    return not has_header or (field_count == cell_count and not record.tag)


def find_boot_messages(
    head_lines: Sequence[str], expected_names: Sequence[str], is_live: bool
) -> list[int]:
    """Return the indices of the lines above a log's first row that cannot be its header."""
    lines = head_lines[:_HEAD_LINE_COUNT]
    if not is_live and not any(map(_BOOT_LOG_PATTERN.search, lines)):
        return []
    records = list(map(parse_line, lines))
    # The last record breaks a tie with a boot message, as a live stream may have only one row.
    sample_format = detect_format(records[len(records) // 2 :][::-1])
    if sample_format is None or len(sample_format.shapes) != 1:
        return []
    name_patterns = [rf"(?i)(?<!\w){re.escape(name)}(?!\w)" for name in expected_names]
    indices: list[int] = []
    for index, (line, record) in enumerate(zip(lines, records, strict=True)):
        if record and get_shape(record) == sample_format.shapes[0]:
            is_boot_log = is_live or any(map(_BOOT_LOG_PATTERN.search, lines[:index]))
            field_count = len(record.fields)
            return [i for i in indices if is_boot_log and not parse_header(lines[i], field_count)]
        cells = [cell.strip() for cell in re.split(r"[,;|\t]", line)]
        is_text = bool(line.strip()) and not any(map(is_number, [*cells, line.split()[0]]))
        if is_text and not any(re.search(pattern, line) for pattern in name_patterns):
            indices.append(index)
    return []


def count_readings(lines: Sequence[str], sparse_count: int) -> int:
    """Return the number of readings per sample in `lines`; `sparse_count` if their names vary."""
    sample_format = detect_format(list(map(parse_line, lines)))
    if sample_format and sample_format.is_sparse:
        return sparse_count
    shapes = sample_format.shapes if sample_format else ()
    return sum(not is_text for _, fields in shapes for _, _, is_text in fields)


def _count_marked_up_readings(line: str, record: Record) -> int:
    """Count the readings that could not be cells of delimited text."""
    if record.tag or record.is_bracketed or _SHARED_CELL_PATTERN.search(line):
        return len(record.readings)
    unit_count = sum(field.is_unit for field in record.fields)
    return min(
        unit_count + sum(bool(field.name) for field in record.readings), len(record.readings)
    )


class PrintedTable:
    """Converts batches of lines to rows. The first batch determines the columns."""

    def __init__(self, source_name: str, notes: list[str], expected_names: Sequence[str]) -> None:
        """`expected_names`, a model's features, are columns even if no sparse line has them."""
        self._source_name = source_name
        self._notes = notes
        self._expected_names = expected_names
        self._line_count = 0
        self._assembler = SampleAssembler(SampleFormat(()))
        self._column_keys: list[str | int] = []  # a name, or an index among the unnamed fields
        self._recent_skipped_lines: list[_SkippedLine] = []

    def read_first_batch(self, lines: list[str]) -> Iterator[Row]:
        """Yield the header, if there are names, and the rows of `lines`."""
        records = list(map(parse_line, lines))
        if sample_format := detect_format(records[:_HEAD_LINE_COUNT]):
            sample_format = allow_variable_tag(sample_format, list(filter(None, records)))
            self._assembler = SampleAssembler(sample_format)
        samples, skipped_lines = self._assemble_samples(lines, records)
        if not samples:
            raise InputError(f"{self._source_name} has no complete sample. Add data lines.")
        self._validate_skipped_lines(samples, skipped_lines)
        self._column_keys = self._select_column_keys([cells for _, cells in samples])
        if len(samples) * len(self._column_keys) > _MAX_CELLS:
            raise InputError(
                f"{self._source_name} has {len(samples):,} samples with {len(self._column_keys):,} "
                f"names, but the limit is {_MAX_CELLS:,} cells. Use fewer lines."
            )
        header = [key if isinstance(key, str) else "" for key in self._column_keys]
        if not any(header):
            header = self._find_header(lines[: samples[0][0] - 1])
        skipped_lines = [
            line for line in skipped_lines if parse_header(line.text, len(header)) != header
        ]
        if skipped_lines:
            self._notes.append(
                f"Skipped {format_count(len(skipped_lines), 'line')} without a complete sample, "
                f"for example line {skipped_lines[0].number}: {quote_text(skipped_lines[0].text)}."
            )
        if header:
            yield Row(samples[0][0], header)
        yield from self._make_rows(samples)

    def read_later_batch(self, lines: list[str]) -> Iterator[Row]:
        """Yield the rows of `lines`, in the columns of the first batch."""
        samples, skipped_lines = self._assemble_samples(lines, map(parse_line, lines))
        skipped_lines = self._recent_skipped_lines + skipped_lines
        self._recent_skipped_lines = skipped_lines[-_MIN_OTHER_FORMAT_LINES:]
        yield from self._make_rows(samples)
        for group in _group_by_shape(skipped_lines).values():
            if _has_consecutive_lines(group):
                raise self._make_format_error(group[0])

    def _assemble_samples(
        self, lines: list[str], records: Iterable[Record | None]
    ) -> tuple[list[_Sample], list[_SkippedLine]]:
        samples, skipped_lines = [], []
        for line, record in zip(lines, records, strict=True):
            self._line_count += 1
            if fields := record and self._assembler.add_record(record):
                samples.append((self._line_count, _index_fields(fields)))
            elif line.strip() and not (record and self._assembler.is_pending(record)):
                skipped_lines.append(_SkippedLine(self._line_count, line.strip(), record))
        return samples, skipped_lines

    def _validate_skipped_lines(self, samples: list[_Sample], lines: list[_SkippedLine]) -> None:
        """Raise InputError if the skipped `lines` are data rather than messages or line noise."""
        # Boot messages precede the samples, and a sketch may print a prompt for each one.
        lines = [
            line for line in lines if line.number > samples[0][0] and re.search(r"\d", line.text)
        ]
        reading_count = sum(not field.is_text for field in samples[0][1].values())
        for shape, group in _group_by_shape(lines).items():
            is_complete = (
                reading_count <= sum(not field[2] for field in shape[1]) < 2 * reading_count
            )
            is_frequent = len(group) >= _MIN_OTHER_FORMAT_LINES and len(group) > len(samples) / 10
            if _has_consecutive_lines(group) or (is_complete and is_frequent):
                raise self._make_format_error(group[0])
        if len(lines) > len(samples) * (len(self._assembler.sample_format.shapes) or 1):
            raise self._make_format_error(lines[0])

    def _make_format_error(self, line: _SkippedLine) -> InputError:
        return InputError(
            f"{self._source_name} has many lines that differ from its samples, such as line "
            f"{line.number}: {quote_text(line.text)}. Remove them, or print every sample alike."
        )

    def _find_header(self, leading_lines: list[str]) -> list[str]:
        """Return the names in the last header among `leading_lines`, or []."""
        headers = (parse_header(line, len(self._column_keys)) for line in reversed(leading_lines))
        return next(filter(None, headers), [])

    def _select_column_keys(self, samples: list[dict[str | int, Field]]) -> list[str | int]:
        """Return the keys of all fields but the units and a constant leading tag."""

        def is_decoration(key: str | int) -> bool:
            fields = [sample[key] for sample in samples if key in sample]
            is_tag = key in takewhile(lambda other: samples[0][other].is_text, samples[0])
            return (is_tag or fields[0].is_unit) and len({field.value for field in fields}) == 1

        keys = dict.fromkeys(chain.from_iterable(samples))
        column_keys = [key for key in keys if isinstance(key, str) or not is_decoration(key)]
        if self._assembler.sample_format.is_sparse:
            names = {str(key).casefold() for key in column_keys}
            absent_names = [name for name in self._expected_names if name.casefold() not in names]
            if len(absent_names) < len(self._expected_names):
                column_keys += absent_names
        return column_keys

    def _make_rows(self, samples: list[_Sample]) -> Iterator[Row]:
        for line_number, fields in samples:
            cells = [fields[key].value if key in fields else "" for key in self._column_keys]
            # An empty row would be skipped, but a scan with no known name is still a sample.
            yield Row(line_number, cells if any(cells) else ["nan"] * len(cells))


def _group_by_shape(lines: list[_SkippedLine]) -> dict[Shape, list[_SkippedLine]]:
    """Group those of `lines` that have several readings."""
    lines_by_shape = defaultdict(list)
    for line in lines:
        if line.record and len(line.record.readings) > 1:
            lines_by_shape[get_shape(line.record)].append(line)
    return lines_by_shape


def _has_consecutive_lines(lines: list[_SkippedLine]) -> bool:
    span = _MIN_OTHER_FORMAT_LINES - 1
    pairs = zip(lines, lines[span:], strict=False)
    return any(last.number - first.number == span for first, last in pairs)


def _index_fields(fields: list[Field]) -> dict[str | int, Field]:
    unnamed_indices = iter(range(len(fields)))
    return {field.name or next(unnamed_indices): field for field in fields}
