"""Offsets within a model's single memory block: params blocks, work buffers, then the file.

A params block is an array of 32-bit words from which a viper function reads its parameters;
passing them as arguments would cost more than the computation. It addresses buffers by byte
offsets relative to its own start.

A vector is a header of two words, Σ(2 * value + 1) and Σ value², then (value, ratio) entries in
blocks of BLOCK_LENGTH. Zero entries pad the start of the first block, and an all-zero sentinel
block ends the loops over them. encoder.py explains the ratios.
"""

import struct

from . import file_format

WORD_MASK = 0xFFFFFFFF
SIGN_BIT = 0x80000000

BLOCK_LENGTH = 8  # entries per iteration of an unrolled dot product
VECTOR_HEADER_SIZE = 8
ENTRY_SIZE = 8  # bytes in a vector's (value, ratio), or a neighbor's (distance, tag)

_PARAMS_SIZE = 196  # for sketching and the search
_SCALE_PARAMS_SIZE = 60
_TRANSFORM_PARAMS_SIZE = 132  # for projection, normalization and rescaling
_ANOMALY_PARAMS_SIZE = 52
_TREND_PARAMS_SIZE = 48
# Many short rows get no norms, which would be a quarter of their RAM, and use a direct sum.
_MAX_DIRECT_DIMENSIONS = 4  # per byte of a value
_MIN_DIRECT_ROWS = 400
_MAX_EXPANDED_WEIGHTS = 1024  # each takes four bytes; see encoder.py
_OVERREAD_SIZE = 16  # the last sketch is read at the maximum sketch length


def count_padding(count: int) -> int:
    """Return the number of zero entries that pad `count` entries to complete blocks."""
    return -count % BLOCK_LENGTH


def get_entries_offset(vector: int, count: int) -> int:
    """Return the offset of the first of `count` entries in the vector at offset `vector`."""
    return vector + VECTOR_HEADER_SIZE + count_padding(count) * ENTRY_SIZE


class MemoryMap:
    """The byte offset of each buffer. The host reads `size` to report a model's RAM use."""

    layout: file_format.Layout
    size: int
    params_end: int
    scale_params: int  # the last block, as the other scalings refer to its flag
    scaled: int
    expanded_projection: int  # 0 if there is none
    transformed: int
    point: int
    sketch: int
    sole_cluster: int
    neighbors: int
    norms: int  # 0 if there are none
    anomaly: int
    trends: int
    window: int
    file: int

    def get_section_offset(self, kind: int) -> int:
        return self.file + self.layout.get_offset(kind)


def write_params(
    memory: memoryview, memory_map: MemoryMap, values: tuple, offsets: tuple, start: int = 0
) -> memoryview:
    """Write and return the next params block, or the one at `start`.

    It holds `values`, then `offsets` made relative to it.
    """
    if not start:
        start = memory_map.params_end
        memory_map.params_end += 4 * len(values + offsets)
        assert memory_map.params_end <= memory_map.scale_params
    words = list(values)
    for offset in offsets:
        words.append(offset - start)
    struct.pack_into("<%dI" % len(words), memory, start, *words)
    return memory[start:]


def plan_memory(layout: file_format.Layout) -> MemoryMap:
    """Return the offsets of the buffers that the model of `layout` needs."""

    def reserve_bytes(size: int) -> int:
        """Reserve `size` bytes and return their offset."""
        offsets.size += size
        return offsets.size - size

    def reserve_vector(count: int) -> int:
        """Reserve a vector of `count` entries and its sentinel block, and return its offset."""
        return reserve_bytes(get_entries_offset(0, count) + (count + BLOCK_LENGTH) * ENTRY_SIZE)

    offsets = MemoryMap()
    offsets.layout = layout
    has_transform = file_format.RESCALERS in layout.sections
    offsets.size = _PARAMS_SIZE + _TRANSFORM_PARAMS_SIZE * has_transform
    offsets.size += _SCALE_PARAMS_SIZE * (file_format.FRACTION_DIGITS in layout.sections)
    offsets.size += _TREND_PARAMS_SIZE * (file_format.TREND in layout.sections)
    offsets.params_end = 0
    offsets.scale_params = reserve_bytes(_SCALE_PARAMS_SIZE)
    offsets.scaled = reserve_vector(layout.feature_count)
    weight_count = layout.dimension_count * layout.feature_count * bool(layout.projection_width)
    offsets.expanded_projection = 0  # a trend's product needs the scaled vector's ratios
    if 0 < weight_count <= _MAX_EXPANDED_WEIGHTS and file_format.TREND not in layout.sections:
        offsets.expanded_projection = reserve_bytes(4 * (layout.dimension_count + weight_count))
    offsets.transformed = reserve_bytes(4 * layout.dimension_count * has_transform)
    offsets.point = reserve_vector(layout.dimension_count) if has_transform else offsets.scaled
    offsets.sketch = reserve_bytes(8 * layout.index[1] if layout.index else 0)
    # With no index, the search needs one cluster record and a one-step visit order.
    offsets.sole_cluster = reserve_bytes(0 if layout.index else file_format.CLUSTER_SIZE + 4)
    # A zero sentinel precedes the neighbor list, which holds k + 1 entries during an insertion.
    offsets.neighbors = reserve_bytes((layout.k + 2) * ENTRY_SIZE) + ENTRY_SIZE
    is_short_row = layout.dimension_count <= _MAX_DIRECT_DIMENSIONS * layout.width
    is_direct = is_short_row and layout.row_count >= _MIN_DIRECT_ROWS
    has_norms = not is_direct and layout.metric != file_format.MANHATTAN
    has_stored_norms = file_format.NORMS in layout.sections
    needs_norms = has_norms and not has_stored_norms
    offsets.norms = reserve_bytes(4 * layout.row_count) if needs_norms else 0
    if layout.anomaly:  # its params, a sum per dimension, and each rank's 16-bit position
        word_count = layout.dimension_count + (layout.row_count + 1) // 2 * bool(layout.index)
        offsets.anomaly = reserve_bytes(_ANOMALY_PARAMS_SIZE + 4 * word_count)
    if file_format.TARGETS in layout.sections:
        offsets.trends = reserve_bytes(4 * layout.class_count)
    offsets.window = reserve_bytes(layout.window.work_size if layout.window else 0)
    offsets.file = reserve_bytes(layout.exported_size + _OVERREAD_SIZE)
    if has_stored_norms:
        offsets.norms = offsets.get_section_offset(file_format.NORMS)
    return offsets
