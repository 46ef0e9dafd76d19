"""Seeded, stratified splits and samples. A split of a `Dataset` keeps dependent rows together."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.model.reference import iterate_distance_blocks
from knnlet.training.dataset import Dataset
from knnlet_device.file_format import MAX_DISTANCE

type Split = tuple[NDArray, NDArray]  # sorted training indices and sorted test indices

_MAX_SHUFFLES = 10


def make_dataset_folds(dataset: Dataset, fold_count: int, seed: int = 0) -> list[Split]:
    """Return up to `fold_count` stratified folds, each of whole units of `dataset.holdout`."""
    holdout = dataset.holdout
    if dataset.groups is not None:  # so that each fold takes a group from most classes
        fold_count = int(np.clip(holdout.class_unit_counts.max(), 2, fold_count))
    return _select_splits(dataset, lambda strata, seed: make_folds(strata, fold_count, seed), seed)


def split_dataset(dataset: Dataset, test_size: float = 0.3, seed: int = 0) -> Split:
    """Hold out about the fraction `test_size` of each class's units of `dataset.holdout`."""

    def split_units(strata: NDArray, seed: int) -> list[Split]:
        train, test = split_train_test(strata, test_size, seed)
        if dataset.groups is not None:  # groups are few, so rounding can leave a class untested
            unit_indices, is_class_start = _shuffle_within_classes(strata, seed)
            second_units = unit_indices[1:][is_class_start[:-1] & ~is_class_start[1:]]
            test = np.union1d(test, second_units[~np.isin(strata[second_units], strata[test])])
        return [(np.setdiff1d(train, test), test)]

    return _select_splits(dataset, split_units, seed)[0]


def _select_splits(
    dataset: Dataset, split_units: Callable[[NDArray, int], list[Split]], seed: int
) -> list[Split]:
    """Return the rows of `split_units(strata, seed)`; reshuffle if a class has no training row."""
    holdout, class_indices = dataset.holdout, dataset.labels.class_indices
    splittable_classes = np.flatnonzero(holdout.class_unit_counts > 1)
    units, strata = _merge_sessions(dataset) or (holdout.units, holdout.strata)
    for attempt in range(_MAX_SHUFFLES):
        test_masks = [np.isin(units, test) for _, test in split_units(strata, seed + attempt)]
        if all(np.isin(splittable_classes, class_indices[~mask]).all() for mask in test_masks):
            break
    return [(_find_training_rows(dataset, mask), np.flatnonzero(mask)) for mask in test_masks]


def _merge_sessions(dataset: Dataset) -> tuple[NDArray, NDArray] | None:
    """Return units and strata that join the n-th group of each class, if all have equally many.

    Those groups tend to share a session. If its other classes stayed in training, they would be the
    nearest neighbors of the held-out group, and the estimate could fall below chance.
    """
    holdout = dataset.holdout
    counts = np.unique(holdout.strata, return_counts=True)[1]
    is_balanced = np.ptp(counts) == 0 and counts[0] == holdout.class_unit_counts.max()
    if dataset.groups is None or len(holdout.blocked_classes) or not is_balanced:
        return None
    ranks = np.argsort(np.argsort(holdout.strata, kind="stable")) % counts[0]
    return ranks[holdout.units], np.zeros(counts[0], np.int64)


def _find_training_rows(dataset: Dataset, is_test: NDArray) -> NDArray:
    """Return the rows that are more than `dataset.gap` from every test row of their group."""
    train = np.flatnonzero(~is_test)
    if not dataset.gap:
        return train
    positions = _get_positions(dataset)
    test_positions = np.sort(positions[is_test])
    starts = np.searchsorted(test_positions, positions[train] - dataset.gap)
    stops = np.searchsorted(test_positions, positions[train] + dataset.gap, side="right")
    return train[starts == stops]


def _get_positions(dataset: Dataset) -> NDArray:
    """Return row numbers, offset so that rows of different groups are more than `gap` apart."""
    row_numbers = dataset.row_numbers.astype(np.int64)
    if dataset.groups is None:
        return row_numbers
    return row_numbers + dataset.groups * (row_numbers.max() + dataset.gap + 1)


def find_held_out_neighbors(
    dataset: Dataset, points: NDArray, query_indices: NDArray, k: int, metric: str
) -> tuple[NDArray, NDArray]:
    """Search as leave-one-out does, but leave out each query's whole unit of `dataset.holdout`.

    `points` has one row per row of `dataset`. Return distances and indices, (queries, k) each,
    as `find_nearest_neighbors` does. `k` is lowered if fewer rows remain, but not below 1.
    """
    units, positions = dataset.holdout.units, _get_positions(dataset)
    k = max(min(k, len(units) - np.bincount(units).max() - 2 * dataset.gap), 1)
    distances = np.empty((len(query_indices), k))
    row_indices = np.empty(distances.shape, np.int64)
    start = 0
    for block in iterate_distance_blocks(points[query_indices], points, metric):
        batch, block_indices = slice(start, start + len(block)), np.arange(len(block))
        queries = query_indices[batch, None]
        block[units[queries] == units] = np.inf
        if dataset.gap:
            block[np.abs(positions[queries] - positions) <= dataset.gap] = np.inf
        for rank in range(k):
            row_indices[batch, rank] = nearest = block.argmin(axis=1)
            distances[batch, rank] = block[block_indices, nearest]
            block[block_indices, nearest] = np.inf
        start += len(block)
    if points.dtype.kind in "iu":
        distances = np.minimum(distances, MAX_DISTANCE).astype(np.int64)
    return distances, row_indices


def split_train_test(y: ArrayLike, test_size: float = 0.3, seed: int = 0) -> Split:
    """Hold out the fraction `test_size` of each class in `y`. Every class keeps a training row."""
    if not 0 < test_size < 1:
        raise InputError(f"the test size must be above 0 and below 1; got {test_size}.")
    row_indices, is_class_start = _shuffle_within_classes(y, seed)
    cumulative_test_counts = np.floor(np.arange(len(row_indices) + 1) * test_size + 1e-9)
    is_test = (np.diff(cumulative_test_counts) > 0) & ~is_class_start
    return np.sort(row_indices[~is_test]), np.sort(row_indices[is_test])


def make_folds(y: ArrayLike, fold_count: int, seed: int = 0) -> list[Split]:
    """Return the non-empty splits of a stratified cross-validation over the labels `y`."""
    row_indices = _shuffle_within_classes(y, seed)[0]
    fold_indices = np.arange(len(row_indices)) % fold_count
    return [
        (np.sort(row_indices[fold_indices != fold]), np.sort(row_indices[fold_indices == fold]))
        for fold in np.unique(fold_indices)
    ]


def sample_stratified(class_indices: NDArray, target_count: int, seed: int = 0) -> NDArray:
    """Return the sorted indices of about `target_count` random rows.

    Each class keeps its proportion of `class_indices`, rounded up.
    """
    quotas = np.ceil(np.bincount(class_indices) * target_count / len(class_indices))
    return _sample_per_class(class_indices, quotas, seed)


def sample_capped(class_indices: NDArray, target_count: int, seed: int = 0) -> NDArray:
    """Return the sorted indices of about `target_count` random rows.

    All classes have the same cap, so only the largest are subsampled.
    """
    sorted_sizes = np.sort(np.bincount(class_indices))
    class_count = len(sorted_sizes)
    caps = (target_count - np.cumsum(sorted_sizes) + sorted_sizes) / np.arange(class_count, 0, -1)
    return _sample_per_class(class_indices, np.full(class_count, np.ceil(caps.max())), seed)


def _sample_per_class(class_indices: NDArray, quotas: NDArray, seed: int) -> NDArray:
    """Return the sorted indices of up to `quotas[c]` random rows of each class `c`."""
    row_indices = _shuffle_within_classes(class_indices, seed)[0]
    sorted_classes = class_indices[row_indices]
    ranks = np.arange(len(row_indices)) - np.searchsorted(sorted_classes, sorted_classes)
    return np.sort(row_indices[ranks < quotas[sorted_classes]])


def _shuffle_within_classes(y: ArrayLike, seed: int) -> tuple[NDArray, NDArray]:
    """Return row indices grouped by class in random order, and a mask of each group's start."""
    class_indices = np.unique(np.asarray(y), return_inverse=True)[1]
    sort_keys = np.random.default_rng(seed).random(len(class_indices))
    row_indices = np.lexsort((sort_keys, class_indices))
    return row_indices, np.diff(class_indices[row_indices], prepend=-1) != 0
