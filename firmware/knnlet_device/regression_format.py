"""The sections of a regression model, shared by the board and the host. See docs/format.md.

Such a model's LABELS name its targets, and all of its rows are in class 0. A raw output is
`base + trend + gain * mean`, where `mean` is the weighted mean of the neighbors' values.
"""

import struct

from . import file_format
from .file_format import require, require_range

MAX_TARGETS = 32
MAX_POWER = 4
MAX_GAIN = 1024
SOFTNESS_BITS = 8
VALUE_BITS = (
    20  # of a row's value; the 16-bit codes of exported rows cover the center of this range
)
CODE_ZERO = (1 << VALUE_BITS - 1) - (1 << 15)  # the value of code 0

# The TARGETS section: this header, a record per target, then (rows, targets) codes by rank
HEADER_FORMAT = "<BBH"  # power, trend_shift, softness
HEADER_SIZE = 4
RECORD_FORMAT = "<iHh"  # base, gain, decimals
RECORD_SIZE = 8
TREND_WIDTH = 2  # bytes per weight


def build_schema(layout: file_format.Layout) -> "dict[int, tuple]":
    """Return the entries that a regression model adds to `Layout`'s schema."""
    count = layout.class_count
    return {
        file_format.TARGETS: (True, HEADER_SIZE + count * (RECORD_SIZE + 2 * layout.row_count)),
        file_format.TREND: (None, count * (4 + TREND_WIDTH * layout.feature_count)),
    }


def read_section(layout: file_format.Layout, content: memoryview) -> tuple:
    """Return the validated header fields, the target records and the packed codes."""
    require_range("target count", layout.class_count, 1, MAX_TARGETS)
    # Distance weights in the file's header make the search return all k neighbors.
    require(
        layout.weights == file_format.DISTANCE
        and layout.rejection_threshold == file_format.MAX_DISTANCE
        and file_format.CODEBOOK not in layout.sections
        and file_format.ANOMALY not in layout.sections
        and file_format.WINDOW not in layout.sections,
        "regression header",
    )
    section = layout.get_section(content, file_format.TARGETS)
    header = power, trend_shift, softness = struct.unpack_from(HEADER_FORMAT, section)
    require_range("weight power", power, 0, MAX_POWER)
    require_range("trend shift", trend_shift, 0, 30)
    require_range("softness", softness, 0, 1 << SOFTNESS_BITS)
    codes_offset = HEADER_SIZE + RECORD_SIZE * layout.class_count
    offsets = range(HEADER_SIZE, codes_offset, RECORD_SIZE)
    records = [struct.unpack_from(RECORD_FORMAT, section, offset) for offset in offsets]
    for _, gain, decimals in records:
        require_range("target gain", gain, 1, MAX_GAIN)
        require_range("target decimals", abs(decimals), 0, file_format.MAX_DECIMALS)
    return header, records, section[codes_offset:]


def format_value(raw: int, decimals: int) -> str:
    """Return `raw` / 10**`decimals` as exact decimal text with no trailing zeros."""
    if decimals <= 0:
        return str(raw * 10**-decimals)
    digits = str(abs(raw))
    digits = "0" * (decimals + 1 - len(digits)) + digits
    text = digits[:-decimals] + "." + digits[-decimals:]
    return "-" * (raw < 0) + text.rstrip("0").rstrip(".")
