"""A window model's front end, which turns a stream's readings into features."""

import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.model import units
from knnlet.model.inputs import validate_matrix
from knnlet.model.window_features import MAX_SIGNAL, compute_candidates
from knnlet_device import window_format
from knnlet_device.file_format import UNIT_BIAS, WINDOW_HEADER_FORMAT, require
from knnlet_device.window_format import NO_IDLE_CLASS, WindowLayout

_VALUES_PER_BATCH = 1 << 16  # keeps the FFT's temporary arrays in the CPU cache
_VALUES_PER_PART = 1 << 22
_SIGN_BIT = 1 << 31


@dataclass(frozen=True, eq=False)
class Window:
    """The shape of a window, the scaling of its channels, and the features that a model uses."""

    length: int  # readings
    hop: int  # readings from one window to the next
    sample_rate: float | None  # in Hz
    channel_names: tuple[str, ...]
    decimals: NDArray  # (channels,) a raw reading is the value times 10**decimals
    shifts: NDArray  # (channels,) a signal is (raw >> shift) - low, clamped to 16 bits
    lows: NDArray  # (channels,)
    band_ends: NDArray  # exclusive FFT bin numbers: of each band, then of each pair band
    sines: NDArray
    selection: NDArray  # (features,) candidate indices
    idle_class: int | None = None  # if set, the model reports events, and this class is none

    @classmethod
    def from_bytes(
        cls, section: memoryview, layout: WindowLayout, channel_names: tuple[str, ...]
    ) -> Window:
        """Return the window in the validated `section`."""
        arrays = {name: np.array(layout.read_array(section, name)) for name in layout.arrays}
        for ends in np.split(arrays["band_ends"], [layout.band_count]):
            require((np.diff(ends) > 0).all(), "band order")
        require((np.diff(arrays["sines"]) >= 0).all(), "sine table")
        return cls(
            length=layout.length,
            hop=layout.hop,
            sample_rate=layout.sample_rate_mhz / 1000 or None,
            channel_names=channel_names,
            decimals=arrays["units"] - UNIT_BIAS,
            shifts=arrays["shifts"],
            lows=arrays["bases"] - (_SIGN_BIT >> arrays["shifts"]),
            band_ends=arrays["band_ends"],
            sines=arrays["sines"],
            selection=arrays["selection"],
            idle_class=None if layout.idle_class == NO_IDLE_CLASS else layout.idle_class,
        )

    def to_bytes(self) -> bytes:
        """Return the WINDOW section."""
        arrays = {
            "bases": self.lows + (_SIGN_BIT >> self.shifts),
            "band_ends": self.band_ends,
            "sines": self.sines,
            "selection": self.selection,
            "shifts": self.shifts,
            "units": self.decimals + UNIT_BIAS,
        }
        return struct.pack(WINDOW_HEADER_FORMAT, *self._get_header_fields()) + b"".join(
            arrays[name].astype(f"<{typecode}").tobytes()
            for name, (_, typecode, _) in self.layout.arrays.items()
        )

    def _get_header_fields(self) -> tuple[int, ...]:
        return (
            self.length,
            self.hop,
            round(1000 * (self.sample_rate or 0)),
            len(self.channel_names),
            len(self.band_ends) - window_format.PAIR_BAND_COUNT,
            NO_IDLE_CLASS if self.idle_class is None else self.idle_class,
        )

    @cached_property
    def layout(self) -> WindowLayout:
        return WindowLayout(self._get_header_fields(), len(self.selection))

    @property
    def raw_range(self) -> NDArray:
        """Each channel's lowest and highest raw reading that is not clamped, (2, channels)."""
        return np.stack([self.lows + 1 << self.shifts, (self.lows + MAX_SIGNAL << self.shifts) - 1])

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the selected features, such as "ax band 3"."""
        channels, layout = self.channel_names, self.layout
        signals = [*channels, "envelope", "zero"][: layout.signal_count]
        segments = [f"segment {index + 1}" for index in range(window_format.SEGMENT_COUNT)]
        bands = [f"band {index + 1}" for index in range(layout.band_count)]
        names = [f"{signal} {kind}" for signal in signals for kind in ("sum", *segments)]
        names += [
            f"{channels[index]}/{channels[(index + 1) % len(channels)]} {kind} {band + 1}"
            for index in range(layout.pair_count)
            for band in range(window_format.PAIR_BAND_COUNT)
            for kind in ("correlation", "rotation")
        ]
        levels = "peak", "trough", "power", *bands
        names += [f"{signal} {kind}" for signal in signals for kind in levels]
        return tuple(names[index] for index in self.selection)

    def slide(self, readings: NDArray, hop: int | None = None) -> NDArray:
        """Return a view of `readings`, (readings, channels), as (windows, length, channels)."""
        if len(readings) < self.length:
            return np.zeros((0, self.length, readings.shape[1]), readings.dtype)
        windows = np.lib.stride_tricks.sliding_window_view(readings, self.length, axis=0)
        return windows[:: hop or self.hop].swapaxes(1, 2)

    def validate_windows(self, X: ArrayLike) -> NDArray:
        """Return `X` as finite numbers, (windows, length, channels), or raise InputError."""
        windows, shape = np.asarray(X), (self.length, len(self.channel_names))
        if windows.shape[1:] != shape:
            raise InputError(
                f"X must be (windows, {shape[0]}, {shape[1]}), but has shape {windows.shape}. "
                "For one window, pass [window]; for a recording, call predict_stream."
            )
        return validate_matrix(windows.reshape(-1, shape[1])).reshape(windows.shape)

    def convert_windows(self, X: ArrayLike) -> tuple[NDArray, NDArray]:
        """As `compute_features`, for windows in the table's units."""
        windows = np.asarray(X)
        results = [  # in parts, as `X` can be a view of far fewer readings
            self.compute_features(units.to_raw(self.validate_windows(part), self.decimals))
            for part in np.array_split(np.atleast_1d(windows), windows.size // _VALUES_PER_PART + 1)
        ]
        features, saturated = map(np.concatenate, zip(*results, strict=True))
        return features, saturated

    def compute_features(self, raw: NDArray) -> tuple[NDArray, NDArray]:
        """Return the int32 features, (windows, features), and whether a reading was clamped.

        `raw` holds raw readings, (windows, length, channels).
        """
        features = np.empty((len(raw), len(self.selection)), np.int32)
        saturated = np.empty(len(raw), bool)
        band_ends, pair_band_ends = np.split(self.band_ends, [self.layout.band_count])
        batch_size = _VALUES_PER_BATCH // (self.length * len(self.channel_names))
        for start in range(0, len(raw), batch_size):
            batch = slice(start, start + batch_size)
            signals = ((raw[batch] >> self.shifts) - self.lows).clip(0, MAX_SIGNAL)
            saturated[batch] = ((signals == 0) | (signals == MAX_SIGNAL)).any(axis=(1, 2))
            candidates = compute_candidates(
                signals.swapaxes(1, 2), band_ends, pair_band_ends, self.sines
            )
            features[batch] = candidates[:, self.selection]
        return features, saturated
