"""A table's data rows as named columns, read in blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.tables import numbers
from knnlet.tables.layout import (
    MAX_FOOTER_ROWS,
    count_footer_rows,
    detect_layout,
    is_comment,
    trim_row,
)
from knnlet.tables.rows import Row
from knnlet.tables.source import Source
from knnlet.tables.stray_rows import StrayRowFilter
from knnlet.tables.text import normalize_text, unescape_formula

MAX_COLUMNS = 4096
MAX_CATEGORICAL_VALUES = 10  # a column with more distinct values may be a measurement

_HEAD_ROW_COUNT = 100  # rows used to detect the layout
_CELLS_PER_BLOCK = 50_000  # larger blocks are slower to read


def make_positional_name(column_index: int) -> str:
    """Return the default name of the unnamed column at the 0-based `column_index`."""
    return f"column {column_index + 1}"


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column of `sheet`, for a block of rows or for all of them."""

    sheet: Sheet
    index: int
    text: str  # one cell per line: a tenth of the memory of a list, and searchable by regex
    line_numbers: NDArray[np.int64]  # (rows,)

    @property
    def name(self) -> str:
        return self.sheet.column_names[self.index]

    @property
    def header_cell(self) -> str | None:
        """The column's header cell, which may be empty, or None if there is no header."""
        header = self.sheet.layout.header
        return None if header is None else header[self.index]

    def get_cells(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def parsed(self) -> numbers.ParsedColumn:
        return numbers.parse_column(self.text, self.sheet.get_decimal_mark(self.index) or ".")

    @cached_property
    def unique_values(self) -> NDArray[np.float64]:
        """The distinct numbers, ascending."""
        return np.unique(self.parsed.values[~np.isnan(self.parsed.values)])

    @cached_property
    def codes(self) -> NDArray[np.int64]:
        """The index of each row's value among the distinct values, shape (rows,)."""
        if not self.is_text:
            return np.unique(self.parsed.values, return_inverse=True)[1]
        cells = self.text.casefold().split("\n")
        code_by_cell = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return np.array([code_by_cell[cell] for cell in cells])

    @property
    def is_empty(self) -> bool:
        return not self.parsed.text_indices and bool(np.isnan(self.parsed.values).all())

    @property
    def is_text(self) -> bool:
        """Whether text cells outnumber numeric cells."""
        return len(self.parsed.text_indices) > int(np.count_nonzero(~np.isnan(self.parsed.values)))

    @property
    def has_numbers_with_units(self) -> bool:
        """Whether the cells are like `5.1 cm`, with too many values to be classes like `5 kg`."""
        unique_cells = set(self.get_cells()) if self.is_text else set()
        match_count = sum(map(numbers.is_number_with_unit, unique_cells))
        return match_count > MAX_CATEGORICAL_VALUES and 2 * match_count > len(unique_cells)

    def format_name(self) -> str:
        """Return the column's name or position, for a message."""
        return f"column {quote_text(self.name)}" if self.header_cell else self.name

    def format_location(self, row_index: int) -> str:
        """Return the file, line and column of the cell at `row_index`, for a message."""
        line_number = int(self.line_numbers[row_index])
        return f"{self.sheet.format_location(line_number)}, {self.format_name()}"

    def parse_feature(self) -> NDArray[np.float64]:
        """Return the values, shape (rows,), with NaN for a missing value.

        Raise InputError for a text cell or an ambiguous decimal mark.
        """
        if self.parsed.text_indices:
            row_index = self.parsed.text_indices[0]
            cell = self.get_cells()[row_index]
            reason = "is not a number. Correct the cell."
            if numbers.is_number(cell) and any(mark in cell for mark in ".,"):
                reason = "differs from other cells in its decimal mark. Use one mark throughout."
            raise InputError(f"{self.format_location(row_index)}: {quote_text(cell)} {reason}")
        if self._is_decimal_mark_unknown() and (
            match := numbers.AMBIGUOUS_NUMBER_PATTERN.search(self.text)
        ):
            row_index = self.text.count("\n", 0, match.start())
            raise InputError(
                f"{self.format_location(row_index)}: {quote_text(match[0])} has an ambiguous "
                "decimal or thousands separator. Pass --decimal point or --decimal comma."
            )
        return self.parsed.values

    def _is_decimal_mark_unknown(self) -> bool:
        if self.sheet.get_decimal_mark(self.index):
            return False
        # Programs that write 1234 as 1.234 delimit cells with semicolons or tabs.
        return "," in self.text or self.sheet.source.delimiter in (";", "\t")


class Sheet:
    """A table with a detected layout. `read_blocks` consumes its data rows, so call it once."""

    def __init__(
        self, source: Source, decimal: str | None, expected_names: Sequence[str] | None = None
    ) -> None:
        """Detect the layout from the first rows of `source`.

        `decimal` is ".", "," or None to detect it. `expected_names` is as for `detect_layout`.
        """
        self.source = source
        self.notes = source.notes
        self._decimal_override = decimal
        rows = _remove_empty_rows(source.rows)
        head_rows = list(islice(rows, _HEAD_ROW_COUNT))
        if not head_rows:
            raise InputError(f"{source.name} is empty. Provide a table with one row per line.")
        column_count = max(len(trim_row(row.cells)) for row in head_rows)
        if column_count > MAX_COLUMNS:
            raise InputError(
                f"{source.name} has {column_count:,} columns, but the limit is {MAX_COLUMNS:,}. "
                "Use fewer columns."
            )
        self.layout = detect_layout(head_rows, source.delimiter, expected_names, source.name)
        self.column_names = _make_unique_names(self.layout.header or [""] * self.layout.width)
        self._detected_marks: list[set[str]] = [set() for _ in self.column_names]
        self._rows = chain(head_rows[self.layout.data_start :], rows)
        self._stray_filter = StrayRowFilter(
            self.layout, source, self.format_location, is_training_data=expected_names is None
        )
        self._last_row: Row | None = None
        self.first_gap_line_number: int | None = None  # of a line between rows that is not a row
        skipped_count = self.layout.data_start - (self.layout.header is not None)
        if skipped_count:
            self.notes.append(f"Skipped {format_count(skipped_count, 'line')} above the data.")

    def format_location(self, line_number: int) -> str:
        """Return the file name and `line_number` (a row in a workbook), for a message."""
        return f"{self.source.name}, {'line' if self.source.delimiter else 'row'} {line_number}"

    def format_named_notes(self) -> list[str]:
        """Return `notes`, each of which names the file, for a table of several files."""
        name = self.source.name
        return [note if name in note else f"{name}: {note}" for note in self.notes]

    def get_decimal_mark(self, column_index: int) -> str | None:
        """Return the mark detected in this column, else in the others, or None if undetermined."""
        if self._decimal_override:
            return self._decimal_override
        if self._detected_marks[column_index]:
            # If the cells conflict, this selects "." and `Column.parse_feature` raises.
            return max(self._detected_marks[column_index])
        marks = set().union(*self._detected_marks)
        return marks.pop() if len(marks) == 1 else None

    def read_blocks(self) -> Iterator[list[Column]]:
        """Yield the columns of successive blocks of rows. Raise InputError if there are no rows.

        A batch of a live source is yielded before the next one is awaited.
        """
        has_rows = False
        for batch in chain([self._rows], map(_remove_empty_rows, self.source.later_batches)):
            for block in self._split_blocks(self._remove_comments(batch)):
                if block:
                    has_rows = True
                    yield self._build_columns(block)
        if not has_rows:
            raise InputError(f"{self.source.name} has no numeric rows. Add data rows.")

    def _split_blocks(self, rows: Iterator[Row]) -> Iterator[list[Row]]:
        """Yield `rows` in blocks, without the footer and stray lines."""
        rows_per_block = max(_CELLS_PER_BLOCK // self.layout.width, _HEAD_ROW_COUNT)
        block = list(islice(rows, rows_per_block))
        # The lookahead keeps a footer within the last block.
        while len(next_block := list(islice(rows, rows_per_block))) > MAX_FOOTER_ROWS:
            yield self._stray_filter.filter_rows(block)
            block = next_block
        block += next_block
        if footer_row_count := count_footer_rows(block, self.layout):
            self.notes.append(
                f"Skipped {format_count(footer_row_count, 'line')} of totals or footnotes below "
                f"the data, starting at line {block[-footer_row_count].line_number}."
            )
        block = self._stray_filter.filter_rows(block[: len(block) - footer_row_count])
        self.notes += self._stray_filter.take_notes()
        yield block

    def _remove_comments(self, rows: Iterable[Row]) -> Iterator[Row]:
        header = self.layout.header
        # Concatenated files repeat their header. An all-numeric one may be data, so it is kept.
        skip_header = header is not None and not all(map(numbers.is_number, header))
        for row in rows:
            if "#" in row.cells[0] and is_comment(row.cells, self.layout):
                continue
            if not (skip_header and row.cells == header):
                yield row

    def _build_columns(self, rows: list[Row]) -> list[Column]:
        line_numbers = np.array([row.line_number for row in rows])
        self._find_first_gap(rows, line_numbers)
        columns = []
        for index, cells in enumerate(zip(*[row.cells for row in rows], strict=True)):
            text = "\n".join(map(str.strip, cells))
            if text.count("\n") >= len(cells):  # a cell contains a line break
                text = "\n".join(map(normalize_text, cells))
            if not self._detected_marks[index]:
                self._detected_marks[index] = numbers.detect_decimal_marks(text)
            columns.append(Column(self, index, text, line_numbers))
        return columns

    def _find_first_gap(self, rows: list[Row], line_numbers: NDArray[np.int64]) -> None:
        """Set `first_gap_line_number` if other lines lie between `rows` or since the last block."""
        last_row, self._last_row = self._last_row or rows[0], rows[-1]
        for index in np.flatnonzero(np.diff(line_numbers, prepend=last_row.line_number) > 1):
            if self.first_gap_line_number:
                break
            previous = rows[index - 1] if index else last_row
            # In text, a cell's line breaks advance the line number.
            break_count = "".join(previous.cells).count("\n") if self.source.delimiter else 0
            if line_numbers[index] > (line_number := previous.line_number + break_count + 1):
                self.first_gap_line_number = line_number


def _remove_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (
        row
        for row in rows
        # The first test spares most rows the join.
        if (row.cells and row.cells[-1][-1:].isalnum())
        or "".join(row.cells).strip().strip("\0\x1a")
    )


def _make_unique_names(header: list[str]) -> list[str]:
    """Name empty cells of `header` by position, and add suffixes such as " #2" to duplicates."""
    name_counts: Counter[str] = Counter()
    names = []
    for index, header_cell in enumerate(header):
        name = base_name = unescape_formula(header_cell) or make_positional_name(index)
        while name_counts[name] or (name != base_name and name in header):
            name_counts[base_name] += 1
            name = f"{base_name} #{name_counts[base_name]}"
        name_counts[name] += 1
        names.append(name)
    return names
