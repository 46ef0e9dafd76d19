"""Parsing of numeric cells: either decimal mark, thousands separators and missing values."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.tables.text import normalize_text

MISSING_VALUE_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "?", "-", "--", "."}
    | {"\u2013", "\u2014", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"}
)
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal mark

# "1,234" is 1234 with one decimal mark and 1.234 with the other.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$", re.MULTILINE)

_HOMOGLYPHS_TO_ASCII = str.maketrans("\u2212\uff0d\uff0e\u2019\xa0\u202f", "--.'  ")
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"([^\w#]|\D+[:=])? ?-?\d[\d.,]* ?\D{0,6}")


def _build_number_regex(decimal_mark: str) -> str:
    separator = f"[{THOUSANDS_SEPARATORS[decimal_mark]} ']"
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}})"
    short_forms = r"|\.\d+|\d+\." if decimal_mark == "." else ""  # .5 and 5.
    return rf"[+-]?(?:{integer}(?:[{decimal_mark}]\d+)?{short_forms})(?:[eE][+-]?\d+)?"


_NUMBER_PATTERNS = {mark: re.compile(_build_number_regex(mark)) for mark in THOUSANDS_SEPARATORS}
# By decimal mark: an entire line that is a number with this mark and not with the other.
_UNAMBIGUOUS_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"^(?=.*[.,])(?!{_build_number_regex(other_mark)}$){_build_number_regex(mark)}$",
        re.MULTILINE,
    )
    for mark, other_mark in THOUSANDS_SEPARATORS.items()
}


@dataclass(frozen=True)
class ParsedColumn:
    values: NDArray[np.float64]  # (rows,); NaN for a missing value or a text cell
    text_indices: list[int]  # the rows whose cells are neither numbers nor missing values


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker, in any letter case."""
    return cell.casefold() in MISSING_VALUE_MARKERS


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    normalized = _normalize_cell(cell)
    return any(pattern.fullmatch(normalized) for pattern in _NUMBER_PATTERNS.values())


def is_number_with_unit(cell: str) -> bool:
    """Return whether `cell` has a form such as `5.1 cm`, `12%`, `$3` or `x:0.5`."""
    return bool(_NUMBER_WITH_UNIT_PATTERN.fullmatch(cell))


def detect_decimal_marks(text: str) -> set[str]:
    """Return each decimal mark that some cell of `text` (one cell per line) requires to parse."""
    if "." not in text and "," not in text:
        return set()
    normalized = text if text.isascii() else text.translate(_HOMOGLYPHS_TO_ASCII)
    # 1,234,567 implies a decimal point without containing one.
    return {
        mark
        for mark, separator in THOUSANDS_SEPARATORS.items()
        if (mark in normalized or re.search(rf"[{separator}]\d{{3}}[{separator}]", normalized))
        and _UNAMBIGUOUS_NUMBER_PATTERNS[mark].search(normalized)
    }


def parse_column(text: str, decimal_mark: str) -> ParsedColumn:
    """Parse `text`, which has one cell per line, with `decimal_mark`."""
    values = _parse_column_fast(text, decimal_mark)
    if values is not None and not np.isnan(values).any():
        return ParsedColumn(values, [])
    cells = text.split("\n")
    if values is None:
        value_by_cell = {cell: parse_number(cell, decimal_mark) for cell in set(cells)}
        values = np.array([value_by_cell[cell] for cell in cells])
    nan_indices = np.flatnonzero(np.isnan(values)).tolist()
    markers = set(filter(is_missing, set(cells)))
    return ParsedColumn(values, [index for index in nan_indices if cells[index] not in markers])


def _parse_column_fast(text: str, decimal_mark: str) -> NDArray[np.float64] | None:
    """Parse a column of ungrouped numbers and empty cells with numpy, or return None."""
    if THOUSANDS_SEPARATORS[decimal_mark] in text or "_" in text:  # float() parses 1_2 as 12
        return None
    try:
        cells = text.replace(",", ".").split("\n")
        if not all(cells):
            cells = [cell or "nan" for cell in cells]
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def parse_number(cell: str, decimal_mark: str) -> float:
    """Return the value of `cell`, or NaN if it is not a finite number with `decimal_mark`."""
    normalized = _normalize_cell(cell)
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(normalized):
        return np.nan
    separator = THOUSANDS_SEPARATORS[decimal_mark]
    ungrouped = normalized.replace(separator, "").replace(" ", "").replace("'", "")
    value = float(ungrouped.replace(",", "."))
    return value if abs(value) < np.inf else np.nan


def _normalize_cell(cell: str) -> str:
    if cell.isascii() and cell.isprintable():
        return cell
    return normalize_text(cell).translate(_HOMOGLYPHS_TO_ASCII)
