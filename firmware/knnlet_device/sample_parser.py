"""Exact parsing of a line of decimal text into fixed-point readings, with no floating point."""
# ruff: noqa: SIM109 (in viper, `in` is slow)

from array import array
from binascii import unhexlify

import micropython
from micropython import const

from .file_format import INTEGER_UNIT, UNIT_BIAS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .model import Model

_INT32_MIN_TENTH = const(-214748364)  # the minimum int32 is 10 times this, minus 8
_MAX_EXPONENT = const(10_000_000)  # exceeds any line's digit count; 10 times this fits int32

_PADDING = b" \t\r\n[]()"
_TAB = const(9)
_SPACE = const(32)
_PLUS = const(43)
_COMMA = const(44)
_MINUS = const(45)
_POINT = const(46)
_ZERO = const(48)
_NINE = const(57)
_SEMICOLON = const(59)
_LOWER_E = const(101)
_LOWERCASE_BIT = const(32)

# _parse_fields returns value_count << _STATUS_BITS | status.
_STATUS_BITS = const(2)
_OK = const(0)
_EMPTY = const(1)
_NOT_A_NUMBER = const(2)
_DECIMAL_COMMA = const(3)


class SampleParser:
    """Parses the server's typed lines and payloads into samples for `model`, in reused buffers."""

    def __init__(self, model: "Model") -> None:
        self._reader = reader = model._pipeline.sample_reader
        self._line_reader = model.stream.sample_reader if model.stream else reader
        self._integer_units = INTEGER_UNIT * model.n_features
        self._raw_readings = array("i", bytes(4 * model.n_features))
        # An array("i") is the fastest sample, but it cannot hold fractions.
        has_fractions = reader.units != reader.raw_units
        self._readings = reader.readings if has_fractions else self._raw_readings
        self._line_readings = self._line_reader.readings if model.stream else self._readings

    def parse_line(self, line: bytes) -> "Any":
        """Return the sample, or a window model's reading, for values in the table's units."""
        reader = self._line_reader
        return parse_sample(line, reader.units, reader.fill_readings, self._line_readings)

    def parse_payload(self, payload: bytes) -> "Any":
        """Return the sample for fixed-point readings, "r" and raw ones, or "f" and floats.

        Floats are little-endian float32 in hexadecimal.
        """
        prefix, integer_units = payload[:1], self._integer_units
        if prefix == b"f":
            if len(payload) != 1 + 8 * len(integer_units):
                raise ValueError("expected %d floats of 8 hexadecimal digits" % len(integer_units))
            return list(array("f", unhexlify(payload[1:])))
        if prefix == b"r":
            return parse_sample(payload[1:], integer_units, None, self._raw_readings)
        return parse_sample(payload, integer_units, self._reader.fill_readings, self._readings)


def parse_sample(
    text: bytes, units: bytes, fill_readings: "array | None" = None, sample: "Any" = None
) -> "Any":
    """Parse `text` into `sample`, or a new array("i"), with one reading per byte of `units`.

    `units[j]` is column j's number of decimals plus 64. A value is rounded half away from zero to
    that unit, and saturates at the int32 limits. An empty field, "nan" or "None" takes its value
    from `fill_readings`, and is an error without them.
    """
    text = text.lstrip(_PADDING).rstrip(_PADDING)  # MicroPython's `strip` scans all of the text
    sample = sample or array("i", bytes(4 * len(units)))
    if fill_readings:
        sample[:] = fill_readings
    result = _parse_fields(text, units, sample, bool(fill_readings))
    value_count = result >> _STATUS_BITS
    status = result & ((1 << _STATUS_BITS) - 1)
    if status == _EMPTY:
        raise ValueError("value %d is empty" % (value_count + 1))
    if status == _NOT_A_NUMBER:
        raise ValueError("value %d is not a number" % (value_count + 1))
    if status == _DECIMAL_COMMA:
        raise ValueError("ambiguous comma: write decimals with a point, and use one separator type")
    if value_count != len(units):
        raise ValueError("expected %d values, got %d" % (len(units), value_count))
    return sample


@micropython.viper
def _parse_fields(text: object, units: object, sample: object, allows_missing: bool) -> int:
    """Split `text` into fields and parse them into `sample`, stopping at the first invalid one."""
    index = 0
    chars = ptr8(text)
    end = int(len(text))
    feature_count = int(len(units))
    value_count = 0
    # "5,1;3,5" is ambiguous: two values or four. A decimal point anywhere resolves it.
    has_point = False
    has_unspaced_comma = False
    has_other_separator = False
    while index < end:
        start = index
        while index < end:
            char = chars[index]
            if char == _POINT:
                has_point = True
            elif char < _ZERO or char == _SEMICOLON:  # noqa: SIM102 (skips the tests for digits)
                if char == _COMMA or char == _SPACE or char == _TAB or char == _SEMICOLON:
                    break
            index += 1
        if index == start:
            if not allows_missing:
                return value_count << _STATUS_BITS | _EMPTY
        elif value_count < feature_count:  # extra fields are counted, but never stored
            decimals = ptr8(units)[value_count] - UNIT_BIAS
            if _parse_number(text, start, index, decimals, sample, value_count):
                pass
            elif not allows_missing or not _is_missing(text, start, index):
                return value_count << _STATUS_BITS | _NOT_A_NUMBER
        value_count += 1
        start = index
        separator = 0
        while index < end:
            char = chars[index]
            if separator == 0 and (char == _COMMA or char == _SEMICOLON):
                separator = char
            elif char != _SPACE and char != _TAB:
                break
            index += 1
        if index == end:
            if separator:
                if not allows_missing:
                    return value_count << _STATUS_BITS | _EMPTY
                value_count += 1
        elif separator != _COMMA:
            has_other_separator = True
        elif index == start + 1:
            has_unspaced_comma = True
    if has_unspaced_comma and has_other_separator and not has_point:
        return _DECIMAL_COMMA
    return value_count << _STATUS_BITS | _OK


def _is_missing(text: "Any", start: int, end: int) -> bool:
    return text[start:end].lower() in (b"nan", b"none")


@micropython.viper
def _parse_number(
    text: object, start: int, end: int, decimals: int, sample: object, column: int
) -> bool:
    """Parse the non-empty `text[start:end]` into `sample[column]`. Return False if invalid."""
    chars = ptr8(text)
    is_negative = chars[start] == _MINUS
    if is_negative or chars[start] == _PLUS:
        start += 1

    index = start
    point_index = -1
    while index < end:
        char = chars[index]
        if char == _POINT and point_index < 0:
            point_index = index
        elif char < _ZERO or char > _NINE:
            break
        index += 1
    digits_end = index
    if point_index < 0:
        point_index = index
    elif index == start + 1:
        return False
    if index == start:
        return False

    exponent = 0
    if index < end:
        if chars[index] | _LOWERCASE_BIT != _LOWER_E:
            return False
        index += 1
        exponent_sign = 1
        if index < end and (chars[index] == _MINUS or chars[index] == _PLUS):
            exponent_sign = _COMMA - chars[index]  # in ASCII, "," is between "+" and "-"
            index += 1
        if index == end:
            return False
        while index < end:
            char = chars[index]
            if char < _ZERO or char > _NINE:
                return False
            if exponent < _MAX_EXPONENT:
                exponent = exponent * 10 + char - _ZERO
            index += 1
        exponent *= exponent_sign

    # The reading is the first `digit_count` digits, zero-padded and rounded by the next digit.
    # It is accumulated as a negative number, as int32 has one more negative value than positive.
    # Each step compares with _INT32_MIN_TENTH before it multiplies, so none overflows.
    digit_count = point_index - start + exponent + decimals
    int32_min = _INT32_MIN_TENTH
    int32_min = int32_min * 10 - 8
    value = 0
    index = start
    while digit_count >= 0 and value != int32_min:
        if index == point_index:
            index += 1
        digit = 0
        if index < digits_end:
            digit = chars[index] - _ZERO
            index += 1
        elif value == 0:
            break
        if digit_count == 0:
            if digit >= 5:
                value -= 1
        elif value < _INT32_MIN_TENTH or (value == _INT32_MIN_TENTH and digit == 9):
            value = int32_min
        else:
            value = value * 10 - digit
        digit_count -= 1
    if not is_negative:
        if value == int32_min:
            value += 1
        value = 0 - value
    ptr32(sample)[column] = value
    return True
