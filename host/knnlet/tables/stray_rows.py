"""Filtering the lines of a serial log that are not rows: prompts, and glued or truncated lines."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.tables.layout import Layout, trim_row
from knnlet.tables.numbers import is_missing, is_number
from knnlet.tables.rows import Row
from knnlet.tables.source import Source

_MIN_LOG_ROWS = 6  # a shorter table was typed, so a malformed row is a mistake to correct
_MIN_SYSTEMATIC_ROWS = 3  # this many malformed rows that are alike are not transmission errors


class StrayRowFilter:
    """Removes stray lines from successive blocks of rows, and counts them."""

    def __init__(
        self,
        layout: Layout,
        source: Source,
        format_location: Callable[[int], str],
        is_training_data: bool,
    ) -> None:
        self._layout = layout
        self._delimiter = source.delimiter
        self._is_live = bool(source.later_batches)
        self._format_location = format_location
        # In a file of unlabeled samples, a line's position identifies its prediction.
        self._is_log = is_training_data or self._is_live
        self._has_text_column = len(layout.numeric_indices) < layout.width
        self._has_reported = False
        self._row_count = self._stray_count = self._first_stray_line_number = 0

    def filter_rows(self, rows: list[Row]) -> list[Row]:
        """Return the data rows among `rows`, each with one cell per column.

        Raise InputError if most lines are stray, or if skipping them could lose a class.
        """
        width = self._layout.width
        numeric_index = min([*self._layout.numeric_indices, width - 1])
        kept_rows, stray_rows = [], []
        for row in rows:
            if len(row.cells) == width and not row.cells[numeric_index][:1].isalpha():
                kept_rows.append(row)
            elif (cells := self._pad_cells(row.cells)) is None or self._is_prompt(cells):
                stray_rows.append(row)
            else:
                kept_rows.append(Row(row.line_number, cells))
        self._row_count += len(kept_rows)
        self._stray_count += len(stray_rows)
        if stray_rows:
            self._validate_stray_rows(stray_rows, kept_rows)
            self._first_stray_line_number = (
                self._first_stray_line_number or stray_rows[0].line_number
            )
        return kept_rows

    def take_notes(self) -> list[str]:
        """Return the note that counts the lines removed so far, once."""
        if not self._stray_count or self._has_reported:
            return []
        self._has_reported = True
        count = format_count(self._stray_count, "prompt or incomplete line")
        return [
            f"Skipped {count}, first at {self._format_location(self._first_stray_line_number)}."
        ]

    def _pad_cells(self, cells: list[str]) -> list[str] | None:
        """Adjust the trailing empty `cells` to the table's width, or return None."""
        width, trimmed = self._layout.width, trim_row(cells)
        if len(trimmed) <= width and (len(cells) >= width or self._delimiter is None):
            return trimmed + [""] * (width - len(trimmed))
        return None

    def _is_prompt(self, cells: list[str]) -> bool:
        """Return whether `cells`, one per column, are a sentence that contains the delimiter."""
        numeric_cells = [cells[j].strip() for j in self._layout.numeric_indices if j < len(cells)]
        return (
            (self._is_log or self._delimiter == " ")
            and (len(numeric_cells) > 1 or len(cells) == len(numeric_cells))
            and not any(is_number(cell) or is_missing(cell) for cell in numeric_cells)
            and set(numeric_cells).isdisjoint(self._layout.header or ())  # columns were reordered
        )

    def _validate_stray_rows(self, stray_rows: list[Row], kept_rows: list[Row]) -> None:
        numeric_indices = self._layout.numeric_indices
        data_rows = [
            row
            for row in stray_rows
            if any(map(is_number, row.cells)) and is_number(row.cells[0]) == (0 in numeric_indices)
        ]
        if self._is_live:
            return
        if self._stray_count > self._row_count:
            raise self._make_error((data_rows or stray_rows)[0])
        is_log = (self._is_log or self._has_text_column) and self._row_count >= _MIN_LOG_ROWS
        if data_rows and not is_log:
            raise self._make_error(data_rows[0])

        for _, run in groupby(enumerate(data_rows), lambda item: item[1].line_number - item[0]):
            run_rows = [row for _, row in run]
            if len(run_rows) >= _MIN_SYSTEMATIC_ROWS and len({len(r.cells) for r in run_rows}) == 1:
                raise self._make_error(run_rows[0])
        # Text that recurs only in malformed rows is a class, such as one that contains a comma.
        cell_counts = Counter(cell for row in data_rows for cell in row.cells)
        recurring_text = {
            cell
            for cell, count in cell_counts.items()
            if count >= _MIN_SYSTEMATIC_ROWS and not is_number(cell) and not is_missing(cell)
        }
        if recurring_text:
            kept_cells = {cell for row in kept_rows for cell in row.cells}
            for row in data_rows:
                if recurring_text.intersection(row.cells) - kept_cells:
                    raise self._make_error(row)

    def _make_error(self, row: Row) -> InputError:
        width, cell_count = self._layout.width, len(trim_row(row.cells))
        location = self._format_location(row.line_number)
        if cell_count == width:
            return InputError(f"{location} is text, as are most lines. Remove those lines.")
        reference = "the header has" if self._layout.header else "other rows have"
        hint = "Correct the lines of that length."
        if cell_count > width and self._delimiter in (",", " "):
            delimiter_name = "comma" if self._delimiter == "," else "space"
            hint = f"Correct that line, or quote any cell that contains a {delimiter_name}."
        return InputError(
            f"{location} has {format_count(cell_count, 'cell')}, but {reference} {width}. {hint}"
        )
