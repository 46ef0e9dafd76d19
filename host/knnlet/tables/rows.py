"""Splitting delimited text into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from knnlet.errors import InputError
from knnlet.tables.numbers import is_number

DELIMITERS = "\t;|, "  # in tie-breaking order; a space matches any run of spaces and tabs

# A semicolon, or another symbol after a number or a delimiter.
_TERMINATOR_PATTERN = re.compile(r";$|(?<=[\d,; \t])[#$!&~]$")


class Row(NamedTuple):
    line_number: int  # 1-based, as in an editor or a spreadsheet
    cells: list[str]


def parse_rows(
    lines: Iterable[str], delimiter: str, source_name: str, line_offset: int = 0
) -> Iterator[Row]:
    """Split `lines` at `delimiter`, with CSV quoting. `line_offset` lines precede them."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            # A cell may contain a line break, but complete rows indicate an unterminated quote.
            is_multiline = reader.line_num > line_number and delimiter != " "
            if is_multiline and any(_contains_row(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error
            yield Row(line_offset + line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source_name}, line {line_offset + line_number}: unterminated quote or "
            "oversized cell. Close or remove the quote."
        ) from None


def detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most text into numeric cells in rows of equal width."""

    def score_delimiter(delimiter: str) -> int:
        rows = []
        with suppress(InputError):  # raised again, with the file name, if this one is selected
            for row in parse_rows(lines, delimiter, ""):
                if row.cells:
                    rows.append(row.cells)
        numeric_rows = [row for row in rows if any(is_number(cell.strip()) for cell in row)] or rows
        width = find_modal_width(numeric_rows)
        if width < 2:
            return -1
        cells = (cell for row in numeric_rows if len(row) == width for cell in row)
        return sum(len(cell) + 1 for cell in cells if is_number(cell.strip()))

    scores = {
        delimiter: score_delimiter(delimiter)
        for delimiter in DELIMITERS
        if any(delimiter in line for line in lines)
    }
    return max(scores, key=scores.__getitem__) if max(scores.values(), default=-1) >= 0 else ","


def find_modal_width(rows: list[list[str]]) -> int:
    """Return the most frequent cell count in `rows`, or 0 if there are no rows."""
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def detect_terminator(lines: list[str]) -> str:
    """Return the symbol that ends the numeric `lines` and occurs nowhere else in them, or ""."""
    numeric_lines = [line.strip() for line in lines if re.search(r"(?<!\w)\d", line)]
    counts = Counter(
        match[0]
        for line in numeric_lines
        if (match := _TERMINATOR_PATTERN.search(line)) and line.count(match[0]) == 1
    )
    terminator, count = counts.most_common(1)[0] if counts else ("", 0)
    return terminator if count >= 0.8 * len(numeric_lines) else ""


def remove_terminator(lines: Iterable[str], terminator: str) -> Iterable[str]:
    """Remove `terminator` from the end of each of `lines`, and from the start of a header."""
    if not terminator:
        return lines
    return (line.strip().removesuffix(terminator).removeprefix(terminator) + "\n" for line in lines)


def _contains_row(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= max(width - 1, 1) for line in cell.split("\n")[1:])
