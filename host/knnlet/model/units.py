"""Readings: each value as an int32 multiple of 10**-decimals.

A raw reading is in its column's unit. A fixed-point reading, which floats and text become, also
has the column's fraction digits, so that a column of unit 1 keeps fractions.
"""

from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.model.encoder import GAIN_BITS
from knnlet_device.file_format import MAX_DECIMALS, MAX_FRACTION_DIGITS

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1

_MAX_SMALL_INT = 2**30 - 1  # MicroPython allocates larger integers on the heap
_EXTRA_DECIMALS = 2
_MIN_UNITS_PER_RANGE = 1000
# Corrects 0.285 * 100 = 28.499999999999996 to the 28.5 that the board parses from the digits.
_ROUNDING_CORRECTION = 1 + 2.0**-50
_FACTOR_BITS = 30
_MIN_TIE_SHIFT = 11  # from here, a unit is at least 16 ULPs of a float32


def count_exact_decimals(column: NDArray) -> int | None:
    """Return the fewest decimals that represent `column` exactly, or None if int32 overflows."""
    max_magnitude = np.abs(column).max()
    for decimals in range(MAX_DECIMALS + 1):
        if max_magnitude * 10.0**decimals > INT32_MAX:
            break
        scaled = column * 10.0**decimals
        if (np.abs(scaled - np.rint(scaled)) <= 1e-13 * max_magnitude * 10.0**decimals).all():
            return decimals
    return None


def choose_decimals(X: NDArray) -> NDArray:
    """Return the decimals, (features,), that raw readings keep for each column of `X`."""
    return np.array([_choose_column_decimals(column) for column in X.T])


def _choose_column_decimals(column: NDArray) -> int:
    exact_decimals = count_exact_decimals(column)
    if exact_decimals == 0:
        return 0
    max_decimals, span = get_max_decimals(column), np.ptp(column)
    if exact_decimals is None:
        return max_decimals
    range_decimals = int(np.ceil(np.log10(_MIN_UNITS_PER_RANGE / span))) if span else 0
    preferred_decimals = max(exact_decimals + _EXTRA_DECIMALS, range_decimals)
    return max(exact_decimals, min(max_decimals, preferred_decimals))


def get_max_decimals(column: NDArray) -> int:
    """Return the maximum decimals at which `column` and its headroom fit `_MAX_SMALL_INT`."""
    max_magnitude = np.abs(column).max()
    if max_magnitude > 10.0**MAX_DECIMALS:
        raise InputError(
            f"the value {max_magnitude:g} is too large for a reading, whose maximum magnitude is "
            f"1e+{MAX_DECIMALS}. Rescale its column."
        )
    bound = max_magnitude + np.ptp(column) or 1
    return min(MAX_DECIMALS, int(np.floor(np.log10(_MAX_SMALL_INT) - np.log10(bound))))


def get_max_fraction_digits(scalers: NDArray) -> NDArray:
    """Return the most fraction digits at which each scaler's input range fits `_MAX_SMALL_INT`.

    It is 0 where a raw unit is at most one step, as a fraction would then be rounded away.
    """
    low = scalers["low"].astype(np.int64)
    bounds = np.maximum(np.abs(low), np.abs(low + scalers["span"])) + 1
    fits = bounds[:, None] * 10 ** np.arange(1, MAX_FRACTION_DIGITS + 1) <= _MAX_SMALL_INT
    return fits.sum(axis=1) * ((scalers["shift"] == 0) & (scalers["gain"] > 1 << GAIN_BITS))


def round_to_shortest_decimal(X: NDArray, tolerances: NDArray) -> NDArray:
    """Round each column of `X` to the fewest decimals within its tolerance, if there are any."""
    result = X.astype(np.float64)
    for column, tolerance in zip(result.T, tolerances, strict=True):
        for decimals in range(MAX_DECIMALS + 1):
            if tolerance * 10.0**decimals > 0.25:  # any value would be within the tolerance
                break
            rounded = column.round(decimals)
            if np.abs(column - rounded).max() <= tolerance:
                column[:] = rounded
                break
    return result


def estimate_rounding_error(X: NDArray) -> NDArray:
    """Return the maximum rounding error, (features,), that the dtype of `X` can have caused."""
    epsilon = np.finfo(X.dtype if X.dtype.kind == "f" else np.float64).eps
    return np.abs(X.astype(np.float64)).max(axis=0, initial=0) * float(epsilon)


def to_raw(X: NDArray, decimals: NDArray) -> NDArray:
    """Convert finite `X` as the board does: round half away from zero, and clamp to int32.

    float32 values are rounded as the board's floats are, and all others as its text is.
    """
    if X.dtype == np.float32:
        return _decode_floats(X, decimals)
    with np.errstate(over="ignore"):
        scaled = X * (10.0**decimals * _ROUNDING_CORRECTION)
    scaled += np.copysign(0.5, scaled)
    return np.clip(scaled, INT32_MIN, INT32_MAX, out=scaled).astype(np.int32)


@cache
def _split_power_of_ten(decimals: int) -> tuple[int, int]:
    """Return (factor, exponent): 10**decimals is about factor * 2**exponent."""
    exponent = int(np.frexp(10.0**decimals)[1]) - _FACTOR_BITS
    return int(Fraction(10) ** decimals / Fraction(2) ** exponent), exponent


def _decode_floats(X: NDArray, decimals: NDArray) -> NDArray:
    """Convert float32 `X` with the integer steps of the board's sample_reader.py."""
    factors, factor_exponents = np.array([*map(_split_power_of_ten, decimals.tolist())]).T
    mantissas, exponents = np.frexp(np.abs(X))
    products = (mantissas * 2**24).astype(np.int64) * factors >> 23
    shifts = 1 - exponents - factor_exponents
    products += ((factors >> 24) + 1) * (shifts >= _MIN_TIE_SHIFT)  # half an ULP
    magnitudes = np.floor(np.ldexp(products * (X != 0), -shifts) + 0.5)
    return np.copysign(magnitudes, X).clip(INT32_MIN, INT32_MAX).astype(np.int32)


def from_raw(raw: NDArray, decimals: NDArray) -> NDArray:
    """Convert `raw`, (samples, features), to the units of the training table."""
    return raw / 10.0**decimals
