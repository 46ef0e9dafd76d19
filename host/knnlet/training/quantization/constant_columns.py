"""Scalers for the constant columns of a projected model, which only its codebook reads."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model import units
from knnlet.model.encoder import MAX_SCALED, get_scaled_bounds
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.quantization.scalers import ROUNDING_MARGIN, ColumnRanges, make_scalers

_MIN_STEP_COUNT = 256


def compute_assumed_spans(X: NDArray, decimals: NDArray) -> NDArray:
    """Return the raw range that scaling assumes for each constant column of `X`; 0 for others."""
    gains = fit_scaling(X[:1], "minmax").gain * (np.ptp(X, axis=0) == 0)
    spans = np.divide(10.0**decimals, gains, out=np.zeros(len(gains)), where=gains > 0)
    return np.ceil(spans - 1e-6).astype(np.int64)


def enable_constant_columns(scalers: NDArray, X: NDArray, decimals: NDArray) -> NDArray:
    """Return `scalers`, in which each ignored constant column of `X` gets the widest output range.

    The projection's weights for those columns must be zero.
    """
    if len(scalers) != X.shape[1]:  # a shared scaler ignores no column
        return scalers
    spans = compute_assumed_spans(X, decimals) * (scalers["gain"] == 0)
    lower, upper = get_scaled_bounds(scalers, len(scalers))
    max_step_count = (MAX_SCALED - ROUNDING_MARGIN) // 3
    step_count = np.clip((upper - lower).max() // 3, _MIN_STEP_COUNT, max_step_count)
    low = units.to_raw(X[:1], decimals)[0].astype(np.int64)
    ranges = ColumnRanges(low, np.minimum(low + spans, units.INT32_MAX))
    gains = step_count / np.maximum(spans, 1)
    enabled = make_scalers(ranges, gains, step_count + ROUNDING_MARGIN // 2, 1)
    return np.where(spans > 0, enabled, scalers)
