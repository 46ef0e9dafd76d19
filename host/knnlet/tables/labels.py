"""Mapping a label column to classes: merging spelling variants and detecting missing labels."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_names, quote_text
from knnlet.tables.numbers import is_missing, is_number, parse_number
from knnlet.tables.separation import are_separate, standardize_features
from knnlet.tables.sheet import Column
from knnlet.tables.text import normalize_text, unescape_formula

NO_LABEL = ""
MAX_LABEL_LENGTH = 200

_MISSING_LABEL_MARKERS = frozenset({"", "?", "nan", "n/a", "<na>", "#n/a"})
# R and databases write these for a missing value, but next to EU and AS, NA is North America.
_AMBIGUOUS_MISSING_MARKERS = frozenset({"NA", "NULL"})
_NEVER_CLASS_NAMES = frozenset({"", "nan", "-nan", "<na>", "#n/a"})
_MIN_CLUSTER_ROWS = 3
_MIN_RELATIVE_DISTANCE = 1 / 3  # between spellings of a word, relative to the nearest other class


def normalize_label(cell: str, decimal_mark: str = ".") -> str:
    """Return the normalized, unescaped text of `cell`, with 1.000e+00 shortened to 1."""
    label = unescape_formula(normalize_text(cell))
    value = parse_number(label, decimal_mark)
    if math.isnan(value) or label.lstrip("+-").isdigit():
        return label
    if value.is_integer() and decimal_mark in label:
        return str(int(value))
    return f"{value:.15g}" if "e+" in label or "e-" in label else label


def make_label_key(label: str) -> str:
    """Return the key shared by all variants of `label`. Single letters are case-sensitive."""
    if len(label) == 1:
        return label
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".,;") or label


def match_spelling(label: str, class_names: Sequence[str]) -> str:
    """Return the only variant of `label` among `class_names`, or else `label`."""
    matches = [name for name in class_names if make_label_key(name) == make_label_key(label)]
    return matches[0] if len(matches) == 1 else label


def is_word(label: str) -> bool:
    """Return whether `label` is a word, whose case is rarely significant, unlike that of `Cm7`."""
    return bool(re.search(r"[^\W\d_]{3}", label))


def read_labels(
    column: Column, X: NDArray[np.float64] | None = None
) -> tuple[NDArray[np.str_], list[str]]:
    """Return each row's class or `NO_LABEL`, shape (rows,), and notes on the labels changed.

    With the rows `X`, (rows, features), a spelling variant or a missing-value marker is a class of
    its own if its rows lie apart from the others.
    """
    cells = column.get_cells()
    decimal_mark = column.sheet.get_decimal_mark(column.index) or "."
    cell_counts = Counter(cells)
    if len(longest_cell := max(cell_counts, key=len)) > MAX_LABEL_LENGTH:
        raise InputError(
            f"{column.format_location(cells.index(longest_cell))}: the label has "
            f"{len(longest_cell):,} characters, but the limit is {MAX_LABEL_LENGTH}. Shorten it."
        )
    label_by_cell = {cell: normalize_label(cell, decimal_mark) for cell in cell_counts}
    labels = np.array([label_by_cell[cell] for cell in cells], dtype=np.str_)
    label_counts: Counter[str] = Counter()
    for cell, count in cell_counts.items():
        label_counts[label_by_cell[cell]] += count
    return resolve_classes(labels, label_counts, X)


def resolve_classes(
    labels: NDArray[np.str_], label_counts: Counter[str], X: NDArray[np.float64] | None
) -> tuple[NDArray[np.str_], list[str]]:
    """Merge variants in the normalized `labels` and remove markers, as `read_labels` does."""
    geometry = None if X is None else _LabelGeometry(X, labels)
    markers = _find_missing_markers(set(label_counts))
    if geometry:
        markers = {label for label in markers if not geometry.is_cluster(label, markers)}

    class_by_label = dict.fromkeys(markers, NO_LABEL)
    classes_by_key: defaultdict[object, list[str]] = defaultdict(list)
    notes = []
    for label, count in label_counts.most_common():  # the most frequent variant names the class
        if label in markers:
            continue
        variants = classes_by_key[make_label_key(label)]
        candidates = variants
        if geometry and count == 1 and not variants:
            candidates = _find_completions(label, label_counts)
        matches = [name for name in candidates if not (geometry and geometry.differ(label, name))]
        class_by_label[label] = class_by_label[matches[0]] if matches else label
        if matches:
            notes.append(f"Merged {quote_text(label)} into the class {quote_text(matches[0])}.")
            continue
        if variants:
            notes.append(
                f"Kept {quote_text(label)} distinct from {format_names(variants)}, "
                "as their rows lie apart."
            )
        variants.append(label)
    if non_empty_markers := sorted(markers - {""}):
        notes.append(f"Treated {format_names(non_empty_markers)} as a missing label.")
    if any(label != name for label, name in class_by_label.items()):
        labels = np.array([class_by_label[label] for label in labels.tolist()], dtype=np.str_)
    return labels, notes


class _LabelGeometry:
    """Compares the rows of `X`, (rows, features), that have different `labels`, (rows,)."""

    def __init__(self, X: NDArray[np.float64], labels: NDArray[np.str_]) -> None:
        self._X, self._labels = X, labels

    @cached_property
    def _rows_by_label(self) -> dict[str, NDArray[np.float64]]:
        order = np.argsort(self._labels, kind="stable")
        names, starts = np.unique(self._labels[order], return_index=True)
        parts = np.split(standardize_features(self._X)[order], starts[1:])
        return dict(zip(names.tolist(), parts, strict=True))

    def differ(self, label: str, other_label: str) -> bool:
        """Return whether two similar labels are distinct classes."""
        rows = self._rows_by_label
        if not are_separate(rows[label], rows[other_label]):
            return False
        # `Red` of one day and `red` of the next differ by drift, which is small between classes.
        center, keys = (
            rows[label].mean(axis=0),
            {make_label_key(label), make_label_key(other_label)},
        )
        distances = {
            name: np.linalg.norm(part.mean(axis=0) - center) for name, part in rows.items()
        }
        class_distances = [
            d for name, d in distances.items() if name and make_label_key(name) not in keys
        ]
        return not is_word(label) or bool(
            distances[other_label] >= _MIN_RELATIVE_DISTANCE * min(class_distances, default=0)
        )

    def is_cluster(self, marker: str, markers: set[str]) -> bool:
        """Return whether the rows of `marker` are a class, and not scattered among the classes."""
        if marker.casefold() in _NEVER_CLASS_NAMES:
            return False
        rows = self._rows_by_label[marker]
        return len(rows) >= _MIN_CLUSTER_ROWS and all(
            are_separate(rows, other_rows)
            for label, other_rows in self._rows_by_label.items()
            if label not in markers
        )


def _find_completions(label: str, label_counts: Counter[str]) -> list[str]:
    """Return the frequent labels of which `label` is a truncation, as in a line that was cut."""
    return [
        name
        for name, count in label_counts.items()
        if count > _MIN_CLUSTER_ROWS
        and name.startswith(label)
        and name.removeprefix(label).isalpha()
        and not is_missing(name)
    ]


def _find_missing_markers(labels: set[str]) -> set[str]:
    """Return the `labels` that denote a missing value. None, null and - are valid text labels."""
    candidates = {label for label in labels if is_missing(label)}
    class_names = labels - candidates
    if len(class_names) > 1 and all(map(is_number, class_names)):
        return candidates
    markers = {label for label in candidates if label.casefold() in _MISSING_LABEL_MARKERS}
    has_only_uppercase_codes = all(name.isupper() and len(name) > 1 for name in class_names)
    if has_only_uppercase_codes:
        return markers
    return markers | (candidates & _AMBIGUOUS_MISSING_MARKERS)
