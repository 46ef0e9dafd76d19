"""k-means within each class, for prototypes and codebooks."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.reference import find_nearest_neighbors

_SUBSAMPLE_ROW_COUNT = 4000
_ROWS_PER_CENTER = 50  # raises the subsample size if there are many centers
_KMEANS_ITERATION_COUNT = 6


def allocate_centers(
    class_sizes: NDArray, total_count: int, min_count: int, is_balanced: bool
) -> NDArray:
    """Return the center count of each class, summing to `total_count`.

    Each nonempty class gets `min_count`. The remainder is divided equally if `is_balanced`,
    and otherwise in proportion to the square root of `class_sizes`.
    """
    is_present = class_sizes > 0
    class_weights = is_present if is_balanced else np.sqrt(class_sizes)
    remainder = total_count - min_count * is_present.sum()
    cumulative_counts = np.rint(np.cumsum(class_weights) / class_weights.sum() * remainder)
    return np.diff(cumulative_counts, prepend=0).astype(np.int64) + min_count * is_present


def fit_centers(points: NDArray, center_count: int, rng: np.random.Generator) -> NDArray:
    """Return k-means centers by Lloyd's algorithm.

    Unlike in library implementations, `center_count` may exceed the number of distinct points.
    """
    points = rng.permutation(points)[: max(_SUBSAMPLE_ROW_COUNT, _ROWS_PER_CENTER * center_count)]
    centers = np.resize(points, (center_count, points.shape[1]))
    for _ in range(_KMEANS_ITERATION_COUNT):
        assignments = find_nearest_neighbors(points, centers, 1, "euclidean")[1][:, 0]
        sums = centers.copy()  # the center counts as one more point, so no cluster is empty
        np.add.at(sums, assignments, points)
        point_counts = np.bincount(assignments, minlength=center_count) + 1
        centers = (sums / point_counts[:, None]).astype(np.float32)
    return centers
