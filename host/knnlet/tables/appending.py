"""Appending labeled rows to a CSV file so that they round-trip through the table reader."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from knnlet.errors import InputError
from knnlet.files import write_atomically
from knnlet.messages import check_printable, format_names, quote_text
from knnlet.model.inputs import make_default_names
from knnlet.tables.capture_columns import ColumnMatcher
from knnlet.tables.labels import MAX_LABEL_LENGTH, NO_LABEL, read_labels
from knnlet.tables.layout import LABEL_COLUMN_NAMES, count_footer_rows
from knnlet.tables.metadata_columns import HOST_CLOCK_NAME, RECORDING_COLUMN_NAME
from knnlet.tables.numbers import is_number
from knnlet.tables.printed_lines import TIMESTAMP_NAME
from knnlet.tables.printed_stream import PrintedSample
from knnlet.tables.roles import assign_roles
from knnlet.tables.rows import Row, detect_delimiter, parse_rows
from knnlet.tables.sheet import Column, Sheet
from knnlet.tables.source import STDIN_PATH, Source
from knnlet.tables.table import read_columns
from knnlet.tables.text import escape_formula, normalize_text

DEFAULT_LABEL_NAME = LABEL_COLUMN_NAMES[0]

_DELIMITER_SAMPLE_LINES = 500


class CsvAppender:
    """Appends one recording of one class to a new or existing CSV file.

    A file that is only a header and rows gains any column that it lacks. Others keep their columns.
    """

    def __init__(self, path: Path, label: str, requested_names: Sequence[str] = ()) -> None:
        """Validate that rows of class `label` can be appended to `path`, without writing.

        `requested_names` names each row's readings, in order.
        """
        self.appended_count = 0
        self.recording_number = 1
        self._can_add_columns = True
        self._path = path
        self._label = label
        self._column_names: list[str] = []  # empty while the file is empty
        self._label_name = DEFAULT_LABEL_NAME
        self._row_labels: list[str] = []  # of the existing rows
        self._has_gaps = False

        text = self._read_existing_text()
        newline_match = re.search(r"\r\n?|\n", text)
        self._newline = newline_match[0] if newline_match else "\n"
        self._needs_newline = bool(text) and not text.endswith(("\r", "\n"))
        self._is_new_file = not normalize_text(text)
        if not self._is_new_file:
            self._load_schema(text)
        file_names = self._get_feature_names()
        self.matcher = ColumnMatcher(path, requested_names, file_names, self._has_gaps)
        if file_names and set(self.matcher.names) != set(file_names):
            reason = (
                f"its features are {format_names(file_names)}, "
                f"but --columns specifies {format_names(self.matcher.names)}"
            )
            raise self._make_error(reason, "Use the file's names, or omit --columns.")
        self._has_default_names = self._is_new_file and not requested_names
        _validate_label(label, sorted(set(self._row_labels) - {NO_LABEL}))

    @property
    def has_recording_column(self) -> bool:
        return RECORDING_COLUMN_NAME in self._column_names

    def append_sample(self, sample: PrintedSample, elapsed_s: float) -> dict[str, str]:
        """Append `sample` as one row, and return its readings by column name."""
        readings_by_name = self.matcher.name_readings(sample)
        cells_by_name = readings_by_name | {self._label_name: _format_text_cell(self._label)}
        if self._can_add_columns or self.has_recording_column:
            cells_by_name[RECORDING_COLUMN_NAME] = str(self.recording_number)
        if self._can_add_columns or HOST_CLOCK_NAME in self._column_names:
            cells_by_name[HOST_CLOCK_NAME] = f"{elapsed_s:.4f}"
        lines = []
        if not self._column_names:
            self._column_names = list(cells_by_name)
            lines.append(",".join(map(_format_text_cell, self._column_names)))
        elif new_names := [name for name in cells_by_name if name not in self._column_names]:
            self._add_columns(new_names)
        lines.append(",".join(cells_by_name.get(name, "") for name in self._column_names))
        text = self._newline * self._needs_newline + "".join(line + self._newline for line in lines)
        self._write_row(text.encode())
        self._needs_newline = False
        return readings_by_name

    def name_clock_column(self, clock_name: str) -> bool:
        """Rename `clock_name` if it is a default name in a new file, and return whether it was."""
        names = self._get_feature_names()
        if not self._has_default_names or tuple(names) != make_default_names(len(names)):
            return False
        feature_names = list(make_default_names(len(names) - 1))
        feature_names.insert(names.index(clock_name), TIMESTAMP_NAME)
        content = self._path.read_bytes()
        old_header, new_header = ",".join(names).encode(), ",".join(feature_names).encode()
        write_atomically(self._path, content.replace(old_header, new_header, 1))
        return True

    def _get_feature_names(self) -> list[str]:
        other_names = (self._label_name, RECORDING_COLUMN_NAME, HOST_CLOCK_NAME)
        return [name for name in self._column_names if name not in other_names]

    def _add_columns(self, new_names: list[str]) -> None:
        """Rewrite the file with `new_names` as its last columns. Existing text is preserved."""
        if not self._can_add_columns:
            reason = f"it has no column for {format_names(new_names)}"
            raise self._make_error(reason, "Specify another file with -o.")
        recording_numbers = _number_label_runs(self._row_labels)
        lines = self._path.read_bytes().splitlines(keepends=True)
        header_index, *row_indices = [
            index for index, line in enumerate(lines) if normalize_text(line.decode())
        ]
        for index in (header_index, *row_indices):
            if index == header_index:
                cells = list(map(_format_text_cell, new_names))
            else:
                cells = [
                    str(next(recording_numbers)) if name == RECORDING_COLUMN_NAME else ""
                    for name in new_names
                ]
            content = lines[index].rstrip(b"\r\n")
            lines[index] = (
                b",".join([content, *map(str.encode, cells)]) + lines[index][len(content) :]
            )
        write_atomically(self._path, b"".join(lines))
        self._column_names += new_names

    def _write_row(self, content: bytes) -> None:
        """Append `content`, and roll back a partial write."""
        try:
            with self._path.open("ab", buffering=0) as file:
                original_size = file.tell()
                try:
                    while content:
                        content = content[file.write(content) :]
                    self.appended_count += 1
                except BaseException:  # a full disk or Ctrl-C
                    file.truncate(original_size)
                    raise
        except OSError as error:
            hint = "Fix the cause, or specify another file with -o."
            raise self._make_error(error.strerror, hint) from None

    def _make_error(
        self, reason: str | None, hint: str = "Save it as comma-delimited CSV in UTF-8."
    ) -> InputError:
        return InputError(f"cannot append to {self._path}: {reason}. {hint}")

    def _read_existing_text(self) -> str:
        """Return the file's text, or "" if it does not exist. It must be writable and UTF-8."""
        path, hint = self._path, "Specify a writable .csv file with -o."
        try:
            if str(path) == STDIN_PATH or (path.exists() and not path.is_file()):
                raise self._make_error("it is not a regular file", hint)
            if path.suffix.lower() == ".xlsx":
                raise self._make_error("capture writes CSV, not workbooks", hint)
            if not path.parent.is_dir():
                reason = f"directory {path.parent} does not exist"
                raise self._make_error(reason, "Create it, or change -o.")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise self._make_error("permission denied", hint)
            text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        except OSError as error:
            raise self._make_error(error.strerror, hint) from None
        except UnicodeError:
            raise self._make_error("it is not UTF-8 text") from None
        if "\0" in text:  # UTF-16 without a byte order mark
            raise self._make_error("it is not UTF-8 text")
        return text

    def _load_schema(self, text: str) -> None:
        """Validate the existing table, whose content is `text`, and store its names and labels."""
        lines = io.StringIO(text, newline=None).readlines()
        if detect_delimiter(lines[:_DELIMITER_SAMPLE_LINES]) != ",":
            raise self._make_error("it is not comma-delimited")
        name = str(self._path)
        rows = [row for row in parse_rows(lines, ",", name) if normalize_text("".join(row.cells))]
        try:
            list(csv.reader(lines, skipinitialspace=True, strict=True))
        except csv.Error:
            reason = "a quote is unterminated or misplaced"
            raise self._make_error(reason, "Correct that cell.") from None
        sheet = Sheet(Source(name, iter(rows), ","), None)
        if count_footer_rows(rows, sheet.layout):
            reason = f"line {rows[-1].line_number} is a total or a footnote"
            raise self._make_error(reason, "Remove that line.")
        columns = read_columns(sheet) if len(rows) > sheet.layout.data_start else []
        if "," in map(sheet.get_decimal_mark, range(len(columns))):
            raise self._make_error("it has decimal commas", "Convert them to decimal points.")

        self._column_names = list(sheet.column_names)
        self._label_name = self._find_label_name(sheet.column_names, columns)
        for column in columns:
            if column.name == self._label_name:
                self._row_labels = read_labels(column)[0].tolist()
            elif column.name == RECORDING_COLUMN_NAME:
                self.recording_number = int(np.nanmax([0, *column.parsed.values])) + 1
            elif column.is_text:
                reason = f"{quote_text(column.name)} is a text column, which capture cannot fill"
                raise self._make_error(reason, "Specify another file with -o.")
            elif column.name != HOST_CLOCK_NAME:
                self._has_gaps |= bool(np.isnan(column.parsed.values).any())
        self._can_add_columns = (
            sheet.layout.header is not None
            and sum(bool(normalize_text(line)) for line in lines) == len(self._row_labels) + 1
            and all(len(row.cells) == sheet.layout.width for row in rows)
        )
        if not self.has_recording_column:
            self.recording_number = max(_number_label_runs(self._row_labels), default=0) + 1

    def _find_label_name(self, column_names: list[str], columns: list[Column]) -> str:
        """Return the label column that `export` would infer, or else the one named as a label."""
        if columns:
            try:
                if label_column := assign_roles(columns, None, None, None).label:
                    return label_column.name
            except InputError:  # its message suggests options that only `export` has
                pass
        matches = [name for name in column_names if name.casefold() in LABEL_COLUMN_NAMES]
        if len(matches) != 1 or len(column_names) == 1:
            hint = f"Add a header with the feature names and {quote_text(DEFAULT_LABEL_NAME)}."
            raise self._make_error("the label column is ambiguous", hint)
        return matches[0]


def _format_text_cell(text: str) -> str:
    """Escape `text`, and quote all but single words so that no delimiter can split the cell."""
    escaped = escape_formula(text)
    return escaped if re.fullmatch(r"[\w.+-]+", escaped) else '"' + escaped.replace('"', '""') + '"'


def _number_label_runs(labels: list[str]) -> Iterator[int]:
    """Yield a recording number for each of `labels`, which increases where the label changes."""
    return accumulate(int(previous != label) for previous, label in pairwise([None, *labels]))


def _validate_label(label: str, existing_labels: list[str]) -> None:
    """Raise InputError unless `label` and all `existing_labels` round-trip in the same column."""
    check_printable([label], "label")
    if is_number(label) and "," in label:
        raise InputError(
            f"the label {quote_text(label)} would set the file's decimal mark. Remove the comma."
        )
    # For a file's first class, simulate the text label that is likely to be added later.
    labels = [*(existing_labels or [f"not {label[:10]}"]), label]
    cell_rows = [["x", DEFAULT_LABEL_NAME], *(["0", escape_formula(name)] for name in labels * 2)]
    rows = (Row(line_number, cells) for line_number, cells in enumerate(cell_rows))
    sheet = Sheet(Source("", rows, ","), None)
    try:
        parsed_labels = read_labels(read_columns(sheet)[-1])[0].tolist()
    except InputError:
        raise InputError(
            f"the label {quote_text(label)} exceeds the limit of {MAX_LABEL_LENGTH} characters. "
            "Shorten it."
        ) from None
    for original, parsed in zip(labels, parsed_labels, strict=False):
        if original != parsed or parsed == NO_LABEL:
            context = "" if original == label else f"after adding {quote_text(label)}, "
            result = "a missing value" if parsed == NO_LABEL else quote_text(parsed)
            raise InputError(
                f"{context}the label {quote_text(original)} would be parsed as {result}. "
                "Change --label."
            )
