"""Convert a regression design and its rows to fixed point."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model import units
from knnlet.model.encoder import Matrix, get_scaled_bounds
from knnlet.model.model_data import ModelData
from knnlet.model.serialization import check_arithmetic
from knnlet.model.tasks.classification import VoteRule
from knnlet.model.tasks.regression import Regression
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.quantization.scalers import get_effective_gains
from knnlet.training.quantization.tolerance import check_k, quantize_model
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.selection import Design
from knnlet_device.file_format import MAX_DECIMALS
from knnlet_device.regression_format import CODE_ZERO, TREND_WIDTH

_MAX_CODE = 2**16 - 1
_MAX_WEIGHT = 2**15 - 1
_MIN_UNITS_PER_RANGE = 100_000
_MAX_MAGNITUDE = 2**29  # of a raw target, so that outputs are small integers on a board


def quantize_design(
    data: RegressionSet,
    design: Design,
    width: int = 2,
    readings: Readings | None = None,
    prototypes: tuple[NDArray, NDArray] | None = None,
) -> ModelData:
    """Return the model that stores the rows of `data`, or else the (X, y) of `prototypes`."""
    X, y = prototypes or (data.X, data.y)
    check_k(design.k, len(X))
    readings = readings or Readings.from_arrays(data.X, design.transform.clip_bounds)
    # The board returns all k neighbors for distance weights; `Regression` has the actual weighting.
    rule = VoteRule(design.k, design.metric, "distance")
    model_data = quantize_model(data.inputs, design.transform, rule, width, readings)
    rows = model_data.encoder.encode_rows(readings.raw)
    if prototypes:
        digits = model_data.fraction_digits
        fixed_point_rows = model_data.to_readings(X, model_data.decimals + digits)
        rows = model_data.encoder.encode_rows(fixed_point_rows, digits)
        origin = model_data.origin if width == 1 else 0
        model_data = replace(
            model_data,
            origin=origin,
            points=rows.points.clip(origin, origin + 256**width - 1).astype(np.int32),
            classes=np.zeros(len(X), np.int64),
            row_numbers=np.arange(len(X)),
        )
    decimals = np.array([*map(_choose_decimals, np.vstack([data.y, y]).T)])
    while True:
        regression = _quantize_targets(model_data, design, rows.scaled, y, decimals)
        bounds = get_scaled_bounds(model_data.encoder.scalers, X.shape[1])
        if regression and regression.get_max_output(*bounds) <= units.INT32_MAX:
            break
        decimals = decimals - 1  # a steep trend needs coarser units
    model_data = replace(model_data, regression=regression)
    check_arithmetic(model_data)
    return model_data


def _choose_decimals(column: NDArray) -> int:
    """Return the decimals at which a target's range has 100,000 to a million units, if it fits."""
    units.get_max_decimals(column)  # rejects a value that is too large
    magnitude = np.abs(column).max() or 1
    preferred = np.ceil(np.log10(_MIN_UNITS_PER_RANGE) - np.log10(np.ptp(column) or magnitude))
    limit = np.floor(np.log10(_MAX_MAGNITUDE) - np.log10(magnitude))
    return int(min(preferred, limit, MAX_DECIMALS))


def _quantize_targets(
    model_data: ModelData, design: Design, scaled: NDArray, y: NDArray, decimals: NDArray
) -> Regression | None:
    """Return the task for targets `y` of the rows `scaled`, or None if the trend overflows."""
    raw = y * 10.0**decimals
    trend, shift = None, 0
    if design.slopes is not None:
        steps_per_unit = get_effective_gains(model_data.encoder.scalers) * 10.0**model_data.decimals
        # The matrix multiplies 2 * scaled + 1.
        divisors = np.where(steps_per_unit > 0, 2 * steps_per_unit, np.inf)
        slopes = design.slopes.T * 10.0 ** decimals[:, None] / divisors
        if not (result := _quantize_trend(model_data, slopes)):
            return None
        trend, shift = result
        raw = raw - (trend.apply(scaled) >> shift)
    residuals = raw + (design.shrinkage - 1) * (raw - raw.mean(axis=0))
    # The gain also covers the targets' range, so that a learned row can be several ranges away.
    spans = np.maximum(np.ptp(residuals, axis=0), np.ptp(y, axis=0) * 10.0**decimals)
    gains = _round_up_gains((spans + 2) / (_MAX_CODE - 2))
    centers = np.rint((residuals.min(axis=0) + residuals.max(axis=0)) / 2 / gains).astype(np.int64)
    base_steps = centers - _MAX_CODE // 2 - CODE_ZERO
    values = np.rint(residuals / gains).astype(np.int64) - base_steps
    return Regression(design.weighting, decimals, base_steps * gains, gains, values, trend, shift)


def _round_up_gains(gains: NDArray) -> NDArray:
    """Round up to 1, 2 or 5 times a power of ten, so that short decimal targets stay exact."""
    candidates = np.outer(10 ** np.arange(18), (1, 2, 5)).ravel()
    return candidates[np.searchsorted(candidates, gains)]


def _quantize_trend(model_data: ModelData, slopes: NDArray) -> tuple[Matrix, int] | None:
    """Return the most precise matrix for `slopes`, (targets, features), and its output shift."""
    low, high = get_scaled_bounds(model_data.encoder.scalers, slopes.shape[1])
    for shift in range(30, -1, -1):
        if np.abs(slopes).max() * 2**shift > _MAX_WEIGHT:
            continue
        weights = np.rint(slopes * 2**shift).astype(np.int64)
        trend = Matrix(weights, -weights @ (low + high + 1), TREND_WIDTH)
        if max(trend.get_max_output(low, high), np.abs(trend.bias).max()) <= units.INT32_MAX:
            return trend, shift
    return None
