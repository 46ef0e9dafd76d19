"""The vote of a model with distance weights, balanced weights or a rejection threshold."""

import micropython
from micropython import const

from . import vote
from .file_format import BALANCED, DISTANCE
from .isqrt import isqrt
from .vote import CLASS_BYTE, ENTRY_SIZE, NEIGHBOR_DISTANCE

_WEIGHT_BITS = const(15)  # the nearest neighbor's weight is 1 << _WEIGHT_BITS
_BALANCE_BITS = const(24)  # a count is at most 63, so the shifted count is below 2**30


@micropython.viper
def count_weighted_votes(vote_params, neighbors) -> int:  # noqa: ANN001
    """As `vote.count_votes`, but return the class count if the sample is rejected as unknown.

    Entries beyond the rejection threshold get no vote, unless all are: they then set the scores.
    """
    params = ptr32(vote_params)
    neighbor = ptr32(neighbors)
    min_distance = neighbor[NEIGHBOR_DISTANCE]
    counts = ptr32(int(params) + params[vote.TOTALS])
    voter_count = params[vote.K]
    # If a majority cut the list short, its last valid entry is beyond the threshold, so the stale
    # entries after it get no vote.
    for index in range(voter_count):
        counts[ptr8(neighbor)[CLASS_BYTE]] = 0
        excess = params[vote.REJECTION_THRESHOLD] - neighbor[NEIGHBOR_DISTANCE]
        if excess >> 31 & params[vote.HAS_REJECTION] and index < voter_count:  # for any word size
            voter_count = index
        neighbor = ptr32(int(neighbor) + ENTRY_SIZE)
    params[vote.VOTER_COUNT] = voter_count if voter_count else params[vote.K]

    neighbor = ptr32(neighbors)
    weight_ptr = ptr32(int(params) + 4 * vote.WEIGHTS)
    end_address = int(neighbor) + ENTRY_SIZE * params[vote.VOTER_COUNT]
    while int(neighbor) ^ end_address:
        if params[vote.WEIGHTING] == DISTANCE:
            # The weight is min_distance / distance, so an exact match gives other rows weight 0.
            weight = 1 << _WEIGHT_BITS
            distance = neighbor[NEIGHBOR_DISTANCE]
            if (min_distance - distance) >> 31:  # distance > min_distance
                # Normalize distance to 31 bits. min_distance is smaller, so it cannot overflow.
                shift = 0
                while not distance << shift >> 27:
                    shift += 4
                while not distance << shift >> 30:
                    shift += 1
                weight = (min_distance << shift) // (distance << shift >> _WEIGHT_BITS)
                if params[vote.WEIGHTS_USE_SQRT]:
                    weight = int(isqrt(weight << _WEIGHT_BITS - 1, 0))
            weight_ptr[0] = weight
        elif params[vote.WEIGHTING] == BALANCED:
            # A class's weights sum to its count divided by its size, with a single rounding.
            class_index = ptr8(neighbor)[CLASS_BYTE]
            size = ptr32(int(params) + params[vote.CLASS_SIZES])[class_index]
            count = counts[class_index]
            counts[class_index] = count + 1
            weight_ptr[0] = (count + 1 << _BALANCE_BITS) // size - (count << _BALANCE_BITS) // size
        weight_ptr = ptr32(int(weight_ptr) + 4)
        neighbor = ptr32(int(neighbor) + ENTRY_SIZE)
    best_class = int(vote.count_votes(vote_params, neighbors))
    return best_class if voter_count else params[vote.CLASS_COUNT]
