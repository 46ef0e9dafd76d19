"""Detect rows that are not independent samples: copies, and consecutive readings."""

import numpy as np
from numpy.typing import NDArray

_NEGLIGIBLE_FRACTION = 0.01  # of the rows; so few repeats cannot distort an estimate
_MIN_OCCUPANCY = 0.25  # of the grid cells beside repeated rows, at which repeats occur by chance
_MAX_ADJACENT_GAP = 3  # in units of a column's smallest gap between values
_MODE_FRACTION, _MIN_MODE_COUNT = 0.25, 10  # of a class; so frequent a row is its typical reading

_MAX_STEP_RATIO = 0.6  # of the variance between consecutive rows to that between random rows
_MIN_PAIR_COUNT = 20
_MAX_VALUE_COUNT = 2_000_000


def find_originals(X: NDArray, class_indices: NDArray) -> NDArray:
    """Return, for each row, the index of the row that it is a copy of, or else its own index.

    Low-resolution readings repeat by chance, and so will new samples. Those are not copies.
    """
    row_hashes = np.array([hash(row.tobytes()) for row in X]) ^ class_indices
    _, first_indices, inverse, counts = np.unique(row_hashes, True, True, True)
    own_indices = np.arange(len(X))
    if len(X) - len(first_indices) <= _NEGLIGIBLE_FRACTION * len(X):
        return own_indices
    class_sizes = np.bincount(class_indices)[class_indices[first_indices]]
    is_mode = (counts > _MODE_FRACTION * class_sizes) & (counts >= _MIN_MODE_COUNT)
    copy_counts = np.where(is_mode, 0, counts - 1)
    if not copy_counts.any() or _measure_occupancy(X[first_indices], copy_counts) >= _MIN_OCCUPANCY:
        return own_indices
    return np.where(is_mode[inverse], own_indices, first_indices[inverse])


def _measure_occupancy(rows: NDArray, weights: NDArray) -> float:
    """Return the weighted fraction of the grid cells beside `rows` that also hold a row."""
    columns = [np.unique(column, return_inverse=True) for column in rows.T]
    keys = np.random.default_rng(0).integers(2**62, size=len(columns))
    cell_hashes = sum(ranks * key for (_, ranks), key in zip(columns, keys, strict=True))
    occupied_cells, repeated = np.unique(cell_hashes), np.flatnonzero(weights)
    occupied_weight = total_weight = 0
    for (values, ranks), key in zip(columns, keys, strict=True):
        gaps = np.diff(values)
        is_adjacent = ~(gaps > _MAX_ADJACENT_GAP * np.nanmin(gaps, initial=np.inf))
        for direction in -1, 1:
            gap_indices = ranks[repeated] + min(direction, 0)
            is_in_range = (gap_indices >= 0) & (gap_indices < len(gaps))
            indices = repeated[is_in_range]
            cells = np.asarray(cell_hashes)[indices] + direction * key
            matches = occupied_cells.take(np.searchsorted(occupied_cells, cells), mode="clip")
            is_occupied = (matches == cells) & is_adjacent[gap_indices[is_in_range]]
            occupied_weight += weights[indices][is_occupied].sum()
            total_weight += weights[indices].sum()
    return occupied_weight / max(total_weight, 1)


def infer_recordings(X: NDArray, class_indices: NDArray, originals: NDArray) -> NDArray | None:
    """Return a group per run of equal labels if the rows are a time series, or else None.

    In a time series, consecutive rows are much closer than random rows of their class.
    `originals` is the result of `find_originals`.
    """
    run_indices = np.cumsum(np.diff(class_indices, prepend=class_indices[0]) != 0)
    indices = np.flatnonzero(originals == np.arange(len(X)))
    is_pair = np.diff(run_indices[indices]) == 0
    if is_pair.sum() < max(_MIN_PAIR_COUNT, len(indices) / 2):
        return None
    stride = len(indices) * X.shape[1] // _MAX_VALUE_COUNT + 1
    first, second = indices[:-1][is_pair][::stride], indices[1:][is_pair][::stride]
    # Pair each row with a random row of its class, too.
    by_class = np.argsort(class_indices[first], kind="stable")
    shuffled = np.lexsort((np.random.default_rng(0).random(len(first)), class_indices[first]))
    steps = np.nan_to_num(X[second] - X[first])
    random_steps = np.nan_to_num(X[second[by_class]] - X[first[shuffled]])
    step_sizes, random_sizes = np.abs(steps).sum(axis=0), np.abs(random_steps).sum(axis=0)
    is_varying = random_sizes > 0
    is_sorted = (step_sizes > 0) & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))
    if is_sorted.any() or not is_varying.any():  # sorting also puts similar rows together
        return None
    ratios = np.square(step_sizes[is_varying] / random_sizes[is_varying])
    return run_indices if ratios.mean() < _MAX_STEP_RATIO else None
