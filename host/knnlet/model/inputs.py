"""Validation of the arrays that users pass to the Python API."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet_device.names import NameIndex


def make_default_names(feature_count: int) -> tuple[str, ...]:
    """Return the names of unnamed features: x0, x1, ..."""
    return tuple(f"x{index}" for index in range(feature_count))


def validate_matrix(X: Any, allows_missing: bool = False) -> NDArray:
    """Return `X` as a two-dimensional array of finite numbers, copying only if necessary.

    With `allows_missing`, it may also hold NaN, to which None and pandas' NA are converted.
    """
    try:
        values = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        if values.dtype.kind == "O" and hasattr(X, "isna"):
            values = np.where(X.isna(), np.nan, values)
        if values.dtype.kind == "c":
            raise TypeError(f"its dtype is {values.dtype}")
        if values.dtype.kind not in "biuf":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be an array of real numbers: {error}") from None
    if values.ndim != 2:
        hint = "For one sample, pass [sample]."
        raise InputError(f"X must be (samples, features), but has shape {values.shape}. {hint}")
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        is_invalid = np.isinf(values) if allows_missing else ~np.isfinite(values)
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(f"X[{row}, {column}] is {values[row, column]}. Pass a finite number.")
    return values


def validate_samples(X: Any, feature_names: Sequence[str], allows_missing: bool = False) -> NDArray:
    """Return `X` as (samples, features). A DataFrame's columns and dicts are matched by name.

    A dict is one sample. With `allows_missing`, a missing value or an absent name becomes NaN.
    """
    rows = [X] if isinstance(X, Mapping) else X
    if isinstance(rows, list | tuple) and any(isinstance(row, Mapping) for row in rows):
        X = _order_named_rows(rows, NameIndex(tuple(feature_names), allows_missing))
    columns, feature_count = list(getattr(X, "columns", ())), len(feature_names)
    has_names = any(isinstance(column, str) for column in columns)
    if has_names and tuple(feature_names) != make_default_names(feature_count):
        missing = [name for name in feature_names if name not in columns]
        if missing and (not allows_missing or len(missing) == feature_count):
            raise InputError(f"X has no column {missing[0]!r}, which the model requires. Add it.")
        X = (X.reindex(columns=columns + missing) if missing else X)[list(feature_names)]
    samples = validate_matrix(X, allows_missing)
    if samples.shape[1] != feature_count:
        raise InputError(
            f"a sample needs {feature_count} values, but X has {samples.shape[1]}. "
            "Check its columns."
        )
    return samples


def validate_raw_readings(raw: Any, feature_count: int) -> NDArray:
    """Return `raw` as integers, (samples, features)."""
    readings = validate_samples(raw, make_default_names(feature_count))
    if readings.dtype.kind == "f":
        raise InputError(
            f"raw must hold integers, but its dtype is {readings.dtype}. "
            "For values in the table's units, call predict or compute_predictions."
        )
    return readings


def _order_named_rows(rows: Sequence[Any], index: NameIndex) -> list[Any]:
    """Return `rows`, with each mapping replaced by its values in column order."""
    try:
        return [index.order_values(row)[:] if isinstance(row, Mapping) else row for row in rows]
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
