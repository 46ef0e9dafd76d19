"""Load-time passes over a model's rows: index validation, norms and class sizes."""

from array import array

import micropython

from . import file_format
from .memory_map import MemoryMap


def find_max(data: memoryview, stride: int, width: int) -> int:
    """Return the maximum of the unsigned `width`-byte values, `stride` bytes apart, in `data`."""
    return _scan_values(data, 0, len(data), stride, width - 1)


@micropython.viper
def _scan_values(value_ptr: ptr8, maximum: int, size: int, stride: int, is_16_bit: int) -> int:
    end_address = int(value_ptr) + size
    while int(value_ptr) - end_address >> 31:  # value_ptr < end_address
        if maximum - (ptr16(value_ptr)[0] if is_16_bit else value_ptr[0]) >> 31:
            maximum = ptr16(value_ptr)[0] if is_16_bit else value_ptr[0]
        value_ptr = ptr8(int(value_ptr) + stride)
    return maximum


@micropython.viper
def compute_norms(value_ptr: ptr8, norm: int, norms: ptr32, row_format):  # noqa: ANN001, ANN201
    """Store each row's Σ v * (v + 1), the part of its distance that no sample affects.

    Call as compute_norms(rows, 0, norms, (row_count, dimension_count, width, origin)).
    `norm` is a parameter only so that it gets a register.
    """
    row_count = int(row_format[0])
    dimension_count = int(row_format[1])
    width = int(row_format[2])
    origin = int(row_format[3])
    # With v = value + origin, a term is (value + factor) * value + constant.
    factor = 2 * origin + 1
    for row_index in range(row_count):
        norm = (origin + 1) * origin * dimension_count
        end_address = int(value_ptr) + dimension_count * width
        unrolled_end = int(value_ptr) + (dimension_count & -4 if width == 1 else 0)
        while int(value_ptr) ^ unrolled_end:
            norm = (value_ptr[0] + factor) * value_ptr[0] + norm
            norm = (value_ptr[1] + factor) * value_ptr[1] + norm
            norm = (value_ptr[2] + factor) * value_ptr[2] + norm
            norm = (value_ptr[3] + factor) * value_ptr[3] + norm
            value_ptr = ptr8(int(value_ptr) + 4)
        while int(value_ptr) ^ end_address:
            value = ptr16(value_ptr)[0] if width - 1 else value_ptr[0]
            norm = (value + factor) * value + norm
            value_ptr = ptr8(int(value_ptr) + width)
        norms[row_index] = norm - (norm >> 31 << 31)  # modulo 2**31, like the distances


@micropython.viper
def _count_classes(class_ptr: ptr8, size_ptr: ptr32, row_count: int):  # noqa: ANN202
    # validation.check_content has verified that every class index is within the sizes.
    sizes_address = int(size_ptr)
    end_address = int(class_ptr) + row_count
    while int(class_ptr) ^ end_address:
        size_ptr = ptr32((class_ptr[0] << 2) + sizes_address)
        size_ptr[0] += 1
        class_ptr = ptr8(int(class_ptr) + 1)


def prepare_rows(memory: memoryview, memory_map: MemoryMap) -> list[int]:
    """Compute what the file omits: store the row norms in `memory`, and return the class sizes."""
    layout = memory_map.layout
    row_format = layout.row_count, layout.dimension_count, layout.width, layout.origin
    rows = memory[memory_map.get_section_offset(file_format.ROWS) :]
    if memory_map.norms and file_format.NORMS not in layout.sections:
        compute_norms(rows, 0, memory[memory_map.norms :], row_format)
    classes = memory[memory_map.get_section_offset(file_format.CLASSES) :]
    class_sizes = array("I", [0] * layout.class_count)
    _count_classes(classes, class_sizes, layout.row_count)
    return list(class_sizes)
