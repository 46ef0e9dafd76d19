"""Select the normal rows of a table that may have labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from knnlet.tables import Table


def find_normal_rows(table: Table, names: Sequence[str]) -> NDArray:
    """Return whether each row has one of the labels `names`, in any case.

    A row with no label column has its path, which matches by its directory or its file's name.
    """
    pattern = re.compile(rf"({'|'.join(map(re.escape, names))})", re.IGNORECASE)
    numbered_pattern = re.compile(rf"{pattern.pattern}([-_ .]?\d.*)?", re.IGNORECASE)

    def is_normal(label: str) -> bool:
        if pattern.fullmatch(label):
            return True
        path = Path(label)
        return path.is_file() and bool(
            numbered_pattern.fullmatch(path.stem) or pattern.fullmatch(path.parent.name)
        )

    labels, inverse = np.unique(table.y, return_inverse=True)
    return np.array([is_normal(label) for label in labels.tolist()])[inverse]


def take_rows(table: Table, is_kept: NDArray) -> Table:
    """Return the rows of `table` where `is_kept`. An omitted row ends a recording."""
    groups = None if table.groups is None else table.groups[is_kept]
    return replace(
        table,
        X=table.X[is_kept],
        y=table.y[is_kept],
        row_numbers=table.row_numbers[is_kept],
        groups=groups if groups is not None and len(np.unique(groups)) > 1 else None,
        recordings=(table.recordings + np.cumsum(~is_kept))[is_kept],
        clock=None if table.clock is None else table.clock[is_kept],
    )
