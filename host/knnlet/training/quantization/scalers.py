"""Integer scalers for columns of known range, with headroom and no overflow.

A step is one unit of a scaler's output. Headroom is measured in training ranges per side.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import GAIN_BITS, MAX_SCALED, SCALER_DTYPE
from knnlet.model.units import INT32_MAX, INT32_MIN
from knnlet_device.file_format import MAX_DISTANCE

ROUNDING_MARGIN = 8  # steps reserved in each column for rounding errors
MAX_HEADROOM = 4  # used if it fits in 32 bits; the minimum is 1

_GAIN_PRECISION_BITS = 12
_CONSTANT_HEADROOMS = (8, 16, 32, 64, 80)  # the largest that costs no precision is used


@dataclass(frozen=True, eq=False)
class ColumnRanges:
    """Each column's training range, and the `floor` and `ceiling` at which its headroom ends."""

    low: NDArray
    high: NDArray
    floor: NDArray | int = INT32_MIN
    ceiling: NDArray | int = INT32_MAX
    is_constant: NDArray | bool = False  # in training, so that the range is only a guess
    constant_headroom: int = 0  # replaces the headroom of constant columns, if it is larger

    @property
    def spans(self) -> NDArray:
        return self.high - self.low

    def get_bounds(self, headroom: int) -> tuple[NDArray, NDArray]:
        """Return each column's lower and upper bound, with `headroom` ranges added per side."""
        margin = self.spans * np.maximum(headroom, self.is_constant * self.constant_headroom)
        lower, upper = self.low - margin, self.high + margin
        return np.maximum(lower, self.floor), np.minimum(upper, self.ceiling)

    def widen_constant_columns(self, gains: NDArray) -> ColumnRanges:
        """Return ranges where constant columns have the median span, so samples can vary there."""
        scaled_spans = self.spans * gains
        if not scaled_spans.any():
            return self
        is_constant = (self.spans == 0) & (gains > 0)
        padding = np.median(scaled_spans[scaled_spans > 0]) / np.where(is_constant, gains, np.inf)
        high = np.minimum(self.high + np.ceil(padding - 1e-9), self.ceiling).astype(np.int64)
        return replace(self, high=high, is_constant=is_constant)

    def exclude_outliers(self, values: NDArray, gains: NDArray, fraction: float) -> ColumnRanges:
        """Return ranges clipped to a cube, in scaled units, that excludes `fraction` of rows."""
        median = np.median(values, axis=0)
        scaled_radius = np.quantile((np.abs(values - median) * gains).max(axis=1), 1 - fraction)
        if not scaled_radius:
            return self
        radius = scaled_radius / np.where(gains > 0, gains, np.inf)
        low = np.maximum(self.low, np.floor(median - radius)).astype(np.int64)
        high = np.minimum(self.high, np.ceil(median + radius)).astype(np.int64)
        return replace(self, low=low, high=high)


def make_scalers(
    ranges: ColumnRanges, gains: NDArray, low_output: NDArray | float, headroom: int
) -> NDArray:
    """Return scalers that map `ranges.low` to `low_output`, with `gains` steps per raw unit."""
    is_ignored = (ranges.spans == 0) | (gains == 0)
    gains = np.where(is_ignored, 1, gains)
    shift = np.clip(np.ceil(_GAIN_PRECISION_BITS - GAIN_BITS - np.log2(gains)), 0, 31)
    scalers = np.zeros(len(gains), SCALER_DTYPE)
    scalers["shift"] = np.where(is_ignored, 0, shift)
    scalers["gain"] = np.where(is_ignored, 0, np.floor(gains * 2 ** (GAIN_BITS + shift) + 1e-6))
    gains = get_effective_gains(scalers)
    # The board truncates. Decreasing `lower` by up to one step makes that round-to-nearest.
    lower, upper = ranges.get_bounds(headroom)
    adjustment = (low_output + 0.5 - (ranges.low - lower) * gains) % 1 / np.where(gains, gains, 1)
    lower = np.maximum(lower - np.floor(adjustment), INT32_MIN).astype(np.int64)
    scalers["low"] = np.where(is_ignored, INT32_MIN, lower)
    scalers["span"] = np.where(is_ignored, 2**32 - 1, upper - lower)
    scalers["offset"] = np.ceil(low_output - (ranges.low - lower) * gains - 1e-6)
    return scalers


def get_effective_gains(scalers: NDArray) -> NDArray:
    """Return each scaler's steps per raw unit, after its gain is rounded to fixed point."""
    return scalers["gain"] / 2.0 ** (GAIN_BITS + scalers["shift"])


def make_output_scalers(
    ranges: ColumnRanges, gains: NDArray, spacings: NDArray | int, metric: str, width: int
) -> tuple[NDArray, int, float]:
    """Return the encoder's final scalers, their output at `ranges.low`, and the common step size.

    `gains` convert raw units to scaled units, and `spacings` are as in `Readings`.
    The training range fits in `width` bytes per value.
    """
    scaled_spans = ranges.spans * gains
    if not scaled_spans.any():
        return make_scalers(ranges, gains, 0, 1), 0, 1.0
    max_resolutions = {
        headroom: _compute_max_resolution(ranges, gains, metric, headroom)
        for headroom in range(1, MAX_HEADROOM + 1)
    }
    resolution = min(max_resolutions[1], (256**width - 1) / scaled_spans.max())
    resolution = min(resolution, _align_to_grid(resolution, (gains * spacings)[scaled_spans > 0]))
    headroom = max(headroom for headroom, limit in max_resolutions.items() if limit >= resolution)
    for constant_headroom in _CONSTANT_HEADROOMS:
        widened = replace(ranges, constant_headroom=constant_headroom)
        if _compute_max_resolution(widened, gains, metric, headroom) >= resolution:
            ranges = widened
    lower_margins = (ranges.low - ranges.get_bounds(headroom)[0]) * gains
    origin = int(resolution * lower_margins.max()) + ROUNDING_MARGIN // 2
    return make_scalers(ranges, gains * resolution, origin, headroom), origin, float(1 / resolution)


def _compute_max_resolution(
    ranges: ColumnRanges, gains: NDArray, metric: str, headroom: int
) -> float:
    """Return the maximum steps per scaled unit at which values fit 16 bits and distances 31."""
    lower, upper = ranges.get_bounds(headroom)
    below_low, above_low = (ranges.low - lower) * gains, (upper - ranges.low) * gains
    resolution = (MAX_SCALED - ROUNDING_MARGIN) / (below_low.max() + above_low.max())
    if metric == "manhattan":
        return resolution
    max_diagonal = np.sqrt(MAX_DISTANCE) - ROUNDING_MARGIN * np.sqrt(len(gains))
    return min(resolution, max_diagonal / np.linalg.norm(below_low + above_low))


def _align_to_grid(resolution: float, spacings: NDArray) -> float:
    """Round `resolution` down so that the majority spacing, if any, is an integer step count.

    Distances in the columns with that spacing are then exact.
    """
    spacings = spacings[spacings > 0]
    if not len(spacings):
        return resolution
    match_counts = np.isclose(spacings[:, None], spacings, rtol=1e-9, atol=0).sum(axis=1)
    spacing = spacings[match_counts.argmax()]
    step_count = np.floor(resolution * spacing + 1e-9)
    has_majority = 2 * match_counts.max() > len(spacings)
    return float(step_count / spacing) if step_count and has_majority else resolution
