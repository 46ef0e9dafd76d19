"""Describe what an accuracy estimate was measured on, where that limits what it shows."""

import numpy as np

from knnlet.messages import format_count, format_names
from knnlet.training.dataset import Dataset
from knnlet.training.dependence import find_originals
from knnlet.training.evaluation import Evaluation

_MIN_COPY_FRACTION = 0.1


def describe_holdout(dataset: Dataset) -> str:
    """Return a suffix for an evaluation's method that says what is held out together."""
    if dataset.groups is None:
        return ""
    if len(dataset.holdout.blocked_classes):
        return ", within the same recordings only"
    return f", holding out whole groups ({len(np.unique(dataset.groups)):,} in all)"


def describe_limits(dataset: Dataset, evaluation: Evaluation | None) -> list[str]:
    """Return notes on the limits of `evaluation`, which held out rows of `dataset`."""
    holdout, names, notes = dataset.holdout, dataset.labels.names, []

    def format_classes(class_indices: np.ndarray) -> str:
        if len(class_indices) == len(names):
            return "each class"
        return format_names(names[index] for index in class_indices)

    if len(untested := np.flatnonzero(holdout.class_unit_counts == 1)):
        notes.append(
            f"There is a single row of {format_classes(untested)}, which cannot be tested. "
            "Add rows to estimate the accuracy."
        )
    if evaluation is None:
        return notes
    if len(holdout.blocked_classes):
        classes = format_classes(holdout.blocked_classes)
        notes.append(
            f"The rows of {classes} come from a single recording, so contiguous blocks were held "
            "out. That does not show the effect of another day, position or person, which can be "
            f"large. Record {classes} again, at least twice, under other conditions."
        )
    if dataset.groups is None and holdout.copy_count >= _MIN_COPY_FRACTION * len(dataset.X):
        distinct_count = len(dataset.X) - holdout.copy_count
        notes.append(
            f"{format_count(holdout.copy_count, 'row')} repeat another row, and were held out "
            f"with it. The accuracy rests on {format_count(distinct_count, 'distinct row')}, so "
            f"it is uncertain by up to {98 / np.sqrt(distinct_count):.0f} points."  # 95% interval
        )
    return notes


def describe_overlap(dataset: Dataset, test_set: Dataset) -> list[str]:
    """Return a warning if many rows of `test_set` are copies of rows of `dataset`."""
    originals = find_originals(
        np.vstack([dataset.X, test_set.X]),
        np.concatenate([dataset.labels.class_indices, test_set.labels.class_indices]),
    )
    copy_count = int((originals[len(dataset.X) :] < len(dataset.X)).sum())
    if copy_count < _MIN_COPY_FRACTION * len(test_set.X):
        return []
    return [
        f"{copy_count:,} of {format_count(len(test_set.X), 'test row')} are also training rows, "
        "so this is not the accuracy on new data. Test on separate data."
    ]
