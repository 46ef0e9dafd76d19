"""The reference search: exhaustive distances, then the k smallest.

It shares no code with the board's kernel, so that comparing them is an independent check.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_DISTANCES_PER_BATCH = 1 << 18  # a batch fits in the CPU cache
_MIN_SAMPLES_PER_BATCH = 16
_MAX_EXACT_FLOAT32 = 2**24


def iterate_distance_blocks(points: NDArray, rows: NDArray, metric: str) -> Iterator[NDArray]:
    """Yield distances, (batch samples, rows), from consecutive batches of `points` to `rows`.

    They are squared unless `metric` is "manhattan". For integer input they are exact, as every
    partial sum is an integer that the float type represents.
    """
    batch_size = max(_MIN_SAMPLES_PER_BATCH, _DISTANCES_PER_BATCH // len(rows))
    batches = (slice(start, start + batch_size) for start in range(0, len(points), batch_size))
    if metric == "manhattan":
        from scipy.spatial.distance import cdist

        rows = rows.astype(np.float64)
        yield from (cdist(points[batch], rows, "cityblock") for batch in batches)
        return
    is_integer = rows.dtype.kind in "iu"
    center = np.rint(rows.mean(axis=0)) if is_integer else np.median(rows, axis=0)
    points, rows = points - center, rows - center
    point_norms, row_norms = (np.einsum("ij,ij->i", matrix, matrix) for matrix in (points, rows))
    # |p - r|² = (p, |p|², 1) · (-2r, 1, |r|²)
    left = np.column_stack([points, point_norms, np.ones(len(points))])
    right = np.vstack([-2 * rows.T, np.ones(len(rows)), row_norms])
    if is_integer and 2 * (point_norms.max(initial=0) + row_norms.max()) < _MAX_EXACT_FLOAT32:
        left, right = left.astype(np.float32), right.astype(np.float32)
    yield from (left[batch] @ right for batch in batches)


def find_nearest_neighbors(
    points: NDArray, rows: NDArray, k: int, metric: str, excluded_indices: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """Return the distances and indices, (samples, k) each, of each point's k nearest `rows`.

    Ties go to the lower index. Sample i never gets the row `excluded_indices[i]`.
    """
    distances = np.empty((len(points), k))
    row_indices = np.empty((len(points), k), np.int64)
    start = 0
    for block in iterate_distance_blocks(points, rows, metric):
        sample_indices, batch = np.arange(len(block)), slice(start, start + len(block))
        if excluded_indices is not None:
            block[sample_indices, excluded_indices[batch]] = np.inf
        for rank in range(k):
            nearest = block.argmin(axis=1)  # the first occurrence of the minimum
            row_indices[batch, rank] = nearest
            distances[batch, rank] = block[sample_indices, nearest]
            block[sample_indices, nearest] = np.inf
        start += len(block)
    return (distances.astype(np.int64) if rows.dtype.kind in "iu" else distances), row_indices
