"""Reading an .xlsx workbook as rows of text cells."""

import warnings
from collections.abc import Iterable, Iterator
from typing import IO, Any

from knnlet.errors import InputError
from knnlet.messages import format_names, quote_text
from knnlet.tables.numbers import AMBIGUOUS_NUMBER_PATTERN, is_missing, is_number
from knnlet.tables.rows import Row

_WORKSHEET_COLUMN_NAME = "worksheet"


def read_workbook_rows(file: IO[bytes], source_name: str, notes: list[str]) -> Iterator[Row]:
    """Yield the rows of the first numeric worksheet, and of the others with the same header.

    If there are several and they have no text column, each worksheet's title is its rows' label.
    """
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # they concern styles, which are not read
    try:
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs store incorrect dimensions
        numeric_sheets = [sheet for sheet in sheets if _has_numeric_rows(sheet.values)] or sheets[
            :1
        ]
        header, first_row = _find_table_start(numeric_sheets[0])
        selected_sheets = [
            sheet for sheet in numeric_sheets if header and _find_table_start(sheet)[0] == header
        ]
        if len(selected_sheets) > 1:
            titles = format_names(sheet.title for sheet in selected_sheets)
            notes.append(f"Read the worksheets {titles}, which have the same header.")
            yield from _concatenate_sheets(selected_sheets, header, first_row)
            return
        if len(sheets) > 1:
            title = quote_text(numeric_sheets[0].title)
            notes.append(f"Read worksheet {title}, the first with numeric rows.")
        yield from _read_sheet_rows(numeric_sheets[0])
    except Exception as error:  # openpyxl propagates any exception from zipfile or the XML parser
        raise InputError(f"{source_name} is not a valid .xlsx workbook. Save it as CSV.") from error


def _read_sheet_rows(sheet: Any) -> Iterator[Row]:
    for line_number, values in enumerate(sheet.values, 1):
        yield Row(line_number, [_format_cell(value) for value in values])


def _find_table_start(sheet: Any) -> tuple[list[str], list[str]]:
    """Return the cells of the header, or [], and those of the first numeric row."""
    header: list[str] = []
    for _, cells in _read_sheet_rows(sheet):
        if sum(map(is_number, cells)) * 2 >= sum(map(bool, cells)) > 0:
            return header, cells
        if sum(map(bool, cells)) >= sum(map(bool, header)):
            header = cells
    return [], []


def _concatenate_sheets(
    sheets: list[Any], header: list[str], first_row: list[str]
) -> Iterator[Row]:
    has_label = any(not is_number(cell) and not is_missing(cell) for cell in first_row)
    yield Row(1, header if has_label else [_WORKSHEET_COLUMN_NAME, *header])
    for sheet in sheets:
        rows = _read_sheet_rows(sheet)
        next(row for row in rows if row.cells == header)
        for line_number, cells in rows:
            if any(cells):
                yield Row(line_number, cells if has_label else [sheet.title, *cells])


def _has_numeric_rows(rows: Iterable[tuple[object, ...]]) -> bool:
    """Return whether at least two of `rows` contain a number."""
    numeric_rows = (row for row in rows if any(is_number(_format_cell(value)) for value in row))
    return next(numeric_rows, None) is not None and next(numeric_rows, None) is not None


def _format_cell(value: object) -> str:
    """Convert a worksheet value to text, padding 1.234 to the unambiguous 1.2340."""
    if value is None:
        return ""
    text = str(value)
    return text + "0" if isinstance(value, float) and AMBIGUOUS_NUMBER_PATTERN.match(text) else text
