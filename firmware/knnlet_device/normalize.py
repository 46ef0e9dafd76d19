"""Normalization to length 2**15, so that a Euclidean search ranks rows by cosine distance."""

import micropython
from micropython import const

from .encoder import run_stages
from .file_format import COSINE_ZERO
from .isqrt import isqrt
from .memory_map import ENTRY_SIZE, SIGN_BIT, MemoryMap, get_entries_offset, write_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Word indices in the params block
_DIMENSION_COUNT = const(0)
_STRIDE = const(1)
_ZERO_POINT = const(2)
_SIGN_BIT = const(3)
_INPUT = const(4)
_OUTPUT = const(5)

_MAGNITUDE_BITS = const(15)
_SQUARE_SHIFT = const(10)  # 1,024 squares below 2**30, each shifted by this, sum to under 2**30
_MIN_SQUARE_SUM = const(1 << 28)  # gives the square root 15 significant bits


def bind_normalize(memory: memoryview, memory_map: MemoryMap, next_stage: int) -> "Any":
    """Return a function that normalizes the scaled or projected sample, and runs `next_stage`."""
    count = memory_map.layout.dimension_count
    if memory_map.layout.projection_width:
        input_offset, stride, zero_point = memory_map.transformed, 4, 0
    else:
        input_offset = get_entries_offset(memory_map.scaled, count)
        stride, zero_point = ENTRY_SIZE, COSINE_ZERO
    values = count, stride, zero_point, SIGN_BIT
    # These buffers are Any, as type checkers reject a memoryview for a viper pointer.
    params: Any = write_params(memory, memory_map, values, (input_offset, memory_map.transformed))
    output: Any = memory[memory_map.transformed :]
    block: Any = memory

    def normalize() -> None:  # a call would allocate if this captured over five variables
        _normalize_vector(params)
        run_stages(block, next_stage, output)

    return normalize


@micropython.viper
def _normalize_vector(params: ptr32):  # noqa: ANN202
    """Write the input vector, scaled to length 2**15, as int32 values. A zero vector stays zero.

    `(word ^ sign_bit) - sign_bit` sign-extends a 32-bit load, for any word size.
    """
    value = 0
    dimension_count = params[_DIMENSION_COUNT]
    sign_bit = params[_SIGN_BIT]
    output = ptr32(int(params) + params[_OUTPUT])
    input_address = int(params) + params[_INPUT]
    magnitude_bits = 0
    for column in range(dimension_count):
        value = (ptr32(input_address)[0] ^ sign_bit) - sign_bit - params[_ZERO_POINT]
        output[column] = value
        magnitude_bits |= value if value > 0 else 0 - value
        input_address += params[_STRIDE]

    # Shift the largest magnitude to 15 bits, so that a short vector keeps its direction.
    left_shift = _MAGNITUDE_BITS
    right_shift = 0
    while magnitude_bits:
        magnitude_bits >>= 1
        if left_shift:
            left_shift -= 1
        else:
            right_shift += 1
    square_sum = 0
    for column in range(dimension_count):
        value = (output[column] ^ sign_bit) - sign_bit
        magnitude = (value if value > 0 else 0 - value) << left_shift >> right_shift
        output[column] = magnitude if value > 0 else 0 - magnitude
        square_sum += magnitude * magnitude >> _SQUARE_SHIFT
    if not square_sum:
        return

    # square_sum is at least 2**18, so left_shift ends at 15 or less and no dividend overflows.
    left_shift = _MAGNITUDE_BITS - _SQUARE_SHIFT // 2
    while square_sum < _MIN_SQUARE_SUM:
        square_sum <<= 2
        left_shift += 1
    norm = int(isqrt(square_sum >> 1, square_sum & 1))
    for column in range(dimension_count):
        value = (output[column] ^ sign_bit) - sign_bit
        output[column] = (
            (value << left_shift) // norm if value > 0 else 0 - (0 - value << left_shift) // norm
        )
