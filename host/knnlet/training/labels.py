"""Encode a label column as class indices and class names."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.messages import check_printable
from knnlet_device.file_format import MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Labels:
    """An encoded label column."""

    class_indices: NDArray  # (rows,) indices into `names`
    names: tuple[str, ...]
    dtype_name: str | None  # the numpy dtype name; None for strings

    @classmethod
    def from_values(cls, y: ArrayLike) -> Labels:
        """Encode `y` with its classes sorted; numerically if all are integer strings."""
        column = np.asarray(y)
        if column.dtype == object:
            column = np.array(column.tolist())
        values, class_indices = np.unique(column, return_inverse=True)
        labels = cls.from_indices(values, class_indices)
        if labels.dtype_name is None and all(
            name.removeprefix("-").isdecimal() for name in labels.names
        ):
            order = sorted(range(len(values)), key=lambda index: int(labels.names[index]))
            return cls.from_indices(values[order], np.argsort(order)[class_indices])
        return labels

    @classmethod
    def from_indices(cls, values: NDArray, class_indices: NDArray) -> Labels:
        """Encode `values[class_indices]`, keeping the class order of `values`."""
        if not 2 <= len(values) <= MAX_CLASSES:
            actual = "one class" if len(values) == 1 else len(values)
            raise InputError(
                f"a model needs 2 to {MAX_CLASSES} classes, but the labels have {actual}. "
                "Check the label column."
            )
        if values.dtype == object:
            values = np.array(values.tolist())
        names = tuple(values.astype(str).tolist())
        check_printable(names, "label")
        dtype_name = values.dtype.name if values.dtype.kind in "biuf" else None
        return cls(class_indices.astype(np.int64), names, dtype_name)

    def take(self, row_indices: NDArray) -> Labels:
        """Return the labels at `row_indices`. Every class keeps its index."""
        return Labels(self.class_indices[row_indices], self.names, self.dtype_name)
