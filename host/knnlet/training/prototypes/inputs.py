"""The board's input scaling, whose integer outputs are the training data for a projection."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.model import units
from knnlet.model.encoder import MAX_SCALED, apply_scalers
from knnlet.training.quantization.constant_columns import enable_constant_columns
from knnlet.training.quantization.scalers import ROUNDING_MARGIN, ColumnRanges, make_scalers

SHARED_SCALING = "none"  # one scaler for all columns
STANDARD_SCALING = "standard"  # one 16-byte scaler per column
SCALINGS = (SHARED_SCALING, STANDARD_SCALING)
MAX_WEIGHT = 127

_VALUES_PER_BATCH = 1 << 20
_MAX_QUANTILE_ROWS = 2000
_OUTLIER_FRACTION = 0.01  # of a column's values, per side
_OUTLIER_MARGIN = 3  # in ranges of the other values; outliers beyond it are clipped


@dataclass(frozen=True, eq=False)
class ScaledInputs:
    """The input scalers, and the training rows after scaling and normalization."""

    decimals: NDArray
    scalers: NDArray
    varying_mask: NDArray  # false for a constant column, whose weights are zero
    center: NDArray  # the rounded mean of the scaled values
    rms_norm: float  # of the centered rows
    rows: NDArray  # float32 (scaled - center) / rms_norm, (rows, varying columns)

    @classmethod
    def fit(cls, X: NDArray, scaling: str) -> ScaledInputs:
        """Fit `scaling`, one of `SCALINGS`, to `X`, (rows, features), and apply it."""
        decimals, scalers = fit_input_scalers(X, scaling)
        batches = np.array_split(X, X.size // _VALUES_PER_BATCH + 1)
        scaled = np.concatenate(
            [
                apply_scalers(scalers, units.to_raw(batch, decimals))[0].astype(np.float32)
                for batch in batches
            ]
        )
        varying_mask = np.ptp(scaled, axis=0) > 0
        varying_mask[0] |= not varying_mask.any()
        center = np.rint(scaled.mean(axis=0, dtype=np.float64)).astype(np.int64)
        scaled -= center.astype(np.float32)
        rows = scaled.compress(varying_mask, axis=1)
        rms_norm = float(np.sqrt(np.einsum("ij,ij->i", rows, rows).mean())) or 1.0
        rows /= rms_norm
        return cls(decimals, scalers, varying_mask, center, rms_norm, rows)


def subtract_class_means(rows: NDArray, class_indices: NDArray) -> NDArray:
    """Return each of `rows` minus the mean of its class."""
    residuals = rows.copy()
    for class_index in np.unique(class_indices):
        is_member = class_indices == class_index
        residuals[is_member] -= residuals[is_member].mean(axis=0)
    return residuals


def fit_whitening(rows: NDArray, class_indices: NDArray, shrinkage: float) -> NDArray:
    """Return the matrix that whitens the centered `rows` within classes, to an RMS norm of 1.

    `shrinkage` is added to the eigenvalues of the standardized columns' within-class covariance.
    """
    deviations = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
    residuals = subtract_class_means(rows / deviations, class_indices)
    eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals / len(rows))
    matrix = eigenvectors / np.sqrt(eigenvalues.clip(0) + shrinkage) / deviations[:, None]
    return matrix / (float(np.linalg.norm(rows @ matrix)) / len(rows) ** 0.5 or 1.0)


def fit_input_scalers(X: NDArray, scaling: str) -> tuple[NDArray, NDArray]:
    """Return each column's decimals, and scalers with one training range of headroom per side."""
    decimals = _choose_shared_decimals(X) if scaling == SHARED_SCALING else units.choose_decimals(X)
    bounds = _compute_robust_bounds(X)
    low, high = units.to_raw(bounds, decimals).astype(np.int64)
    if scaling == SHARED_SCALING:
        ranges, gains = ColumnRanges(low.min(keepdims=True), high.max(keepdims=True)), np.ones(1)
    else:
        ranges, deviations = ColumnRanges(low, high), X.clip(*bounds).std(axis=0) * 10.0**decimals
        gains = np.divide(1, deviations, out=np.zeros(len(low)), where=high > low)
    # A term is weight * 2 * value. Half of the 31-bit range is reserved for the bias.
    max_value = min(MAX_SCALED, units.INT32_MAX // (4 * MAX_WEIGHT * X.shape[1]))
    step_count = (max_value - ROUNDING_MARGIN) // 3
    gains *= step_count / ((ranges.spans * gains).max() or 1)
    scalers = make_scalers(ranges, gains, step_count + ROUNDING_MARGIN // 2, 1)
    return decimals, enable_constant_columns(scalers, X, decimals)


def _compute_robust_bounds(X: NDArray) -> NDArray:
    """Return each column's minimum and maximum, (2, features), with extreme outliers clipped.

    Unclipped outliers would compress all other values into one step.
    """
    subsample = X[:: len(X) // _MAX_QUANTILE_ROWS + 1]
    trim_count = int(np.ceil(_OUTLIER_FRACTION * (len(subsample) - 1))) if len(subsample) > 2 else 0
    low, high = np.sort(subsample, axis=0)[[trim_count, -1 - trim_count]]
    margin = np.where(high > low, _OUTLIER_MARGIN * (high - low), np.inf)
    return np.stack([X.min(axis=0).clip(min=low - margin), X.max(axis=0).clip(max=high + margin)])


def _choose_shared_decimals(X: NDArray) -> NDArray:
    """Return decimals with one unit for all fractional columns, so raw values are comparable."""
    decimals = units.choose_decimals(X)
    if (is_fractional := decimals > 0).any():
        columns = [X[:, index] for index in np.flatnonzero(is_fractional)]
        max_decimals = min(units.get_max_decimals(column) for column in columns)
        # A column keeps at least the decimals that represent its values exactly.
        exact_decimals = [units.count_exact_decimals(column) or 0 for column in columns]
        decimals[is_fractional] = np.maximum(min(max_decimals, decimals.max()), exact_decimals)
    return decimals
