"""The integer transform from raw readings to a point, bit-identical to the board's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet_device.file_format import COSINE_ZERO

SCALER_DTYPE = np.dtype(
    [("low", "<i4"), ("span", "<u4"), ("gain", "<u4"), ("shift", "<u2"), ("offset", "<u2")]
)
GAIN_BITS = 16
MAX_SCALED = 2**16 - 1
UNIT_LENGTH_BITS = 15


def apply_scalers(scalers: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """Return the scaled `values`, (samples, columns), and whether each sample was clamped.

    `scalers` has one `SCALER_DTYPE` record per column, or one for all columns.
    """
    shifted = values.astype(np.int64) - scalers["low"]
    scaled = np.clip(shifted, 0, scalers["span"])
    saturated = (scaled != shifted).any(axis=1)
    scaled >>= scalers["shift"]
    scaled *= scalers["gain"]
    scaled >>= GAIN_BITS
    scaled += scalers["offset"]
    return scaled, saturated


def count_fraction_steps(
    scalers: NDArray, raw: NDArray, fractions: NDArray, divisors: NDArray
) -> NDArray:
    """Return the steps that `fractions / divisors` of a unit add to the scaled values of `raw`."""
    gains = scalers["gain"].astype(np.int64) >> GAIN_BITS - 4  # in sixteenths of a step
    steps = np.minimum(fractions * gains // divisors + 8 >> 4, gains >> 4)
    shifted = raw - scalers["low"]
    return steps * ((shifted >= 0) & (shifted < scalers["span"]))


def get_scaled_bounds(scalers: NDArray, column_count: int) -> tuple[NDArray, NDArray]:
    """Return the minimum and maximum output of `apply_scalers`, (column_count,) each."""
    int32 = np.iinfo(np.int32)
    extreme_inputs = np.repeat([[int32.min], [int32.max]], column_count, axis=1)
    low, high = apply_scalers(scalers, extreme_inputs)[0]
    return low, high


@dataclass(frozen=True, eq=False)
class Matrix:
    """An affine map with signed integer coefficients."""

    weights: NDArray  # (outputs, inputs)
    bias: NDArray  # (outputs,)
    width: int  # bytes per weight

    def apply(self, scaled: NDArray) -> NDArray:
        """Return the outputs, (samples, outputs), for `scaled`, (samples, inputs)."""
        # The board multiplies by odd numbers only. float64 represents these integers exactly.
        products = (2.0 * scaled + 1) @ self.weights.T.astype(np.float64)
        return products.astype(np.int64) + self.bias

    def get_max_output(self, low: NDArray, high: NDArray) -> int:
        """Return the maximum output magnitude for inputs from `low` to `high`, (inputs,) each."""
        terms = self.weights * (2 * np.stack([low, high])[:, None, :] + 1)
        extremes = np.stack([terms.min(axis=0), terms.max(axis=0)]).sum(axis=2) + self.bias
        return int(np.abs(extremes).max())


def isqrt(values: NDArray) -> NDArray:
    """Return the element-wise integer square root, which is exact below 2**52."""
    return np.sqrt(values).astype(np.int64)


def compute_bit_length(values: NDArray) -> NDArray:
    """Return the element-wise `int.bit_length`."""
    return np.frexp(values)[1].astype(np.int64)


def normalize_vectors(vectors: NDArray) -> NDArray:
    """Scale each row of `vectors` to the L2 norm 2**UNIT_LENGTH_BITS. A zero row stays zero."""
    magnitudes = np.abs(vectors)
    max_bit_lengths = compute_bit_length(magnitudes.max(axis=1, keepdims=True))
    magnitudes = (magnitudes << UNIT_LENGTH_BITS) >> max_bit_lengths
    squared_norms = np.maximum((magnitudes * magnitudes >> 10).sum(axis=1, keepdims=True), 1 << 18)
    shifts = (30 - compute_bit_length(squared_norms)) // 2  # so that the root has 15 bits
    norms = isqrt(squared_norms << 2 * shifts)
    return np.sign(vectors) * ((magnitudes << 10 + shifts) // norms)


@dataclass(frozen=True, eq=False)
class EncodedRows:
    scaled: NDArray  # (rows, features) before any projection or normalization
    points: NDArray  # (rows, dimensions)
    saturated: NDArray  # (rows,) whether a value was clamped


@dataclass(frozen=True, eq=False)
class Encoder:
    """Scaling, optionally followed by projection, normalization or both, and then rescaling."""

    scalers: NDArray
    projection: Matrix | None = None
    normalizes: bool = False
    rescalers: NDArray | None = None

    def transform(self, scaled: NDArray) -> NDArray:
        """Project and normalize `scaled`, (samples, features), as input for `rescalers`."""
        transformed = self.projection.apply(scaled) if self.projection else scaled - COSINE_ZERO
        return normalize_vectors(transformed) if self.normalizes else transformed

    def encode(
        self, readings: NDArray, fraction_digits: NDArray | int = 0
    ) -> tuple[NDArray, NDArray]:
        """Return the points, (samples, dimensions), and whether each sample saturated."""
        rows = self.encode_rows(readings, fraction_digits)
        return rows.points, rows.saturated

    def encode_rows(self, readings: NDArray, fraction_digits: NDArray | int = 0) -> EncodedRows:
        """Encode `readings`, which have `fraction_digits` more decimals than raw readings."""
        if np.any(fraction_digits):
            divisors = np.power(10, fraction_digits, dtype=np.int64)
            raw, fractions = np.divmod(readings, divisors)
            scaled, saturated = apply_scalers(self.scalers, raw)
            if fractions.any():
                scaled += count_fraction_steps(self.scalers, raw, fractions, divisors)
        else:
            scaled, saturated = apply_scalers(self.scalers, readings)
        if self.rescalers is None:
            return EncodedRows(scaled, scaled, saturated)
        points, rescaler_saturated = apply_scalers(self.rescalers, self.transform(scaled))
        return EncodedRows(scaled, points, saturated | rescaler_saturated)

    def get_bounds(self, dimension_count: int) -> tuple[NDArray, NDArray]:
        """Return the minimum and maximum coordinates of any point, (dimension_count,) each."""
        output_scalers = self.scalers if self.rescalers is None else self.rescalers
        return get_scaled_bounds(output_scalers, dimension_count)
