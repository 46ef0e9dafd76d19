"""Calibrate the distance beyond which a sample is labeled "unknown"."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.codebook import encode_rows, estimate_held_out_penalties, subsample_rows
from knnlet.training.dataset import Dataset
from knnlet.training.outliers import find_inlier_bounds
from knnlet.training.quantization.agreement import choose_query_indices
from knnlet.training.splits import find_held_out_neighbors
from knnlet.training.thresholds import estimate_threshold
from knnlet_device.file_format import MAX_DISTANCE, UNKNOWN_LABEL

# By default, a threshold is a quantile of the training rows' distances, times a margin on the
# unsquared distance. A codebook's penalties have their own rule, as an estimate from cluster
# centers has a longer tail.
_DISTANCE_RULE = 0.99, 1.5
_PENALTY_RULE = 0.98, 1.1


def check_unknown_label_unused(class_names: tuple[str, ...]) -> None:
    """Raise `InputError` if `class_names` contains the label reserved for rejected samples."""
    if UNKNOWN_LABEL in class_names:
        raise InputError(
            f"a class is already named {UNKNOWN_LABEL}. Rename it, or turn rejection off."
        )


def add_rejection_threshold(
    model_data: ModelData,
    dataset: Dataset | None = None,
    has_prototypes: bool = False,
    rate: bool | float = True,
) -> ModelData:
    """Return `model_data` with a threshold, from its training rows' distances to its other rows.

    `dataset` holds the training rows. A model with a codebook or prototypes requires it. A float
    `rate` is the fraction of new samples of known classes to reject; True gives the default margin.
    """
    check_unknown_label_unused(model_data.class_names)
    exponent = 1 if model_data.rule.metric == "manhattan" else 2
    test_count = 2 if model_data.codebook else 1  # the thresholds that share the rate

    def estimate(
        distances: NDArray, queries: NDArray | None = None, is_penalty: bool = False
    ) -> float:
        if rate is True:
            quantile, margin = _PENALTY_RULE if is_penalty else _DISTANCE_RULE
            return np.quantile(distances, quantile) * margin**exponent
        groups = None
        if queries is not None and dataset is not None and dataset.groups is not None:
            groups = dataset.holdout.units[queries]
        roots = np.maximum(distances, 0) ** (1 / exponent)
        return round(estimate_threshold(roots, rate / test_count, groups) ** exponent)

    if codebook := model_data.codebook:
        assert dataset is not None
        dataset = subsample_rows(dataset)
        inliers = _find_inlier_rows(dataset)
        penalties = estimate_held_out_penalties(model_data, dataset)[inliers]
        penalty_threshold = min(int(estimate(penalties, inliers, is_penalty=True)), MAX_DISTANCE)
        codebook = replace(codebook, penalty_threshold=penalty_threshold)
        distances = _measure_projected_rows(model_data, dataset, has_prototypes)[inliers]
        threshold = estimate(distances + penalties, inliers)
    else:
        inliers = (
            _find_inlier_rows(dataset) if dataset is not None else np.arange(len(model_data.points))
        )
        threshold = estimate(
            _measure_distinct_rows(model_data.points[inliers], model_data.rule.metric)
        )
        if dataset is not None and dataset.groups is not None:
            # Rows of one recording are far closer to each other than to a new recording.
            queries = inliers[choose_query_indices(len(inliers))]
            distances = _measure_held_out(model_data, dataset, model_data.points, queries)
            threshold = max(threshold, estimate(distances, queries))
    return replace(
        model_data, rejection_threshold=min(int(threshold), MAX_DISTANCE - 1), codebook=codebook
    )


def _find_inlier_rows(dataset: Dataset) -> NDArray:
    """Return the indices of the rows with no gross outlier, or of all if those are a minority."""
    X = dataset.X
    bounds = find_inlier_bounds(X, dataset.labels.class_indices)
    is_inlier = np.equal(X, X if bounds is None else X.clip(*bounds)).all(axis=1)
    return np.flatnonzero(is_inlier | (is_inlier.mean() < 0.5))


def _measure_distinct_rows(points: NDArray, metric: str) -> NDArray:
    """Return distances from distinct `points` to the nearest other one."""
    points = np.unique(points, axis=0)  # duplicates would contribute zero distances
    if len(points) == 1:
        return np.zeros(1)
    queries = choose_query_indices(len(points))
    return find_nearest_neighbors(points[queries], points, 1, metric, queries)[0]


def _measure_held_out(
    model_data: ModelData, dataset: Dataset, points: NDArray, queries: NDArray
) -> NDArray:
    """Return each query's distance to the nearest of `points` in another group, or 0 if none."""
    distances = find_held_out_neighbors(dataset, points, queries, 1, model_data.rule.metric)[0]
    return np.where(distances[:, 0] < MAX_DISTANCE, distances[:, 0], 0)


def _measure_projected_rows(
    model_data: ModelData, dataset: Dataset, has_prototypes: bool
) -> NDArray:
    """Return each row's projected distance to the nearest prototype, or row of another group."""
    points = encode_rows(model_data, dataset).points
    if has_prototypes:
        return find_nearest_neighbors(points, model_data.points, 1, "euclidean")[0][:, 0]
    return _measure_held_out(model_data, dataset, points, np.arange(len(points)))
