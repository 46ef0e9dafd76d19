"""Conversion of any sample, item by item. It is imported for the first sample that needs it."""

from array import array

import micropython
from micropython import const

from .file_format import UNIT_BIAS
from .sample_reader import (
    ACCEPTS_INTEGERS,
    FIXED_POINT,
    RAW,
    SampleReader,
    clamp_reading,
    read_sample,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_EXACT_INT = const(1 << 24)  # in a float32
_NAN = float("nan")
_INTEGER_TYPES = int, bool
_ARRAY_TYPES = array, memoryview, bytearray, bytes
# One global lookup serves the test for a small int, which MicroPython compares quickly.
_SMALL_INT_TEST = type, int, float, -0x3FFFFFFF, 0x3FFFFFFF
_INTEGER_LIST_MESSAGE = (
    "a list of integers is ambiguous, as not every column's unit is 1. Pass floats for the "
    "table's units, as in [6.0, 3.0], or array('i', sample) for raw readings."
)


def attach_items(reader: "Any") -> None:
    """Allocate what the functions below need, so that they do not allocate."""
    reader.floats = array("f", bytes(4 * len(reader.units)))
    reader.convert_items = lambda sample: _convert_items(reader, sample)


def _convert_items(reader: SampleReader, sample: "Any") -> int:
    if sample is reader.readings:
        return FIXED_POINT
    if isinstance(sample, dict) and reader.get_name_index:
        return convert_values(reader, reader.get_name_index().order_values(sample))
    if not _copy_integers(_check_length(reader, sample), reader.readings):
        return convert_values(reader, sample)
    if not (reader.reader_params[ACCEPTS_INTEGERS] or isinstance(sample, _ARRAY_TYPES)):
        raise TypeError(_INTEGER_LIST_MESSAGE)
    return RAW


def _check_length(reader: SampleReader, sample: "Any") -> "Any":
    """Return `sample`. The kernels check no bounds, so this check protects them all."""
    if len(sample) != len(reader.units):
        raise ValueError("sample needs %d values, got %d" % (len(reader.units), len(sample)))
    return sample


def convert_values(reader: SampleReader, values: "Any") -> int:
    """Convert floats, integers and None, in the table's units, and return FIXED_POINT."""
    params, floats, units = reader.reader_params, reader.floats, reader.units
    if read_sample(id(values), params, values) == FIXED_POINT:
        return FIXED_POINT
    has_large_integer = _copy_values(_check_length(reader, values), floats)
    if not read_sample(0, params, floats):
        _reject_floats(floats, bool(reader.fill_readings))
    if has_large_integer:  # its float32 copy has lost the low bits
        for column in range(len(units)):
            decimals = units[column] - UNIT_BIAS
            if isinstance(values[column], int) and decimals >= 0:
                reader.readings[column] = clamp_reading(values[column] * 10**decimals)
    return FIXED_POINT


def _reject_floats(floats: array, allows_missing: bool) -> None:
    for column, value in enumerate(floats, 1):
        if value - value != 0 and not (allows_missing and value != value):
            reason = "" if allows_missing else ", and the model was trained with no gaps"
            raise ValueError("value %d is missing or infinite%s" % (column, reason))


@micropython.viper
def _copy_integers(sample, readings: ptr32) -> bool:  # noqa: ANN001
    """Copy `sample` into `readings`, clamped to int32. Return False if an item is no integer."""
    get_type, int_type, _, min_small_int, max_small_int = _SMALL_INT_TEST
    for item in sample:
        if get_type(item) is not int_type or item < min_small_int or item > max_small_int:
            if not isinstance(item, _INTEGER_TYPES):
                return False
            item = clamp_reading(item)
        readings[0] = int(item)
        readings = ptr32(int(readings) + 4)
    return True


@micropython.native
def _copy_values(values, floats):  # noqa: ANN001, ANN202
    """Copy `values` into `floats`, with NaN for None. Return whether an integer lost precision."""
    get_type, _, float_type, _, _ = _SMALL_INT_TEST
    has_large_integer = False
    column = 0
    for value in values:
        if value is None:
            value = _NAN
        elif get_type(value) is not float_type:
            if not isinstance(value, _INTEGER_TYPES):
                message = "sample must hold numbers, got %s. Convert text with model.sample()."
                raise TypeError(message % repr(value))
            if not -_MAX_EXACT_INT <= value <= _MAX_EXACT_INT:
                has_large_integer = True
        floats[column] = value
        column += 1
    return has_large_integer
