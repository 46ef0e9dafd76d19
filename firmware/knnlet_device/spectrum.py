"""Frequency-domain kernels of a window model: a fixed-point FFT, band powers and cross-spectra.

Each complex FFT transforms two real signals. Its values are pairs of words, below 2**19.5 in
magnitude, plus _SPECTRUM_BIAS. See window_signals.py for the params block and the inputs.
"""

import micropython
from micropython import const

# Word indices in the params block
_ROW_SIZE = const(3)
_CHANNEL_COUNT = const(5)
_FFT_BITS = const(6)
_BAND_COUNT = const(7)
_PAIR_COUNT = const(8)
_FIRST_LEVEL = const(9)
_SIGN_BIT = const(11)
_SPECTRA = const(14)
_CANDIDATES = const(15)
_BAND_ENDS = const(19)
_SINES = const(20)

_REAL = const(0)
_IMAGINARY = const(1)
_COMPLEX_SIZE = const(8)
_SPECTRUM_BIAS = const(1 << 20)
_MINUS_BIAS = const(-1 << 20)
_SINE_BITS = const(11)
_ROUNDING = const(1 << 10)
_BIN_SHIFT = const(4)  # by Parseval's theorem, leaves a signal's total power below 2**30
_PAIR_BAND_COUNT = const(2)
_TOTAL_POWER = const(2)  # word indices in a signal's levels
_FIRST_BAND = const(3)


@micropython.viper
def transform_signals(even_ptr: ptr32, odd_ptr: ptr32):  # noqa: ANN201
    """Run the FFT's stages after the first, in place. Call with the params block twice.

    All FFTs form one array, so that each twiddle is looked up once per stage.
    """
    first_sine = int(even_ptr) + even_ptr[_SINES]
    spectra = int(even_ptr) + even_ptr[_SPECTRA]
    spectra_size = 2 * even_ptr[_ROW_SIZE] << even_ptr[_FFT_BITS]
    quarter_turn = 1 << even_ptr[_FFT_BITS] - 1  # in bytes of the sine table, as is `angle`
    last_sine = first_sine + quarter_turn
    angle_step = quarter_turn
    distance = 2 * _COMPLEX_SIZE  # in bytes, between the two values of a butterfly
    while angle_step > 1:
        half_distance = distance >> 1
        start_address = spectra
        angle = 0
        while angle ^ quarter_turn:
            sine = ptr16(first_sine + angle)[0]
            cosine = ptr16(last_sine - angle)[0]
            # These round, and cancel the bias. The products can wrap, but their sums cannot.
            real_offset = (cosine + sine) * _MINUS_BIAS + _ROUNDING
            imaginary_offset = (cosine - sine) * _MINUS_BIAS + _ROUNDING
            even_ptr = ptr32(start_address)
            end_address = int(even_ptr) + spectra_size
            while int(even_ptr) ^ end_address:
                # fmt: off
                odd_ptr = ptr32(int(even_ptr) + distance)
                real = odd_ptr[0] * cosine + real_offset + odd_ptr[1] * sine >> _SINE_BITS
                imaginary = odd_ptr[1] * cosine + imaginary_offset - odd_ptr[0] * sine >> _SINE_BITS
                odd_ptr[0] = even_ptr[0] - real
                even_ptr[0] = even_ptr[0] + real
                odd_ptr[1] = even_ptr[1] - imaginary
                even_ptr[1] = even_ptr[1] + imaginary
                # The twiddle of the butterfly halfway through the block is this one's times -i.
                even_ptr = ptr32(int(even_ptr) + half_distance)
                odd_ptr = ptr32(int(odd_ptr) + half_distance)
                real = odd_ptr[0] * cosine + real_offset + odd_ptr[1] * sine >> _SINE_BITS
                imaginary = odd_ptr[1] * cosine + imaginary_offset - odd_ptr[0] * sine >> _SINE_BITS
                odd_ptr[0] = even_ptr[0] - imaginary
                even_ptr[0] = even_ptr[0] + imaginary
                odd_ptr[1] = even_ptr[1] + real
                even_ptr[1] = even_ptr[1] - real
                even_ptr = ptr32(int(odd_ptr) + half_distance)
                # fmt: on
            start_address += _COMPLEX_SIZE
            angle += angle_step
        angle_step >>= 1
        distance <<= 1


@micropython.viper
def measure_bands(low_ptr: ptr32, high_ptr: ptr32):  # noqa: ANN201
    """Separate each FFT into its two signals' spectra, and sum their power in each band.

    Call with the params block twice. Bin k of the even signal replaces value k, and that of the
    odd signal replaces value fft_size - k. Both are signed, without the bias.
    """
    params = low_ptr
    band_count = params[_BAND_COUNT]
    band_ends = ptr16(int(params) + params[_BAND_ENDS])
    spectrum = int(params) + params[_SPECTRA]
    spectrum_size = _COMPLEX_SIZE << params[_FFT_BITS]
    odd_levels = ptr32(int(params) + params[_CANDIDATES] + 4 * params[_FIRST_LEVEL])
    for _ in range(params[_ROW_SIZE] >> 2):
        even_levels = odd_levels
        odd_levels = ptr32(int(even_levels) + 4 * (_FIRST_BAND + band_count))
        low_ptr = ptr32(spectrum + _COMPLEX_SIZE)
        high_ptr = ptr32(spectrum + spectrum_size - _COMPLEX_SIZE)
        even_levels[_TOTAL_POWER] = odd_levels[_TOTAL_POWER] = 0
        for band in range(band_count):
            end_address = uint(spectrum + _COMPLEX_SIZE * band_ends[band])
            even_power = odd_power = 0
            while uint(low_ptr) < end_address:
                even_real = low_ptr[_REAL] + high_ptr[_REAL] - 2 * _SPECTRUM_BIAS >> _BIN_SHIFT
                even_imaginary = low_ptr[_IMAGINARY] - high_ptr[_IMAGINARY] >> _BIN_SHIFT
                odd_real = (
                    low_ptr[_IMAGINARY] + high_ptr[_IMAGINARY] - 2 * _SPECTRUM_BIAS >> _BIN_SHIFT
                )
                odd_imaginary = high_ptr[_REAL] - low_ptr[_REAL] >> _BIN_SHIFT
                low_ptr[_REAL] = even_real
                low_ptr[_IMAGINARY] = even_imaginary
                high_ptr[_REAL] = odd_real
                high_ptr[_IMAGINARY] = odd_imaginary
                even_power = even_real * even_real + even_power + even_imaginary * even_imaginary
                odd_power = odd_real * odd_real + odd_power + odd_imaginary * odd_imaginary
                low_ptr = ptr32(int(low_ptr) + _COMPLEX_SIZE)
                high_ptr = ptr32(int(high_ptr) - _COMPLEX_SIZE)
            even_levels[_FIRST_BAND + band] = even_power
            odd_levels[_FIRST_BAND + band] = odd_power
            even_levels[_TOTAL_POWER] += even_power
            odd_levels[_TOTAL_POWER] += odd_power
        spectrum += spectrum_size
        odd_levels = ptr32(int(odd_levels) + 4 * (_FIRST_BAND + band_count))


@micropython.viper
def measure_pairs(first_ptr: ptr32, second_ptr: ptr32):  # noqa: ANN201
    """Compute the normalized cross-spectrum of each channel and the next, in the lowest bands.

    Call with the params block twice, after `measure_bands`.
    """
    params = first_ptr
    band_ends = ptr16(int(params) + params[_BAND_ENDS] + 2 * params[_BAND_COUNT])
    spectra = int(params) + params[_SPECTRA]
    spectrum_size = _COMPLEX_SIZE << params[_FFT_BITS]
    pair_count = params[_PAIR_COUNT]
    first_feature = params[_FIRST_LEVEL] - 2 * _PAIR_BAND_COUNT * pair_count
    feature_ptr = ptr32(int(params) + params[_CANDIDATES] + 4 * first_feature)
    # A 64-bit port loads negative words as positive, so only the low 31 bits of a sum are valid.
    sign_bit = int(uint(params[_SIGN_BIT]) >> 1)
    mask = params[_SIGN_BIT] - 1
    for first in range(pair_count):
        second = first + 1 if first + 1 < params[_CHANNEL_COUNT] else 0
        first_ptr = ptr32(spectra + (first + 1 >> 1) * spectrum_size)
        second_ptr = ptr32(spectra + (second + 1 >> 1) * spectrum_size)
        first_step = -_COMPLEX_SIZE if first & 1 else _COMPLEX_SIZE
        second_step = -_COMPLEX_SIZE if second & 1 else _COMPLEX_SIZE
        bin_index = 1
        for band in range(_PAIR_BAND_COUNT):
            end_index = band_ends[band]
            power = correlation = rotation = 0
            while bin_index < end_index:
                first_ptr = ptr32(int(first_ptr) + first_step)
                second_ptr = ptr32(int(second_ptr) + second_step)
                real = second_ptr[_REAL]
                imaginary = second_ptr[_IMAGINARY]
                correlation += first_ptr[_REAL] * real + first_ptr[_IMAGINARY] * imaginary
                rotation += first_ptr[_IMAGINARY] * real - first_ptr[_REAL] * imaginary
                power += real * real + imaginary * imaginary
                real = first_ptr[_REAL]
                imaginary = first_ptr[_IMAGINARY]
                power += real * real + imaginary * imaginary
                bin_index += 1
            power = ((power & mask) >> 8) + 1
            feature_ptr[0] = ((correlation & mask ^ sign_bit) - sign_bit) // power
            feature_ptr[1] = ((rotation & mask ^ sign_bit) - sign_bit) // power
            feature_ptr = ptr32(int(feature_ptr) + 8)
