"""Skipping the rows of a live stream in which line noise has corrupted a reading."""

from dataclasses import replace
from itertools import compress

import numpy as np

from knnlet.tables.sheet import Column

_MAX_CONSECUTIVE_ROWS = 4  # more are a wrong format, not line noise


class CorruptRowFilter:
    """Removes the rows with text in a feature column from successive blocks."""

    def __init__(self) -> None:
        self._consecutive_count = 0
        self._has_valid_row = self._has_reported = False

    def filter_columns(self, columns: list[Column], features: list[Column]) -> list[Column]:
        """Return `columns` without the rows that have text in `features`, or [] if none remains.

        Return them unchanged, for the caller to reject, if the text is systematic.
        """
        is_valid = np.ones(len(columns[0].line_numbers), bool)
        for column in features:
            is_valid[column.parsed.text_indices] = False
        boundaries = np.r_[-1 - self._consecutive_count, np.flatnonzero(is_valid), len(is_valid)]
        run_lengths = np.diff(boundaries) - 1
        self._consecutive_count = int(run_lengths[-1])
        self._has_valid_row |= bool(is_valid.any())
        if is_valid.all() or not self._has_valid_row or run_lengths.max() > _MAX_CONSECUTIVE_ROWS:
            return columns
        sheet, line_numbers = columns[0].sheet, columns[0].line_numbers
        if not self._has_reported:
            self._has_reported = True
            location = sheet.format_location(int(line_numbers[is_valid.argmin()]))
            sheet.notes.append(f"Skipping lines with a corrupted reading, first at {location}.")
        return [
            replace(
                column,
                text="\n".join(compress(column.get_cells(), is_valid)),
                line_numbers=line_numbers[is_valid],
            )
            for column in (columns if is_valid.any() else ())
        ]
