"""The stages from int32 readings to a point and its sketch: scalings and matrix products.

One call runs a linked list of stages, as each viper call would cost a Pico 4 to 6 µs.

Viper has no register for an accumulator beside a product, but a chain of operations on one value
stays in a register. Dot products therefore use Horner's rule, with w = 2 * value + 1:

    x0*w0 + x1*w1 + x2*w2 = ((x0 * r0 + x1) * r1 + x2) * r2,  r = w0/w1, w1/w2, w2

An odd number has an inverse modulo 2**32, so the ratios are integers and the result is exact.

The ratios take over a third of a scaling's time. So a small projection is expanded at load into
the ratios of its weights, and its input vector gets none.
"""

import micropython
from micropython import const

from .expansion import expand_matrix
from .file_format import FRACTION_DIGITS, PROJECTION, RESCALERS, SCALER_SIZE
from .memory_map import (
    SIGN_BIT,
    WORD_MASK,
    MemoryMap,
    count_padding,
    get_entries_offset,
    write_params,
)

# Word indices in any stage's params block. A stage is identified by the block's offset in memory.
_NEXT_STAGE = const(1)  # 0 in the last stage
_WEIGHT_WIDTH = const(2)  # 0 in a scaling, and 4 in an expanded projection
_WORD_MASK = const(3)
_SIGN_BIT = const(4)
_VECTOR = const(9)  # a scaling's output, or a product's input

# In a scaling's block
SATURATED = const(0)  # only in the block of the inputs' scaling
_INPUT_SIZE = const(5)
_SCALER_STRIDE = const(6)  # 0 if all columns share one scaler
_FLAG_MASK = const(7)  # 0 clears the flag, and 1 keeps what an earlier scaling has set
_NEEDS_RATIOS = const(8)
_FLAG = const(10)
_SCALERS = const(11)
_ENTRY_BEFORE_FIRST = const(12)
_DIGITS = const(13)  # 0 unless the inputs are fixed-point readings
_DIGIT_STRIDE = const(14)

# In a product's block
_OUTPUT_SIZE = const(0)
_PADDING_SIZE = const(5)
_ZERO_POINT = const(6)  # weights are stored unsigned, with this added
_SHIFT = const(7)
_BLOCKS_SIZE = const(8)
_BIASES = const(10)  # the weights follow them
_OUTPUT = const(11)

# A scaler record: three word indices, then two half-word indices
_LOW = const(0)
_SPAN = const(1)
_GAIN = const(2)
_INPUT_SHIFT = const(6)
_OFFSET = const(7)
_GAIN_BITS = const(16)
_MIN_READING = const(-0x3FFFFFFF)  # below every scaler's range; `//` overflows near -2**31

# The vector's format; see memory_map.py
_ODD_SUM = const(0)
_SQUARE_SUM = const(1)
_VECTOR_HEADER_SIZE = const(8)
_ENTRY_SIZE = const(8)
_RATIO = const(1)
_NEXT_VALUE = const(2)
_BLOCK_LENGTH = const(8)
_BLOCK_SIZE = const(64)
_LAST_RATIO = const(15)  # word index in a block; zero only in the sentinel block


def build_scaling(
    memory: memoryview,
    memory_map: MemoryMap,
    kind: int,
    count: int,
    vector: int,
    next_stage: int,
    has_fractions: bool = False,
) -> int:
    """Write and return the stage that applies the scalers in section `kind` to `count` inputs.

    `vector` is the offset of the output vector in `memory`. With `has_fractions`, the inputs are
    fixed-point readings.
    """
    layout, is_rescaling = memory_map.layout, kind == RESCALERS
    start = 0 if has_fractions or is_rescaling else memory_map.scale_params
    stage = start or memory_map.params_end
    stride = SCALER_SIZE * (layout.get_length(kind) > SCALER_SIZE)
    needs_ratios = is_rescaling or not memory_map.expanded_projection
    values = 0, next_stage, 0, WORD_MASK, SIGN_BIT, 4 * count, stride, is_rescaling, needs_ratios
    offsets = (
        vector, memory_map.scale_params, memory_map.get_section_offset(kind),
        get_entries_offset(vector, count) - _ENTRY_SIZE,
        memory_map.get_section_offset(FRACTION_DIGITS) if has_fractions else stage,
        stage + (has_fractions and layout.get_length(FRACTION_DIGITS) > 1),
    )  # fmt: skip
    write_params(memory, memory_map, values, offsets, start)
    return stage


def build_product(
    memory: memoryview,
    memory_map: MemoryMap,
    kind: int,
    shape: tuple[int, int],
    width: int,
    shift: int,
    vector: int,
    output: int,
    next_stage: int = 0,
) -> int:
    """Write and return the stage that multiplies a vector by the matrix in section `kind`.

    `shape` is (outputs, inputs) and `width` is bytes per weight. `vector` and `output` are the
    offsets in `memory` of the input vector and of the int32 results.
    """
    output_count, input_count = shape
    biases, zero_point = memory_map.get_section_offset(kind), 1 << 8 * width - 1
    if kind == PROJECTION and memory_map.expanded_projection:
        expand_matrix(memory[biases:], memory[memory_map.expanded_projection :], shape, width)
        biases, zero_point, width = memory_map.expanded_projection, 2 * zero_point + 1, 4
    stage, padding = memory_map.params_end, count_padding(input_count)
    values = (
        4 * output_count, next_stage, width, WORD_MASK, SIGN_BIT,
        padding * width, zero_point, shift, (padding + input_count) * _ENTRY_SIZE,
    )  # fmt: skip
    write_params(memory, memory_map, values, (vector, biases, output))
    return stage


@micropython.viper
def run_stages(data_ptr: ptr32, operand: int, input_ptr: ptr32):  # noqa: ANN201
    """Run a stage and those that follow it. Call as run_stages(memory, stage, inputs).

    A scaling reads `inputs`, or the output of the preceding product. The first two parameters are
    the only register locals, so they are reused. An expression that starts from one of them
    avoids a spill to the stack.
    """
    base_address = int(data_ptr)
    while operand:
        data_ptr = ptr32(operand + base_address)
        params = data_ptr
        word_mask = data_ptr[_WORD_MASK]
        vector = ptr32(data_ptr[_VECTOR] + int(data_ptr))

        if not data_ptr[_WEIGHT_WIDTH]:
            # Scale the inputs into the vector, and set the SATURATED flag if one is clamped.
            # data_ptr points at a scaler, and operand is a value.
            flag_ptr = ptr32(data_ptr[_FLAG] + int(data_ptr))
            flag_ptr[0] = flag_ptr[0] & data_ptr[_FLAG_MASK]
            needs_ratios = data_ptr[_NEEDS_RATIOS]
            scaler_stride = data_ptr[_SCALER_STRIDE]
            steps = 0
            if digit_address := data_ptr[_DIGITS]:
                digit_address += int(data_ptr)
            operand = int(input_ptr)
            end_address = operand + data_ptr[_INPUT_SIZE]
            # This lags by one entry, as an entry's ratio depends on the next value. The first ratio
            # that is stored is 0, and goes to padding or to the header, which is written last.
            entry_ptr = ptr32(data_ptr[_ENTRY_BEFORE_FIRST] + int(data_ptr))
            data_ptr = ptr32(data_ptr[_SCALERS] + int(data_ptr))
            odd_value = 0
            value_sum = 0
            square_sum = 0
            while operand ^ end_address:
                operand = ptr32(operand)[0]
                if digit_address:
                    # Split a fixed-point reading into a raw one and the steps of its fraction.
                    steps = 0
                    if digit_count := ptr8(digit_address)[0]:
                        divisor = (1000 if digit_count & 1 else 100) if digit_count & 2 else 10
                        fraction = (operand ^ params[_SIGN_BIT]) - params[_SIGN_BIT]
                        if fraction < _MIN_READING:
                            fraction = _MIN_READING
                        operand = fraction // divisor
                        if (fraction := fraction - operand * divisor) and (
                            uint(operand - data_ptr[_LOW] & word_mask) < uint(data_ptr[_SPAN])
                        ):
                            gain = int(uint(data_ptr[_GAIN]) >> 12)  # in sixteenths of a step
                            steps = fraction * gain // divisor + 8 >> 4
                            if (gain >> 4) - steps >> 31:  # never beyond the next raw reading
                                steps = gain >> 4
                    digit_address += params[_DIGIT_STRIDE]
                # One unsigned comparison tests both limits: an input below _LOW wraps around.
                operand = operand - data_ptr[_LOW] & word_mask
                if uint(operand) > uint(data_ptr[_SPAN]):
                    flag_ptr[0] = 1
                    biased_low = data_ptr[_LOW] ^ params[_SIGN_BIT]
                    if uint(operand + biased_low & word_mask) < uint(biased_low):
                        operand = 0
                    else:
                        operand = data_ptr[_SPAN]
                # Up to the span, the exporter's shift and gain keep the product within 32 bits.
                operand = int(
                    (uint(operand) >> ptr16(data_ptr)[_INPUT_SHIFT]) * data_ptr[_GAIN] >> _GAIN_BITS
                ) + ptr16(data_ptr)[_OFFSET] + steps  # fmt: skip
                entry_ptr[_NEXT_VALUE] = operand
                value_sum = operand + value_sum
                if needs_ratios:
                    square_sum = operand * operand + square_sum
                    previous_odd = odd_value
                    # Invert odd_value modulo 2**32: Newton iterations double the 5 correct bits.
                    operand = (odd_value := operand * 2 + 1) * 3 ^ 2
                    operand = (2 - operand * odd_value) * operand
                    operand = (2 - operand * odd_value) * operand
                    entry_ptr[_RATIO] = (
                        (2 - operand * odd_value) * operand * previous_odd & word_mask
                    )  # fmt: skip
                entry_ptr = ptr32(int(entry_ptr) + _ENTRY_SIZE)
                data_ptr = ptr32(int(data_ptr) + scaler_stride)
                operand = int(input_ptr) + 4
                input_ptr = ptr32(operand)
            entry_ptr[_RATIO] = odd_value
            data_ptr = vector
            data_ptr[_ODD_SUM] = value_sum * 2 + (params[_INPUT_SIZE] >> 2)
            data_ptr[_SQUARE_SUM] = square_sum & word_mask
        else:
            # Compute each output as (bias + Σ weight * (2 * value + 1)) >> shift.
            # data_ptr points at weights, and operand is the address of a block of the vector.
            sign_bit = data_ptr[_SIGN_BIT]
            shift = data_ptr[_SHIFT]
            is_wide = data_ptr[_WEIGHT_WIDTH] - 1
            is_expanded = data_ptr[_WEIGHT_WIDTH] >> 2
            padding_size = data_ptr[_PADDING_SIZE]
            constant_term = sign_bit - (vector[_ODD_SUM] >> is_expanded) * data_ptr[_ZERO_POINT]
            first_block = int(vector) + _VECTOR_HEADER_SIZE
            blocks_end = first_block + data_ptr[_BLOCKS_SIZE]
            input_ptr = ptr32(data_ptr[_OUTPUT] + int(data_ptr))
            output_distance = data_ptr[_OUTPUT] - data_ptr[_BIASES]
            operand = data_ptr[_BIASES] + int(data_ptr)
            end_address = operand + data_ptr[_OUTPUT_SIZE]
            data_ptr = ptr32(end_address)
            while operand ^ end_address:
                bias_address = operand
                # A row is read from before its start, to fill its blocks. Those bytes are
                # multiplied by 0. The odd words of a block are the ratios.
                data_ptr = ptr32(int(data_ptr) - padding_size)
                operand = first_block
                total = 0
                # fmt: off
                if not is_wide:
                    while ptr32(operand)[_LAST_RATIO]:
                        total = ((((((((ptr8(data_ptr)[0] + total) * ptr32(operand)[1]
                            + ptr8(data_ptr)[1]) * ptr32(operand)[3]
                            + ptr8(data_ptr)[2]) * ptr32(operand)[5]
                            + ptr8(data_ptr)[3]) * ptr32(operand)[7]
                            + ptr8(data_ptr)[4]) * ptr32(operand)[9]
                            + ptr8(data_ptr)[5]) * ptr32(operand)[11]
                            + ptr8(data_ptr)[6]) * ptr32(operand)[13]
                            + ptr8(data_ptr)[7]) * ptr32(operand)[15]
                        data_ptr = ptr32(int(data_ptr) + _BLOCK_LENGTH)
                        operand += _BLOCK_SIZE
                elif is_expanded:  # the even words are the values
                    while operand ^ blocks_end:
                        total = ((((((((ptr32(operand)[0] + total) * data_ptr[0]
                            + ptr32(operand)[2]) * data_ptr[1] + ptr32(operand)[4]) * data_ptr[2]
                            + ptr32(operand)[6]) * data_ptr[3] + ptr32(operand)[8]) * data_ptr[4]
                            + ptr32(operand)[10]) * data_ptr[5] + ptr32(operand)[12]) * data_ptr[6]
                            + ptr32(operand)[14]) * data_ptr[7]
                        data_ptr = ptr32(int(data_ptr) + 4 * _BLOCK_LENGTH)
                        operand += _BLOCK_SIZE
                else:
                    while ptr32(operand)[_LAST_RATIO]:
                        total = ((((((((ptr16(data_ptr)[0] + total) * ptr32(operand)[1]
                            + ptr16(data_ptr)[1]) * ptr32(operand)[3]
                            + ptr16(data_ptr)[2]) * ptr32(operand)[5]
                            + ptr16(data_ptr)[3]) * ptr32(operand)[7]
                            + ptr16(data_ptr)[4]) * ptr32(operand)[9]
                            + ptr16(data_ptr)[5]) * ptr32(operand)[11]
                            + ptr16(data_ptr)[6]) * ptr32(operand)[13]
                            + ptr16(data_ptr)[7]) * ptr32(operand)[15]
                        data_ptr = ptr32(int(data_ptr) + 2 * _BLOCK_LENGTH)
                        operand += _BLOCK_SIZE
                # fmt: on
                # sign_bit, added and subtracted, sign-extends the low 32 bits for any word size.
                # The exporter bounds the true sum to int32, so intermediate overflows cancel.
                operand = ptr32(bias_address)[0]
                operand = (operand + total + constant_term & word_mask) - sign_bit >> shift
                ptr32(bias_address + output_distance)[0] = operand
                operand = bias_address + 4
        operand = params[_NEXT_STAGE]
