"""Validated training rows and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.messages import check_printable
from knnlet.model.inputs import make_default_names, validate_matrix
from knnlet.model.units import estimate_rounding_error, round_to_shortest_decimal
from knnlet.tables import Table
from knnlet.training.dependence import find_originals, infer_recordings
from knnlet.training.holdout import Holdout, plan_holdout
from knnlet.training.labels import Labels
from knnlet_device.file_format import MAX_FEATURES, MAX_ROWS


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labeled rows that are within the limits of the model file format."""

    X: NDArray  # (rows, features), float64; NaN for a missing reading
    labels: Labels
    feature_names: tuple[str, ...]
    row_numbers: NDArray  # (rows,) in the source table, ascending
    label_name: str | None = None
    groups: NDArray | None = None  # (rows,) integers; a group, such as a recording, is never split
    gap: int = 0  # where a group must be split, the rows omitted on each side of a test block
    originals: NDArray | None = None  # (rows,) integers, equal for a row and its copies
    allows_missing: bool = False  # whether `X`, or the data that it was taken from, has NaN
    fill_values: NDArray | None = None  # (features,) that replaced the missing readings in `X`

    @classmethod
    def from_arrays(
        cls,
        X: ArrayLike,
        y: ArrayLike | Labels,
        feature_names: Sequence[str] | None = None,
        row_numbers: ArrayLike | None = None,
        label_name: str | None = None,
        *,
        groups: ArrayLike | None = None,
        gap: int = 0,
    ) -> Dataset:
        """Validate `X`, (rows, features), and its labels `y` and `groups`, (rows,) each.

        Without `groups`, rows that form a time series get a group per run of equal labels.
        """
        rows, labels = (
            validate_matrix(X, allows_missing=True),
            y if isinstance(y, Labels) else Labels.from_values(y),
        )
        row_count, feature_count = rows.shape
        if labels.class_indices.shape != (row_count,):
            raise InputError(
                f"y needs one label for each of {row_count} rows; got shape "
                f"{labels.class_indices.shape}. Pass y with shape ({row_count},)."
            )
        if not 1 <= feature_count <= MAX_FEATURES:
            raise InputError(
                f"a model takes 1 to {MAX_FEATURES} features, not {feature_count}. "
                "Select other columns."
            )
        names = make_default_names(feature_count) if feature_names is None else tuple(feature_names)
        check_printable(names, "column name")
        row_numbers = np.arange(row_count) if row_numbers is None else np.asarray(row_numbers)
        if row_numbers[-1] >= MAX_ROWS:
            raise InputError(
                f"a model takes at most {MAX_ROWS:,} rows; got {row_numbers[-1] + 1:,}. "
                "Use fewer rows."
            )
        if rows.dtype in (np.float16, np.float32):  # widening would turn 5.1 into 5.0999999
            finite_rows = np.nan_to_num(rows)
            rounded = round_to_shortest_decimal(finite_rows, estimate_rounding_error(finite_rows))
            rows = np.where(np.isnan(rows), np.nan, rounded)
        rows = rows.astype(np.float64, copy=False)
        originals = find_originals(rows, labels.class_indices)
        if groups is None:
            group_indices = infer_recordings(rows, labels.class_indices, originals)
        else:
            group_indices = _encode_groups(groups, row_count)
        dataset = cls(rows, labels, names, row_numbers, label_name, group_indices, gap, originals)
        return replace(dataset, allows_missing=bool(np.isnan(rows.min())))

    @classmethod
    def from_table(cls, table: Table) -> Dataset:
        """Validate the rows of `table`, keeping its column names and row numbers."""
        return cls.from_arrays(
            table.X,
            table.y,
            table.feature_names,
            table.row_numbers,
            table.label_name,
            groups=table.groups,
        )

    @property
    def class_sizes(self) -> NDArray:
        """The row count of each class, including those with no row."""
        return np.bincount(self.labels.class_indices, minlength=len(self.labels.names))

    @cached_property
    def holdout(self) -> Holdout:
        """The sets of rows that every split holds out together."""
        return plan_holdout(self.labels.class_indices, self.groups, self.originals)

    def make_test_set(self, X: NDArray, y: NDArray) -> Dataset:
        """Return other rows `X` of the same columns, whose labels `y` are among the class names."""
        indices = {name: index for index, name in enumerate(self.labels.names)}
        labels = replace(self.labels, class_indices=np.array([indices[name] for name in y]))
        return Dataset(X, labels, self.feature_names, np.arange(len(X)), self.label_name)

    def fill_missing(self, fill_values: NDArray | None) -> Dataset:
        """Return the rows with each NaN replaced by its column's value, if there are values."""
        if fill_values is None:
            return self
        X = np.where(np.isnan(self.X), fill_values, self.X)
        return replace(self, X=X, fill_values=fill_values)

    def take(self, row_indices: NDArray) -> Dataset:
        """Return the subset at `row_indices`."""
        return replace(
            self,
            X=self.X[row_indices],
            labels=self.labels.take(row_indices),
            row_numbers=self.row_numbers[row_indices],
            groups=None if self.groups is None else self.groups[row_indices],
            originals=None if self.originals is None else self.originals[row_indices],
        )


def _encode_groups(groups: ArrayLike, row_count: int) -> NDArray:
    """Return the index of each row's group, in order of first appearance."""
    values = np.asarray(groups)
    if values.shape != (row_count,):
        raise InputError(
            f"groups needs one value for each of {row_count} rows; got shape {values.shape}. "
            f"Pass groups with shape ({row_count},)."
        )
    indices: dict[str, int] = {}
    return np.array([indices.setdefault(str(value), len(indices)) for value in values.tolist()])
