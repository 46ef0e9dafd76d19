"""An upper bound on the time of a board's `predict`, for a search that prunes nothing.

The costs are cycles on the emulated Pico, rounded up. `board_predict worst` checks the bound.
"""

import math

from knnlet.model.model import Model
from knnlet.model.serialization import read_layout
from knnlet_device import file_format
from knnlet_device.memory_map import count_padding, plan_memory

_CYCLES_PER_US = 125
_CALL = 20_000  # the functions of every step, with the vote's
_FEATURE = 900  # converting and scaling one float
_DIMENSION = 1000  # normalizing and rescaling one value of a transform
_MATRIX_ROW = 150
_PRODUCT_TERM = 13
_DIRECT_TERM = 65  # of a distance without norms, or of a penalty
_CLUSTER = 700  # scoring and entering it
_ROW = 700  # testing its sketch, and inserting it into the neighbor list
_LIST_ENTRY = 45  # moving one neighbor during an insertion
_NEIGHBOR = 3000  # its weight and its tie-break, each with a square root
_TARGET = 500  # one neighbor's part in one regression output


def compute_max_predict_us(model: Model) -> int:
    """Return the bound in µs on a Pico, for raw readings or floats. Window features are extra."""
    layout = read_layout(model.to_bytes())
    feature_count, dimension_count, k = layout.feature_count, layout.dimension_count, layout.k

    def count_product_cycles(term_count: int) -> int:
        return _PRODUCT_TERM * (term_count + count_padding(term_count))

    cycles = _CALL + _FEATURE * feature_count + _NEIGHBOR * k
    if file_format.RESCALERS in layout.sections:
        cycles += _DIMENSION * dimension_count
    if layout.projection_width:
        cycles += dimension_count * (_MATRIX_ROW + count_product_cycles(feature_count))
    if layout.index:
        cycles += 2 * layout.index[1] * (_MATRIX_ROW + count_product_cycles(dimension_count))
        cycles += _CLUSTER * layout.index[0]
    distance_cycles = count_product_cycles(dimension_count)
    if not plan_memory(layout).norms:
        distance_cycles = max(distance_cycles, _DIRECT_TERM * dimension_count)
    cycles += model.n_rows * (_ROW + distance_cycles + _LIST_ENTRY * k)
    if layout.codebook:
        cycles += 2 * _DIRECT_TERM * feature_count * (layout.codebook[1] + 1)
        cycles += _DIRECT_TERM * layout.learned_value_count * model.n_learned
    if layout.anomaly:
        cycles += _DIRECT_TERM * dimension_count * (k + 2)
    if file_format.TARGETS in layout.sections:
        target_cycles = _TARGET * (k + 1) + _MATRIX_ROW + count_product_cycles(feature_count)
        cycles += layout.class_count * target_cycles
    return math.ceil(cycles / _CYCLES_PER_US)
