"""An anomaly model's score: the distance to the nearest row, plus that to the k rows' centroid."""

import struct

import micropython
from micropython import const

from . import anomaly_format, file_format, search
from .isqrt import isqrt
from .memory_map import MemoryMap, get_entries_offset
from .pipeline import Pipeline, replace_search

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Word indices in the params block. Offsets are into the model's memory block.
_SCORE = const(0)
_THRESHOLD = const(1)
_EXPORTED_GAIN = const(2)
_K = const(3)
_RECIPROCAL = const(4)  # of k
_DIMENSION_COUNT = const(5)
_ROW_COUNT = const(6)
_IS_16_BIT = const(7)
_ORIGIN = const(8)
_ROWS = const(9)
_POSITIONS = const(10)  # each rank's position among the stored rows; 0 with no index
_NEIGHBORS = const(11)
_ENTRIES = const(12)
_SUMS = const(13)  # per dimension, over the neighbors; zero between samples

_DISTANCE = const(0)
_TAG = const(1)
_CLASS_BITS = const(8)
_ENTRY_SIZE = const(8)  # of a neighbor, and of a vector's value
_RECIPROCAL_BITS = const(15)
_GAIN_BITS = const(8)
_FIXED_THRESHOLD_OFFSET = const(4)  # in the section


class Detector:
    """Makes a pipeline's `predict` return 0 for a normal sample and 1 for an anomaly."""

    def __init__(
        self, memory: memoryview, memory_map: MemoryMap, pipeline: "Pipeline", labels: list[str]
    ) -> None:
        labels.append(anomaly_format.ANOMALY_LABEL)
        layout, get_offset = memory_map.layout, memory_map.get_section_offset
        self._params = params = memory[memory_map.anomaly :]
        self._section = memory[get_offset(file_format.ANOMALY) :]
        positions = 0
        if layout.index:
            positions = memory_map.anomaly + 4 * (_SUMS + layout.dimension_count)
            sketches = layout.get_section(memory[memory_map.file :], file_format.SKETCHES)
            _invert_ranks(sketches, memory[positions:], len(sketches) // layout.row_count)
        words = (
            layout.k, (1 << _RECIPROCAL_BITS) // layout.k, layout.dimension_count,
            layout.row_count, layout.width - 1, layout.origin, get_offset(file_format.ROWS),
            positions, memory_map.neighbors,
            get_entries_offset(memory_map.point, layout.dimension_count),
        )  # fmt: skip
        struct.pack_into("<10I", params, 4 * _K, *words)
        self.set_calibration(layout.anomaly[0], 1 << _GAIN_BITS)
        self._context = [search.find_neighbors, _score_sample, params, memory, memory]
        replace_search(pipeline, _bind_search(self._context))

    def get_score(self) -> int:
        return _read_word(self._params, _SCORE)

    def set_score(self, score: int) -> None:
        struct.pack_into("<I", self._params, 4 * _SCORE, score)

    def get_threshold(self) -> int:
        return _read_word(self._params, _THRESHOLD)

    def fix_threshold(self, threshold: "int | None") -> None:
        """Store `threshold` in the file's section. None returns to the calibrated one."""
        field = anomaly_format.encode_threshold(threshold)
        struct.pack_into("<I", self._section, _FIXED_THRESHOLD_OFFSET, field)
        self.set_calibration(*self.calibration)

    def set_calibration(self, threshold: int, exported_gain: int) -> None:
        """Use `threshold` unless one is fixed. See `anomaly_format.calibrate_threshold`."""
        self.calibration = threshold, exported_gain
        field = struct.unpack_from("<I", self._section, _FIXED_THRESHOLD_OFFSET)[0]
        threshold = field - 1 if field else threshold
        struct.pack_into("<II", self._params, 4 * _THRESHOLD, threshold, exported_gain)

    def set_learned_points(self, points: memoryview) -> None:
        self._context[-1] = points


def _bind_search(context: list) -> "Any":
    @micropython.viper
    def search_and_score(first_table, search_params):  # noqa: ANN001, ANN202
        find_neighbors, score_sample, params, memory, learned_points = context
        find_neighbors(first_table, search_params)
        return score_sample(learned_points, params, memory)

    return search_and_score


@micropython.viper
def _read_word(params: ptr32, index: int) -> int:
    return params[index]


@micropython.viper
def _invert_ranks(sketches, positions: ptr16, sketch_size: int):  # noqa: ANN001, ANN202
    # Layout.check_content has verified that every rank is below the row count.
    address = int(ptr8(sketches))
    for position in range(int(len(sketches)) // sketch_size):
        ptr16(int(positions) + 2 * ptr16(address)[0])[0] = position
        address += sketch_size


@micropython.viper
def _score_sample(value_ptr: ptr8, sum_ptr: ptr32, memory: ptr8) -> int:
    """Store the score of the neighbor list. Return whether it exceeds the threshold.

    Call as _score_sample(learned_points, params, memory); the first two are the register locals.
    """
    learned_address = int(value_ptr)
    params = sum_ptr
    base_address = int(memory)
    k = params[_K]
    dimension_count = params[_DIMENSION_COUNT]
    sums_address = int(params) + 4 * _SUMS
    end_address = sums_address + 4 * dimension_count
    nearest = ptr32(base_address + params[_NEIGHBORS])
    origin_sum = 0
    for index in range(k):
        row = ptr32(int(nearest) + _ENTRY_SIZE * index)[_TAG] >> _CLASS_BITS
        is_16_bit = 1
        address = learned_address
        if row < params[_ROW_COUNT]:
            if params[_POSITIONS]:
                row = ptr16(base_address + params[_POSITIONS] + row + row)[0]
            is_16_bit = params[_IS_16_BIT]
            address = base_address + params[_ROWS]
            origin_sum += params[_ORIGIN]
        else:
            row -= params[_ROW_COUNT]
        value_ptr = ptr8(address + (row * dimension_count << is_16_bit))
        sum_ptr = ptr32(sums_address)
        while int(sum_ptr) ^ end_address:
            sum_ptr[0] = (ptr16(value_ptr)[0] if is_16_bit else value_ptr[0]) + sum_ptr[0]
            value_ptr = ptr8(int(value_ptr) + is_16_bit + 1)
            sum_ptr = ptr32(int(sum_ptr) + 4)

    # A difference is below k << 15, as a squared distance is below 2**30.
    reciprocal = params[_RECIPROCAL]
    square_sum = 0
    value_ptr = ptr8(base_address + params[_ENTRIES])
    sum_ptr = ptr32(sums_address)
    while int(sum_ptr) ^ end_address:
        difference = sum_ptr[0] + origin_sum - ptr32(value_ptr)[0] * k
        difference = ((difference >> 31 | 1) * difference * reciprocal >> _RECIPROCAL_BITS - 1) + 1
        difference >>= 1  # rounded to the nearest step
        square_sum = difference * difference + square_sum
        sum_ptr[0] = 0
        value_ptr = ptr8(int(value_ptr) + _ENTRY_SIZE)
        sum_ptr = ptr32(int(sum_ptr) + 4)

    distance = nearest[_DISTANCE]
    score = int(isqrt(distance >> 1, distance & 1)) + int(isqrt(square_sum >> 1, square_sum & 1))
    if nearest[_TAG] >> _CLASS_BITS < params[_ROW_COUNT]:
        score = score * params[_EXPORTED_GAIN] >> _GAIN_BITS
    params[_SCORE] = score
    return params[_THRESHOLD] - score >> 31 & 1
