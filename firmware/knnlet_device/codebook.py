"""The search of a projected model that rejects or has learned: adds what the projection hides.

Each row's projected distance gets a penalty that grows with its squared distance before the
projection. For the exported rows, that distance is estimated from the codebook's centers.
An input value is at most 767, so 1,024 squared differences and a bias stay below 2**30.
"""

import struct
from array import array

import micropython
from micropython import const

from . import file_format, search
from .memory_map import WORD_MASK, MemoryMap, get_entries_offset

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .pipeline import Pipeline

# Word indices in the params block. Offsets are into the model's memory block.
_FEATURE_COUNT = const(0)
_DIMENSION_COUNT = const(1)
_K = const(2)
_IS_MANHATTAN = const(3)
_REJECTION_THRESHOLD = const(4)
_WORD_MASK = const(5)
_GAIN = const(6)
_SHIFT = const(7)
_MAX_INPUT_DISTANCE = const(8)  # keeps a penalty below 2**30
_CENTER_COUNT = const(9)
_CODE_BITS = const(10)
_COLUMN_STRIDE = const(11)  # 0 if all features share one record
_COLUMNS = const(12)
_BIASES = const(13)
_CODES = const(14)
_SCALED = const(15)
_POINT = const(16)
_NEIGHBORS = const(17)
_PENALTY_THRESHOLD = const(18)
_PENALTY = const(19)  # output: the exported rows' penalty

# Word indices in the learned table's descriptor and the vote's params; see search.py and vote.py
_ROW_COUNT = const(8)
_FIRST_RANK = const(9)
_ROWS = const(14)
_CLASSES = const(16)
_VOTE_THRESHOLD = const(2)

# A vector's entry is (value, ratio). Once the sample is projected, the scaled vector's ratios are
# unused, so they hold the input values.
_VALUE = const(0)
_INPUT = const(1)
_ENTRY_SIZE = const(8)  # of a neighbor's (distance, tag) too
_DISTANCE = const(0)
_TAG = const(1)
_NEXT_DISTANCE = const(2)
_NEXT_TAG = const(3)
_CLASS_BITS = const(8)

_COLUMN_GAIN = const(0)  # half-word indices in a column record
_COLUMN_OFFSET = const(1)
_INPUT_ORIGIN = const(256)
_MAX_INPUT = const(767)
_BIAS_ZERO = const(1 << 28)
_MAX_PENALTY = const((1 << 30) - 1)
_NEEDS_VOTE = const(-1)


def bind_search(
    pipeline: "Pipeline", memory: memoryview, memory_map: MemoryMap
) -> "tuple[Callable[[memoryview, memoryview], int], memoryview]":
    """Return a replacement for `search.find_neighbors`, and the entries of the input values."""
    layout = memory_map.layout
    gain, center_count, column_count, code_bits, shift, penalty_threshold = layout.codebook
    columns = memory_map.get_section_offset(file_format.CODEBOOK) + struct.calcsize(
        file_format.CODEBOOK_HEADER_FORMAT
    )
    biases = columns + 4 * column_count
    scaled = get_entries_offset(memory_map.scaled, layout.feature_count)
    params = array("I", (
        layout.feature_count, layout.dimension_count, layout.k,
        layout.metric == file_format.MANHATTAN, layout.rejection_threshold, WORD_MASK,
        gain, shift, _MAX_PENALTY // gain, center_count, code_bits, 4 * (column_count > 1),
        columns, biases, biases + 4 * center_count, scaled,
        get_entries_offset(memory_map.point, layout.dimension_count), memory_map.neighbors,
        min(penalty_threshold, layout.rejection_threshold), 0,
    ))  # fmt: skip
    pipeline.search_params[4 * search.MAJORITY] = layout.k + 1  # penalties can undo a majority

    def find_neighbors(first_table: memoryview, search_params: memoryview) -> int:
        search.find_neighbors(search_params, search_params)
        _estimate_penalty(params, memory)
        _merge_learned_rows(params, memory, first_table, pipeline.vote_params)
        return _NEEDS_VOTE

    return find_neighbors, memory[scaled + 4 * _INPUT :]


@micropython.viper
def _estimate_penalty(params: ptr32, memory: ptr8):  # noqa: ANN202
    """Store the sample's input values, and the exported rows' penalty."""
    first_entry = ptr32(int(memory) + params[_SCALED])
    end_address = int(first_entry) + _ENTRY_SIZE * params[_FEATURE_COUNT]
    column = ptr16(int(memory) + params[_COLUMNS])
    entry = first_entry
    while int(entry) ^ end_address:
        value = int(uint(entry[_VALUE] * column[_COLUMN_GAIN]) >> 16)
        value += _INPUT_ORIGIN - column[_COLUMN_OFFSET]
        entry[_INPUT] = 0 if value < 0 else _MAX_INPUT if value > _MAX_INPUT else value
        column = ptr16(int(column) + params[_COLUMN_STRIDE])
        entry = ptr32(int(entry) + _ENTRY_SIZE)

    biases = ptr32(int(memory) + params[_BIASES])
    codes = ptr8(int(memory) + params[_CODES])
    code_bits = params[_CODE_BITS]
    code_mask = (1 << code_bits) - 1
    code_step = 255 // code_mask
    min_distance = params[_MAX_INPUT_DISTANCE]
    for center_index in range(params[_CENTER_COUNT]):
        distance = (biases[center_index] & 2 * _BIAS_ZERO - 1) - _BIAS_ZERO
        entry = first_entry
        bit_index = 0
        while int(entry) ^ end_address and (distance - min_distance) >> 31:  # can still be nearest
            value = (codes[bit_index >> 3] >> (bit_index & 7) & code_mask) * code_step
            value += _INPUT_ORIGIN - entry[_INPUT]
            distance += value * value
            bit_index += code_bits
            entry = ptr32(int(entry) + _ENTRY_SIZE)
        if distance < min_distance:
            min_distance = distance
        codes = ptr8(int(codes) + (params[_FEATURE_COUNT] * code_bits + 7 >> 3))
    params[_PENALTY] = min_distance * params[_GAIN] >> params[_SHIFT] if min_distance > 0 else 0


@micropython.viper
def _merge_learned_rows(params: ptr32, memory: ptr8, table: ptr32, vote_params: ptr32):  # noqa: ANN202
    """Insert the rows of `table` into the neighbor list, and set the vote's threshold.

    A learned row is its point, then its input values. A distance plus a penalty is below 2**32,
    so the sums are compared as unsigned.
    """
    first_neighbor = ptr32(int(memory) + params[_NEIGHBORS])
    list_end = int(first_neighbor) + _ENTRY_SIZE * params[_K]
    min_penalty = params[_PENALTY]
    entry = first_neighbor
    while int(entry) ^ list_end:
        entry[_DISTANCE] = entry[_DISTANCE] + min_penalty
        entry = ptr32(int(entry) + _ENTRY_SIZE)

    values = ptr16(int(table) + table[_ROWS])
    classes = ptr8(int(table) + table[_CLASSES])
    for row_index in range(table[_ROW_COUNT]):  # 0 in the exported rows' descriptor
        distance = 0
        entry = ptr32(int(memory) + params[_POINT])
        end_address = int(entry) + _ENTRY_SIZE * params[_DIMENSION_COUNT]
        while int(entry) ^ end_address:
            difference = values[0] - entry[_VALUE]
            distance += difference * (difference >> 31 | 1 if params[_IS_MANHATTAN] else difference)
            values = ptr16(int(values) + 2)
            entry = ptr32(int(entry) + _ENTRY_SIZE)
        penalty = 0
        entry = ptr32(int(memory) + params[_SCALED])
        end_address = int(entry) + _ENTRY_SIZE * params[_FEATURE_COUNT]
        while int(entry) ^ end_address:
            difference = values[0] - entry[_INPUT]
            penalty += difference * difference
            values = ptr16(int(values) + 2)
            entry = ptr32(int(entry) + _ENTRY_SIZE)
        if penalty > params[_MAX_INPUT_DISTANCE]:
            penalty = params[_MAX_INPUT_DISTANCE]
        penalty = penalty * params[_GAIN] >> params[_SHIFT]
        if penalty < min_penalty:
            min_penalty = penalty
        distance += penalty
        # The list has a spare entry at its end, and a zero sentinel before its start.
        entry = ptr32(list_end - _ENTRY_SIZE)
        while uint(distance) < uint(entry[_DISTANCE]):
            entry[_NEXT_DISTANCE] = entry[_DISTANCE]
            entry[_NEXT_TAG] = entry[_TAG]
            entry = ptr32(int(entry) - _ENTRY_SIZE)
        entry[_NEXT_DISTANCE] = distance
        entry[_NEXT_TAG] = table[_FIRST_RANK] + row_index << _CLASS_BITS | classes[row_index]

    # Leave the smallest penalty out of the distances, so that it does not flatten a weighted vote.
    max_distance = int(uint(params[_WORD_MASK]) >> 1)
    entry = first_neighbor
    while int(entry) ^ list_end:
        distance = entry[_DISTANCE] - min_penalty
        entry[_DISTANCE] = max_distance if distance >> 31 else distance
        entry = ptr32(int(entry) + _ENTRY_SIZE)
    vote_params[_VOTE_THRESHOLD] = (
        -1
        if min_penalty > params[_PENALTY_THRESHOLD]
        else params[_REJECTION_THRESHOLD] - min_penalty
    )
