"""Samples for `predict` from `model.sample`."""

from array import array

import micropython

from .file_format import UNIT_BIAS
from .sample_items import attach_items, convert_values
from .sample_parser import parse_sample
from .sample_reader import FIXED_POINT, INT32_TYPECODE, SampleReader, read_sample

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TEXT_TYPES = str, bytes
_OUTPUT_TYPES = array, memoryview


def bind_sample(reader: SampleReader) -> "Callable[[Any, Any], Any]":
    """Return `Model.sample` for the samples of `reader`."""
    attach_items(reader)
    return lambda values, out: _create_sample(reader, values, out)


def _create_sample(reader: SampleReader, values: "Any", out: "Any") -> "array | list":
    """Return raw readings for `values`, or a list in the table's units if those lose a fraction.

    With an array `out`, store raw readings there, or the table's units in an array("f").
    """
    params = reader.reader_params
    is_int32 = read_sample(id(out), params, out) == INT32_TYPECODE
    if read_sample(id(values), params, values) != FIXED_POINT:
        _convert_values(reader, values, out is None)
    if is_int32 and _remove_fractions(reader.readings, out, reader.units, reader.raw_units):
        return out
    return _store_sample(reader, out)


def _store_sample(reader: SampleReader, out: "Any") -> "Any":
    readings, units = reader.readings, reader.units
    if out is None:
        out = array("i", bytes(4 * len(units)))
        if _remove_fractions(readings, out, units, reader.raw_units):
            return out
        return list(map(_to_number, readings, units))
    if not isinstance(out, _OUTPUT_TYPES) or len(out) != len(units):
        raise ValueError("out must be an array('i') or array('f') of %d values." % len(units))
    is_float = isinstance(out[0], float)
    for column in range(len(units)):
        if is_float:
            out[column] = _to_number(readings[column], units[column])
            continue
        divisor = 10 ** (units[column] - reader.raw_units[column])
        out[column] = readings[column] // divisor
        if out[column] * divisor != readings[column]:
            message = "value %d does not fit in out as a raw reading. Pass an array('f') as out."
            raise ValueError(message % (column + 1))
    return out


def _convert_values(reader: SampleReader, values: "Any", may_allocate: bool) -> None:
    if isinstance(values, dict) and reader.get_name_index:
        values = reader.get_name_index().order_values(values)
    if not isinstance(values, _TEXT_TYPES):
        if not may_allocate:
            convert_values(reader, values)
            return
        values = ",".join(map(str, values))  # an item may be text
    text = values.encode() if isinstance(values, str) else values
    parse_sample(text, reader.units, reader.fill_readings, reader.readings)


@micropython.viper
def _remove_fractions(reading_ptr: ptr32, raw_ptr: ptr32, units, raw_units) -> bool:  # noqa: ANN001
    """Convert fixed-point readings to raw ones. Return False if one has a fraction."""
    unit_ptr = ptr8(units)
    raw_unit_ptr = ptr8(raw_units)
    sign_bit = 1 << 29
    sign_bit <<= 2  # 2**31 as a literal would be an object, not a machine word
    for column in range(int(len(units))):
        raw_ptr[0] = reading_ptr[0]
        if digit_count := unit_ptr[column] - raw_unit_ptr[column]:
            divisor = (1000 if digit_count & 1 else 100) if digit_count & 2 else 10
            reading = (reading_ptr[0] ^ sign_bit) - sign_bit  # signed on 64 bits too
            if reading % divisor:
                return False
            raw_ptr[0] = reading // divisor if reading > 0 else 0 - (0 - reading) // divisor
        reading_ptr = ptr32(int(reading_ptr) + 4)
        raw_ptr = ptr32(int(raw_ptr) + 4)
    return True


def _to_number(reading: int, unit: int) -> "int | float":
    return reading / 10 ** (unit - UNIT_BIAS) if unit != UNIT_BIAS else reading
