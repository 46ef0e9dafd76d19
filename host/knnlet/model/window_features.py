"""The reference for a window's integer features. The board's kernels share no code with it.

docs/windows.md defines the features. Every value fits in 32 bits for any 16-bit signals.
"""

import numpy as np
from numpy.typing import NDArray

from knnlet_device.window_format import SEGMENT_COUNT, SINE_SCALE

MAX_SIGNAL = 0xFFFF

_ENVELOPE_LAG = 2
_PEAK_SCALE = 1 << 20
_TAPER_SCALE = 3584
_SINE_BITS = 11
_BIN_SHIFT = 4


def make_sine_table(fft_size: int) -> NDArray:
    """Return the first quarter of a sine wave of period `fft_size`, both ends included."""
    angles = np.linspace(0, np.pi / 2, fft_size // 4 + 1)
    return np.rint(SINE_SCALE * np.sin(angles)).astype(np.int64)


def compute_candidates(
    channels: NDArray, band_ends: NDArray, pair_band_ends: NDArray, sines: NDArray
) -> NDArray:
    """Return every candidate feature, (windows, candidates), in the order of `WindowLayout`.

    `channels` is (windows, channels, length), from 0 to MAX_SIGNAL. The ends are exclusive FFT bin
    numbers, and the first band starts at bin 1.
    """
    channel_count, length = channels.shape[1:]
    signals = _append_envelope(channels.astype(np.int64))
    sums = signals.sum(axis=2, keepdims=True)
    means, remainders = np.divmod(sums, length)
    peaks = signals.max(axis=2, keepdims=True) - means
    troughs = means - signals.min(axis=2, keepdims=True)
    gains = _PEAK_SCALE // (np.maximum(peaks, troughs) + 1)
    normalized = (signals - means) * gains - remainders * gains // length
    segment_starts = np.arange(SEGMENT_COUNT) * length // SEGMENT_COUNT
    segments = np.add.reduceat(normalized, segment_starts, axis=2) >> 12

    real, imaginary = _compute_spectra(normalized, sines)
    powers = real**2 + imaginary**2
    bands = _sum_bands(powers, band_ends)
    levels = np.dstack([peaks << 5, troughs << 5, bands.sum(axis=2, keepdims=True), bands])

    first = np.arange(channel_count if channel_count > 2 else channel_count - 1)
    second = (first + 1) % channel_count
    correlations = real[:, first] * real[:, second] + imaginary[:, first] * imaginary[:, second]
    rotations = imaginary[:, first] * real[:, second] - real[:, first] * imaginary[:, second]
    divisors = (_sum_bands(powers[:, first] + powers[:, second], pair_band_ends) >> 8) + 1
    pairs = [_sum_bands(values, pair_band_ends) // divisors for values in (correlations, rotations)]

    groups = np.dstack([sums, segments]), np.stack(pairs, axis=3), _compute_logarithms(levels)
    return np.hstack([group.reshape(len(channels), np.prod(group.shape[1:])) for group in groups])


def _append_envelope(channels: NDArray) -> NDArray:
    """Append the channels' summed absolute change, and a zero signal if the count is then odd."""
    changes = np.abs(channels[..., _ENVELOPE_LAG:] - channels[..., :-_ENVELOPE_LAG])
    envelope = np.minimum(changes.sum(axis=1, keepdims=True), MAX_SIGNAL)
    envelope = np.pad(envelope, [(0, 0), (0, 0), (_ENVELOPE_LAG, 0)], "edge")
    signals = np.hstack([channels, envelope])
    return np.pad(signals, [(0, 0), (0, signals.shape[1] % 2), (0, 0)])


def _compute_spectra(signals: NDArray, sines: NDArray) -> tuple[NDArray, NDArray]:
    """Return the real and imaginary parts of bins 1 to fft_size / 2 - 1 of the tapered signals."""
    length, fft_size = signals.shape[2], 4 * (len(sines) - 1)
    times = np.arange(length)
    taper = _TAPER_SCALE * (times + 1) * (length - times) // (length + 1) ** 2
    tapered = signals * taper >> 10 + fft_size.bit_length()
    padded = np.pad(tapered, [(0, 0), (0, 0), (0, fft_size - length)])
    real, imaginary = _compute_fft(padded[:, 0::2], padded[:, 1::2], sines)
    bins = np.arange(1, fft_size // 2)
    spectra = np.empty((2, *signals.shape[:2], len(bins)), np.int64)
    spectra[0, :, 0::2] = real[..., bins] + real[..., -bins]
    spectra[1, :, 0::2] = imaginary[..., bins] - imaginary[..., -bins]
    spectra[0, :, 1::2] = imaginary[..., bins] + imaginary[..., -bins]
    spectra[1, :, 1::2] = real[..., -bins] - real[..., bins]
    return spectra[0] >> _BIN_SHIFT, spectra[1] >> _BIN_SHIFT


def _compute_fft(real: NDArray, imaginary: NDArray, sines: NDArray) -> tuple[NDArray, NDArray]:
    """Return the radix-2 FFT along the last axis, with each twiddle product rounded.

    A twiddle beyond a quarter turn is a rounded rotation by the remainder, then an exact one by -i.
    """
    quarter_turn = len(sines) - 1
    # Axes: (bins of a partial transform, partial transforms, the inputs' other axes)
    real, imaginary = (np.moveaxis(part, -1, 0)[None].copy() for part in (real, imaginary))
    while (half_count := real.shape[1] // 2) > 0:
        angles = np.arange(len(real))[:, None, None, None] * 2 * quarter_turn // len(real)
        is_late, remainders = np.divmod(angles, quarter_turn)
        sine, cosine = sines[remainders], sines[quarter_turn - remainders]
        odd_real, odd_imaginary = real[:, half_count:], imaginary[:, half_count:]
        x = odd_real * cosine + odd_imaginary * sine + SINE_SCALE // 2 >> _SINE_BITS
        y = odd_imaginary * cosine - odd_real * sine + SINE_SCALE // 2 >> _SINE_BITS
        x, y = np.where(is_late, y, x), np.where(is_late, -x, y)
        real = np.concatenate([real[:, :half_count] + x, real[:, :half_count] - x])
        imaginary = np.concatenate([imaginary[:, :half_count] + y, imaginary[:, :half_count] - y])
    return np.moveaxis(real[:, 0], 0, -1), np.moveaxis(imaginary[:, 0], 0, -1)


def _sum_bands(values: NDArray, band_ends: NDArray) -> NDArray:
    """Sum `values`, whose last axis starts at bin 1, from each band's end to the next."""
    return np.diff(values.cumsum(axis=2)[..., band_ends - 2], axis=2, prepend=0)


def _compute_logarithms(values: NDArray) -> NDArray:
    """Return a piecewise-linear logarithm with 32 steps per octave; the identity below 64."""
    exponents = np.maximum(np.frexp(values)[1] - 6, 0)
    return 32 * exponents + (values >> exponents)
