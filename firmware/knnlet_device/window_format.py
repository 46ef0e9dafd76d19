"""The WINDOW section and the order of a window's features, shared by the board and the host."""

import struct

from .file_format import MAX_DECIMALS, UNIT_BIAS, require, require_range

MIN_LENGTH = 16
MAX_LENGTH = 1024
MAX_CHANNELS = 16
NO_IDLE_CLASS = 0xFFFF  # of a model that reports every window, not events

_HEADER_SIZE = 12
_PARAMS_SIZE = 96

SEGMENT_COUNT = 8
PAIR_BAND_COUNT = 2
LINEAR_FEATURE_COUNT = 1 + SEGMENT_COUNT  # per signal: the sum, then the segments' sums
PAIR_FEATURE_COUNT = 2 * PAIR_BAND_COUNT  # per pair: correlation and rotation in each band
LEVEL_FEATURE_COUNT = 3  # per signal, before its bands: peak, trough and total power
SINE_SCALE = 2048


class WindowLayout:
    """The validated header `fields`, and the sizes that they and `feature_count` imply.

    The signals are the channels, their envelope, and a zero signal if that makes the count even.
    The candidate features are the linear ones, those of the pairs, then from `first_level` the
    logarithmic ones.
    """

    def __init__(self, fields: tuple, feature_count: int) -> None:
        require(fields, "truncated window")
        self.length, self.hop, self.sample_rate_mhz = fields[:3]
        self.channel_count, self.band_count, self.idle_class = fields[3:]
        channel_count = self.channel_count
        require_range("window length", self.length, MIN_LENGTH, MAX_LENGTH)
        require_range("hop", self.hop, 1, self.length)
        require_range("channel_count", channel_count, 1, MAX_CHANNELS)
        self.fft_bits = len(bin(self.length - 1)) - 2
        self.fft_size = 1 << self.fft_bits
        require_range("band_count", self.band_count, 1, self.fft_size // 2 - 1)
        self.signal_count = channel_count + 2 & ~1
        self.pair_count = channel_count if channel_count > 2 else channel_count - 1
        self.first_pair = self.signal_count * LINEAR_FEATURE_COUNT
        self.first_level = self.first_pair + self.pair_count * PAIR_FEATURE_COUNT
        level_count = self.signal_count * (LEVEL_FEATURE_COUNT + self.band_count)
        self.candidate_count = self.first_level + level_count

        # The section's arrays after its header, as {name: (offset, typecode, count)}
        self.arrays: dict[str, tuple[int, str, int]] = {}
        self.section_size = _HEADER_SIZE
        for name, typecode, count in (
            ("bases", "I", channel_count),
            ("band_ends", "H", self.band_count + PAIR_BAND_COUNT),
            ("sines", "H", self.fft_size // 4 + 1),
            ("selection", "H", feature_count),
            ("shifts", "B", channel_count),
            ("units", "B", channel_count),
        ):
            self.arrays[name] = self.section_size, typecode, count
            self.section_size += struct.calcsize(typecode) * count

        # Byte offsets in the board's work area, after its params block. Two rows precede the
        # window's, as the envelope reads back that far.
        self.row_size = 2 * self.signal_count
        self.rows = _PARAMS_SIZE + 2 * self.row_size
        self.taper = self.rows + self.length * self.row_size
        self.spectra = self.taper + 3 * self.fft_size
        self.candidates = self.spectra + 4 * self.fft_size * self.signal_count
        self.work_size = self.candidates + 4 * self.candidate_count

    def read_array(self, section: memoryview, name: str) -> tuple:
        """Return the values of the array `name` in `section`."""
        offset, typecode, count = self.arrays[name]
        return struct.unpack_from("<%d%s" % (count, typecode), section, offset)

    def check_content(self, section: memoryview, class_count: int) -> None:
        """Check that every index and shift stored in `section` is in bounds."""
        if self.idle_class != NO_IDLE_CLASS:
            require_range("idle_class", self.idle_class, 0, class_count - 1)
        for name, minimum, maximum in (
            ("band_ends", 2, self.fft_size // 2),
            ("sines", 0, SINE_SCALE),
            ("selection", 0, self.candidate_count - 1),
            ("shifts", 0, 16),
            ("units", UNIT_BIAS - MAX_DECIMALS, UNIT_BIAS + MAX_DECIMALS),
        ):
            values = self.read_array(section, name)
            require_range(name, min(values), minimum, maximum)
            require_range(name, max(values), minimum, maximum)
