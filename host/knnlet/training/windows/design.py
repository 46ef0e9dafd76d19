"""Choose a window's length, channel scaling and frequency bands for the training readings."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.model import units
from knnlet.model.window import Window
from knnlet.model.window_features import MAX_SIGNAL, make_sine_table
from knnlet.training.options import Options
from knnlet_device.window_format import MAX_CHANNELS, MAX_LENGTH, MIN_LENGTH

_LENGTH_PATTERN = re.compile(r"([0-9]{1,9})|([0-9]{0,9}\.?[0-9]{1,9}) *(m?s)", re.IGNORECASE)
_MIN_EVENT_HOPS = 4  # per window, so that some window is centered on each gesture

_HALF_RANGE = (MAX_SIGNAL + 1) // 2
_MAX_SHIFT = 16
_HEADROOM = 3  # the supported range, in training ranges
_MIN_STEPS = 4000  # raw units per training range, for readings with more digits than that needs
_TAIL_FRACTION = 0.001
_MAX_TAIL_RATIO = 32  # beyond this many ranges of the other readings, one is an error code

_TOTAL_BAND_COUNT = 64  # divided among the channels and their envelope
_MIN_BAND_COUNT = 8
_PAIR_BAND_ENDS = np.array([1 / 32, 3 / 16])  # in cycles per reading


def design_window(
    readings: NDArray, channel_names: tuple[str, ...], options: Options, sample_rate: float | None
) -> Window:
    """Return a window that selects every candidate, for `readings`, (readings, channels)."""
    if len(channel_names) > MAX_CHANNELS:
        raise InputError(
            f"a window takes 1 to {MAX_CHANNELS} channels, not {len(channel_names)}. "
            "Select fewer columns."
        )
    length = _parse_length("window", options.window, sample_rate, MIN_LENGTH, MAX_LENGTH)
    hop = length // (8 if options.events else 2)
    if options.hop is not None:
        max_hop = length // _MIN_EVENT_HOPS if options.events else length
        hop = _parse_length("hop", options.hop, sample_rate, 1, max_hop)
    decimals, shifts, lows = np.array([_scale_channel(column) for column in readings.T]).T
    fft_size = 1 << (length - 1).bit_length()
    band_count = max(_TOTAL_BAND_COUNT // (len(channel_names) + 1), _MIN_BAND_COUNT)
    pair_band_ends = np.ceil(_PAIR_BAND_ENDS * fft_size).astype(np.int64) + 1
    band_ends = np.concatenate([_choose_band_ends(fft_size, band_count), pair_band_ends])
    window = Window(
        length, hop, sample_rate, channel_names, decimals, shifts, lows, band_ends,
        make_sine_table(fft_size), selection=np.zeros(0, np.int64),
    )  # fmt: skip
    return replace(window, selection=np.arange(window.layout.candidate_count))


def _parse_length(
    name: str, value: object, sample_rate: float | None, minimum: int, maximum: int
) -> int:
    if not (match := _LENGTH_PATTERN.fullmatch(str(value).strip())):
        raise InputError(
            f"the {name} must be a count of readings, such as 128, or a duration, such as 2s or "
            f"500ms; got {value!r}."
        )
    if match[1]:
        count, description = int(match[1]), match[1]
    elif sample_rate is None:
        raise InputError(
            f"a {name} of {value} needs the sample rate, but the data has no clock with a known "
            f"unit, such as a column time_ms. Give the {name} as a count of readings."
        )
    else:
        count = round(float(match[2]) * sample_rate / (1000 if match[3].lower() == "ms" else 1))
        description = f"{count:,} ({value} at {sample_rate:.4g} Hz)"
    if not minimum <= count <= maximum:
        raise InputError(
            f"the {name} must be {minimum} to {maximum:,} readings; got {description}."
        )
    return count


def _scale_channel(values: NDArray) -> tuple[int, int, int]:
    """Return the decimals, shift and low that map `values`, with headroom, to 16 bits."""
    low, high = np.quantile(values, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], method="nearest")
    if high > low:
        margin = _MAX_TAIL_RATIO * (high - low)
        values = values[(values >= low - margin) & (values <= high + margin)]
    decimals = units.count_exact_decimals(values)
    if decimals != 0:
        needed_decimals = np.ceil(np.log10(_MIN_STEPS / (np.ptp(values) or 1)))
        limits = decimals or np.inf, max(needed_decimals, 0), units.get_max_decimals(values)
        decimals = int(min(limits))
    low, high = units.to_raw(np.array([values.min(), values.max()]), np.array(decimals)).tolist()
    # Centered on 0, the range covers a signed 16-bit sensor in any orientation.
    center = 0 if max(-low, high) <= _HALF_RANGE else (low + high) // 2
    radius = _HEADROOM * max(center - low, high - center)
    shift = min((radius // _HALF_RANGE).bit_length(), _MAX_SHIFT)
    return decimals, shift, max((center >> shift) - _HALF_RANGE, units.INT32_MIN >> shift)


def _choose_band_ends(fft_size: int, band_count: int) -> NDArray:
    """Return the exclusive ends of up to `band_count` bands that widen with frequency."""
    bin_count = fft_size // 2 - 1
    numbers = np.arange(1, min(band_count, bin_count) + 1)
    quadratic_ends = np.rint(bin_count * (numbers / len(numbers)) ** 2).astype(np.int64)
    return 1 + np.maximum(quadratic_ends, numbers)
