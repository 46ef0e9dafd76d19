"""Exact nearest-neighbor search with pruning. docs/search.md proves each bound.

Only the low 32 bits of each result are used, so every word size gives the same prediction.
`(a - b) >> 31` tests a < b in half the cycles of a comparison, and `a ^ b` tests a != b.
"""

import struct

import micropython
from micropython import const

from . import file_format
from .memory_map import WORD_MASK, MemoryMap, get_entries_offset, write_params

_NEEDS_VOTE = const(-1)

# Word indices in the params block. Words 0 to 7 hold the sample's packed sketch, and the next nine
# describe the exported rows. A table descriptor is this prefix; the learned rows have their own.
ROW_COUNT = const(8)
_FIRST_RANK = const(9)
_IS_16_BIT = const(10)
_DIMENSION_COUNT = const(11)
_ORIGIN = const(12)
_SKETCH_SIZE = const(13)
_ROWS = const(14)
_NORMS = const(15)  # 0 if the table has none
_CLASSES = const(16)
DESCRIPTOR_SIZE = const(68)

MAJORITY = const(17)
_K = const(18)
_REJECTION_THRESHOLD = const(19)
_IS_MANHATTAN = const(20)
_CLUSTER_COUNT = const(21)
_SKETCH_WORDS = const(22)
_BOUND_SHIFT = const(23)
_TYPICAL_RADIUS = const(24)
_GAIN = const(25)
_SLACK = const(26)
_PRUNING_LIMIT = const(27)
_WORD_MASK = const(28)
_VECTOR = const(29)
_FIRST_PAIR = const(30)  # of entries in the vector, with any padding entry
_COORDINATES = const(31)
_CLUSTERS = const(32)
_VISIT_ORDERS = const(33)
_SKETCHES = const(34)
_NEIGHBORS = const(35)

# A stored sketch is a head and an optional tail. Each is a norm word, then four Horner ratios.
_HEAD_NORM = const(0)
_TAIL_NORM = const(5)
_RANK = const(0)  # half-word index: the row's position in training order
_PACKED_HEAD_SIZE = const(16)  # the sample's head has no norm word
_STORED_HEAD_SIZE = const(20)

# A cluster record is its center's head, then two words and two half-words.
_FIRST_ROW = const(5)
_MEMBER_COUNT = const(6)
_FIRST_PHASE_STEPS = const(14)
_SCORE = const(15)  # scratch, written for each sample
_CLUSTER_SIZE = const(32)
_CLUSTER_SHIFT = const(5)

# Byte indices in a step of a visit order
_CLUSTER_INDEX = const(0)
_SEPARATION = const(1)
_PLANE_DISTANCE = const(2)
_STEP_SIZE = const(3)

# The vector's format; see memory_map.py
_ODD_SUM = const(0)
_SQUARE_SUM = const(1)
_VECTOR_HEADER_SIZE = const(8)
_VALUE = const(0)
_RATIO = const(1)
_SECOND_VALUE = const(2)
_SECOND_RATIO = const(3)
_BLOCK_LENGTH = const(8)
_BLOCK_SIZE = const(64)
_LAST_RATIO = const(15)  # word index in a block; zero only in the sentinel block

# A neighbor entry is two words: the distance, and the tag rank << _CLASS_BITS | class index.
_DISTANCE = const(0)
_TAG = const(1)
_NEXT_DISTANCE = const(2)
_NEXT_TAG = const(3)
_CLASS_BYTE = const(4)
_CLASS_BITS = const(8)
_CLASS_MASK = const(255)
_ENTRY_SIZE = const(8)  # of a vector's entry too

_GAIN_BITS = const(14)
_PLANE_DISTANCE_BIAS = const(128)
_MAX_SCORE = const(65534)  # a center's score is this minus its squared sketch distance
_MAX_SKETCH_NORM = const(154 * 154)  # rows lie within radius 100, and (154 + 100)² < 2**16
_UNBOUNDED_RADIUS = const(1 << 16)

# A row's index follows from its sketch's offset with no division: every sketch size divides this,
# so -offset * (this // size) is index << _INDEX_SHIFT modulo 2**29.
_SIZE_MULTIPLE = const((1 << 24) - 1 << 5)
_INDEX_SHIFT = const(5)


def build_descriptor(
    first_rank: int, width: int, dimension_count: int, origin: int, sketch_size: int
) -> tuple:
    """Return a table descriptor's words before _ROWS. `sketch_size` is 0 without an index."""
    return (0,) * _FIRST_RANK + (first_rank, width - 1, dimension_count, origin, sketch_size)


def build_params(memory: memoryview, memory_map: MemoryMap) -> memoryview:
    """Write the params block of `find_neighbors`. It must be the first block in `memory`."""
    layout, get_offset = memory_map.layout, memory_map.get_section_offset
    if layout.index:
        index_values = layout.index[:2] + layout.index[3:]
        index_offsets = (
            get_offset(file_format.CLUSTERS),
            get_offset(file_format.VISIT_ORDERS),
            get_offset(file_format.SKETCHES),
        )
    else:
        # All rows form one cluster with a one-step visit order, and pruning is disabled.
        index_values = 1, 0, 0, 1, 0, 0, 0
        cluster = memory_map.sole_cluster
        offset = cluster + file_format.CLUSTER_ROWS_OFFSET
        struct.pack_into(file_format.CLUSTER_ROWS_FORMAT, memory, offset, 0, layout.row_count, 1)
        index_offsets = cluster, cluster + _CLUSTER_SIZE, memory_map.file
    sketch_size = layout.sections.get(file_format.SKETCHES, (0, 0))[1] // layout.row_count
    values = build_descriptor(0, layout.width, layout.dimension_count, layout.origin, sketch_size)
    # The block starts at offset 0, so these offsets into `memory` are relative to it too.
    values += get_offset(file_format.ROWS), memory_map.norms, get_offset(file_format.CLASSES)
    majority = layout.k // 2 + 1 if layout.weights == file_format.UNIFORM else layout.k + 1
    values += majority, layout.k, layout.rejection_threshold, layout.metric == file_format.MANHATTAN
    first_pair = get_entries_offset(memory_map.point, layout.dimension_count + 1 & -2)
    offsets = (memory_map.point, first_pair, memory_map.sketch) + index_offsets
    values += index_values + (WORD_MASK,)
    return write_params(memory, memory_map, values, offsets + (memory_map.neighbors,))


def clear_scores(memory: memoryview, memory_map: MemoryMap) -> None:
    """Zero the scores that the search writes into the file's cluster records."""
    index = memory_map.layout.index
    for cluster_index in range(index[0] if index else 0):
        offset = memory_map.get_section_offset(file_format.CLUSTERS) + cluster_index * _CLUSTER_SIZE
        struct.pack_into("<H", memory, offset + 2 * _SCORE, 0)


@micropython.viper
def find_neighbors(data_ptr: ptr32, query_ptr: ptr32) -> int:
    """Fill the neighbor list. Return the predicted class index, or _NEEDS_VOTE.

    Call as find_neighbors(first_table, params), where `first_table` is the learned rows'
    descriptor, or `params` if there are none.

    The two parameters are the only register locals, so they are reused. `data_ptr` iterates over
    stored data and `query_ptr` over the operand that it is compared with. Between such loops,
    `query_ptr` points at the params block. Every index read from the file was validated at load.
    """
    next_table = data_ptr
    params = query_ptr
    base_address = int(query_ptr)
    word_mask = query_ptr[_WORD_MASK]
    mask31 = int(uint(word_mask) >> 1)

    # 1. Pack the sample's sketch, two coordinates per word, into the start of the params block.
    data_ptr = ptr32(query_ptr[_COORDINATES] + base_address)
    end_address = (query_ptr[_SKETCH_WORDS] << 2) + base_address
    head_norm = 0
    sketch_norm = 0
    while int(query_ptr) ^ end_address:
        query_ptr[0] = (data_ptr[0] << 16) + data_ptr[1] + data_ptr[1] & word_mask
        sketch_norm = data_ptr[0] * data_ptr[0] + sketch_norm + data_ptr[1] * data_ptr[1] & mask31
        if (int(query_ptr) - base_address - _PACKED_HEAD_SIZE) >> 31:  # still within the head
            head_norm = sketch_norm
        data_ptr = ptr32(int(data_ptr) + 8)
        query_ptr = ptr32(int(query_ptr) + 4)
    query_ptr = params
    tail_norm = sketch_norm - head_norm << 16
    # Disable pruning for an outlier, whose squared sketch distances could overflow 16 bits.
    pruning_limit = 0 if (_MAX_SKETCH_NORM - sketch_norm) >> 31 else query_ptr[_PRUNING_LIMIT]

    # 2. Score every cluster center. The nearest cluster's class is the candidate class.
    # data_ptr points at a cluster record.
    clusters_address = query_ptr[_CLUSTERS] + base_address
    data_ptr = ptr32(clusters_address)
    end_address = (query_ptr[_CLUSTER_COUNT] << _CLUSTER_SHIFT) + clusters_address
    head_bias = _MAX_SCORE - head_norm << 16  # the constant term of a sketch comparison
    mask16 = 65535
    nearest_cluster = data_ptr
    best_score = -1
    while int(data_ptr) ^ end_address:
        ptr16(data_ptr)[_SCORE] = (
            (((query_ptr[3] * data_ptr[4] + query_ptr[2]) * data_ptr[3]
            + query_ptr[1]) * data_ptr[2] + query_ptr[0]) * data_ptr[1]
            - data_ptr[_HEAD_NORM] + head_bias >> 16 & mask16
        )  # fmt: skip
        if (best_score - ptr16(data_ptr)[_SCORE]) >> 31:  # score > best_score
            best_score = ptr16(data_ptr)[_SCORE]
            nearest_cluster = data_ptr
        data_ptr = ptr32(int(data_ptr) + _CLUSTER_SIZE)
    candidate_class = ptr8(nearest_cluster[_FIRST_ROW] + query_ptr[_CLASSES] + base_address)[0]

    # The nearest cluster's visit order has two phases: that cluster and those of other classes,
    # then the remaining clusters of the candidate class.
    visit_order_size = query_ptr[_CLUSTER_COUNT] * _STEP_SIZE
    step_address = (
        (int(nearest_cluster) - clusters_address >> _CLUSTER_SHIFT) * visit_order_size
        + query_ptr[_VISIT_ORDERS]
        + base_address
    )
    visit_order_end = step_address + visit_order_size
    phase_end = ptr16(nearest_cluster)[_FIRST_PHASE_STEPS] * _STEP_SIZE + step_address
    # The nearest cluster's rows that are left for later; negative until it is visited. With no
    # index this is 0 and no row is deferred, as the single cluster holds every class.
    deferred_count = 0 - query_ptr[_SKETCH_SIZE]

    # The neighbor list is sorted by distance. It is complete at k rows, or once the candidate
    # class has a majority, as no farther row can change the vote. distance_bound is then its last
    # distance, and no row beyond that can enter it.
    last_neighbor = ptr32(query_ptr[_NEIGHBORS] + base_address - _ENTRY_SIZE)
    free_slots = query_ptr[_K]
    votes_needed = query_ptr[MAJORITY]
    distance_bound = mask31
    # A row within distance_bound has a squared sketch distance of at most sketch_bound.
    sketch_bound = 0  # 0 until it is known
    biased_radius = _UNBOUNDED_RADIUS
    radius = query_ptr[_TYPICAL_RADIUS]  # the estimate of sqrt(sketch_bound)
    vector = ptr32(query_ptr[_VECTOR] + base_address)
    first_block = ptr32(int(vector) + _VECTOR_HEADER_SIZE)
    first_pair = ptr32(query_ptr[_FIRST_PAIR] + base_address)
    is_manhattan = query_ptr[_IS_MANHATTAN]
    sketches_address = query_ptr[_SKETCHES] + base_address
    index_mask = mask31 >> 7  # 24 bits
    table = ptr32(0)

    while True:
        if base_address ^ int(table):
            # 3. Load the next table descriptor: the learned rows, if any, then the exported rows.
            data_ptr = next_table
            table = data_ptr
            next_table = params
            is_16_bit = data_ptr[_IS_16_BIT]
            row_size = data_ptr[_DIMENSION_COUNT] << is_16_bit
            is_direct = data_ptr[_NORMS] - 1 >> 31 | is_manhattan
            origin = data_ptr[_ORIGIN]
            # A row is read from before its start, to fill complete pairs or blocks. The extra
            # bytes are in the same buffer, and do not count.
            padding_count = 0 - data_ptr[_DIMENSION_COUNT] & (1 if is_direct else _BLOCK_LENGTH - 1)
            rows_address = data_ptr[_ROWS] + int(data_ptr) - (padding_count << is_16_bit)
            norms_address = data_ptr[_NORMS] + int(data_ptr)
            classes_address = data_ptr[_CLASSES] + int(data_ptr)
            sketch_size = data_ptr[_SKETCH_SIZE]
            stride = sketch_size if sketch_size else 1  # with no sketches, data_ptr is a counter
            stride_inverse = _SIZE_MULTIPLE // stride
            has_tail = (_STORED_HEAD_SIZE - sketch_size) >> 31
            has_sketches = sketch_size >> 2  # not only ranks
            can_prune = has_sketches if sketch_bound else 0
            query_norm = vector[_SQUARE_SUM] - vector[_ODD_SUM] * origin

        first_row = 0
        row_count = table[ROW_COUNT]  # 0 for the exported rows, which are read by cluster
        if not row_count:
            # 4. Find the next cluster that may hold a row within distance_bound.
            # data_ptr points at a step, and query_ptr at that step's cluster record.
            if sketch_bound:
                # One Newton iteration never underestimates the root, so this radius is safe.
                radius = (sketch_bound // radius + radius >> 1) + 1
                biased_radius = radius + _PLANE_DISTANCE_BIAS
            data_ptr = ptr32(step_address)
            while int(data_ptr) ^ phase_end:
                plane_margin = biased_radius - ptr8(data_ptr)[_PLANE_DISTANCE]
                if plane_margin >> 31:
                    break  # steps are sorted by plane distance, so the later ones fail too
                query_ptr = ptr32(
                    (ptr8(data_ptr)[_CLUSTER_INDEX] << _CLUSTER_SHIFT) + clusters_address
                )
                # A row of this cluster is within the radius only if the sample's offset from the
                # bisecting plane, (best_score - score) / (2 * separation), is within the margin.
                if not (
                    (plane_margin * ptr8(data_ptr)[_SEPARATION] << 1) + ptr16(query_ptr)[_SCORE]
                    - best_score
                ) >> 31:  # fmt: skip
                    row_count = query_ptr[_MEMBER_COUNT]
                    break
                data_ptr = ptr32(int(data_ptr) + _STEP_SIZE)
            step_address = int(data_ptr)

            # Early exit: the candidate class has a majority within the rejection threshold, and
            # every unvisited row that could enter the list is of that class.
            if not (row_count | votes_needed) and (distance_bound <= params[_REJECTION_THRESHOLD]):
                return candidate_class
            if (0 - deferred_count) >> 31:  # deferred_count > 0
                # The nearest cluster's first rows were not decisive; the rest may lower the bound.
                first_row = nearest_cluster[_FIRST_ROW] + params[MAJORITY]
                row_count = deferred_count
                deferred_count = 0
            elif row_count:
                step_address += _STEP_SIZE
                first_row = query_ptr[_FIRST_ROW]
                if deferred_count:  # the nearest cluster: scan only enough rows for a majority
                    deferred_count = 0
                    if (params[MAJORITY] - row_count) >> 31:
                        deferred_count = row_count - params[MAJORITY]
                        row_count = params[MAJORITY]
            elif phase_end ^ visit_order_end:  # start the second phase
                step_address = phase_end
                phase_end = visit_order_end
            else:
                data_ptr = ptr32(params[_NEIGHBORS] + base_address)
                if params[MAJORITY] == 1 and data_ptr[_DISTANCE] <= params[_REJECTION_THRESHOLD]:
                    return data_ptr[_TAG] & _CLASS_MASK  # k = 1 needs no vote
                return _NEEDS_VOTE if params[MAJORITY] - params[_K] ^ 2 else 0  # see explanation.py
        data_ptr = ptr32(first_row * stride + sketches_address)
        end_address = row_count * stride + int(data_ptr)

        while True:
            # 5. Skip the rows whose sketch, at data_ptr, is beyond sketch_bound. The high half of
            # sketch_margin is that bound minus the squared sketch distance. An overflow can only
            # keep an extra row, which is safe.
            query_ptr = params
            if can_prune:
                while int(data_ptr) ^ end_address and (
                    (sketch_margin := (((query_ptr[3] * data_ptr[4] + query_ptr[2]) * data_ptr[3]
                    + query_ptr[1]) * data_ptr[2] + query_ptr[0]) * data_ptr[1]
                    - data_ptr[_HEAD_NORM] + head_bias) >> 31 & 1
                    or (has_tail
                    and (((query_ptr[7] * data_ptr[9] + query_ptr[6]) * data_ptr[8]
                    + query_ptr[5]) * data_ptr[7] + query_ptr[4]) * data_ptr[6]
                    - data_ptr[_TAIL_NORM] - tail_norm + sketch_margin >> 31 & 1)
                ):  # fmt: skip
                    data_ptr = ptr32(int(data_ptr) + stride)
            if not int(data_ptr) ^ end_address:
                break

            # 6. Compute the exact distance. data_ptr iterates over the row's values, and query_ptr
            # over the sample's vector, whose sentinel block ends each loop.
            sketch_ptr = data_ptr
            row_index = (
                (sketches_address - int(data_ptr)) * stride_inverse >> _INDEX_SHIFT & index_mask
            )  # fmt: skip
            data_ptr = ptr32(row_index * row_size + rows_address)
            if is_direct:
                # `distance` starts below 0 by the bound, so that its sign ends the loop early.
                distance = -1 - distance_bound
                query_ptr = first_pair
                while distance >> 31 & query_ptr[_SECOND_RATIO]:
                    if is_16_bit:
                        delta_0 = ptr16(data_ptr)[0] + origin - query_ptr[_VALUE]
                        delta_1 = ptr16(data_ptr)[1] + origin - query_ptr[_SECOND_VALUE]
                        data_ptr = ptr32(int(data_ptr) + 4)
                    else:
                        delta_0 = ptr8(data_ptr)[0] + origin - query_ptr[_VALUE]
                        delta_1 = ptr8(data_ptr)[1] + origin - query_ptr[_SECOND_VALUE]
                        data_ptr = ptr32(int(data_ptr) + 2)
                    if not query_ptr[_RATIO]:  # padding
                        delta_0 = 0
                    if is_manhattan:
                        distance = (
                            (delta_0 >> 31 | 1) * delta_0 + distance + (delta_1 >> 31 | 1) * delta_1
                        )
                    else:
                        distance = delta_0 * delta_0 + distance + delta_1 * delta_1
                    query_ptr = ptr32(int(query_ptr) + 2 * _ENTRY_SIZE)
                distance = distance + 1 + distance_bound
            else:
                # The two norms minus a dot product, by Horner's rule over the ratios in the odd
                # words; see encoder.py. The true distance is below 2**31, so overflows cancel.
                query_ptr = first_block
                distance = 0
                # fmt: off
                if is_16_bit:
                    while query_ptr[_LAST_RATIO]:
                        distance = ((((((((ptr16(data_ptr)[0] + distance) * query_ptr[1]
                          + ptr16(data_ptr)[1]) * query_ptr[3] + ptr16(data_ptr)[2]) * query_ptr[5]
                          + ptr16(data_ptr)[3]) * query_ptr[7] + ptr16(data_ptr)[4]) * query_ptr[9]
                          + ptr16(data_ptr)[5]) * query_ptr[11]
                          + ptr16(data_ptr)[6]) * query_ptr[13]
                          + ptr16(data_ptr)[7]) * query_ptr[15]
                        data_ptr = ptr32(int(data_ptr) + 2 * _BLOCK_LENGTH)
                        query_ptr = ptr32(int(query_ptr) + _BLOCK_SIZE)
                else:
                    while query_ptr[_LAST_RATIO]:
                        distance = ((((((((ptr8(data_ptr)[0] + distance) * query_ptr[1]
                          + ptr8(data_ptr)[1]) * query_ptr[3] + ptr8(data_ptr)[2]) * query_ptr[5]
                          + ptr8(data_ptr)[3]) * query_ptr[7] + ptr8(data_ptr)[4]) * query_ptr[9]
                          + ptr8(data_ptr)[5]) * query_ptr[11]
                          + ptr8(data_ptr)[6]) * query_ptr[13]
                          + ptr8(data_ptr)[7]) * query_ptr[15]
                        data_ptr = ptr32(int(data_ptr) + _BLOCK_LENGTH)
                        query_ptr = ptr32(int(query_ptr) + _BLOCK_SIZE)
                # fmt: on
                distance = (
                    ptr32((row_index << 2) + norms_address)[0] + query_norm - distance & mask31
                )

            if not (distance_bound - distance) >> 31:  # distance <= distance_bound
                # 7. Insert the row in (distance, rank) order; the zero sentinel before the list
                # ends the loop. query_ptr points at the list's new last entry.
                class_index = ptr8(row_index + classes_address)[0]
                tag = (
                    ptr16(sketch_ptr)[_RANK] if sketch_size else table[_FIRST_RANK] + row_index
                ) << _CLASS_BITS | class_index
                data_ptr = last_neighbor
                query_ptr = ptr32(int(data_ptr) + _ENTRY_SIZE)
                while ((tag - data_ptr[_TAG] >> 31) + distance - data_ptr[_DISTANCE]) >> 31:
                    data_ptr[_NEXT_DISTANCE] = data_ptr[_DISTANCE]
                    data_ptr[_NEXT_TAG] = data_ptr[_TAG]
                    data_ptr = ptr32(int(data_ptr) - _ENTRY_SIZE)
                data_ptr[_NEXT_DISTANCE] = distance
                data_ptr[_NEXT_TAG] = tag
                free_slots -= 1
                if not class_index ^ candidate_class:
                    votes_needed -= 1

                # 8. Truncate the list to k rows, or to the row that completes the majority.
                while True:
                    if ptr8(query_ptr)[_CLASS_BYTE] ^ candidate_class:
                        if not (votes_needed - 1 | free_slots) >> 31:  # no majority; within k
                            break
                    else:
                        if not (votes_needed | free_slots) >> 31:  # no surplus vote; within k
                            break
                        votes_needed += 1
                    query_ptr = ptr32(int(query_ptr) - _ENTRY_SIZE)
                    free_slots += 1
                last_neighbor = query_ptr
                if not free_slots * votes_needed:  # the list is complete
                    distance_bound = query_ptr[_DISTANCE]
                    # Below pruning_limit, the exporter guarantees that sketch_bound fits 15 bits.
                    if (query_ptr[_DISTANCE] - pruning_limit) >> 31:
                        query_ptr = params
                        sketch_bound = (distance_bound >> query_ptr[_BOUND_SHIFT]) + 1
                        if is_manhattan:
                            sketch_bound *= sketch_bound
                        sketch_bound = (
                            sketch_bound * query_ptr[_GAIN] >> _GAIN_BITS
                        ) + query_ptr[_SLACK]  # fmt: skip
                        head_bias = sketch_bound - head_norm << 16
                        can_prune = has_sketches
            data_ptr = ptr32(int(sketch_ptr) + stride)
