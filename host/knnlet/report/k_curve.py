"""Measure the integer model's accuracy against k, over repeated random splits."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.callbacks import ProgressCallback
from knnlet.model import Model
from knnlet.training.builder import build_trial_model
from knnlet.training.dataset import Dataset
from knnlet.training.imputation import Imputer
from knnlet.training.options import Options
from knnlet.training.selection import SelectionResult, fit_transform_by_name
from knnlet.training.splits import sample_stratified, split_dataset
from knnlet_device.file_format import MAX_K

_DEFAULT_MAX_K = 25  # extended if the selected k is near or above it
_MIN_SPLITS, _MAX_SPLITS = 5, 50
_MAX_TOTAL_ROWS, _MAX_TOTAL_VALUES = 200_000, 3_000_000  # summed over all splits
_MAX_TEST_ROWS = 1500


@dataclass(frozen=True, eq=False)
class KCurve:
    """Test scores of a model that stores every row. Arrays are (splits, ks); column 0 is k=1."""

    selected_k: int
    accuracy: NDArray
    balanced_accuracy: NDArray

    @property
    def selected_accuracy(self) -> NDArray:
        """Accuracy per split at `selected_k`."""
        return self.accuracy[:, self.selected_k - 1]


def compute_k_curve(
    dataset: Dataset,
    selection: SelectionResult,
    imputer: Imputer,
    options: Options,
    test_size: float,
    progress: ProgressCallback,
) -> KCurve:
    """Score every k. Each split refits `selection.scaling` and searches once, for the largest k."""
    class_indices, seed = dataset.labels.class_indices, options.seed
    split_limit = min(_MAX_TOTAL_ROWS // len(dataset.X), _MAX_TOTAL_VALUES // dataset.X.size)
    split_count = int(np.clip(split_limit, _MIN_SPLITS, _MAX_SPLITS))
    max_k = min(max(_DEFAULT_MAX_K, selection.rule.k + 4), MAX_K)
    scores = []
    for split_index in range(split_count):
        progress(split_index, split_count)
        train, test = split_dataset(dataset, test_size, seed + split_index)
        test = test[sample_stratified(class_indices[test], _MAX_TEST_ROWS, seed)]
        train_set = imputer.fill_dataset(dataset.take(train))
        transform = fit_transform_by_name(train_set.X, class_indices[train], selection.scaling)
        split_selection = replace(selection, feature_transform=transform)
        model_data = build_trial_model(train_set, split_selection, options.unknown).data
        rule = replace(model_data.rule, k=min(max_k, len(train)))
        scores.append(_score_all_ks(Model(replace(model_data, rule=rule)), dataset.take(test)))
    # Splits of groups differ in size. Beyond its row count, a split repeats its last score.
    k_count = max(selection.rule.k, *map(len, scores))
    padded = [row + row[-1:] * (k_count - len(row)) for row in scores]
    return KCurve(selection.rule.k, *np.moveaxis(np.array(padded), 2, 0))


def _score_all_ks(model: Model, test_set: Dataset) -> list[tuple[float, float]]:
    """Return (accuracy, balanced accuracy) for each k from 1 to `model.k`."""
    predictions, y_true = model.compute_predictions(test_set.X), test_set.labels.class_indices
    is_accepted = predictions.label < len(model.class_sizes)
    sample_weight = 1 / np.bincount(y_true)[y_true]
    rule, scores = model.data.rule, []
    for k in range(1, model.k + 1):
        distances, classes = predictions.distances[:, :k], predictions.classes[:, :k]
        voter_mask = predictions.voter_mask[:, :k]
        votes = rule.compute_scores(distances, classes, model.class_sizes, voter_mask)
        y_pred = rule.select_winners(votes, distances * voter_mask, classes)
        is_correct = (y_pred == y_true) & is_accepted
        scores.append((is_correct.mean(), np.average(is_correct, weights=sample_weight)))
    return scores
