"""The `Table` of labeled training rows, and reading one from files."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names, quote_text
from knnlet.tables.joining import find_present_rows, join_columns, validate_shared_features
from knnlet.tables.labels import NO_LABEL, match_spelling, read_labels, resolve_classes
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.metadata_columns import classify_metadata_column
from knnlet.tables.paths import DataFile, derive_path_labels, find_data_files
from knnlet.tables.recordings import (
    find_groups,
    merge_continued_files,
    number_recordings,
    number_triggered_blocks,
    select_clock,
)
from knnlet.tables.roles import ColumnRoles, ColumnSelectors, assign_roles
from knnlet.tables.separation import compute_file_distances
from knnlet.tables.sheet import Column, Sheet
from knnlet.tables.source import open_source

MAX_BYTES = 250_000_000
MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000

_MAX_FILE_NOTES = 5


@dataclass(frozen=True)
class Table:
    """Labeled rows, in the order of their files."""

    X: NDArray[np.float64]  # (rows, features); NaN for a missing reading
    y: NDArray[np.str_]  # (rows,)
    feature_names: tuple[str, ...]
    label_name: str
    row_numbers: NDArray[np.int64]  # (rows,); 0-based among all data rows, including dropped ones
    notes: list[str] = field(default_factory=list)
    # (rows,); indices into `group_names`: files, captures or values of the group column. None if
    # there is a single group.
    groups: NDArray[np.int64] | None = None
    group_names: tuple[str, ...] = ()
    # (rows,); ascending from 0. It changes at each file, capture, group, dropped row, and restart
    # or pause of the clock, so the rows of one recording are consecutive. By default, all 0.
    recordings: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    clock: NDArray[np.float64] | None = None  # (rows,) in seconds; None without a known unit

    def __post_init__(self) -> None:
        if not len(self.recordings):
            object.__setattr__(self, "recordings", np.zeros(len(self.X), np.int64))


def read_table(
    paths: Sequence[str],
    label: str | None,
    features: ColumnSelectors,
    drop: ColumnSelectors,
    encoding: str | None,
    decimal: str | None,
    group: str | None,
    default_label: str | None,
    needs_classes: bool,
    is_stream: bool,
) -> Table:
    """Read the files and directories at `paths`. See `load_table` for the options."""
    files, file_names, file_indices, columns, notes = read_joined_files(paths, encoding, decimal)
    file_labels, label_origin = [file.path for file in files], ""
    if needs_classes:
        file_labels, label_origin = derive_path_labels(
            files, measure_distances=lambda: _measure_file_distances(columns, file_indices)
        )
    path_labels = np.array(file_labels)[file_indices]

    fallback_labels = path_labels if files[1:] and needs_classes else None
    is_sparse = default_label is not None
    roles = assign_roles(
        columns, label, features, drop, group, fallback_labels, is_sparse, needs_classes, is_stream
    )
    if not features:
        validate_shared_features(roles.features)
    X = np.column_stack([column.parse_feature() for column in roles.features])
    notes += roles.notes
    if roles.label:
        y, label_notes = read_labels(roles.label, X)
        if default_label is not None:
            is_blank = (y == NO_LABEL) & find_present_rows(roles.label)
            y = np.where(is_blank, match_spelling(default_label, np.unique(y).tolist()), y)
        y = _fill_unlabeled_files(y, file_indices, path_labels, notes)
    elif not needs_classes:
        y, label_notes = path_labels, []
    else:
        y, label_notes = resolve_classes(path_labels, Counter(path_labels.tolist()), X)
        notes.append(f"The label is {label_origin}.")
    notes += label_notes

    is_kept = y != NO_LABEL
    if not is_kept.all():
        location = (roles.label or columns[0]).format_location(int(is_kept.argmin()))
        if not is_kept.any():
            raise InputError(f"no row has a label, as at {location}. Specify another --label.")
        count = format_count(int((~is_kept).sum()), "row")
        notes.append(f"Dropped {count} with no label, for example at {location}.")
    row_numbers = np.flatnonzero(is_kept)
    X, y = X[row_numbers], y[row_numbers]
    _validate_rows(X, y, roles, label_origin, needs_classes)

    groups, group_names = find_groups(file_names, file_indices, roles.group, roles.capture)
    captures, _ = find_groups(file_names, file_indices, None, roles.capture)
    ticks, ticks_per_second = select_clock(roles.clocks, row_numbers)
    keys = [key[row_numbers] for key in (captures, groups, np.cumsum(~is_kept))]
    if is_stream and is_sparse and needs_classes:  # one-off gestures
        keys.append(number_triggered_blocks(columns[0].line_numbers[row_numbers], X))
    groups = groups[row_numbers]
    if files[1:] and ticks is not None and not (roles.group or roles.capture):
        groups = merge_continued_files(groups, X, y, ticks, notes)
    used_groups, groups = np.unique(groups, return_inverse=True)
    if roles.group and len(used_groups) == 1:
        raise InputError(
            f"--group {quote_text(roles.group.name)} has a single value, so no group can be held "
            "out. Specify another column, or omit --group."
        )
    return Table(
        X,
        y,
        tuple(column.name for column in roles.features),
        roles.label.name if roles.label else LABEL_COLUMN_NAMES[0] if needs_classes else "",
        row_numbers,
        notes,
        groups if len(used_groups) > 1 else None,
        tuple(group_names[index] for index in used_groups) if len(used_groups) > 1 else (),
        number_recordings(keys, ticks, ticks_per_second),
        ticks / ticks_per_second if ticks is not None and ticks_per_second else None,
    )


def read_joined_files(
    paths: Sequence[str], encoding: str | None, decimal: str | None
) -> tuple[list[DataFile], list[str], NDArray[np.int64], list[Column], list[str]]:
    """Return the files at `paths`, their names, each row's file index, the columns and notes."""
    files, notes = find_data_files(paths)
    # A file that is listed twice would be tested against itself.
    files = list({os.path.realpath(file.path): file for file in files}.values())
    file_columns = _read_files(files, encoding, decimal)
    notes += _collect_file_notes([columns[0].sheet for columns in file_columns])
    row_counts = [len(columns[0].line_numbers) for columns in file_columns]
    file_indices = np.repeat(np.arange(len(files)), row_counts)
    file_names = [columns[0].sheet.source.name for columns in file_columns]
    return files, file_names, file_indices, join_columns(file_columns), notes


def read_columns(sheet: Sheet) -> list[Column]:
    """Read and concatenate all blocks of `sheet`, up to `MAX_ROWS` and `MAX_CELLS`."""
    column_count = len(sheet.column_names)
    max_rows = min(MAX_ROWS, MAX_CELLS // column_count)
    blocks, row_count = [], 0
    for block in sheet.read_blocks():
        blocks.append(block)
        row_count += len(block[0].line_numbers)
        if row_count > max_rows:
            raise InputError(
                f"{sheet.source.name} has more than {max_rows:,} rows, the limit for "
                f"{format_count(column_count, 'column')}. Use fewer rows."
            )
    line_numbers = np.concatenate([block[0].line_numbers for block in blocks])
    return [
        Column(sheet, index, "\n".join(segment.text for segment in segments), line_numbers)
        for index, segments in enumerate(zip(*blocks, strict=True))
    ]


def _read_files(
    files: list[DataFile], encoding: str | None, decimal: str | None
) -> list[list[Column]]:
    """Return the columns of each of `files`, which together are subject to the size limits."""
    file_columns = []
    row_count, names = 0, set()
    for file in files:
        with open_source(file.path, encoding, MAX_BYTES) as source:
            sheet = Sheet(source, decimal)
            file_columns.append(read_columns(sheet))
        row_count += len(file_columns[-1][0].line_numbers)
        names.update(sheet.column_names)
        if row_count > (max_rows := min(MAX_ROWS, MAX_CELLS // len(names))):
            raise InputError(
                f"the files have more than {max_rows:,} rows, the limit for "
                f"{format_count(len(names), 'column')}. Use fewer files."
            )
    return file_columns


def _measure_file_distances(
    columns: list[Column], file_indices: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return how much the files differ in the readings among `columns`, shape (files, files)."""
    readings = [c.parsed.values for c in columns if not (c.is_text or classify_metadata_column(c))]
    X = np.column_stack(readings or [np.zeros(len(file_indices))])
    return compute_file_distances(X, file_indices)


def _collect_file_notes(sheets: list[Sheet]) -> list[str]:
    """Return the notes of `sheets`; if there are several, the first few, with their file names."""
    if len(sheets) == 1:
        return sheets[0].notes
    notes = [note for sheet in sheets for note in sheet.format_named_notes()]
    omitted_count = len(notes) - _MAX_FILE_NOTES
    return notes[:_MAX_FILE_NOTES] + (
        [f"Omitted {format_count(omitted_count, 'more such note')}."] if omitted_count > 0 else []
    )


def _fill_unlabeled_files(
    y: NDArray[np.str_],
    file_indices: NDArray[np.int64],
    path_labels: NDArray[np.str_],
    notes: list[str],
) -> NDArray[np.str_]:
    """Return `y` with `path_labels` for each file that has no label, among files that have."""
    is_unlabeled = ~np.isin(file_indices, file_indices[y != NO_LABEL])
    if is_unlabeled.all() or not is_unlabeled.any():
        return y
    names = format_names(np.unique(path_labels[is_unlabeled]).tolist())
    notes.append(f"Files with no label column have the class of their path: {names}.")
    return np.where(is_unlabeled, path_labels, y)


def _validate_rows(
    X: NDArray[np.float64],
    y: NDArray[np.str_],
    roles: ColumnRoles,
    label_origin: str,
    needs_classes: bool,
) -> None:
    """Raise InputError if `y` has a single class, or if a feature in `X` has no value."""
    if needs_classes and (y == y[0]).all():
        subject = label_origin
        if roles.label:
            subject = f"{roles.label.sheet.source.name}: {quote_text(roles.label.name)}"
        raise InputError(
            f"{subject} gives the single class {quote_text(str(y[0]))}, but at least 2 are "
            "required. Add rows or files of another class, or specify a column with --label."
        )
    for column, is_empty in zip(roles.features, np.isnan(X).all(axis=0), strict=True):
        if is_empty:
            raise InputError(
                f"{column.format_name()} has no value in any labeled row. Exclude it with --drop."
            )
