"""What `predict` does not return: the shares of the vote, and the k nearest rows."""

import micropython
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The queries of `bind_query`. Bit 0 means that it needs the vote, and bit 1 that it has a sample.
DISTANCE = const(0)
CONFIDENCE = const(1)
NEIGHBORS = const(2)
SHARES = const(3)

NO_SAMPLE = const(1)  # a byte of the word encoder.SATURATED, so each prediction clears it for free

# Word indices in the search's params block, and in a neighbor entry; see search.py
_MAJORITY = const(17)
_K = const(18)
_DISTANCE = const(0)
_TAG = const(1)
_ENTRY_SIZE = const(8)
_CLASS_BITS = const(8)
_MAX_SMALL_INT = const((1 << 30) - 1)  # a larger int allocates


def bind_query(context: list, query_object: int) -> "Any":
    """Return a function of a sample that answers a query.

    It is a closure over one list, as each name lookup would cost 1 to 2 µs.
    """

    @micropython.viper
    def explain(sample):  # noqa: ANN001, ANN202
        """Answer the query, searching again if the last search may have ended at a majority."""
        (
            predict, find_neighbors, count_votes, search_params, flags, neighbors,
            first_table, vote_params, shares, compute_shares, distances, ranks,
        ) = context  # fmt: skip
        query = int(query_object)
        params = ptr32(search_params)
        k = params[_K]
        majority = params[_MAJORITY]
        exits_early = majority - 1 - k >> 31
        if exits_early:  # the shares are known once one class has all k rows; k + 2 skips the vote
            params[_MAJORITY] = k if query & 1 else k + 2
        try:
            if query & 2:
                predict(sample)
            elif ptr8(flags)[NO_SAMPLE]:
                raise ValueError("there is no last sample. Call predict first.")
            elif exits_early and int(find_neighbors(first_table, search_params)) >> 31:
                count_votes(vote_params, neighbors)
        finally:
            params[_MAJORITY] = majority
        if query & 1:
            confidence = compute_shares(vote_params, neighbors)
            return list(shares) if query & 2 else confidence
        neighbor = ptr32(neighbors)
        if not query:
            # Viper converts a word to an object only for a call.
            return abs(_MAX_SMALL_INT if neighbor[_DISTANCE] >> 30 else neighbor[_DISTANCE])
        for index in range(k):
            distances[index] = neighbor[_DISTANCE]
            ranks[index] = neighbor[_TAG] >> _CLASS_BITS
            neighbor = ptr32(int(neighbor) + _ENTRY_SIZE)
        return distances.copy(), ranks.copy()

    return explain
