"""Leave-one-out agreement between a quantized model and floating-point KNN."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.splits import find_held_out_neighbors

_MIN_QUERY_COUNT = 500
_MAX_QUERY_COUNT = 2000
_MAX_DISTANCE_COUNT = 2 * 10**8  # queries times rows
_MAX_GRID_COUNT = 8
_MAX_DISTINCT_FRACTION = 0.5  # at or below this, the distinct rows are also scored separately
_TIE_RTOL = 1e-9


def choose_query_indices(row_count: int) -> NDArray:
    """Return the sorted indices of all rows, or of a seeded random subset for a large table."""
    query_count = np.clip(_MAX_DISTANCE_COUNT // row_count, _MIN_QUERY_COUNT, _MAX_QUERY_COUNT)
    return np.sort(np.random.default_rng(0).permutation(row_count)[:query_count])


def _compute_trimmed_agreement(mismatches: NDArray) -> float:
    """Return 1 minus the mean of `mismatches`, counting the worst query as a match."""
    return float(1 - (mismatches.sum() - mismatches.max()) / len(mismatches))


class FloatReference:
    """Leave-one-out float KNN on `points`, (rows, dimensions): the baseline for quantization.

    With `dataset`, the source of `points`, a row's group and copies are left out with it.
    """

    def __init__(
        self,
        points: NDArray,
        class_indices: NDArray,
        rule: VoteRule,
        dataset: Dataset | None = None,
    ) -> None:
        self._points = points
        has_units = dataset is not None and 1 < len(dataset.holdout.strata) < len(points)
        self._dataset = dataset if has_units else None
        self._class_indices = class_indices
        self._class_sizes = np.bincount(class_indices)
        self._rule = replace(rule, k=min(rule.k, len(points) - 1))
        self._query_indices = choose_query_indices(len(points))
        self._neighbor_indices = self._find_neighbors(points)[1]
        # A row's duplicates predict it at any precision, which overstates agreement on new samples.
        row_hashes = np.einsum("ij,j", points, np.random.default_rng(0).random(points.shape[1]))
        self._distinct_indices = distinct = np.sort(np.unique(row_hashes, return_index=True)[1])
        self._deduplicated = None
        if self._rule.k < len(distinct) <= _MAX_DISTINCT_FRACTION * len(points):
            self._deduplicated = FloatReference(
                points[distinct], class_indices[distinct], self._rule
            )

    def compute_agreement(self, quantized_points: NDArray) -> float:
        """Return the fraction of equal predictions, ignoring exact float ties and one mismatch."""
        agreement = _compute_trimmed_agreement(self._find_mismatches(quantized_points))
        if self._deduplicated:
            distinct_points = quantized_points[self._distinct_indices]
            return min(agreement, self._deduplicated.compute_agreement(distinct_points))
        return agreement

    def compute_mean_agreement(self, step: float) -> float:
        """Return the mean agreement over randomly shifted grids of `step`, or 1 for a large table.

        A few hundred rows can all round favorably on one grid by chance; new samples do not.
        """
        grid_count = min(_MAX_QUERY_COUNT // len(self._points), _MAX_GRID_COUNT)
        if grid_count < 2:
            return 1
        shifts = np.random.default_rng(0).random((grid_count, self._points.shape[1]))
        scaled = (self._points - self._points.min(axis=0)) / step
        mismatches = [self._find_mismatches((scaled + shift).astype(np.int64)) for shift in shifts]
        return _compute_trimmed_agreement(np.mean(mismatches, axis=0))

    def _find_neighbors(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return the leave-one-out neighbor distances and indices, each (queries, k)."""
        queries, rule = self._query_indices, self._rule
        if self._dataset is not None:
            return find_held_out_neighbors(self._dataset, points, queries, rule.k, rule.metric)
        return find_nearest_neighbors(points[queries], points, rule.k, rule.metric, queries)

    def _find_mismatches(self, quantized_points: NDArray) -> NDArray:
        """Return a mask of the queries whose quantized prediction differs from float KNN's."""
        distances, neighbor_indices = self._find_neighbors(quantized_points)
        predictions = self._rule.predict_classes(
            distances, self._class_indices[neighbor_indices], self._class_sizes
        )
        # Different neighbors are valid only if they are equidistant and yield the same prediction.
        expected = np.sort(self._compute_distances(self._neighbor_indices), axis=1)
        actual = np.sort(self._compute_distances(neighbor_indices), axis=1)
        is_equidistant = np.isclose(actual, expected, _TIE_RTOL, 0).all(axis=1)
        return ~(
            self._is_vote_winner(predictions, self._neighbor_indices)
            | is_equidistant & self._is_vote_winner(predictions, neighbor_indices)
        )

    def _compute_distances(self, neighbor_indices: NDArray) -> NDArray:
        """Return float distances, (queries, k), from coordinate differences.

        `find_nearest_neighbors` uses dot products, whose rounding error hides an exact zero.
        """
        power = 1 if self._rule.metric == "manhattan" else 2
        queries = self._points[self._query_indices]
        differences = (np.abs(self._points[indices] - queries) for indices in neighbor_indices.T)
        return np.stack([(difference**power).sum(axis=1) for difference in differences], axis=1)

    def _is_vote_winner(self, predictions: NDArray, neighbor_indices: NDArray) -> NDArray:
        """Return a mask of the `predictions` that win or tie the float vote of these neighbors."""
        rule, distances = self._rule, self._compute_distances(neighbor_indices)
        order = distances.argsort(axis=1, kind="stable")
        distances = np.take_along_axis(distances, order, axis=1)
        classes = self._class_indices[np.take_along_axis(neighbor_indices, order, axis=1)]
        scores = rule.compute_scores(distances, classes, self._class_sizes)
        winners = rule.select_winners(scores, distances, classes)
        if rule.lowest_class_wins_ties and rule.weights == "uniform":
            return predictions == winners
        criteria = [scores]
        if not rule.lowest_class_wins_ties:
            criteria.append(rule.sum_distances(distances, classes, len(self._class_sizes)))
        rows = np.arange(len(predictions))
        ties = [
            np.isclose(criterion[rows, predictions], criterion[rows, winners], _TIE_RTOL, 0)
            for criterion in criteria
        ]
        return np.all(ties, axis=0)
