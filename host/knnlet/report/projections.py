"""Select two-dimensional projections for the scatter plots."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from knnlet.model import Model
from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.splits import sample_capped

_MAX_CANDIDATE_COLUMNS = 8
_RANKING_ROW_COUNT = 600
_RANKING_K = 5
_JITTER_FRACTION = 0.8  # of the smallest spacing between a column's values
_R2_INCREMENTS = np.array([0.754877666, 0.569840291])  # of a 2-D low-discrepancy sequence


@dataclass(frozen=True)
class Projection:
    """A mapping from rows to plot coordinates."""

    axis_names: tuple[str, str]
    project_rows: Callable[[Dataset], NDArray]  # returns (rows, 2)
    caption: str


def select_projections(train_set: Dataset, model: Model) -> list[Projection]:
    """Return up to three projections, the most informative first."""
    names = train_set.feature_names
    if len(names) == 1:
        return [
            Projection(
                (names[0], "row number"),
                lambda dataset: np.column_stack([dataset.X, dataset.row_numbers]),
                "The one feature, against each row's number.",
            )
        ]
    if len(names) == 2:
        return [_make_pair_projection(train_set, (0, 1), "Both features.")]
    best_pair, second_pair = _rank_column_pairs(train_set)[:2]
    pairs = [
        _make_pair_projection(train_set, best_pair, "The most discriminative pair of columns."),
        _make_pair_projection(train_set, second_pair, "The next best pair."),
    ]
    if model.data.points.shape[1] < 2:
        return pairs
    pca = _make_pca_projection(model)
    return [pca, *pairs] if len(names) > _MAX_CANDIDATE_COLUMNS else [*pairs, pca]


def _make_pair_projection(train_set: Dataset, columns: tuple[int, int], caption: str) -> Projection:
    """Project onto two `columns`, with jitter if most rows coincide."""
    values, jitter_range = train_set.X[:, columns], np.zeros(2)
    if 2 * len(np.unique(values, axis=0)) < len(values):
        spacings = [np.diff(np.unique(column)) for column in values.T]
        min_spacings = np.array([spacing.min() if len(spacing) else 0 for spacing in spacings])
        jitter_range = _JITTER_FRACTION * min_spacings
        caption += " Jitter separates coincident rows."

    def project_rows(dataset: Dataset) -> NDArray:
        jitter = (dataset.row_numbers[:, None] * _R2_INCREMENTS % 1 - 0.5) * jitter_range
        return dataset.X[:, columns] + jitter

    x_name, y_name = (train_set.feature_names[index] for index in columns)
    return Projection((x_name, y_name), project_rows, caption)


def _rank_column_pairs(train_set: Dataset) -> list[tuple[int, int]]:
    """Pair the columns with the highest between-class variance, and sort by neighbor purity."""
    subset = train_set.take(sample_capped(train_set.labels.class_indices, _RANKING_ROW_COUNT))
    points, y = fit_scaling(subset.X, "standard").transform(subset.X), subset.labels.class_indices
    class_means = [points[y == class_index].mean(axis=0) for class_index in np.unique(y)]
    variance_order = np.argsort(-np.var(class_means, axis=0), kind="stable")
    columns = sorted(variance_order[:_MAX_CANDIDATE_COLUMNS].tolist())
    k, self_indices = min(_RANKING_K, len(points) - 1), np.arange(len(points))

    def count_other_class_neighbors(pair: tuple[int, int]) -> int:
        indices = find_nearest_neighbors(
            points[:, pair], points[:, pair], k, "euclidean", self_indices
        )[1]
        return int(np.sum(y[indices] != y[:, None]))

    return sorted(combinations(columns, 2), key=count_other_class_neighbors)


def _make_pca_projection(model: Model) -> Projection:
    """Project onto the first two principal components of the model's stored integer points."""
    stored_points = model.data.points
    variances, eigenvectors = np.linalg.eigh(np.cov(stored_points.T))
    variance_ratios = variances[::-1].clip(min=0) / (variances.sum() or 1)
    x_name, y_name = (
        f"principal component {index + 1} ({variance_ratios[index]:.0%} of variance)"
        for index in (0, 1)
    )

    def project_rows(dataset: Dataset) -> NDArray:
        points = model.encode_samples(dataset.X)
        return (points - stored_points.mean(axis=0)) @ eigenvectors[:, [-1, -2]] * model.step

    caption = "The principal components of the model's feature space."
    return Projection((x_name, y_name), project_rows, caption)
