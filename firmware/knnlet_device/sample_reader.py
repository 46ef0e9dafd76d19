"""Conversion of the common sample types to int32 readings, with no allocation.

An array("f"), a dict, or a list or tuple with a float or None is in the table's units. An integer
array holds raw readings. A list of integers needs every unit to be 1, so that both meanings agree.

`read_sample` reads MicroPython's objects directly, which avoids a call and a box per value. Their
layout is not a public interface, so it is tested at load. sample_items.py converts everything else.

A float is mantissa * 2**exponent, and 10**decimals is factor * 2**shift with a 30-bit factor, so a
reading is one product and one shift. host/knnlet/model/units.py takes the same steps.
"""

import struct
import sys
from array import array

import micropython
from micropython import const

from .file_format import INTEGER_UNIT, UNIT_BIAS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .names import NameIndex

# A conversion's result is FIXED_POINT if the readings have their columns' fraction digits. Any
# other but 0 means raw readings: RAW, or the typecode of the array that they were copied from.
RAW = const(1)
FIXED_POINT = const(2)

# Word indices in the params block. A type is the low word of its address, or 0 to disable it.
COUNT = const(0)
WORD_SIZE = const(1)  # 0 in CPython
ARRAY_TYPE = const(2)
_VIEW_TYPE = const(3)
_LIST_TYPE = const(4)
_TUPLE_TYPE = const(5)
_FLOAT_TYPE = const(6)
_NONE_ID = const(7)
ACCEPTS_INTEGERS = const(8)  # RAW or 0
_MIN_UNIT = const(9)
_FILL_SIZE = const(10)
_RECORDS = const(11)  # byte offsets
_UNITS = const(12)
_READINGS = const(13)  # followed by any fill readings, a record per unit, and each column's unit

# Half-word indices in a unit's record
_FACTOR_HIGH = const(0)
_FACTOR_LOW = const(1)
_HALF_ULP = const(2)
_SHIFT = const(3)
_RECORD_SHIFT = const(3)

# Word indices in the objects of a 32-bit port. Each object starts with the address of its type.
# On any port, the next two words of an array or a memoryview are its typecode and its length.
_LIST_LENGTH = const(2)
_LIST_ITEMS = const(3)  # the address of the items
_TUPLE_LENGTH = const(1)
_TUPLE_ITEMS = const(2)  # the items themselves
_FLOAT_VALUE = const(1)

TYPECODE_MASK = const(127)  # a memoryview's top bit means writable
_FLOAT_TYPECODE = const(102)  # "f"
_INT16_TYPECODE = const(104)  # "h"
INT32_TYPECODE = const(105)  # "i"
_SIGNED_BIT = const(32)  # "h" has it, and "H" does not

_LOG2_10 = const(217_706)  # times 2**16
_INTEGER_EXPONENT = const(150)  # the exponent field at which a float32's ULP is 1
_NON_FINITE_EXPONENT = const(255)
_SHIFT_BIAS = const(156)  # the exponent's bias of 127, plus the factor's 29 fraction bits
_MIN_TIE_SHIFT = const(11)  # from here, a unit is at least 16 ULPs


class SampleReader:
    """Converts samples of one value per byte of `units`, which is a column's decimals plus 64.

    Call `read_sample`, then `convert_items` if that fails. Both leave the result in `readings`,
    which as a sample is itself in fixed-point units.
    """

    units: bytes
    raw_units: bytes
    # These buffers are Any, as type checkers reject an array for a viper pointer.
    reader_params: "Any"
    readings: "Any"
    floats: "Any"  # sample_items.py's
    fill_readings: "array | None"  # substitutes for missing values, in `units`
    get_name_index: "Callable[[], NameIndex] | None"  # None if a sample cannot be a dict

    def convert_items(self, sample: "Any") -> int:
        """Import sample_items.py, whose function then replaces this method."""
        from .sample_items import attach_items

        attach_items(self)
        return self.convert_items(sample)


def create_reader(raw_units: bytes, units: bytes, fill_bytes: bytes = b"") -> SampleReader:
    """Return a reader. `fill_bytes` holds an int32 per column, or nothing."""
    reader, count, distinct_units = SampleReader(), len(units), set(units)
    reader.units, reader.raw_units, reader.get_name_index = units, raw_units, None
    reader.fill_readings = array("i", fill_bytes) if fill_bytes else None
    min_unit = min(distinct_units)
    records = bytearray(max(distinct_units) + 1 - min_unit << _RECORD_SHIFT)
    for unit in distinct_units:
        decimals = unit - UNIT_BIAS
        exponent = decimals * _LOG2_10 >> 16
        factor = 10**decimals << 29 >> exponent if decimals >= 0 else (
            (1 << 29 - exponent) // 10**-decimals
        )  # fmt: skip
        struct.pack_into(
            "<4H", records, unit - min_unit << _RECORD_SHIFT,
            factor >> 15, factor & 0x7FFF, (factor >> 24) + 1, _SHIFT_BIAS - exponent,
        )  # fmt: skip
    prefix_bytes = bytes(4 * (_READINGS + count)) + fill_bytes
    reader.reader_params = params = array("i", prefix_bytes + records + units + bytes(-count % 4))
    reader.readings = readings = memoryview(params)[_READINGS : _READINGS + count]
    params[ACCEPTS_INTEGERS], params[_MIN_UNIT] = raw_units == INTEGER_UNIT * count, min_unit
    params[_FILL_SIZE], params[_RECORDS] = len(fill_bytes), len(prefix_bytes)
    params[_UNITS] = len(prefix_bytes) + len(records)
    if sys.implementation.name == "micropython":
        params[WORD_SIZE] = word_size = 8 if sys.maxsize >> 32 else 4
        objects: tuple = array, memoryview, list, tuple, float, None
        mask = 0x7FFFFFFF  # `id` sign-extends an address from 2**30
        if word_size == 8:
            objects, mask = objects[:2], 0xFFFFFFFF
        words = [id(item) & mask for item in objects]
        struct.pack_into("<%dI" % len(words), params, 4 * ARRAY_TYPE, *words)
        params[COUNT], value = 1, -1000.25 / 10.0 ** (units[0] - UNIT_BIAS)
        for sample in [value], (value,):
            if not read_sample(id(sample), reader.reader_params, sample) or readings[0] != -1000:
                params[_LIST_TYPE] = params[_TUPLE_TYPE] = 0
    params[COUNT] = count
    if not params[_LIST_TYPE]:  # now, as a program may lock the heap before its first sample
        from .sample_items import attach_items

        attach_items(reader)
    return reader


def clamp_reading(reading: int) -> int:
    return max(-0x80000000, min(reading, 0x7FFFFFFF))


@micropython.viper
def read_sample(value: int, record: ptr32, sample) -> int:  # noqa: ANN001
    """Store the readings of `sample`, and return their kind, or 0 if it is not supported.

    Call as read_sample(id(sample), params, sample). An id of 0 skips the type and length
    checks, for an array("f"). The first two parameters are the only register locals, so they are
    reused.
    """
    params = record
    first_reading = int(record) + 4 * _READINGS
    readings_end = (record[COUNT] << 2) + first_reading
    typecode = _FLOAT_TYPECODE  # 0 for a list or a tuple
    if value:
        if value & 3 or not record[WORD_SIZE]:  # a tagged value is not an address
            return 0
        value = int(uint(value << 1) >> 1)
        typecode = 0
        if not ptr32(value)[0] ^ record[_LIST_TYPE]:
            length = ptr32(value)[_LIST_LENGTH]
            first_item = ptr32(value)[_LIST_ITEMS]
        elif not ptr32(value)[0] ^ record[_TUPLE_TYPE]:
            length = ptr32(value)[_TUPLE_LENGTH]
            first_item = value + 4 * _TUPLE_ITEMS
        elif ptr32(value)[0] ^ record[ARRAY_TYPE] and ptr32(value)[0] ^ record[_VIEW_TYPE]:
            return 0
        else:
            typecode = ptr8(value + record[WORD_SIZE])[0] & TYPECODE_MASK
            length = ptr32((record[WORD_SIZE] << 1) + value)[0]
            if (
                typecode ^ _FLOAT_TYPECODE
                and typecode ^ INT32_TYPECODE
                and (typecode | _SIGNED_BIT) ^ _INT16_TYPECODE
            ):
                return 0
        if length ^ record[COUNT]:
            return 0
    if typecode:
        first_item = int(ptr8(sample))
        if not first_item ^ first_reading:
            return FIXED_POINT

    if typecode ^ _FLOAT_TYPECODE:
        # Copy integers, until a list has another item. record points at a reading.
        item_address = first_item
        record = ptr32(first_reading)
        while int(record) ^ readings_end:
            if (typecode | _SIGNED_BIT) ^ _INT16_TYPECODE:
                value = ptr32(item_address)[0]
                item_address += 4
                if not typecode:
                    if not value & 1:  # a small int is stored as 2 * int + 1
                        break
                    value >>= 1
            else:
                value = ptr16(item_address)[0]
                value -= (typecode & _SIGNED_BIT) << 11 & value + value  # 2**16 if it is negative
                item_address += 2
            record[0] = value
            record = ptr32(int(record) + 4)
        else:
            return typecode if typecode else params[ACCEPTS_INTEGERS]

    # Round floats half away from zero, and clamp them to int32. record points at a unit's record.
    record = params
    float_type = record[_FLOAT_TYPE]
    unit_address = record[_UNITS] + int(record)
    records_address = record[_RECORDS] + int(record) - (record[_MIN_UNIT] << _RECORD_SHIFT)
    item_distance = first_item - first_reading
    reading_address = first_reading
    while reading_address ^ readings_end:
        value = ptr32(reading_address + item_distance)[0]
        if not typecode:  # replace the object with a float's bits
            if not (value & 3 or ptr32(value)[0] ^ float_type):
                value = ptr32(value)[_FLOAT_VALUE]
            elif not value ^ params[_NONE_ID]:
                value = -1  # a NaN
            elif not value & 1:
                return 0
            else:
                value >>= 1
                exponent = (value >> 31 & 256) + _INTEGER_EXPONENT  # with the sign
                value = (value >> 31 | 1) * value
                if value >> 24:
                    return 0
                if value:
                    while not value >> 23:
                        shift = 1 if value >> 20 else 4
                        value <<= shift
                        exponent -= shift
                    value = value + (exponent - 1 << 23)
        record = ptr32((ptr8(unit_address)[0] << _RECORD_SHIFT) + records_address)
        exponent = value >> 23 & 255
        shift = ptr16(record)[_SHIFT] - exponent
        if not exponent ^ _NON_FINITE_EXPONENT:
            if not (value & 0x7FFFFF and params[_FILL_SIZE]):
                return 0
            value = ptr32(reading_address + params[_FILL_SIZE])[0]
        elif (31 - shift) >> 31:  # shift > 31, in half the cycles of a comparison
            value = 0
        else:
            # mantissa * factor >> 23, from 12-bit and 15-bit halves. It is below 2**31.
            is_negative = value >> 31
            high = value >> 12 & 0x7FF | 0x800
            value &= 0xFFF
            value = (
                (value * ptr16(record)[_FACTOR_LOW] >> 12)
                + (value * ptr16(record)[_FACTOR_HIGH] << 3)
                + high * ptr16(record)[_FACTOR_LOW] >> 11
            ) + (high * ptr16(record)[_FACTOR_HIGH] << 4)  # fmt: skip
            if (0 - shift) >> 31:  # shift > 0
                if not (shift - _MIN_TIE_SHIFT) >> 31:  # so that 0.2855 rounds as its text does
                    value += ptr16(record)[_HALF_ULP]
                value = (value >> shift - 1) + 1 >> 1
            elif not (shift + 1 | value >> 30):
                value <<= 1
            elif shift:  # saturate; the negation of 2**31 is the minimum
                value = 0x3FFFFFFF
                value = value + value + 1 + (is_negative & 1)
            if is_negative:
                value = 0 - value
        ptr32(reading_address)[0] = value
        reading_address += 4
        unit_address += 1
    return FIXED_POINT
