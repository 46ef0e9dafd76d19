"""Expansion of a small projection's weights into Horner ratios, at load; see encoder.py."""

import struct

import micropython

from .memory_map import WORD_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def expand_matrix(source: "Any", target: "Any", shape: tuple[int, int], width: int) -> None:
    """Copy a matrix section, with each stored weight u replaced by a ratio of the odd 2 * u + 1.

    A product then gives Σ value * (2 * u + 1), and the new biases restore the same outputs.
    """
    output_count, input_count = shape
    zero_point = 1 << 8 * width - 1
    for row in range(output_count):
        weights = source[4 * output_count + width * input_count * row :]
        ratios = target[4 * (output_count + input_count * row) :]
        bias = struct.unpack_from("<i", source, 4 * row)[0] + (2 * zero_point + 1) * (
            input_count >> 1
        )
        bias += _compute_ratios(weights, ratios, input_count, width) - zero_point * input_count
        struct.pack_into("<I", target, 4 * row, bias & WORD_MASK)


@micropython.viper
def _compute_ratios(weight_ptr: ptr8, ratio_ptr: ptr32, count: int, width: int) -> int:
    """Store the ratios of `count` unsigned weights of `width` bytes, and return their sum."""
    word_mask = 0xFFFF
    word_mask |= word_mask << 16
    weight_sum = 0
    for index in range(count):
        weight = ptr16(weight_ptr)[0] if width - 1 else weight_ptr[0]
        weight_sum += weight
        odd_weight = weight * 2 + 1
        inverse = odd_weight  # modulo 2**3; each Newton iteration doubles the correct bits
        for _ in range(4):
            inverse = (2 - inverse * odd_weight) * inverse & word_mask
        if index:
            ratio_ptr[0] = ratio_ptr[0] * inverse & word_mask
            ratio_ptr = ptr32(int(ratio_ptr) + 4)
        ratio_ptr[0] = odd_weight
        weight_ptr = ptr8(int(weight_ptr) + width)
    return weight_sum
