"""Rows that are never among the k nearest, as k earlier rows are identical to them."""

import numpy as np
from numpy.typing import NDArray

from knnlet_device.file_format import HEAD_WORDS, PLANE_DISTANCE_BIAS

_MIN_FRACTION = 0.1  # of the rows; fewer do not pay for one more cluster


def find_searchable_rows(points: NDArray, k: int) -> NDArray:
    """Return the indices of the rows that the index must cover: the first `k` of equal `points`."""
    groups = np.unique(points, axis=0, return_inverse=True)[1]
    order = np.argsort(groups, kind="stable")
    copy_numbers = np.arange(len(points)) - np.searchsorted(groups[order], groups[order])
    indices = np.sort(order[copy_numbers < k])
    return indices if len(indices) <= (1 - _MIN_FRACTION) * len(points) else np.arange(len(points))


def append_skipped_cluster(
    cluster_records: NDArray, visit_orders: NDArray, row_count: int
) -> tuple[NDArray, NDArray]:
    """Add a cluster of the last `row_count` rows that the search does not enter.

    Its center always scores one below the first cluster's, so it is not the nearest, and a step
    with a separation of 0 rejects it. If an outlier's score wraps around, pruning is off, and
    this cluster's own order visits every cluster before the majority test.
    """
    count = len(cluster_records)
    record = cluster_records[0].astype(np.int64)
    record[0] += 1 << 16
    record[1 + HEAD_WORDS :] = cluster_records[-1, -3:-1].sum(), row_count, count + 1
    last_steps = np.tile([count, 0, 255], (count, 1, 1))
    own_order = [(index, 1, PLANE_DISTANCE_BIAS) for index in (count, *range(count))]
    orders = np.concatenate([np.concatenate([visit_orders, last_steps], axis=1), [own_order]])
    return np.vstack([cluster_records, record]), orders.astype(np.uint8)
