"""Partition rows into units: the sets of dependent rows that a split holds out together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_BLOCK_COUNT = 5


@dataclass(frozen=True, eq=False)
class Holdout:
    """A unit is a group, a contiguous block of a group, or a row; each with its rows' copies."""

    units: NDArray  # (rows,) unit indices
    strata: NDArray  # (units,) of the classes in each unit, the one that has the fewest units
    class_unit_counts: NDArray  # (classes,)
    blocked_classes: NDArray  # the classes that lie in a single group, which is cut into blocks
    copy_count: int  # rows that are held out with the row that they repeat


def plan_holdout(
    class_indices: NDArray, groups: NDArray | None, originals: NDArray | None
) -> Holdout:
    """Return the units for rows with these classes, `groups` and `originals`, (rows,) each."""
    own_indices = first_indices = np.arange(len(class_indices))
    if originals is not None:
        _, indices, inverse = np.unique(originals, return_index=True, return_inverse=True)
        first_indices = indices[inverse]
    is_original = first_indices == own_indices
    units, blocked_classes = own_indices, np.zeros(0, np.int64)
    if groups is not None:
        units = groups.astype(np.int64)
        group_counts = _count_units(class_indices[is_original], units[is_original])
        blocked_classes = np.flatnonzero(group_counts == 1)
        for class_index in blocked_classes:
            rows = np.flatnonzero(class_indices == class_index)
            ranks = np.cumsum(is_original[rows]) - 1
            units[rows] = units.max() + 1 + ranks * _BLOCK_COUNT // (ranks[-1] + 1)
    # A class that is one repeated row can only be tested on its repeats.
    is_splittable = _count_units(class_indices, units[first_indices]) > 1
    is_copy = ~is_original & is_splittable[class_indices]
    if groups is not None:
        is_repeated = ~is_splittable[class_indices]
        units[is_repeated] = units.max() + 1 + own_indices[is_repeated]
    units = np.unique(np.where(is_copy, units[first_indices], units), return_inverse=True)[1]

    class_unit_counts = _count_units(class_indices, units)
    order = np.lexsort((class_indices, class_unit_counts[class_indices], units))
    strata = class_indices[order[np.diff(units[order], prepend=-1) != 0]]
    return Holdout(units, strata, class_unit_counts, blocked_classes, int(is_copy.sum()))


def _count_units(class_indices: NDArray, units: NDArray) -> NDArray:
    """Return the number of distinct `units` in each class."""
    class_count = class_indices.max(initial=0) + 1
    return np.bincount(np.unique(units * class_count + class_indices) % class_count)
