"""Matching the columns of a sample file to a model's features and label."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.model.inputs import make_default_names
from knnlet.tables.labels import make_label_key, normalize_label
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.metadata_columns import (
    HOST_CLOCK_NAME,
    RECORDING_COLUMN_NAME,
    classify_metadata_column,
)
from knnlet.tables.sheet import MAX_COLUMNS, Column, make_positional_name
from knnlet.tables.text import tokenize_name

type _KeyFunction = Callable[[str], str]

_POSITIONAL_NAMES = frozenset(map(make_positional_name, range(MAX_COLUMNS)))
_CAPTURE_COLUMN_NAMES = (LABEL_COLUMN_NAMES[0], RECORDING_COLUMN_NAME, HOST_CLOCK_NAME, "timestamp")
_UNIT_SUFFIX_PATTERN = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


@dataclass(frozen=True)
class ExpectedSchema:
    """The column names and classes of a model's training table."""

    feature_names: Sequence[str]
    label_name: str | None
    labels: Sequence[str]
    allow_new_labels: bool = False
    allow_missing: bool = False  # whether the model has a fill value for each feature
    target_names: Sequence[str] = ()  # of a regression model, which has no label

    @property
    def has_default_names(self) -> bool:
        """Whether the feature names are placeholders: `column 1`, or scikit-learn's `x0`."""
        names = tuple(self.feature_names)
        return _POSITIONAL_NAMES.issuperset(names) or names == make_default_names(len(names))


def match_columns(
    columns: list[Column], expected: ExpectedSchema
) -> tuple[list[int | None], int | None]:
    """Return the feature column indices, in the model's order, and the label's index or None.

    A feature's index is None if it has no column, which `expected.allow_missing` permits.
    """
    sheet = columns[0].sheet
    has_header = sheet.layout.header is not None
    has_all_names = set(expected.feature_names) <= set(sheet.column_names)
    # `knnlet capture` writes x0, x1, ... when the board prints no names.
    names = [name for name in sheet.column_names if name not in _CAPTURE_COLUMN_NAMES]
    has_default_header = tuple(names) == make_default_names(len(names))
    feature_indices: list[int | None]
    if has_default_header and not has_all_names and len(names) == len(expected.feature_names):
        feature_indices = [sheet.column_names.index(name) for name in names]
    elif has_header and (not expected.has_default_names or has_all_names):
        feature_indices = match_names(sheet.column_names, expected, sheet.source.name)
    else:
        feature_indices = [*_match_positions(columns, expected)]
    extra_columns = [column for column in columns if column.index not in feature_indices]
    label_column = None if expected.target_names else _find_label_column(extra_columns, expected)
    return feature_indices, None if label_column is None else label_column.index


def match_names(
    column_names: Sequence[str], expected: ExpectedSchema, source_name: str
) -> list[int | None]:
    """Return the index in `column_names` of each feature, or None for one that may be missing."""
    indices = find_name_indices(column_names, expected.feature_names)
    missing_names = [name for name in expected.feature_names if name not in indices]
    if expected.allow_missing and indices:
        # A column in another unit is not an absent one.
        keys = {
            _make_unitless_key(name)
            for j, name in enumerate(column_names)
            if j not in indices.values()
        }
        missing_names = [name for name in missing_names if _make_unitless_key(name) in keys]
    if missing_names:
        raise InputError(
            f"{source_name} has no column for {format_names(missing_names)}; its columns are "
            f"{format_names(column_names)}. Use the model's feature names, or omit the header "
            "and use the model's feature order."
        )
    return [indices.get(name) for name in expected.feature_names]


def find_name_indices(column_names: Sequence[str], feature_names: Sequence[str]) -> dict[str, int]:
    """Return the index in `column_names` of each of `feature_names` that has a match.

    `sepal length (cm)` matches `Sepal.Length`, but not `sepal length (mm)`.
    """
    indices = {name: column_names.index(name) for name in feature_names if name in column_names}
    key_functions: list[tuple[_KeyFunction, _KeyFunction]] = [
        (_make_name_key, _make_name_key),
        (_make_name_key, _make_unitless_key),
        (_make_unitless_key, _make_name_key),
    ]
    for make_feature_key, make_column_key in key_functions:
        unmatched_names = [name for name in feature_names if name not in indices]
        if not unmatched_names:
            break
        feature_keys = [make_feature_key(name) for name in unmatched_names]
        column_keys = [
            None if j in indices.values() else make_column_key(name)
            for j, name in enumerate(column_names)
        ]
        for name, key in zip(unmatched_names, feature_keys, strict=True):
            if key and feature_keys.count(key) == column_keys.count(key) == 1:
                indices[name] = column_keys.index(key)
    return indices


def _make_name_key(name: str) -> str:
    """Return `name` in lowercase without separators. Signs are kept: `a+` differs from `a-`."""
    return "".join(tokenize_name(name)) + re.sub(r"[\w\s.()\[\]]|(?<=\w)-(?=\w)", "", name)


def _make_unitless_key(name: str) -> str:
    return _make_name_key(_UNIT_SUFFIX_PATTERN.sub("", name))


def _match_positions(columns: list[Column], expected: ExpectedSchema) -> list[int]:
    """Return the feature column indices by position, excluding label and metadata columns."""
    feature_count = len(expected.feature_names)
    if len(columns) == feature_count:
        return list(range(feature_count))

    # The names in a model trained without a header encode the original column positions.
    columns_by_position = {make_positional_name(column.index): column for column in columns}
    label_column = columns_by_position.get(expected.label_name or "")
    if expected.target_names:
        has_training_layout = columns_by_position.keys() >= set(expected.target_names)
        if not has_training_layout and len(columns) == feature_count + len(expected.target_names):
            return list(range(feature_count))  # the targets follow the features
    elif label_column:
        has_training_layout = _contains_labels(label_column, expected)
    else:  # the classes came from file names
        is_positional_label = expected.label_name in _POSITIONAL_NAMES
        has_training_layout = not is_positional_label and columns[-1].name in expected.feature_names
    if has_training_layout and columns_by_position.keys() >= set(expected.feature_names):
        return [columns_by_position[name].index for name in expected.feature_names]

    numeric_indices = [
        column.index for column in columns if not column.is_text and not column.is_empty
    ]
    # Between numeric columns, other text or an empty cell is an invalid value, not an extra column.
    start, stop = min(numeric_indices, default=0), max(numeric_indices, default=-1) + 1
    candidates = [
        column
        for column in columns[start:stop]
        if column.index in numeric_indices or not _is_label_or_metadata_text(column, expected)
    ]
    has_text_label = any(
        column.is_text and _contains_labels(column, expected) for column in columns
    )
    if len(candidates) > feature_count:
        candidates = [column for column in candidates if not classify_metadata_column(column)]
    if len(candidates) == feature_count + 1 and not has_text_label:
        label_columns = [
            column
            for column in (candidates[0], candidates[-1])
            if _contains_labels(column, expected)
        ]
        if len(label_columns) == 1:
            candidates.remove(label_columns[0])
    if len(candidates) != feature_count:
        location = columns[0].sheet.format_location(int(columns[0].line_numbers[0]))
        raise InputError(
            f"{location} has {format_count(len(columns), 'value')}, but the model expects "
            f"{feature_count}: {format_names(expected.feature_names)}. "
            "Provide those features, or name the columns in a header."
        )
    return [column.index for column in candidates]


def _is_label_or_metadata_text(column: Column, expected: ExpectedSchema) -> bool:
    return column.is_text and (
        _contains_labels(column, expected) or bool(classify_metadata_column(column))
    )


def _find_label_column(extra_columns: list[Column], expected: ExpectedSchema) -> Column | None:
    """Find the label among `extra_columns` by name, or else by its values if it is unambiguous."""
    for name in (expected.label_name or "", *LABEL_COLUMN_NAMES):
        for column in extra_columns:
            if column.name.casefold() == name.casefold() and not column.is_empty:
                return column
    candidates = [
        column
        for column in extra_columns
        if (column.is_text or column.header_cell is None or expected.has_default_names)
        and _contains_labels(column, expected)
    ]
    return candidates[0] if len(candidates) == 1 else None


def infer_label_index(columns: list[Column], feature_indices: list[int | None]) -> int | None:
    """Return the index of the only text column that is not a feature or metadata, or None.

    This locates a label column that contains none of the model's classes.
    """
    candidates = [
        column.index
        for column in columns
        if column.is_text
        and column.index not in feature_indices
        and not classify_metadata_column(column)
    ]
    return candidates[0] if len(candidates) == 1 else None


def _contains_labels(column: Column, expected: ExpectedSchema) -> bool:
    """Return whether most cells are `expected.labels`; without those, whether they could be."""
    if not expected.labels:
        values = column.parsed.values[~np.isnan(column.parsed.values)]
        is_integer = bool((values == np.round(values)).all())
        return (column.is_text or is_integer) and not classify_metadata_column(column)
    label_keys = set(map(make_label_key, expected.labels))
    decimal_mark = column.sheet.get_decimal_mark(column.index) or "."
    cells = [cell for cell in column.get_cells()[:1000] if cell]
    match_count = sum(
        make_label_key(normalize_label(cell, decimal_mark)) in label_keys for cell in cells
    )
    return 2 * match_count > len(cells)
