"""Training rows with numeric targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.messages import check_printable
from knnlet.training.dataset import Dataset
from knnlet.training.dependence import find_originals
from knnlet.training.labels import Labels
from knnlet_device.regression_format import MAX_TARGETS


@dataclass(frozen=True, eq=False)
class RegressionSet:
    """`inputs` has every row in class 0, and the target names as its class names."""

    inputs: Dataset
    y: NDArray  # (rows, targets), float64

    @classmethod
    def from_arrays(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        feature_names: Sequence[str] | None = None,
        target_names: Sequence[str] | None = None,
        row_numbers: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> RegressionSet:
        """Validate `X`, (rows, features), and finite targets `y`, (rows,) or (rows, targets)."""
        targets = np.asarray(y, np.float64)
        targets = targets.reshape(len(targets), -1)
        target_count = targets.shape[1]
        if not 1 <= target_count <= MAX_TARGETS:
            raise InputError(
                f"a model takes 1 to {MAX_TARGETS} targets, not {target_count}. Select fewer."
            )
        if target_names is None:
            target_names = ["y"] if target_count == 1 else [f"y{j}" for j in range(target_count)]
        check_printable(target_names, "column name")
        labels = Labels(np.zeros(len(targets), np.int64), tuple(target_names), None)
        inputs = Dataset.from_arrays(X, labels, feature_names, row_numbers, groups=groups)
        # Equal inputs with different targets are repeated measurements, not copies.
        originals = find_originals(np.hstack([inputs.X, targets]), labels.class_indices)
        return cls(replace(inputs, originals=originals), targets)

    @property
    def X(self) -> NDArray:
        return self.inputs.X

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.inputs.labels.names

    def take(self, row_indices: NDArray) -> RegressionSet:
        return RegressionSet(self.inputs.take(row_indices), self.y[row_indices])
