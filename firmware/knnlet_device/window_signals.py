"""Time-domain kernels of a window model. host/knnlet/model/window_features.py is their reference.

A window is `length` rows of unsigned 16-bit signals. As in encoder.py, a kernel's first two
parameters are its only register locals, and it finds its buffers through a params block.
"""

import struct

import micropython
from micropython import const

from .memory_map import SIGN_BIT
from .window_format import WindowLayout

# Word indices in the params block; spectrum.py repeats those that it reads
SATURATED = const(0)
FILLED_SIZE = const(1)  # the bytes of the rows that hold readings
_LENGTH = const(2)
_ROW_SIZE = const(3)
_HOP_SIZE = const(4)
_CHANNEL_COUNT = const(5)
_FFT_BITS = const(6)
_BAND_COUNT = const(7)
_FIRST_LEVEL = const(9)
_FEATURE_COUNT = const(10)
_SIGN_BIT = const(11)
_ROWS = const(12)
_TAPER = const(13)
_SPECTRA = const(14)
_CANDIDATES = const(15)
_BASES = const(16)
_SHIFTS = const(17)
_SELECTION = const(18)

_MAX_SIGNAL = const(0xFFFF)
_SEGMENT_COUNT = const(8)
_LEVEL_FEATURE_COUNT = const(3)
_PEAK_SCALE = const(1 << 20)  # a signal's largest deviation from its mean, after the gain
_TAPER_SCALE = const(3584)  # four times the largest weight, which bounds total power below 2**30
_TAPER_RECORD_SIZE = const(6)
_OUTPUT_OFFSET = const(2)  # half-word index in a taper record
_SPECTRUM_BIAS = const(1 << 20)  # keeps the FFT's values positive, so word size cannot matter


def build_params(work: memoryview, layout: WindowLayout, section: int, feature_count: int) -> None:
    """Initialize the work area `work`. `section` is the WINDOW section's offset from it."""
    names = "bases", "shifts", "selection", "band_ends", "sines"
    words = [
        0, 0, layout.length, layout.row_size, layout.hop * layout.row_size, layout.channel_count,
        layout.fft_bits, layout.band_count, layout.pair_count, layout.first_level, feature_count,
        SIGN_BIT, layout.rows, layout.taper, layout.spectra, layout.candidates,
    ] + [section + layout.arrays[name][0] for name in names]  # fmt: skip
    struct.pack_into("<%dI" % len(words), work, 0, *words)
    _build_taper(work)


@micropython.viper
def _build_taper(work):  # noqa: ANN001, ANN202
    """Write one record per first-stage butterfly: its inputs' Welch weights and its byte offset."""
    params = ptr32(work)
    record_ptr = ptr16(int(params) + params[_TAPER])
    length = params[_LENGTH]
    half_size = 1 << params[_FFT_BITS] - 1
    reversed_index = 0
    for index in range(half_size):
        for side in range(2):
            time = index + side * half_size
            weight = _TAPER_SCALE * (time + 1) * (length - time) // ((length + 1) * (length + 1))
            record_ptr[side] = weight if time < length else 0
        record_ptr[_OUTPUT_OFFSET] = 16 * reversed_index
        record_ptr = ptr16(int(record_ptr) + _TAPER_RECORD_SIZE)
        bit = half_size >> 1
        while reversed_index & bit:  # increment from the top bit down
            reversed_index ^= bit
            bit >>= 1
        reversed_index |= bit


@micropython.viper
def append_reading(row_ptr: ptr16, reading_ptr: ptr32) -> int:
    """Append one int32 reading per channel, and return 1 if that completes the window.

    Call as append_reading(params, readings). A complete window stays until the next reading.
    """
    params = ptr32(row_ptr)
    first_row = int(row_ptr) + ptr32(row_ptr)[_ROWS]
    row_size = ptr32(row_ptr)[_ROW_SIZE]
    window_size = ptr32(row_ptr)[_LENGTH] * row_size
    filled_size = ptr32(row_ptr)[FILLED_SIZE]
    if filled_size == window_size:  # discard the oldest `hop` rows
        readings = reading_ptr
        filled_size -= params[_HOP_SIZE]
        row_ptr = ptr16(first_row)
        reading_ptr = ptr32(first_row + params[_HOP_SIZE])
        end_address = first_row + filled_size
        while int(row_ptr) ^ end_address:
            ptr32(row_ptr)[0] = reading_ptr[0]
            row_ptr = ptr16(int(row_ptr) + 4)
            reading_ptr = ptr32(int(reading_ptr) + 4)
        reading_ptr = readings
    row_ptr = ptr16(first_row + filled_size)
    bases = ptr32(int(params) + params[_BASES])
    shifts = ptr8(int(params) + params[_SHIFTS])
    envelope = 0
    for channel in range(params[_CHANNEL_COUNT]):
        # Flipping the sign bit orders signed readings as unsigned words.
        value = uint(reading_ptr[channel] ^ params[_SIGN_BIT]) >> shifts[channel]
        base = uint(bases[channel])
        value = uint(0) if value < base else value - base
        row_ptr[0] = uint(_MAX_SIGNAL) if value > uint(_MAX_SIGNAL) else value
        change = row_ptr[0] - ptr16(int(row_ptr) - 2 * row_size)[0]
        envelope += change if change > 0 else 0 - change
        row_ptr = ptr16(int(row_ptr) + 2)
    row_ptr[0] = envelope if envelope < _MAX_SIGNAL else _MAX_SIGNAL
    params[FILLED_SIZE] = filled_size + row_size
    return int(filled_size + row_size == window_size)


@micropython.viper
def measure_signals(value_ptr: ptr16, cursor: int):  # noqa: ANN201
    """Compute each signal's time-domain features, and write its normalized FFT input.

    Call as measure_signals(params, 0). `cursor` holds a value, then a position in the taper.
    """
    params = ptr32(value_ptr)
    length = params[_LENGTH]
    row_size = params[_ROW_SIZE]
    fft_bits = params[_FFT_BITS]
    shift = 11 + fft_bits  # leaves the inputs' absolute sum, and so every output, below 2**19
    first_row = int(params) + params[_ROWS]
    taper = int(params) + params[_TAPER]
    taper_end = taper + (_TAPER_RECORD_SIZE << fft_bits - 1)
    half_size = row_size << fft_bits - 1
    linear_ptr = ptr32(int(params) + params[_CANDIDATES])
    level_ptr = ptr32(int(linear_ptr) + 4 * params[_FIRST_LEVEL])
    # The envelope's first two values would depend on readings before the window.
    value_ptr = ptr16(first_row + 2 * params[_CHANNEL_COUNT])
    value_ptr[0] = value_ptr[row_size >> 1] = value_ptr[row_size]
    params[SATURATED] = 0
    for signal in range(row_size >> 1):
        first_value = first_row + 2 * signal
        value_ptr = ptr16(first_value)
        low = value_ptr[0]
        span = uint(0)
        total = 0
        for segment in range(1, _SEGMENT_COUNT + 1):
            end_address = first_value + (segment * length >> 3) * row_size
            while int(value_ptr) ^ end_address:
                cursor = value_ptr[0]
                total = cursor + total
                if uint(cursor - low) > span:  # a value below `low` wraps to above `span`
                    if cursor < low:
                        span += uint(low - cursor)
                        low = cursor
                    else:
                        span = uint(cursor - low)
                value_ptr = ptr16(int(value_ptr) + row_size)
            linear_ptr[segment] = total
        high = low + int(span)
        if signal < params[_CHANNEL_COUNT] and (low == 0 or high == _MAX_SIGNAL):
            params[SATURATED] = 1
        mean = total // length
        level_ptr[0] = high - mean << 5
        level_ptr[1] = mean - low << 5
        gain = _PEAK_SCALE // (1 + (high - mean if high - mean > mean - low else mean - low))
        # value * gain and `center` can wrap, but their difference is within _PEAK_SCALE.
        center = mean * gain + (total - mean * length) * gain // length
        linear_ptr[0] = total
        previous_total = 0
        for segment in range(1, _SEGMENT_COUNT + 1):
            count = (segment * length >> 3) - ((segment - 1) * length >> 3)
            total = linear_ptr[segment]
            linear_ptr[segment] = (total - previous_total) * gain - center * count >> 12
            previous_total = total

        # An even signal is the real part of an FFT's input, and the next is the imaginary part.
        spectrum = int(params) + params[_SPECTRA] + (signal >> 1 << 3 + fft_bits) + 4 * (signal & 1)
        # The FFT's first stage needs no twiddles. Values past the window's end have a weight of 0.
        value_ptr = ptr16(first_value)
        cursor = taper
        while cursor ^ taper_end:
            late = (ptr16(int(value_ptr) + half_size)[0] * gain - center) * ptr16(cursor)[
                1
            ] >> shift
            early = ((value_ptr[0] * gain - center) * ptr16(cursor)[0] >> shift) + _SPECTRUM_BIAS
            output_ptr = ptr32(ptr16(cursor)[_OUTPUT_OFFSET] + spectrum)
            output_ptr[0] = early + late
            output_ptr[2] = early - late
            value_ptr = ptr16(int(value_ptr) + row_size)
            cursor += _TAPER_RECORD_SIZE
        linear_ptr = ptr32(int(linear_ptr) + 4 * (1 + _SEGMENT_COUNT))
        level_ptr = ptr32(int(level_ptr) + 4 * (_LEVEL_FEATURE_COUNT + params[_BAND_COUNT]))


@micropython.viper
def select_features(index_ptr: ptr16, value: int, feature_ptr: ptr32):  # noqa: ANN201
    """Copy the selected candidates to `feature_ptr`, with levels as logarithms, 32 per octave.

    Call as select_features(params, 0, features).
    """
    params = ptr32(index_ptr)
    candidates = int(params) + params[_CANDIDATES]
    first_level = params[_FIRST_LEVEL]
    index_ptr = ptr16(int(params) + params[_SELECTION])
    end_address = int(index_ptr) + 2 * params[_FEATURE_COUNT]
    while int(index_ptr) ^ end_address:
        value = ptr32((index_ptr[0] << 2) + candidates)[0]
        logarithm = 0
        if index_ptr[0] >= first_level:
            while uint(value) >> 9:
                value = int(uint(value) >> 4)
                logarithm += 128
            while value >> 6:
                value >>= 1
                logarithm += 32
        feature_ptr[0] = value + logarithm
        feature_ptr = ptr32(int(feature_ptr) + 4)
        index_ptr = ptr16(int(index_ptr) + 2)
