"""The vote among the k neighbors, run when the search finds no absolute majority."""

from array import array

import micropython
from micropython import const

from . import file_format
from .isqrt import isqrt

# Word indices in the params block
K = const(0)
CLASS_COUNT = const(1)
REJECTION_THRESHOLD = const(2)  # codebook.py sets it per sample; -1 rejects any
HAS_REJECTION = const(3)
WEIGHTING = const(4)
WEIGHTS_USE_SQRT = const(5)
_TIES_USE_DISTANCES = const(6)
_TIES_USE_SQRT = const(7)
_SCORES = const(8)  # the byte offsets of three per-class arrays
TOTALS = const(9)
CLASS_SIZES = const(10)
VOTER_COUNT = const(11)  # k, unless vote_weights.py lowers it
WEIGHTS = const(12)  # one per neighbor; 1, unless vote_weights.py sets them

# A neighbor entry: two words, with the class index in the tag's low byte
NEIGHBOR_DISTANCE = const(0)
CLASS_BYTE = const(4)
ENTRY_SIZE = const(8)

_SHARE_TOTAL = const(10000)


def build_params(layout: file_format.Layout, class_sizes: list[int]) -> array:
    """Return the params block of `count_votes`. It is a separate array: learning adds classes."""
    class_count, scores = len(class_sizes), 4 * (WEIGHTS + layout.k)
    params = [
        layout.k,
        class_count,
        layout.rejection_threshold,
        layout.rejection_threshold < file_format.MAX_DISTANCE,
        layout.weights,
        layout.metric == file_format.EUCLIDEAN,  # cosine distance is itself a square
        not layout.flags & file_format.LOWEST_CLASS_WINS_TIES,
        layout.metric != file_format.MANHATTAN,
        scores,
        scores + 4 * class_count,
        scores + 8 * class_count,
        layout.k,
    ]
    return array("I", params + [1] * (layout.k + 2 * class_count) + class_sizes)


@micropython.viper
def count_votes(params: ptr32, neighbor: ptr32) -> int:
    """Return the winning class index.

    `neighbor` points at k sorted entries. Only their classes' scores are updated in `params`.
    """
    first_neighbor = neighbor
    scores = int(params) + params[_SCORES]
    totals = int(params) + params[TOTALS]
    neighbor = ptr32(params[K] * ENTRY_SIZE + int(neighbor))
    while int(neighbor) ^ int(first_neighbor):
        neighbor = ptr32(int(neighbor) - ENTRY_SIZE)
        offset = ptr8(neighbor)[CLASS_BYTE] << 2
        ptr32(offset + scores)[0] = 0
        ptr32(offset + totals)[0] = 0

    # Scores never decrease, so a running maximum finds the winner in one pass.
    end_address = params[VOTER_COUNT] * ENTRY_SIZE + int(neighbor)
    weight_ptr = ptr32(int(params) + 4 * WEIGHTS)
    best_offset = 0
    best_score = -1
    is_tied = 0
    while int(neighbor) ^ end_address:
        offset = ptr8(neighbor)[CLASS_BYTE] << 2
        score = ptr32(offset + scores)[0] + weight_ptr[0]
        ptr32(offset + scores)[0] = score
        if (best_score - score) >> 31:  # score > best_score
            best_offset = offset
            best_score = score
            is_tied = 0
        elif not score ^ best_score:
            is_tied |= offset ^ best_offset
        weight_ptr = ptr32(int(weight_ptr) + 4)
        neighbor = ptr32(int(neighbor) + ENTRY_SIZE)

    if is_tied:
        # Break the tie by the smallest sum of distances, then by the lowest class index.
        while int(neighbor) ^ int(first_neighbor):
            neighbor = ptr32(int(neighbor) - ENTRY_SIZE)
            offset = ptr8(neighbor)[CLASS_BYTE] << 2
            if not ptr32(offset + scores)[0] ^ best_score:
                distance = neighbor[NEIGHBOR_DISTANCE] * params[_TIES_USE_DISTANCES]
                if params[_TIES_USE_SQRT]:
                    distance = int(isqrt(distance >> 1, distance & 1))
                ptr32(offset + totals)[0] = ptr32(offset + totals)[0] + distance
        while int(neighbor) ^ end_address:
            offset = ptr8(neighbor)[CLASS_BYTE] << 2
            if not ptr32(offset + scores)[0] ^ best_score and (
                # A lower index counts as 1 less.
                (offset - best_offset >> 31) + ptr32(offset + totals)[0]
                - ptr32(best_offset + totals)[0] >> 31
            ):  # fmt: skip
                best_offset = offset
            neighbor = ptr32(int(neighbor) + ENTRY_SIZE)
    return best_offset >> 2


def get_shares_view(params: array) -> memoryview:
    """Return the part of `params` in which `compute_shares` stores each class's share."""
    start = params[TOTALS] // 4
    return memoryview(params)[start : start + params[CLASS_COUNT]]


@micropython.viper
def compute_shares(share_ptr: ptr32, neighbor: ptr32) -> int:
    """Replace the totals with the shares of the last vote, and return the largest.

    Call as compute_shares(params, neighbors), after `count_votes` unless the rows have one class.
    """
    scores = ptr32(int(share_ptr) + share_ptr[_SCORES])
    neighbors_end = int(neighbor) + ENTRY_SIZE * share_ptr[K]
    shares_end = int(share_ptr) + share_ptr[CLASS_SIZES]
    shares = ptr32(int(share_ptr) + share_ptr[TOTALS])
    share_ptr = shares
    while int(share_ptr) ^ shares_end:
        share_ptr[0] = 0
        share_ptr = ptr32(int(share_ptr) + 4)
    total = 0  # below 2**30
    while int(neighbor) ^ neighbors_end:
        offset = ptr8(neighbor)[CLASS_BYTE] << 2
        share_ptr = ptr32(int(shares) + offset)
        total -= share_ptr[0]
        share_ptr[0] = ptr32(int(scores) + offset)[0]
        total += share_ptr[0]
        neighbor = ptr32(int(neighbor) + ENTRY_SIZE)
    if total == share_ptr[0]:  # one class has every vote, whatever its stale score is
        share_ptr[0] = _SHARE_TOTAL
        return _SHARE_TOTAL
    max_share = 0
    share_ptr = shares
    while int(share_ptr) ^ shares_end:
        if share_ptr[0]:
            # score * _SHARE_TOTAL // total, bit by bit, as the product can exceed 32 bits.
            share = 0
            remainder = 0
            bit = 1 << 13
            while bit:
                remainder += remainder + (share_ptr[0] if bit & _SHARE_TOTAL else 0)
                share += share
                while not uint(remainder) < uint(total):
                    remainder -= total
                    share += 1
                bit >>= 1
            share_ptr[0] = share
            if (max_share - share) >> 31:
                max_share = share
        share_ptr = ptr32(int(share_ptr) + 4)
    return max_share
