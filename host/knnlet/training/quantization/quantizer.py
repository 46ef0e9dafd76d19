"""Quantization of a float feature transform to an integer encoder that cannot overflow."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model import units
from knnlet.model.encoder import (
    MAX_SCALED,
    UNIT_LENGTH_BITS,
    Encoder,
    Matrix,
    apply_scalers,
    get_scaled_bounds,
)
from knnlet.model.units import INT32_MAX
from knnlet.training.feature_transform import FeatureTransform
from knnlet.training.quantization.scalers import (
    ROUNDING_MARGIN,
    ColumnRanges,
    get_effective_gains,
    make_output_scalers,
    make_scalers,
)
from knnlet_device.file_format import COSINE_ZERO

_MAX_UNIT_LENGTH = int(2**UNIT_LENGTH_BITS * 1.01)  # `normalize` rounds its divisor down
_MAX_WEIGHT = 2**15 - 1
# Candidate step counts for the range of a projection's input column, in descending order
_INPUT_STEP_COUNTS = np.geomspace((MAX_SCALED - ROUNDING_MARGIN) // 3, 256, 96)
_INPUT_ORIGIN = int(_INPUT_STEP_COUNTS[0]) + ROUNDING_MARGIN // 2


@dataclass(frozen=True, eq=False)
class Readings:
    """Training rows as raw fixed-point values, with each column's unit and range."""

    raw: NDArray  # (rows, features)
    decimals: NDArray
    low: NDArray
    high: NDArray
    spacings: NDArray  # raw units between a column's possible values; 0 if it is continuous
    clip_bounds: NDArray | None = None  # (2, features); samples are clipped regardless of headroom

    @classmethod
    def from_arrays(cls, X: NDArray, clip_bounds: NDArray | None = None) -> Readings:
        """Convert `X`, (rows, features), choosing each column's decimals from its values.

        `clip_bounds`, (2, features), are in the units of `X`.
        """
        if clip_bounds is not None:
            readings = cls.from_arrays(X.clip(*clip_bounds))
            return replace(readings, clip_bounds=units.to_raw(clip_bounds, readings.decimals))
        decimals = units.choose_decimals(X)
        raw = units.to_raw(X, decimals)
        low, high = raw.min(axis=0).astype(np.int64), raw.max(axis=0).astype(np.int64)
        return cls(raw, decimals, low, high, np.gcd.reduce(raw - low, axis=0))

    @property
    def ranges(self) -> ColumnRanges:
        if self.clip_bounds is None:
            return ColumnRanges(self.low, self.high)
        floor, ceiling = self.clip_bounds.astype(np.int64)
        low, high = self.low.clip(floor, ceiling), self.high.clip(floor, ceiling)
        return ColumnRanges(low, high, floor, ceiling)


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """An integer encoder and the training rows that it encoded."""

    encoder: Encoder
    points: NDArray  # (rows, dimensions)
    origin: int  # subtracted from `points` for storage
    step: float  # one integer step, in the feature transform's output units


def quantize_rows(
    transform: FeatureTransform,
    readings: Readings,
    metric: str,
    width: int,
    outlier_fraction: float = 0,
) -> QuantizedRows:
    """Encode the rows at `width` bytes per value, with the smallest step that cannot overflow.

    The ranges exclude `outlier_fraction` of the rows; a nonzero fraction requires `width=2`.
    """
    values, ranges = readings.raw, readings.ranges
    gains = transform.gain / 10.0**readings.decimals
    if transform.matrix is None:
        if outlier_fraction:
            ranges = ranges.exclude_outliers(values, gains, outlier_fraction)
        ranges = ranges.widen_constant_columns(gains)
    if transform.matrix is None and metric != "cosine":
        scalers, origin, step = make_output_scalers(ranges, gains, readings.spacings, metric, width)
        encoder = Encoder(scalers)
    else:
        if transform.matrix is None:
            encoder, unit = Encoder(_make_cosine_scalers(transform, ranges, readings.decimals)), 0.0
        else:
            encoder, unit = _make_projection_encoder(transform, readings, metric)
        encoder = replace(encoder, normalizes=metric == "cosine")
        # A surrogate row may exceed the clip bounds; add the excess back to keep its projection.
        clipped = values if readings.clip_bounds is None else values.clip(*readings.clip_bounds)
        excess = np.rint((values - clipped) * get_effective_gains(encoder.scalers)).astype(np.int64)
        values = encoder.transform(apply_scalers(encoder.scalers, clipped)[0] + excess)
        ranges = ColumnRanges(values.min(axis=0), values.max(axis=0))
        if encoder.normalizes:
            unit = 2.0**-UNIT_LENGTH_BITS
            ranges = replace(ranges, floor=-_MAX_UNIT_LENGTH, ceiling=_MAX_UNIT_LENGTH)
        gains = np.full(values.shape[1], unit)
        if outlier_fraction and not encoder.normalizes:
            ranges = ranges.exclude_outliers(values, gains, outlier_fraction)
        ranges = ranges.widen_constant_columns(gains)
        scalers, origin, step = make_output_scalers(ranges, gains, 0, metric, width)
        encoder = replace(encoder, rescalers=scalers)
    points = apply_scalers(scalers, values)[0]
    origin = min(origin, int(points.min()))  # outliers lie in the headroom
    points = np.minimum(points, origin + 256**width - 1).astype(np.int32)
    return QuantizedRows(encoder, points, origin, step)


def _make_cosine_scalers(
    transform: FeatureTransform, ranges: ColumnRanges, decimals: NDArray
) -> NDArray:
    """Return scalers that map the transform's zero, the vertex of all angles, to `COSINE_ZERO`."""
    raw_extremes = np.stack([ranges.low, *ranges.get_bounds(1)])
    extremes = transform.transform(units.from_raw(raw_extremes, decimals))
    resolution = (COSINE_ZERO - ROUNDING_MARGIN) / (np.abs(extremes).max() or 1)
    gains = resolution * transform.gain / 10.0**decimals
    rounded_gains = get_effective_gains(make_scalers(ranges, gains, COSINE_ZERO, 1))
    gain_ratios = np.divide(rounded_gains, gains, out=np.ones(len(gains)), where=rounded_gains > 0)
    return make_scalers(ranges, gains, COSINE_ZERO + extremes[0] * resolution * gain_ratios, 1)


def _make_projection_encoder(
    transform: FeatureTransform, readings: Readings, metric: str
) -> tuple[Encoder, float]:
    """Return an encoder with a projection, and its output step in the transform's units."""
    assert transform.matrix is not None
    ranges, decimals = readings.ranges, readings.decimals
    slopes = transform.matrix * transform.gain / 10.0**decimals * (ranges.spans > 0)
    output_spans = np.abs(slopes) * ranges.spans  # (outputs, columns), over each column's range
    # The bias makes the median row exact, so weight errors scale with the distance from it.
    median_row = np.median(readings.raw, axis=0).astype(np.int64)[None]
    # Surrogate rows vary less than real rows, whose range implies this minimum deviation.
    min_deviations = ranges.spans / np.sqrt(2 * len(readings.raw))
    deviations = np.maximum(readings.raw.std(axis=0), min_deviations)
    midpoint_offset = slopes @ ((ranges.low + ranges.high) / 2 - median_row[0])
    median_output = transform.transform(units.from_raw(median_row, decimals))[0]
    if metric != "cosine":
        # Only differences matter: outputs can be centered, and errors of neighbors partly cancel.
        median_output, deviations = -midpoint_offset, deviations / 2
    max_output = np.max(np.abs(median_output + midpoint_offset) + 1.5 * output_spans.sum(axis=1))
    max_term = 2 * _MAX_WEIGHT * _INPUT_STEP_COUNTS[0]
    unit = max((max_output or 1) / INT32_MAX, output_spans.max() / max_term) * 1.02
    while True:
        scalers, weights = _allocate_bits(ranges, slopes / unit, deviations)
        median_inputs = 2 * apply_scalers(scalers, median_row)[0][0] + 1
        bias = np.rint(median_output / unit).astype(np.int64) - weights @ median_inputs
        matrix = Matrix(weights, bias, width=2)
        input_bounds = get_scaled_bounds(scalers, len(median_inputs))
        if max(matrix.get_max_output(*input_bounds), np.abs(bias).max()) <= INT32_MAX:
            return Encoder(scalers, matrix), float(unit)
        unit *= 1.25


def _allocate_bits(
    ranges: ColumnRanges, slopes: NDArray, deviations: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the scalers and weights whose product best approximates `slopes`, (outputs, columns).

    Both draw on the output's 32 bits: more input steps in a column mean coarser weights.
    """
    min_errors = np.full(len(deviations), np.inf)
    best_gains, best_weights = np.zeros(len(deviations)), np.zeros(slopes.shape, np.int64)
    for step_count in _INPUT_STEP_COUNTS:
        gains = step_count / np.maximum(ranges.spans, 1)
        # The matrix's input is 2 * scaled + 1.
        input_gains = 2 * get_effective_gains(make_scalers(ranges, gains, _INPUT_ORIGIN, 1))
        weights = np.rint(slopes / np.where(input_gains, input_gains, 1))
        weights = weights.clip(-_MAX_WEIGHT, _MAX_WEIGHT)
        weight_errors = ((weights * input_gains - slopes) * deviations) ** 2
        input_errors = (2 * weights) ** 2 / 12
        errors = (weight_errors + input_errors).sum(axis=0)
        is_better = errors < min_errors
        min_errors[is_better], best_gains[is_better] = errors[is_better], gains[is_better]
        best_weights[:, is_better] = weights[:, is_better]
    return make_scalers(ranges, best_gains, _INPUT_ORIGIN, 1), best_weights
