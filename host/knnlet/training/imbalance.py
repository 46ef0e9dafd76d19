"""Detect classes whose low recall the overall accuracy hides."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.messages import format_count, format_names, quote_text
from knnlet.model import Model
from knnlet.training.evaluation import Evaluation
from knnlet_device.file_format import MAX_K

_MIN_SIZE_RATIO = 1.5  # of a larger class to the class that it outvotes
_MIN_OUTVOTED_FRACTION = 0.1  # of a class's test rows
_MIN_ERROR_COUNT = 2
_MAX_WARNINGS = 5
_LOW_RECALL = 0.5
_MIN_RECALL_DROP = 0.25  # from full KNN to prototypes


def compute_max_k(class_sizes: NDArray, weights: str) -> int:
    """Return the largest k at which the smallest class can still hold a majority."""
    if weights != "uniform":
        return MAX_K
    return 2 * int(class_sizes[class_sizes > 0].min()) - 1


def describe_outvoted_classes(model: Model, evaluation: Evaluation) -> list[str]:
    """Return a warning for each class that a larger class outvotes, lowest recall first."""
    if model.weights == "balanced":
        return []
    class_sizes, y_true, recall = model.class_sizes, evaluation.y_true, evaluation.recall
    balanced_rule = replace(model.data.rule, weights="balanced")
    y_balanced = balanced_rule.predict_classes(
        evaluation.distances, evaluation.neighbor_classes, class_sizes
    )
    # Rows that are assigned to a larger class, and that a balanced vote classifies correctly.
    predicted_sizes = np.append(class_sizes, 0)[evaluation.y_pred]
    error_mask = (predicted_sizes >= _MIN_SIZE_RATIO * class_sizes[y_true]) & (y_balanced == y_true)
    error_counts = np.bincount(y_true[error_mask], minlength=len(class_sizes))
    test_counts = np.bincount(y_true, minlength=len(class_sizes))
    is_outvoted = error_counts >= np.maximum(_MIN_OUTVOTED_FRACTION * test_counts, _MIN_ERROR_COUNT)
    is_minority = class_sizes * _MIN_SIZE_RATIO <= class_sizes.max()
    cannot_win = is_minority & (model.weights == "uniform") & (2 * class_sizes < model.k)

    warnings = []
    for index in sorted(np.flatnonzero(is_outvoted | cannot_win), key=lambda index: recall[index]):
        name = f"{quote_text(model.labels[index])} ({format_count(int(class_sizes[index]), 'row')})"
        cause = "cannot win a majority" if cannot_win[index] else "is outvoted by larger classes"
        recall_text = f": its recall is {recall[index]:.0%}" if test_counts[index] else ""
        warnings.append(f"The class {name} {cause} at k={model.k}{recall_text}.")
    if (omitted_count := len(warnings) - _MAX_WARNINGS) > 0:
        warnings[_MAX_WARNINGS:] = [f"Outvoted classes not named here: {omitted_count}."]
    if warnings:
        warnings[-1] += " Use --weights balanced" + (" or a smaller k." if model.k > 1 else ".")
    return warnings


def describe_degraded_classes(
    evaluation: Evaluation, full_evaluation: Evaluation, weights: str
) -> list[str]:
    """Return a warning, if any, naming the classes that prototypes miss and full KNN recognizes.

    `evaluation` (prototypes) and `full_evaluation` must cover the same test rows.
    """
    extra_errors = full_evaluation.confusion.diagonal() - evaluation.confusion.diagonal()
    class_indices = np.flatnonzero(
        (evaluation.recall < _LOW_RECALL)
        & (full_evaluation.recall - evaluation.recall >= _MIN_RECALL_DROP)
        & (extra_errors >= _MIN_ERROR_COUNT)
    )
    if not len(class_indices):
        return []
    names = format_names(evaluation.class_names[index] for index in class_indices)
    hint = "Raise --budget" + ("." if weights == "balanced" else ", or use --weights balanced.")
    return [f"At this budget, recall is below {_LOW_RECALL:.0%} for {names}. {hint}"]
