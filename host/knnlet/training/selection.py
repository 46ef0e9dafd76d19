"""Select k and the feature transform by repeated cross-validation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.discriminant import fit_discriminant
from knnlet.training.feature_transform import FeatureTransform, fit_scaling
from knnlet.training.imbalance import compute_max_k
from knnlet.training.options import DEFAULT_K, DEFAULT_SCALING, SCALINGS, Options
from knnlet.training.outliers import find_inlier_bounds
from knnlet.training.splits import Split, make_dataset_folds, sample_capped, sample_stratified

_LDA_SCALING = "lda"
_CANDIDATE_KS = (1, 3, 5, 7, 9, 11, 13, 15, 19, 23)
_MAX_PROJECTED_K = 9  # beyond it, a class of a few learned rows seldom wins in a projection

_FOLD_COUNT = 5
_MAX_REPEATS = 5
_TARGET_PREDICTION_COUNT = 3000  # per candidate
_MAX_ROWS = 12_000  # a larger data set is subsampled, which bounds the time
_MIN_ROWS_TO_TUNE = 10
_SWITCH_MARGIN = 0.002  # in Brier score, by which a candidate must beat DEFAULT_SCALING


@dataclass(frozen=True, eq=False)
class SelectionResult:
    """The feature transform and vote rule of a model."""

    scaling: str  # one of SCALINGS, "lda" or "learned"
    feature_transform: FeatureTransform
    rule: VoteRule
    description: str = ""  # for display: the values that were selected rather than specified


@dataclass(frozen=True, eq=False)
class _Scores:
    """The class-balanced scores of one scaling, with one element per candidate k."""

    accuracy: NDArray
    brier: NDArray  # the squared error of the vote fractions

    @property
    def loss(self) -> float:
        """Mean of the lower half of `brier`, which has far less variance than an error count."""
        return float(np.sort(self.brier)[: (len(self.brier) + 1) // 2].mean())


def select_hyperparameters(dataset: Dataset, options: Options) -> SelectionResult:
    """Fit the feature transform, selecting k if it is "auto" and the scaling if `options.tune`."""
    scaling, ks = options.scaling or DEFAULT_SCALING, _list_candidate_ks(dataset, options)
    rule = VoteRule(ks[0], options.metric, options.weights)
    should_tune = options.tune and not options.scaling and len(dataset.X) >= _MIN_ROWS_TO_TUNE
    should_search = should_tune or len(ks) > 1
    if should_search:
        subset, splits = make_selection_splits(dataset, options.seed)
        scores = {
            name: _score_scaling(repeat(subset), splits, name, rule, ks)
            for name in ((*SCALINGS, _LDA_SCALING) if should_tune else (scaling,))
        }
        scaling = min(
            scores, key=lambda name: scores[name].loss - _SWITCH_MARGIN * (name == DEFAULT_SCALING)
        )
        row_count = min(len(subset.X), _TARGET_PREDICTION_COUNT)
        if scaling == _LDA_SCALING:
            ks = [k for k in ks if k <= _MAX_PROJECTED_K] or ks
        accuracies = scores[scaling].accuracy[: len(ks)]
        rule = replace(rule, k=_select_k(ks, accuracies, row_count, options.prefers_speed))
    selected = [f"k={rule.k}"] if options.k == "auto" else []
    if should_tune:
        selected.append("an LDA projection" if scaling == _LDA_SCALING else f"scaling {scaling}")
    reason = "by cross-validation" if should_search else "as a class or the table is so small"
    description = f"{' and '.join(selected)}, {reason}" if selected else ""
    feature_transform = fit_transform_by_name(dataset.X, dataset.labels.class_indices, scaling)
    return SelectionResult(scaling, feature_transform, rule, description)


def compute_loss(
    datasets: Iterable[Dataset], splits: list[Split], scaling: str | None, options: Options
) -> float:
    """Return the Brier score of `scaling`, where each of `splits` has its own of `datasets`."""
    rule = VoteRule(options.explicit_k or DEFAULT_K, options.metric, options.weights)
    return _score_scaling(datasets, splits, scaling or DEFAULT_SCALING, rule, [rule.k]).loss


def fit_transform_by_name(X: NDArray, class_indices: NDArray, scaling: str) -> FeatureTransform:
    """Fit the transform that `scaling` names, one of SCALINGS or "lda", ignoring gross outliers."""
    inlier_bounds = None if scaling == "none" else find_inlier_bounds(X, class_indices)
    if scaling == _LDA_SCALING:
        return fit_discriminant(X, class_indices, inlier_bounds)
    return fit_scaling(X, scaling, inlier_bounds)


def _list_candidate_ks(dataset: Dataset, options: Options) -> list[int]:
    """Return the given k, or those at which every class can win, up to half the row count."""
    if options.k != "auto":
        return [int(options.k)]
    class_indices, weights = dataset.labels.class_indices, options.weights
    max_k = min(compute_max_k(np.bincount(class_indices), weights), max(len(class_indices) // 2, 1))
    return [k for k in _CANDIDATE_KS if k <= max_k]


def make_selection_splits(dataset: Dataset, seed: int) -> tuple[Dataset, list[Split]]:
    """Return `dataset`, subsampled if it is large, and the splits of repeated cross-validation."""
    dataset = dataset.take(sample_stratified(dataset.labels.class_indices, _MAX_ROWS, seed))
    class_indices = dataset.labels.class_indices
    repeat_count = int(np.clip(_TARGET_PREDICTION_COUNT // len(class_indices), 1, _MAX_REPEATS))
    test_count = _TARGET_PREDICTION_COUNT // _FOLD_COUNT
    return dataset, [
        (train, test[sample_capped(class_indices[test], test_count, seed)])
        for repeat_index in range(repeat_count)
        for train, test in make_dataset_folds(dataset, _FOLD_COUNT, seed + repeat_index)
    ]


def _score_scaling(
    datasets: Iterable[Dataset],
    splits: list[Split],
    scaling: str,
    rule: VoteRule,
    ks: list[int],
) -> _Scores:
    """Score each of `ks`. Each split refits `scaling` and searches once, for the largest k."""
    max_k = min(max(ks), *(len(train) for train, _ in splits))
    fold_results = []
    for dataset, (train, test) in zip(datasets, splits, strict=False):
        X, class_indices = dataset.X, dataset.labels.class_indices
        y_train, y_test = class_indices[train], class_indices[test]
        points = fit_transform_by_name(X[train], y_train, scaling).transform(X, rule.metric)
        distances, neighbor_indices = find_nearest_neighbors(
            points[test], points[train], max_k, rule.metric
        )
        fold_results.append((np.maximum(distances, 0), y_train[neighbor_indices], y_test))
    distances, neighbor_classes, y_true = map(np.concatenate, zip(*fold_results, strict=True))
    class_sizes, sample_weight = np.bincount(class_indices), 1 / np.bincount(y_true)[y_true]
    one_hot = y_true[:, None] == np.arange(len(class_sizes))
    accuracy, brier = [], []
    for k in ks:
        votes = rule.compute_scores(distances[:, :k], neighbor_classes[:, :k], class_sizes)
        y_pred = rule.select_winners(votes, distances[:, :k], neighbor_classes[:, :k])
        errors = votes / votes.sum(axis=1, keepdims=True) - one_hot
        accuracy.append(np.average(y_pred == y_true, weights=sample_weight))
        brier.append(np.average(np.square(errors).sum(axis=1), weights=sample_weight))
    return _Scores(np.array(accuracy), np.array(brier))


def _select_k(ks: list[int], accuracy: NDArray, row_count: int, prefers_speed: bool = False) -> int:
    """Return the largest, and so most stable, k within one row of the best smoothed accuracy.

    With `prefers_speed`, return the smallest k within one row or one standard error.
    """
    smoothed = np.convolve(np.pad(accuracy, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    if prefers_speed:
        best = min(smoothed.max(), 1)
        tolerance = max(np.sqrt(best * (1 - best) / row_count), 1 / row_count)
        return ks[np.flatnonzero(smoothed >= best - tolerance)[0]]
    if DEFAULT_K in ks and accuracy[ks.index(DEFAULT_K)] == 1:
        return DEFAULT_K  # a larger k cannot be more accurate, and is slower on the board
    return ks[np.flatnonzero(smoothed >= smoothed.max() - 1 / row_count)[-1]]
