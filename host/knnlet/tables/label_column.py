"""Finding the label column of a training table, and the columns that only repeat it."""

import re

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_names, quote_text
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.metadata_columns import has_measurement_name, is_sequence
from knnlet.tables.separation import have_distinct_means, score_separability
from knnlet.tables.sheet import MAX_CATEGORICAL_VALUES, Column
from knnlet.tables.text import tokenize_name

_MAX_INTEGER_CLASSES = 20  # an integer label column with more values may be a measurement
_MIN_EVIDENCE_ROWS = 12  # with fewer, the values cannot contradict the conventions
_MIN_TWIN_ROWS_PER_CLASS = 3
# Thresholds of `score_separability`.
_WEAK_SEPARABILITY = 0.2
_MODERATE_SEPARABILITY = 0.5
_STRONG_SEPARABILITY = 0.8
_SEPARABILITY_MARGIN = 0.2

_CHANNEL_PATTERN = re.compile(r"\d+|[xyz](?![a-z])|^[xyz]", re.IGNORECASE)
_LABEL_KEYWORDS = frozenset(
    {*LABEL_COLUMN_NAMES, "category", "outcome", "species", "gesture", "activity", "diagnosis"}
)
# These also name readings, so the features must confirm them.
_CATEGORY_KEYWORDS = frozenset(
    {"room", "location", "zone", "floor", "state", "status", "mode", "type", "kind", "group"}
    | {"fault", "quality", "grade", "rating", "stars", "digit", "letter", "key", "pose", "result"}
)
_CODE_KEYWORDS = _LABEL_KEYWORDS | {"code", "id", "index", "idx", "num", "number", "no", "nr", "is"}


def find_label_column(
    columns: list[Column],
    features: list[Column],
    has_clock: bool,
    path_labels: NDArray[np.str_] | None,
) -> tuple[Column, str] | None:
    """Return the label among `columns` and the reason as text for a note, or None if there is none.

    `features` are other columns, which the user selected. `path_labels`, (rows,), are the classes
    that the paths of several files give. Raise InputError if two columns are plausible.
    """
    all_columns = features + columns
    text_columns = [
        column for column in columns if column.is_text and not column.has_numbers_with_units
    ]
    name_matches = [column for column in columns if column.name.casefold() in LABEL_COLUMN_NAMES]
    if len(name_matches) == 1 and (not text_columns or name_matches[0] in text_columns):
        return name_matches[0], "selected by its name"
    if candidates := text_columns + [column for column in name_matches if not column.is_text]:
        label, reason = candidates[0], "the only text column"
    elif columns and _has_numeric_classes(columns[-1], all_columns, has_clock):
        label, reason = columns[-1], "the last column"
        if path_labels is not None and not _overrides_paths(label, all_columns, path_labels):
            return None
    else:
        return None
    rivals = [
        column
        for column in columns
        if column is not label
        and (column in candidates or _is_rival(column, label, all_columns))
        and not (is_twin(column, label.codes, label) and (label.is_text or not column.is_text))
    ]
    if rivals:
        names = [column.name for column in columns if column is label or column in rivals]
        raise InputError(
            f"{label.sheet.source.name}: the label column is ambiguous, and could be any of "
            f"{format_names(names)}. Specify it with --label"
            + (", and exclude other text columns with --drop." if text_columns else ".")
        )
    return label, reason


def is_continuous(column: Column, is_explicit: bool) -> bool:
    """Return whether the numeric `column` has too many values to be classes.

    The thresholds are less strict if the user specified the column (`is_explicit`).
    """
    values = column.unique_values
    is_mostly_unique = 2 * len(values) > len(column.line_numbers)
    if (values != np.round(values)).any():
        return len(values) > MAX_CATEGORICAL_VALUES or (is_mostly_unique and not is_explicit)
    if is_explicit or _has_label_name(column):
        return len(values) > _MAX_INTEGER_CLASSES and is_mostly_unique
    return len(values) > (MAX_CATEGORICAL_VALUES if is_mostly_unique else _MAX_INTEGER_CLASSES)


def is_twin(column: Column, label_codes: NDArray[np.int64], label: Column | None = None) -> bool:
    """Return whether `column` is one-to-one with `label_codes`, and is text or like a code."""
    return _is_one_to_one(column, label_codes) and (
        column.is_text or has_code_name(column, label) or _has_code_values(column)
    )


def may_be_twin(column: Column, label_codes: NDArray[np.int64], label: Column | None) -> bool:
    """As `is_twin`, but also for other integers, such as 10, 20 and 30 for three classes."""
    return _is_one_to_one(column, label_codes) and (
        is_twin(column, label_codes, label)
        or bool(
            label_codes.max() > 1
            and not has_measurement_name(column)
            and (column.unique_values % 1 == 0).all()
        )
    )


def _is_one_to_one(column: Column, label_codes: NDArray[np.int64]) -> bool:
    """Return whether `column` has one value per class of `label_codes`, and no others."""
    class_count = int(label_codes.max()) + 1
    if not 2 <= class_count <= len(label_codes) / _MIN_TWIN_ROWS_PER_CLASS:
        return False
    if len(np.unique(column.parsed.values[:1000])) > class_count:  # avoids a full sort
        return False
    pair_count = len(np.unique(column.codes * class_count + label_codes))
    return pair_count == class_count == int(column.codes.max()) + 1


def has_code_name(column: Column, label: Column | None) -> bool:
    """Return whether `column` has no name, or one with a word such as `code` or that of `label`."""
    keywords = _CODE_KEYWORDS.union(tokenize_name(label.name) if label else ())
    return not keywords.isdisjoint(tokenize_name(column.name)) or not column.header_cell


def stack_values(columns: list[Column]) -> NDArray[np.float64]:
    """Return the parsed values of the non-empty `columns`, shape (rows, columns)."""
    return np.column_stack([column.parsed.values for column in columns])


def _has_label_name(column: Column) -> bool:
    tokens = tokenize_name(column.name)
    return not _LABEL_KEYWORDS.isdisjoint(tokens) or tokens[-1:] == ["id"]


def _has_code_values(column: Column) -> bool:
    """Return whether the values are consecutive integers from -1, 0 or 1, or are -1 and 1."""
    values = column.unique_values.tolist()
    return values == [-1, 1] or any(
        values == list(range(start, start + len(values))) for start in (-1, 0, 1)
    )


def _is_categorical(column: Column) -> bool:
    return not column.is_text and len(column.unique_values) > 1 and not is_continuous(column, False)


def _is_channel(column: Column, columns: list[Column]) -> bool:
    """Return whether the name of `column` continues a series, as `az` or `adc3` does."""
    series = [_CHANNEL_PATTERN.sub("#", other.name) for other in columns if other.header_cell]
    return series.count(_CHANNEL_PATTERN.sub("#", column.name)) > 2


def _is_contiguous(column: Column) -> bool:
    """Return whether equal values are in long runs, as the classes of recordings are."""
    change_rate = np.count_nonzero(np.diff(column.codes)) / len(column.codes)
    shuffled_rate = 1 - ((np.bincount(column.codes) / len(column.codes)) ** 2).sum()
    return bool(change_rate < min(0.2, shuffled_rate * 0.7))


def _score_classes(classes: NDArray, columns: list[Column], *excluded: Column) -> float:
    """Return the separability of `classes` by the measurements among `columns`."""
    return score_separability(_stack_measurements(columns, *excluded), classes)


def _stack_measurements(columns: list[Column], *excluded: Column) -> NDArray[np.float64]:
    """Return the values of the measurements among `columns`, shape (rows, measurements)."""
    features = [
        column
        for column in columns
        if column not in excluded and not column.is_text and not is_sequence(column)
    ]
    return stack_values(features) if features else np.empty((len(columns[0].line_numbers), 0))


def _has_numeric_classes(column: Column, columns: list[Column], has_clock: bool) -> bool:
    """Return whether `column` holds classes, rather than a sensor's few distinct readings."""
    if column.is_text or is_continuous(column, is_explicit=False):
        return False
    values, counts = column.unique_values, np.bincount(column.codes)
    if _has_label_name(column) or len(values) == 1:
        return _has_label_name(column)
    if len(column.codes) < _MIN_EVIDENCE_ROWS and not has_clock:
        return True
    # Noise is bell-shaped and changes from row to row.
    is_balanced = 2 * counts.min() >= counts.max()
    is_small = -1 <= values[0] <= MAX_CATEGORICAL_VALUES and (values == np.round(values)).all()
    if is_small and _is_contiguous(column):
        return True
    if _is_channel(column, columns):
        return (
            _score_classes(column.codes, columns, column) >= _MODERATE_SEPARABILITY
            and not has_clock
        )
    if _has_code_values(column) and (is_balanced or (not has_clock and len(values) <= 3)):
        return True
    # Classes that overlap, such as grades, still shift the means of the features.
    has_category_name = not _CATEGORY_KEYWORDS.isdisjoint(tokenize_name(column.name))
    if (
        has_category_name
        and not has_measurement_name(column)
        and have_distinct_means(_stack_measurements(columns, column), column.codes)
    ):
        return True
    score = _score_classes(column.codes, columns, column)
    if is_small:
        return score >= (_STRONG_SEPARABILITY if has_clock else _WEAK_SEPARABILITY)
    is_drifting_sensor = has_clock and np.median(np.diff(values)) <= 1
    return score >= _STRONG_SEPARABILITY and not is_drifting_sensor


def _is_rival(column: Column, label: Column, columns: list[Column]) -> bool:
    """Return whether the numeric `column` is as plausible a label as `label`."""
    is_conventional = label.is_text and label is columns[-1]
    if column.is_text or _has_label_name(label):
        return False
    if not _LABEL_KEYWORDS.isdisjoint(tokenize_name(column.name)):
        return _is_categorical(column)
    if is_conventional or not _is_categorical(column) or not _has_code_values(column):
        return False
    is_outer = column is columns[0] or column is columns[-1]
    if not is_outer and (_is_contiguous(label) or not _is_contiguous(column)):
        return False
    score = _score_classes(column.codes, columns, column, label)
    label_score = _score_classes(label.codes, columns, column, label)
    # Among many columns of small integers, such as pixels or switches, one more is unremarkable.
    has_peers = 2 * sum(map(_is_categorical, columns)) > len(columns) + 1
    margin = _SEPARABILITY_MARGIN if has_peers or not is_outer else -_SEPARABILITY_MARGIN / 2
    is_sorted_by_column = _is_contiguous(column) and not _is_contiguous(label)
    return score >= label_score + margin and (score >= _WEAK_SEPARABILITY or is_sorted_by_column)


def _overrides_paths(column: Column, columns: list[Column], path_labels: NDArray[np.str_]) -> bool:
    """Return whether the numeric `column` holds the classes, though the paths give others."""
    path_names, path_codes = np.unique(path_labels, return_inverse=True)
    if is_twin(column, path_codes):
        return False
    if _has_label_name(column) or len(path_names) == 1:
        return True
    if column.unique_values[0] not in (-1, 0, 1):
        is_constant_per_class = len(set(zip(path_codes, column.codes, strict=True))) == len(
            path_names
        )
        if is_constant_per_class:
            return False
    score = _score_classes(column.codes, columns, column)
    path_score = _score_classes(path_codes, columns, column)
    if score < _WEAK_SEPARABILITY or abs(score - path_score) > _SEPARABILITY_MARGIN:
        return score > max(path_score, _WEAK_SEPARABILITY)
    raise InputError(
        f"the classes are ambiguous: they could be the column {quote_text(column.name)} or the "
        f"files' names, {format_names(path_names.tolist())}. Specify that column with --label, or "
        "else list it in --features or --drop."
    )
