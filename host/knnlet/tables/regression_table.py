"""Reading tables whose labels are numeric targets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names, quote_text
from knnlet.tables import metadata_columns
from knnlet.tables.joining import validate_shared_features
from knnlet.tables.metadata_columns import COUNTER, RECORDING, TIMESTAMP
from knnlet.tables.recordings import find_clock_seconds, find_groups, merge_continued_files
from knnlet.tables.roles import ColumnSelectors, find_column_index, find_column_indices
from knnlet.tables.sheet import Column
from knnlet.tables.table import read_joined_files

_MIN_CORRELATION = 0.5  # with a target, at which an unnamed sequence may be a swept input


@dataclass(frozen=True)
class RegressionTable:
    """The rows that have every target, in the order of their files."""

    X: NDArray[np.float64]  # (rows, features); NaN for a missing reading
    y: NDArray[np.float64]  # (rows, targets)
    feature_names: tuple[str, ...]
    target_names: tuple[str, ...]
    row_numbers: NDArray[np.int64]  # (rows,); 0-based among all data rows
    groups: NDArray[np.int64] | None  # (rows,); None if there is a single group
    notes: list[str]


def read_regression_table(
    paths: Sequence[str],
    label: str | None,
    features: ColumnSelectors = None,
    drop: ColumnSelectors = None,
    encoding: str | None = None,
    decimal: str | None = None,
    group: str | None = None,
) -> RegressionTable:
    """Read the files at `paths`, with the targets `label`. Options are as in `load_table`."""
    for path in paths:
        if path != "-" and not os.path.lexists(path):
            raise InputError(
                f"there is no file {path}. Specify table files or directories; the built-in data "
                "sets have classes, and no numeric target."
            )
    _, file_names, file_indices, columns, notes = read_joined_files(paths, encoding, decimal)
    names = [column.name for column in columns]
    if not label:
        raise InputError(
            f"regression needs its target columns. Name one or more of {format_names(names)} "
            "with --label, separated by commas."
        )
    targets, selected, dropped = (
        [columns[j] for j in find_column_indices(names, selectors)]
        for selectors in (label, features, drop)
    )
    group_column = None if group is None else columns[find_column_index(names, group)]
    for column in columns:
        is_listed = column in selected or (column in dropped and column in targets)
        if (column in targets) + is_listed + (column is group_column) > 1:
            raise InputError(
                f"{quote_text(column.name)} has two roles. List it in only one of --label, "
                "--features, --drop and --group."
            )
    y = np.column_stack([_parse_numbers(column, "a target", "--label") for column in targets])
    unassigned = [c for c in columns if c not in (*targets, *dropped, *selected, group_column)]
    kinds = {c: kind for c in unassigned if (kind := _classify_column(c))}
    if not features:
        selected = _select_features(unassigned, kinds, y)
        validate_shared_features(selected)
        notes += metadata_columns.describe_dropped_columns(
            {column: kind for column, kind in kinds.items() if column not in selected}
        )
    if not (selected := [column for column in selected if column not in dropped]):
        raise InputError(
            f"{file_names[0]} has no feature column. "
            f"Select features from {format_names(names)} with --features."
        )
    X = np.column_stack([_parse_numbers(column, "a feature", "--drop") for column in selected])

    is_kept = ~np.isnan(y).any(axis=1)
    if not is_kept.all():
        row_index, target_index = np.argwhere(np.isnan(y))[0].tolist()
        location = targets[target_index].format_location(row_index)
        if not is_kept.any():
            raise InputError(f"no row has every target, as at {location}. Specify another --label.")
        count = format_count(int((~is_kept).sum()), "row")
        notes.append(f"Dropped {count} with a missing target, for example at {location}.")
    for column, is_empty in zip(selected, np.isnan(X[is_kept]).all(axis=0), strict=True):
        if is_empty:
            raise InputError(f"{column.format_name()} has no value. Exclude it with --drop.")

    capture = next((column for column, kind in kinds.items() if kind == RECORDING), None)
    groups = find_groups(file_names, file_indices, group_column, capture)[0][is_kept]
    if file_names[1:] and not (group_column or capture):
        clock = find_clock_seconds([column for column in columns if column not in targets])
        if clock is not None:
            readings = np.hstack([X, y])[is_kept]
            groups = merge_continued_files(groups, readings, None, clock[is_kept], notes)
    if group_column and not np.ptp(groups):
        raise InputError(
            f"--group {quote_text(group_column.name)} has a single value, so no group can be held "
            "out. Specify another column, or omit --group."
        )
    return RegressionTable(
        X[is_kept],
        y[is_kept],
        tuple(column.name for column in selected),
        tuple(column.name for column in targets),
        np.flatnonzero(is_kept),
        groups if np.ptp(groups) else None,
        notes,
    )


def read_targets(
    columns: list[Column], feature_indices: Sequence[int | None], target_names: Sequence[str]
) -> NDArray[np.float64] | None:
    """Return the targets, (rows, targets), in a block of samples; None unless all have a column.

    They are found by name, or else by order if they are the only other columns and have no header.
    """
    others = [column for column in columns if column.index not in feature_indices]
    columns_by_name = {column.name.casefold(): column for column in others}
    targets = [
        columns_by_name[key] for name in target_names if (key := name.casefold()) in columns_by_name
    ]
    if len(targets) < len(target_names):
        targets = [column for column in others if column.header_cell is None]
    if not targets or len(targets) != len(target_names):
        return None
    return np.column_stack([column.parse_feature() for column in targets])


def _parse_numbers(column: Column, role: str, option: str) -> NDArray[np.float64]:
    """Return the values of `column`. `role` and its command-line `option` are for the error."""
    if column.is_text:
        row_index = column.parsed.text_indices[0]
        raise InputError(
            f"{column.format_location(row_index)}: {quote_text(column.get_cells()[row_index])} is "
            f"text, but {role} must be numeric. Convert the column to numbers, or see {option}."
        )
    return column.parse_feature()


def _classify_column(column: Column) -> str | None:
    """Return the metadata kind of `column` as text for a note, or None for a feature."""
    kind = metadata_columns.classify_metadata_column(column)
    if kind or not column.is_text:
        return kind
    if metadata_columns.is_comment_column(column, False):
        return "a comment column"
    return None if column.codes.any() else "constant text"


def _select_features(
    columns: list[Column], kinds: dict[Column, str], y: NDArray[np.float64]
) -> list[Column]:
    """Return the `columns` that have no metadata kind, or else the only swept input.

    With no header, a sweep such as 0, 100, 200 looks like a clock or a counter.
    """
    features = [column for column in columns if column not in kinds]
    sweeps = [
        column
        for column, kind in kinds.items()
        if kind in (TIMESTAMP, COUNTER) and column.header_cell is None and not column.is_text
    ]
    if not features and len(sweeps) == 1:
        return sweeps
    for column in sweeps:
        rows = np.ma.masked_invalid(np.column_stack([column.parsed.values, y]))
        correlations = np.ma.corrcoef(rows, rowvar=False)[0, 1:].filled(0)
        if np.abs(correlations).max() >= _MIN_CORRELATION:
            raise InputError(
                f"{column.sheet.source.name}: {column.format_name()} may be an input, or else "
                f"{kinds[column]}. Exclude it with --drop, or list all features in --features."
            )
    return features
