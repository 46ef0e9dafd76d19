"""Parsing and validation of a model file, shared by the board and the host."""

import struct
from array import array
from binascii import crc32

from . import file_format
from .file_format import Layout, get_sketch_size, require, require_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def verify_checksum(file: "Any", size: int) -> None:
    """Report the file as damaged unless its `size` bytes end in the CRC-32 of the rest."""
    file.seek(0)
    checksum = 0
    for _ in range(0, size, 1024):
        checksum = crc32(file.read(1024), checksum)
    require(checksum == 0x2144DF1C, "wrong checksum")  # the residue of data plus its CRC-32


def read_layout(
    file: "Any",
    size: int,
    upgrade_message: str = (
        "the model needs newer firmware (%s). Upgrade knnlet, then run `knnlet flash`."
    ),
) -> Layout:
    """Parse and validate the header and the section lengths of the `size` bytes of `file`.

    `upgrade_message` is the error for an intact file that uses an unknown required feature.
    """

    def require_supported(is_supported: bool, name: str, value: int) -> None:
        if not is_supported:
            verify_checksum(file, size)  # a flipped bit must not pass for a new feature
            raise ValueError(upgrade_message % ("unsupported %s %d" % (name, value)))

    layout = Layout()
    header = file.read(file_format.HEADER_SIZE)
    if header[:4] != file_format.MAGIC:
        raise ValueError("this is not a knnlet model. Create one with `knnlet export`.")
    require(len(header) == file_format.HEADER_SIZE, "truncated header")
    fields = struct.unpack(file_format.HEADER_FORMAT, header)
    require_supported(fields[1] <= file_format.MAX_VERSION, "format version", fields[1])
    require_range("format version", fields[1], 1, file_format.MAX_VERSION)
    layout.feature_count, layout.dimension_count, layout.origin, layout.row_count = fields[2:6]
    layout.rejection_threshold, layout.class_count, layout.k, layout.metric = fields[6:10]
    layout.weights, layout.width, layout.projection_width, layout.flags = fields[10:]

    # Unknown features are reported first, as they can change which values are valid.
    require_supported(not layout.flags & ~file_format.KNOWN_FLAGS, "flags", layout.flags)
    require_supported(layout.metric < len(file_format.METRICS), "metric", layout.metric)
    require_supported(layout.weights < len(file_format.WEIGHTS), "weights", layout.weights)
    layout.sections = _scan_sections(file, size)
    layout.index = _read_fields(layout, file, file_format.INDEX, file_format.INDEX_HEADER_FORMAT)
    layout.codebook = _read_fields(
        layout, file, file_format.CODEBOOK, file_format.CODEBOOK_HEADER_FORMAT
    )
    layout.anomaly = _read_fields(layout, file, file_format.ANOMALY, file_format.ANOMALY_FORMAT)
    layout.window = None
    layout.name_count = layout.feature_count  # a window model names its channels instead
    if file_format.WINDOW in layout.sections:
        from .window_format import WindowLayout

        header_fields = _read_fields(
            layout, file, file_format.WINDOW, file_format.WINDOW_HEADER_FORMAT
        )
        layout.window = WindowLayout(header_fields, layout.feature_count)
        layout.name_count = layout.window.channel_count
    # A learned row is stored as its point, then its input values if there is a codebook.
    layout.learned_value_count = layout.dimension_count + layout.feature_count * bool(
        layout.codebook
    )
    schema = _build_schema(layout)
    if file_format.TARGETS in layout.sections:
        from .regression_format import build_schema

        schema.update(build_schema(layout))
    for kind in layout.sections:
        require_supported(kind in schema or kind >= file_format.MIN_OPTIONAL_KIND, "section", kind)

    _check_header(layout)
    _check_sections(layout, schema)
    layout.exported_size = size - file_format.CHECKSUM_SIZE
    if file_format.LEARNED in layout.sections:
        layout.exported_size = layout.get_offset(file_format.LEARNED) - 4
        require(
            layout.sections[file_format.LEARNED] == max(layout.sections.values()), "section order"
        )
    return layout


def _read_fields(layout: Layout, file: "Any", kind: int, fields_format: str) -> tuple[int, ...]:
    """Return the fields that start section `kind`, or () if it is absent or too short."""
    offset, length = layout.sections.get(kind, (0, 0))
    size = struct.calcsize(fields_format)
    file.seek(offset)
    return struct.unpack(fields_format, file.read(size)) if length >= size else ()


def _build_schema(layout: Layout) -> "dict[int, tuple]":
    """Return {kind: (is_present, *valid_lengths)} for every known section kind.

    An `is_present` of None accepts a file with or without the section. With no lengths, any
    length is valid. A section of column entries may hold one that all columns share.
    """
    feature_count, dimension_count = layout.feature_count, layout.dimension_count
    has_projection, has_index = layout.projection_width > 0, file_format.INDEX in layout.sections
    has_rescalers = has_projection or layout.metric == file_format.COSINE
    cluster_count, word_count = layout.index[:2] or (0, 0)
    projection_size = dimension_count * (4 + feature_count * layout.projection_width)
    center_count, column_count, code_bits = layout.codebook[1:4] or (0, 0, 0)
    center_size = 4 + (feature_count * code_bits + 7) // 8
    codebook_size = struct.calcsize(file_format.CODEBOOK_HEADER_FORMAT) + 4 * column_count
    return {
        file_format.LABELS: (True,),
        file_format.UNITS: (True, 1, feature_count),
        file_format.SCALERS: (
            True,
            file_format.SCALER_SIZE,
            file_format.SCALER_SIZE * feature_count,
        ),
        file_format.PROJECTION: (has_projection, projection_size),
        file_format.RESCALERS: (
            has_rescalers,
            file_format.SCALER_SIZE,
            file_format.SCALER_SIZE * dimension_count,
        ),
        file_format.ROWS: (True, layout.row_count * dimension_count * layout.width),
        file_format.CLASSES: (True, layout.row_count),
        file_format.NAMES: (True,),
        file_format.METADATA: (True,),
        file_format.SKIPPED_ROWS: (
            None,
            layout.sections.get(file_format.SKIPPED_ROWS, (0, 0))[1] // 4 * 4,
        ),
        file_format.INDEX: (None, struct.calcsize(file_format.INDEX_HEADER_FORMAT)),
        file_format.AXES: (has_index, 2 * word_count * (4 + dimension_count)),
        file_format.CLUSTERS: (has_index, cluster_count * file_format.CLUSTER_SIZE),
        file_format.VISIT_ORDERS: (
            has_index,
            cluster_count * cluster_count * file_format.VISIT_STEP_SIZE,
        ),
        file_format.SKETCHES: (
            has_index,
            layout.row_count * file_format.RANK_SIZE,
            layout.row_count * get_sketch_size(word_count),
        ),
        file_format.NORMS: (None if has_index else False, 4 * layout.row_count),
        file_format.CODEBOOK: (
            None if has_projection else False,
            codebook_size + center_count * center_size,
        ),
        file_format.ANOMALY: (None, struct.calcsize(file_format.ANOMALY_FORMAT)),
        file_format.WINDOW: (None, layout.window.section_size if layout.window else 0),
        file_format.LEARNED: (None,),
        file_format.FRACTION_DIGITS: (None, 1, feature_count),
        file_format.FILL_VALUES: (None, 4, 4 * feature_count),
    }


def _check_header(layout: Layout) -> None:
    require_range("feature_count", layout.feature_count, 1, file_format.MAX_FEATURES)
    require_range("dimension_count", layout.dimension_count, 1, file_format.MAX_FEATURES)
    is_consistent = layout.projection_width or layout.dimension_count == layout.feature_count
    require(is_consistent, "dimension_count != feature_count")
    has_one_class = file_format.TARGETS in layout.sections or file_format.ANOMALY in layout.sections
    require_range("class_count", layout.class_count, 2 - has_one_class, file_format.MAX_CLASSES)
    require_range(
        "row_count",
        layout.row_count,
        1,
        file_format.MAX_INDEXED_ROWS if layout.index else file_format.MAX_ROWS,
    )
    require_range("k", layout.k, 1, min(file_format.MAX_K, layout.row_count))
    require_range("width", layout.width, 1, 2)
    require_range("projection_width", layout.projection_width, 0, 2)
    require_range("rejection_threshold", layout.rejection_threshold, 0, file_format.MAX_DISTANCE)
    if layout.index:
        require_range("cluster_count", layout.index[0], 1, file_format.MAX_CLUSTERS)
        require_range("sketch_word_count", layout.index[1], 1, 2 * file_format.HEAD_WORDS)
        require_range("index shift", max(layout.index[2:4]), 0, 30)
        require_range("typical_radius", layout.index[4], 1, 255)
    if layout.anomaly:
        from .anomaly_format import is_valid_layout

        require(is_valid_layout(layout), "anomaly header")
    if layout.codebook:
        gain, center_count, column_count, code_bits, shift = layout.codebook[:5]
        is_valid = column_count in (1, layout.feature_count) and code_bits in (4, 8)
        require(is_valid and gain and center_count and shift < 31, "codebook header")


def _check_sections(layout: Layout, schema: "dict[int, tuple]") -> None:
    sections = layout.sections
    for kind in schema:
        rule = schema[kind]
        if kind not in sections:
            require(not rule[0], "missing section %d" % kind)
            continue
        require(rule[0] is not False, "unexpected section %d" % kind)
        length = sections[kind][1]
        if len(rule) > 1 and length != rule[1] and length != rule[-1]:
            require(False, "length of section %d is %d, expected %d" % (kind, length, rule[-1]))


def check_content(
    layout: Layout, content: memoryview, find_max: "Callable[[memoryview, int, int], int]"
) -> None:
    """Check that every index stored in `content` is in bounds.

    `find_max(data, stride, width)` returns the maximum of the `width`-byte integers that
    start every `stride` bytes.
    """
    max_class = find_max(layout.get_section(content, file_format.CLASSES), 1, 1)
    require_range("class index", max_class, 0, layout.class_count - 1)
    units, limit = layout.get_section(content, file_format.UNITS), file_format.MAX_DECIMALS
    for unit in min(units), max(units):
        require_range("decimals", unit - file_format.UNIT_BIAS, -limit, limit)
    if file_format.FRACTION_DIGITS in layout.sections:
        digit_count = find_max(layout.get_section(content, file_format.FRACTION_DIGITS), 1, 1)
        require_range("fraction digits", digit_count, 1, file_format.MAX_FRACTION_DIGITS)
    if layout.window:
        layout.window.check_content(
            layout.get_section(content, file_format.WINDOW), layout.class_count
        )
    if not layout.index:
        return
    cluster_count, next_row = layout.index[0], 0
    max_cluster = find_max(
        layout.get_section(content, file_format.VISIT_ORDERS), file_format.VISIT_STEP_SIZE, 1
    )
    require_range("cluster index", max_cluster, 0, cluster_count - 1)
    sketches = layout.get_section(content, file_format.SKETCHES)
    max_rank = find_max(sketches, len(sketches) // layout.row_count, file_format.RANK_SIZE)
    require(max_rank == layout.row_count - 1, "row ranks")
    words = array("I", bytes(layout.get_section(content, file_format.CLUSTERS)))
    # This loop avoids allocations, each of which may scan the heap past the model's block.
    for index in range(
        file_format.CLUSTER_ROWS_OFFSET // 4, len(words), file_format.CLUSTER_SIZE // 4
    ):
        row_count = words[index + 1]
        require(words[index] == next_row and row_count, "cluster row ranges")
        require_range("visit step count", words[index + 2], 1, cluster_count)
        next_row += row_count
    require(next_row == layout.row_count, "cluster row ranges")


def read_labels(layout: Layout, content: memoryview) -> list[str]:
    """Return the `class_count` class names stored in `content`."""
    try:
        labels = bytes(layout.get_section(content, file_format.LABELS)).decode().split("\n")
    except UnicodeError:
        labels = []
    require(len(labels) == layout.class_count, "invalid labels")
    return labels


def _scan_sections(file: "Any", size: int) -> dict[int, tuple[int, int]]:
    sections: dict[int, tuple[int, int]] = {}
    offset, end = file_format.HEADER_SIZE, size - file_format.CHECKSUM_SIZE
    while offset + 4 <= end:
        file.seek(offset)
        length, kind = divmod(struct.unpack("<I", file.read(4))[0], 1 << file_format.KIND_BITS)
        require(kind not in sections, "duplicate section")
        sections[kind] = (offset + 4, length)
        offset += 4 + length + -length % 4
    require(offset == end, "truncated, or has trailing bytes")
    return sections
