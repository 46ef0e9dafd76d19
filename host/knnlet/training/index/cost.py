"""The cost model for a candidate index: the board's operations on leave-one-out queries."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.model_data import ModelData
from knnlet.model.reference import iterate_distance_blocks
from knnlet.targets import PICO_CYCLES
from knnlet.training.index.clusters import Clusters, compute_squared_distances
from knnlet.training.index.sketch import HEAD_LENGTH, SketchBound, Sketcher
from knnlet_device.memory_map import count_padding

_MIN_QUERY_COUNT = 50
_MAX_QUERY_COUNT = 200
_MAX_DISTANCE_COUNT = 10**6  # queries times rows


class Workload:
    """A random subset of rows as queries, with the exact distance from each to every other row."""

    def __init__(self, model_data: ModelData) -> None:
        points, rule = model_data.points, model_data.rule
        self._model_data = model_data
        count = np.clip(_MAX_DISTANCE_COUNT // len(points), _MIN_QUERY_COUNT, _MAX_QUERY_COUNT)
        self._query_indices = np.random.default_rng(0).permutation(len(points))[:count]
        blocks = iterate_distance_blocks(points[self._query_indices], points, rule.metric)
        self._distances = np.concatenate(list(blocks), dtype=np.float64)
        self._distances[np.arange(len(self._query_indices)), self._query_indices] = np.inf
        self._votes_needed = rule.k // 2 + 1 if rule.weights == "uniform" else rule.k
        self._kth_distances = _select_nth_smallest(self._distances, rule.k)
        distance_bounds = _select_nth_smallest(self._distances, self._votes_needed)
        self.median_distance_bound = float(np.median(np.nan_to_num(distance_bounds, posinf=0)))

    def estimate_cycles(
        self, sketcher: Sketcher, bound: SketchBound, clusters: Clusters, has_row_sketches: bool
    ) -> float:
        """Return the mean CPU cycles per query on a Pico. Only ratios of estimates are used."""
        rule, distances, votes_needed = self._model_data.rule, self._distances, self._votes_needed
        queries = sketcher.sketches[self._query_indices]
        query_heads = queries[:, :HEAD_LENGTH]
        center_distances = compute_squared_distances(query_heads, clusters.centers)
        nearest_cluster = center_distances.argmin(axis=1)
        in_nearest_cluster = clusters.assignments == nearest_cluster[:, None]
        candidate_class = clusters.classes[nearest_cluster][:, None]

        # The nearest cluster's rows set the initial distance bound, which then only decreases.
        nearest_cluster_distances = np.where(in_nearest_cluster, distances, np.inf)
        initial_bounds = _select_nth_smallest(nearest_cluster_distances, votes_needed)
        is_other_class = self._model_data.classes != candidate_class
        other_class_counts = (is_other_class & (distances <= initial_bounds[:, None])).sum(axis=1)
        exits_early = (other_class_counts <= rule.k - votes_needed) & np.isfinite(initial_bounds)
        exits_early &= rule.weights == "uniform"
        full_search_bounds = np.minimum(initial_bounds, 1.3 * self._kth_distances)
        distance_bounds = np.where(exits_early, initial_bounds, full_search_bounds)
        sketch_bounds = np.minimum(bound.evaluate(distance_bounds), 1e9)[:, None]

        # Masks of (queries, clusters)
        margins = np.sqrt(sketch_bounds) + 1 - clusters.plane_distances[nearest_cluster]
        is_tested = (margins >= 0) & (~exits_early[:, None] | (clusters.classes != candidate_class))
        excess_distances = center_distances - center_distances.min(axis=1, keepdims=True)
        max_excess = 2 * clusters.separations[nearest_cluster] * margins
        is_visited = is_tested & (excess_distances <= max_excess)

        # Masks of (queries, rows)
        is_scanned = is_visited[:, clusters.assignments] | in_nearest_cluster
        passes_head = passes_tail = is_scanned
        if has_row_sketches:
            head_distances = compute_squared_distances(query_heads, sketcher.heads)
            passes_head = is_scanned & (head_distances <= sketch_bounds)
            sketch_distances = compute_squared_distances(queries, sketcher.sketches)
            passes_tail = passes_head & (sketch_distances <= sketch_bounds)
        insertion_counts = votes_needed * np.log1p(in_nearest_cluster.sum(axis=1) / votes_needed)

        costs = PICO_CYCLES
        dimension_count, sketch_length = self._model_data.points.shape[1], queries.shape[1]
        product_cycles = (dimension_count + count_padding(dimension_count)) * costs.product_term
        distance_cycles = costs.distance_setup + (
            dimension_count * costs.manhattan_term if rule.metric == "manhattan" else product_cycles
        )
        fixed_cycles = (
            costs.indexed_call
            + dimension_count * costs.indexed_column
            + sketch_length * (product_cycles + costs.sketch_axis)
            + len(clusters.centers) * costs.cluster_center
        )
        search_cycles = (
            is_tested.sum() * costs.cluster_test
            + is_visited.sum() * costs.cluster_visit
            + is_scanned.sum() * costs.head_test * has_row_sketches
            + passes_head.sum() * costs.tail_test * (sketch_length > HEAD_LENGTH)
            + (passes_tail.sum() + insertion_counts.sum()) * distance_cycles
            + insertion_counts.sum() * costs.insertion
        )
        return float(fixed_cycles + search_cycles / len(queries))


def _select_nth_smallest(distances: NDArray, n: int) -> NDArray:
    """Return the `n`th smallest value, counting from 1, of each row of `distances`."""
    return np.partition(distances, n - 1, axis=1)[:, n - 1]
