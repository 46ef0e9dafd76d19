"""Detection of the non-data rows of a table: titles, header, units, totals and footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from knnlet.tables.numbers import is_missing, is_number
from knnlet.tables.numeric_header import resembles_header
from knnlet.tables.rows import Row, find_modal_width
from knnlet.tables.text import normalize_text

LABEL_COLUMN_NAMES = ("label", "class", "target")
MAX_FOOTER_ROWS = 8

_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|.*[°%/µ].*|[^\W\d]{0,2}|[-\u2013\u2014]+|deg|sec|rpm|ppm|lux|[hk]Pa|units?"
)
_DASHES = "-\u2013\u2014"
_TOTAL_KEYWORDS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "合计"})
_MEAN_KEYWORDS = frozenset({"mean", "average", "mittelwert"})


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    data_start: int  # the index of the first data row among the non-empty rows
    width: int  # the column count
    numeric_indices: list[int]  # the columns in which at least half of the values are numbers


def detect_layout(
    head_rows: list[Row],
    delimiter: str | None,
    expected_names: Sequence[str] | None,
    source_name: str,
) -> Layout:
    """Detect the header and the first data row from `head_rows`, a file's first non-empty rows.

    `expected_names` is a model's feature names if the rows are samples for it, otherwise None.
    """
    rows = [[normalize_text(cell) for cell in row.cells] for row in head_rows]
    numeric_rows = [row for row in rows if any(map(is_number, row))] or rows
    if delimiter is not None:  # workbook rows have no fixed cell count
        modal_width = find_modal_width(numeric_rows[::-1])
        numeric_rows = [row for row in numeric_rows if len(row) == modal_width]
    width = max(len(trim_row(row)) for row in numeric_rows)
    numeric_indices = [
        j for j in range(width) if _is_mostly_numeric([_get_cell(row, j) for row in numeric_rows])
    ]

    data_index = next((i for i, row in enumerate(rows) if _is_data_row(row, numeric_indices)), None)
    if data_index is None:  # only a header, or only text
        return Layout(trim_row(rows[0]), 1, len(trim_row(rows[0])), numeric_indices)
    leading_rows = [_uncomment_row(row, width, delimiter) for row in rows[: data_index + 1]]
    header_index = _find_header_index(leading_rows[:-1], numeric_indices, width, delimiter)
    has_full_header = (
        header_index is not None and len(trim_row(leading_rows[header_index])) >= width
    )
    if not has_full_header and _is_numeric_header(
        leading_rows[data_index], rows[data_index + 1 :], expected_names, source_name
    ):
        header_index = data_index
    if header_index is None:
        data_start = next(
            i for i, row in enumerate(rows) if i == data_index or _is_malformed_data_row(row, width)
        )
        return Layout(None, data_start, width, numeric_indices)

    header_row = leading_rows[header_index]
    header = trim_row(header_row)
    first_column = [row[0] for row in numeric_rows]
    if len(header_row) == width - 1 and _is_row_name_column(first_column, delimiter):
        header = ["", *header]  # R's write.table omits the header cell of the row names
    elif len(header_row) >= width or delimiter is None:
        header += [""] * (width - len(header))
    has_unit_row = header_index + 1 < data_index and (
        _is_unit_row([_get_cell(rows[header_index + 1], j) for j in numeric_indices])
        or _is_dashed_unit_row(rows[header_index + 1], numeric_indices)
    )
    return Layout(header, header_index + 1 + has_unit_row, len(header), numeric_indices)


def count_footer_rows(rows: list[Row], layout: Layout) -> int:
    """Count the totals and footnotes at the end of `rows`, up to `MAX_FOOTER_ROWS`."""
    footer_count = 0
    while footer_count < min(MAX_FOOTER_ROWS, len(rows) - 1):
        if not _is_footer_row(rows[-1 - footer_count].cells, rows[: -1 - footer_count], layout):
            break
        footer_count += 1
    return footer_count


def trim_row(cells: list[str]) -> list[str]:
    """Return `cells` without trailing empty cells."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def is_comment(cells: list[str], layout: Layout) -> bool:
    """Return whether the row is a `#` comment. A label such as #1 followed by numbers is data."""
    return cells[0].startswith("#") and not (
        (0 not in layout.numeric_indices or is_missing(cells[0]))
        and len(cells) >= layout.width
        and _is_data_row([cell.strip() for cell in cells], layout.numeric_indices)
    )


def _get_cell(row: list[str], index: int) -> str:
    return row[index] if index < len(row) else ""


def _is_mostly_numeric(cells: list[str]) -> bool:
    non_missing = [cell for cell in cells if not is_missing(cell)]
    return bool(non_missing) and 2 * sum(map(is_number, non_missing)) >= len(non_missing)


def _is_data_row(row: list[str], numeric_indices: list[int]) -> bool:
    """Return whether most numeric columns hold a number, or all hold one or a missing value."""
    cells = [_get_cell(row, j) for j in numeric_indices]
    number_count = sum(map(is_number, cells))
    return 2 * number_count > len(cells) or (
        number_count > 0
        and len(row) > numeric_indices[-1]
        and number_count + sum(map(is_missing, cells)) == len(cells)
        and any(row[1:])  # a title, such as a year, is in the first cell
    )


def _is_malformed_data_row(row: list[str], width: int) -> bool:
    """Return whether `row` is data with missing or invalid values, and thus not a title to skip."""
    cells = [cell for cell in row if cell]
    value_count = sum(is_number(cell) or is_missing(cell) for cell in cells)
    resembles_data = 2 * value_count > len(cells) or (value_count > 0 and len(cells) == width)
    resembles_data = resembles_data or is_number(row[0])
    return resembles_data and not row[0].startswith("#") and not row[0].endswith(":")


def _uncomment_row(row: list[str], width: int, delimiter: str | None) -> list[str]:
    """Remove the comment prefix from `row`, and split it again if that yields `width` cells.

    numpy.savetxt writes its header as a comment, not always with the table's delimiter.
    """
    if row[0] == "#" and delimiter == " " and len(row) != width:
        row = row[1:] or [""]
    elif row[0].startswith("# "):
        row = [row[0][2:], *row[1:]]
    if len(row) != width:
        names = re.split(r" ?[,;] ?" if delimiter == " " else " ", " ".join(row))
        if len(names) == width and (delimiter == " " or (len(row) == 1 and "_" in row[0])):
            return names
    return row


def _find_header_index(
    rows: list[list[str]], numeric_indices: list[int], width: int, delimiter: str | None
) -> int | None:
    """Return the index of the row that names the most columns, among `rows` above the data."""

    def has_column_names(row: list[str]) -> bool:
        cells = [_get_cell(row, j) for j in numeric_indices]
        number_count = sum(map(is_number, cells))
        name_count = len(cells) - number_count - sum(map(is_missing, cells))
        return name_count > number_count and 2 * name_count >= len(cells)

    def has_header_width(row: list[str]) -> bool:
        if delimiter == " ":  # any sentence splits at spaces, so the width must match
            return len(row) in (width, width - 1)
        return 2 * len(trim_row(row)) > width or (len(row) == width and len(trim_row(row)) > 1)

    def score_candidate(index: int) -> tuple[bool, int, bool, int]:
        row = rows[index]
        unique_count = min(len(set(row) - {""}), width)
        return len(trim_row(row)) == width, unique_count, not _is_unit_row(row), index

    candidates = [
        i for i, row in enumerate(rows) if has_header_width(row) and has_column_names(row)
    ]
    return max(candidates, key=score_candidate, default=None)


def _is_numeric_header(
    row: list[str],
    following_rows: list[list[str]],
    expected_names: Sequence[str] | None,
    source_name: str,
) -> bool:
    """Return whether `row` is a header of numeric names, such as wavelengths or pandas' 0, 1, 2."""
    if expected_names is not None and set(expected_names) <= set(row):
        return True
    if not following_rows:
        return False
    unique_cells = [
        cell
        for j, cell in enumerate(row)
        if all(_get_cell(other_row, j) != cell for other_row in following_rows)
    ]
    if any(cell.casefold() in LABEL_COLUMN_NAMES for cell in unique_cells):
        return True
    numbers = [cell for cell in row if is_number(cell)]
    is_range = len(numbers) > 1 and numbers == [str(n) for n in range(len(numbers))]
    differs_from_data = 2 * len(unique_cells) > len(row) or row[0] == "" or len(numbers) > 4
    return expected_names is None and (
        (is_range and differs_from_data and len(following_rows) >= 10)
        or resembles_header(row, following_rows, source_name)
    )


def _is_row_name_column(cells: list[str], delimiter: str | None) -> bool:
    return (
        delimiter is not None
        and len(set(cells)) == len(cells)
        and all(cell.isdigit() or not is_number(cell) for cell in cells)
    )


def _is_unit_row(row: list[str]) -> bool:
    unit_count = sum(not is_missing(cell) for cell in row)
    return unit_count > 1 and all(_UNIT_PATTERN.fullmatch(cell) for cell in row)


def _is_dashed_unit_row(row: list[str], numeric_indices: list[int]) -> bool:
    """Return whether `row` is units of which some or all are dashes, and thus has no label."""
    return any(cell and not cell.strip(_DASHES) for cell in row) and all(
        _UNIT_PATTERN.fullmatch(cell) if j in numeric_indices else not cell.strip(_DASHES + "[]()")
        for j, cell in enumerate(row)
    )


def _is_footer_row(cells: list[str], preceding_rows: list[Row], layout: Layout) -> bool:
    non_empty_cells = {j: normalize_text(cell) for j, cell in enumerate(cells) if cell.strip()}
    for j, cell in non_empty_cells.items():
        keyword = cell.casefold().rstrip(":")
        # "average" is a valid class name, so it marks a footer only in a numeric column.
        is_mean = keyword in _MEAN_KEYWORDS and j in layout.numeric_indices
        if keyword in _TOTAL_KEYWORDS or is_mean:
            return all(_get_cell(row.cells, j).strip() != cell for row in preceding_rows)
    # A single word may be a data row with missing values, so a footnote must be a phrase.
    is_phrase = bool(re.search(r"[^\W\d][ :]|\d [^\W\d]{3}", "".join(non_empty_cells.values())))
    return is_phrase and len(non_empty_cells) == 1 and layout.width > 1
