"""Selection of the label column and the feature columns of a training table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names, quote_text
from knnlet.tables import label_column, metadata_columns
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.metadata_columns import COUNTER, RECORDING, TIMESTAMP
from knnlet.tables.separation import score_separability
from knnlet.tables.sheet import MAX_CATEGORICAL_VALUES, Column
from knnlet.tables.text import normalize_text

# Each string is a column name, a 1-based column number, or a comma-separated list of them.
type ColumnSelectors = str | Sequence[str] | None

# Thresholds of `score_separability`.
_MIN_INFORMATIVE_SCORE = 0.3
_MIN_SCORE_GAIN = 0.1

_STATUS_NAME = re.compile(f"(is_?)?(anomaly|fault|outlier)|{'|'.join(LABEL_COLUMN_NAMES)}", re.I)


@dataclass(frozen=True)
class ColumnRoles:
    label: Column | None  # None if the classes are the `path_labels`, or there are none
    features: list[Column]
    group: Column | None
    capture: Column | None  # which capture each row came from
    clocks: list[Column]
    notes: list[str]


def assign_roles(
    columns: list[Column],
    label: str | None,
    features: ColumnSelectors,
    drop: ColumnSelectors,
    group: str | None = None,
    path_labels: NDArray[np.str_] | None = None,
    allow_sparse_label: bool = False,
    needs_classes: bool = True,
    is_stream: bool = False,
) -> ColumnRoles:
    """Apply the `label`, `features`, `drop` and `group` selectors, and infer the other roles.

    `path_labels`, (rows,), are the classes to use if there is no label column. With
    `allow_sparse_label`, a text column that is mostly empty may be the label. Without
    `needs_classes`, there may be none, and only its name makes a numeric column the label. With
    `is_stream`, the rows are readings to cut into windows, and `drop` can exclude a clock.
    """
    names = [column.name for column in columns]
    dropped = [columns[j] for j in find_column_indices(names, drop)]
    selected = [columns[j] for j in find_column_indices(names, features)]
    selected = [column for column in selected if column not in dropped]
    if label is not None and len(find_column_indices(names, label)) > 1:
        raise InputError(
            f"--label {quote_text(label)} names several columns, but a class has one. "
            "To predict several numbers, add --task regression."
        )
    target = None if label is None else columns[find_column_index(names, label)]
    group_column = None if group is None else columns[find_column_index(names, group)]
    if target in selected or target in dropped:
        raise InputError(
            f"{quote_text(str(label))} is the label column. Remove it from --features and --drop."
        )
    if group_column and (group_column is target or group_column in selected):
        raise InputError(
            f"{quote_text(str(group))} is the group column. Remove it from --label and --features."
        )

    all_kinds = {column: metadata_columns.classify_metadata_column(column) for column in columns}
    assigned = {target, group_column, *selected, *dropped}
    unassigned = [column for column in columns if column not in assigned]
    kinds = {column: kind for column in unassigned if (kind := all_kinds[column])}
    kinds |= _classify_text_columns(
        [column for column in unassigned if column not in kinds],
        has_label=target is not None or path_labels is not None,
        allow_sparse=allow_sparse_label and target is None,
    )
    clocks = [column for column in columns if all_kinds[column] == TIMESTAMP]
    notes = []
    if target is None:
        candidates = _list_label_candidates(unassigned, kinds)
        if not needs_classes:
            candidates = [c for c in candidates if c.is_text or _STATUS_NAME.fullmatch(c.name)]
        # The selected features are evidence too, but cannot be the label.
        match = label_column.find_label_column(candidates, selected, bool(clocks), path_labels)
        if not match and not needs_classes and candidates and not candidates[0].is_text:
            match = candidates[0], "selected by its name"
        if match:
            target, reason = match
            kinds.pop(target, None)
            notes.append(f"The label is {quote_text(target.name)}, {reason}.")
        elif path_labels is None and needs_classes:
            raise _make_no_label_error(candidates, columns[0].sheet.source.name)
    remaining = [column for column in unassigned if column is not target and column not in kinds]
    if target and not target.is_text and label_column.is_continuous(target, label is not None):
        raise _make_no_label_error([*remaining, target], target.sheet.source.name)

    if not features:
        labels = np.zeros(len(columns[0].line_numbers)) if path_labels is None else path_labels
        codes = target.codes if target else np.unique(labels, return_inverse=True)[1]
        kinds |= _classify_leaking_columns(remaining, kinds, target, codes)
        selected = [column for column in remaining if column not in kinds]
        notes += metadata_columns.describe_dropped_columns(kinds, is_stream)
    if not selected:
        raise InputError(
            f"{columns[0].sheet.source.name} has no feature column. "
            f"Select features from {format_names(names)} with --features."
        )
    for column in selected:
        if column.is_text:
            raise _make_text_feature_error(column)
    capture = next((column for column, kind in kinds.items() if kind == RECORDING), None)
    clocks = [column for column in clocks if not (is_stream and column in dropped)]
    return ColumnRoles(target, selected, group_column, capture, clocks, notes)


def find_column_index(names: Sequence[str], selector: str) -> int:
    """Return the index in `names` for `selector`: a name in any case, or a 1-based number."""
    selector = normalize_text(selector)
    if selector in names:
        return names.index(selector)
    matches = [j for j, name in enumerate(names) if name.casefold() == selector.casefold()]
    if len(matches) == 1:
        return matches[0]
    if selector.isdecimal() and 1 <= int(selector) <= len(names):
        return int(selector) - 1
    raise InputError(
        f"there is no column {quote_text(selector)}. "
        f"Specify a number from 1 to {len(names)}, or one of {format_names(names)}."
    )


def find_column_indices(names: Sequence[str], selectors: ColumnSelectors) -> list[int]:
    """Return the indices in `names` for `selectors`, in their order and without duplicates."""
    items = [selectors] if isinstance(selectors, str) else selectors or []
    parts = [part for item in items for part in ([item] if item in names else item.split(","))]
    return list(dict.fromkeys(find_column_index(names, part) for part in parts))


def _classify_text_columns(
    columns: list[Column], has_label: bool, allow_sparse: bool
) -> dict[Column, str]:
    """Return the kinds of the text `columns` that are metadata only if the label is elsewhere."""
    text_columns = [
        column
        for column in columns
        if column.is_text and column.name.casefold() not in LABEL_COLUMN_NAMES
    ]
    comments = [c for c in text_columns if metadata_columns.is_comment_column(c, allow_sparse)]
    constants = [column for column in text_columns if not column.codes.any()]
    has_other_label = any(
        column.name.casefold() in LABEL_COLUMN_NAMES
        or (column.is_text and column not in comments and column not in constants)
        for column in columns
    )
    if not has_label and not has_other_label:
        # A remaining column is the label, or is reported as a single class.
        if set(constants) <= set(comments):
            comments = constants
        constants = []
    return dict.fromkeys(constants, "constant text") | dict.fromkeys(comments, "a comment column")


def _list_label_candidates(columns: list[Column], kinds: dict[Column, str]) -> list[Column]:
    """Return the `columns` that are not metadata, and a last column `id` if no other is a label."""
    candidates = [column for column in columns if column not in kinds]
    last = next((c for c in reversed(columns) if kinds.get(c) in (None, COUNTER)), None)
    if (
        last in kinds
        and last.name.casefold() == "id"
        and 2 * len(last.unique_values) <= len(last.line_numbers)
        and not any(c.is_text or c.name.casefold() in LABEL_COLUMN_NAMES for c in candidates)
    ):
        candidates.append(last)
    return candidates


def _classify_leaking_columns(
    columns: list[Column],
    kinds: dict[Column, str],
    label: Column | None,
    label_codes: NDArray[np.int64],
) -> dict[Column, str]:
    """Return the kinds of the `columns` that repeat the label or count the rows.

    `kinds` are the columns already excluded. Raise InputError for a column that may be a
    measurement, if the choice changes the model.
    """
    twins = [column for column in columns if label_column.may_be_twin(column, label_codes, label)]
    sequences = [column for column in columns if metadata_columns.is_sequence(column)]
    measurements = [c for c in columns if c not in twins and c not in sequences and not c.is_text]
    if not measurements:
        return {}
    last_column = columns[-1] if label and label.index < columns[-1].index else None
    for column in twins:
        # A leg count may well determine the class, and a switch may determine one of two.
        is_code = (
            column.is_text or column is last_column or label_column.has_code_name(column, label)
        )
        is_twin = label_column.is_twin(column, label_codes, label)
        if not is_twin or (label_codes.max() == 1 and not is_code):
            raise _make_ambiguous_feature_error(column, "a numeric code of the label")
    new_kinds = dict.fromkeys(twins, "a code of the label")
    unnamed_counters = [c for c, kind in kinds.items() if kind == COUNTER and c.header_cell is None]
    for column in sequences + unnamed_counters:
        X = label_column.stack_values([column, *measurements])
        score, baseline = (score_separability(part, label_codes) for part in (X, X[:, 1:]))
        is_informative = score_separability(X[:, :1], label_codes) >= _MIN_INFORMATIVE_SCORE
        if column in unnamed_counters:
            is_ambiguous = is_informative and baseline < _MIN_INFORMATIVE_SCORE
        else:
            is_ambiguous = is_informative or score >= max(
                baseline + _MIN_SCORE_GAIN, _MIN_INFORMATIVE_SCORE
            )
        if is_ambiguous:
            raise _make_ambiguous_feature_error(column, "a row counter")
        if metadata_columns.is_counting(column.parsed.values):
            new_kinds[column] = COUNTER
    return new_kinds


def _make_ambiguous_feature_error(column: Column, kind: str) -> InputError:
    return InputError(
        f"{column.sheet.source.name}: {column.format_name()} may be a measurement, or else "
        f"{kind}, which would inflate the accuracy. Exclude it with --drop, or keep it by listing "
        "all features in --features."
    )


def _make_no_label_error(columns: list[Column], source_name: str) -> InputError:
    """Return the error for `columns` whose last one was expected to hold the classes."""
    if columns and columns[-1].is_text:
        return _make_text_feature_error(columns[-1])
    evidence = ""
    if columns and len(values := columns[-1].unique_values):
        evidence = (
            f": {quote_text(columns[-1].name)} appears to be a measurement, with "
            f"{format_count(len(values), 'distinct value')} from {values[0]:g} to {values[-1]:g}"
        )
    suggestions = [
        column.name
        for column in columns[:-1]
        if column.is_text or 2 <= len(column.unique_values) <= MAX_CATEGORICAL_VALUES
    ]
    example = f", such as {format_names(suggestions)}" if suggestions else ""
    return InputError(
        f"{source_name} has no column of classes{evidence}. Specify one with --label{example}; or, "
        "if this is a recording of one class, add the files of the other classes as arguments."
        " To predict a measurement, add --task regression and name its column with --label."
        " If every row is normal, add --task anomaly."
    )


def _make_text_feature_error(column: Column) -> InputError:
    row_index = column.parsed.text_indices[0]
    return InputError(
        f"{column.format_location(row_index)}: {quote_text(column.get_cells()[row_index])} is "
        "text, but features must be numeric. Convert the column to numbers, or exclude it with "
        "--drop."
    )
