"""Concatenating the columns of several files, matched by name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.matching import find_name_indices
from knnlet.tables.numbers import ParsedColumn
from knnlet.tables.sheet import MAX_COLUMNS, Column


@dataclass(frozen=True, eq=False)
class JoinedColumn(Column):
    """A column across files. `sheet` and `index` are those of the first file that has it."""

    segments: tuple[Column, ...]  # one per file; its cells are empty if the file lacks the column

    @cached_property
    def parsed(self) -> ParsedColumn:
        text_indices, offset = [], 0
        for segment in self.segments:
            text_indices += [offset + index for index in segment.parsed.text_indices]
            offset += len(segment.line_numbers)
        values = np.concatenate([segment.parsed.values for segment in self.segments])
        return ParsedColumn(values, text_indices)

    def format_location(self, row_index: int) -> str:
        for segment in self.segments:
            if row_index < len(segment.line_numbers):
                break
            row_index -= len(segment.line_numbers)
        return f"{segment.sheet.format_location(int(segment.line_numbers[row_index]))}, " + (
            self.format_name()
        )

    def parse_feature(self) -> NDArray[np.float64]:
        return np.concatenate([segment.parse_feature() for segment in self.segments])


class _AbsentColumn(Column):
    """The empty cells of a column that a file lacks."""


def join_columns(files: list[list[Column]]) -> list[Column]:
    """Return one column per distinct name among `files`, each of which is a file's columns."""
    if len(files) == 1:
        return files[0]
    reference = next((columns for columns in files if columns[0].header_cell is not None), files[0])
    first_columns = list(reference)
    columns_by_name = []
    for columns in files:
        names = [column.name for column in first_columns]
        if columns[0].header_cell is None:
            _validate_width(columns, reference)
            indices = dict(zip(names, range(len(columns)), strict=False))
        else:
            indices = find_name_indices([column.name for column in columns], names)
            _match_label_synonyms(columns, names, indices)
        new_columns = [column for column in columns if column.index not in indices.values()]
        first_columns += new_columns
        indices |= {column.name: column.index for column in new_columns}
        columns_by_name.append({name: columns[index] for name, index in indices.items()})
        if len(first_columns) > MAX_COLUMNS:
            raise InputError(f"the files have over {MAX_COLUMNS:,} columns. Use fewer columns.")

    line_numbers = np.concatenate([columns[0].line_numbers for columns in files])
    joined_columns: list[Column] = []
    for first in first_columns:
        segments = tuple(
            named_columns.get(first.name) or _make_absent_column(columns[0])
            for named_columns, columns in zip(columns_by_name, files, strict=True)
        )
        text = "\n".join(segment.text for segment in segments)
        joined_columns.append(JoinedColumn(first.sheet, first.index, text, line_numbers, segments))
    return joined_columns


def find_present_rows(column: Column) -> NDArray[np.bool_]:
    """Return whether the file of each row has `column`, shape (rows,)."""
    segments = column.segments if isinstance(column, JoinedColumn) else (column,)
    is_present = [not isinstance(segment, _AbsentColumn) for segment in segments]
    return np.repeat(is_present, [len(segment.line_numbers) for segment in segments])


def validate_shared_features(features: list[Column]) -> None:
    """Raise InputError if files appear to name the same feature differently.

    That is so if two files share no feature, or if they have as many features, not the same ones,
    and no gaps. The absent readings would otherwise identify the file, and thus its class.
    """
    joined = [column for column in features if isinstance(column, JoinedColumn)]
    if not joined:
        return
    is_present = np.array(
        [[not isinstance(part, _AbsentColumn) for part in column.segments] for column in joined]
    ).T  # (files, features)
    has_gaps = any(
        np.isnan(segment.parsed.values).any()
        for column in joined
        for segment in column.segments
        if not isinstance(segment, _AbsentColumn)
    )
    has_equal_widths = len(set(is_present.sum(axis=1).tolist())) == 1
    is_shared = is_present & (is_present.sum(axis=0) > 1)
    for index, mask in enumerate(is_present):
        other_index = int((is_present != mask).any(axis=1).argmax())
        other_mask = is_present[other_index]
        if (mask != other_mask).any() and (
            not is_shared[index].any() or (has_equal_widths and not has_gaps)
        ):
            names = np.array([column.name for column in joined])
            segments = joined[0].segments
            raise InputError(
                f"{segments[index].sheet.source.name} has the features "
                f"{format_names(names[mask].tolist()) or 'none'}, but "
                f"{segments[other_index].sheet.source.name} has "
                f"{format_names(names[other_mask].tolist()) or 'none'}. Use the same column names, "
                "or list the columns in --features to treat absent ones as missing readings."
            )


def _make_absent_column(sibling: Column) -> Column:
    text = "\n" * (len(sibling.line_numbers) - 1)
    return _AbsentColumn(sibling.sheet, sibling.index, text, sibling.line_numbers)


def _match_label_synonyms(columns: list[Column], names: list[str], indices: dict[str, int]) -> None:
    """Add to `indices` the match of `class` in one file with `label` in another."""
    label_names = [name for name in names if name.casefold() in LABEL_COLUMN_NAMES]
    label_columns = [column for column in columns if column.name.casefold() in LABEL_COLUMN_NAMES]
    if len(label_names) == len(label_columns) == 1:
        indices[label_names[0]] = label_columns[0].index


def _validate_width(columns: list[Column], reference: list[Column]) -> None:
    if len(columns) != len(reference):
        raise InputError(
            f"{columns[0].sheet.source.name} has no header and "
            f"{format_count(len(columns), 'column')}, but {reference[0].sheet.source.name} has "
            f"{len(reference)}. Add a header, so that columns are matched by name."
        )
