"""Model file constants and layout, shared by the board and the host."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAGIC = b"KNNL"
MAX_VERSION = 2

MAX_FEATURES = 1024
MAX_CLASSES = 255
MAX_K = 63
MAX_ROWS = 1 << 22  # a row's rank and class share a 30-bit tag
MAX_INDEXED_ROWS = 1 << 16
MAX_CLUSTERS = 255
MAX_DISTANCE = 0x7FFFFFFF

# magic, version, feature_count, dimension_count, origin, row_count, rejection_threshold,
# class_count, k, metric, weights, width, projection_width, flags
HEADER_FORMAT = "<4sHHHHIIBBBBBBH"
HEADER_SIZE = 28
CHECKSUM_SIZE = 4

METRICS = ("euclidean", "manhattan", "cosine")
EUCLIDEAN, MANHATTAN, COSINE = range(3)
WEIGHTS = ("uniform", "distance", "balanced")
UNIFORM, DISTANCE, BALANCED = range(3)
LOWEST_CLASS_WINS_TIES = 1  # a bit of `flags`
KNOWN_FLAGS = LOWEST_CLASS_WINS_TIES

# A section starts with one word: length << KIND_BITS | kind.
KIND_BITS = 5
LABELS, UNITS, SCALERS, PROJECTION, RESCALERS = range(1, 6)
ROWS, CLASSES, NAMES, METADATA, SKIPPED_ROWS = range(6, 11)
INDEX, AXES, CLUSTERS, VISIT_ORDERS, SKETCHES = range(11, 16)
LEARNED = 16  # always last in the file, so that learning changes no other section
FRACTION_DIGITS, FILL_VALUES = 19, 20
TREND, TARGETS = 21, 26  # of a regression model
CODEBOOK = 22
ANOMALY = 23
NORMS = 24
WINDOW = 25
MIN_OPTIONAL_KIND = 28  # a reader skips unknown kinds from here, and rejects lower ones

BACKUP_SUFFIX = ".spare"  # of the copy that a board writes during a save

UNKNOWN_LABEL = "unknown"
UNIT_BIAS = 64  # a unit is stored as decimals + UNIT_BIAS
INTEGER_UNIT = b"\x40"  # zero decimals
MAX_DECIMALS = 30
MAX_FRACTION_DIGITS = 3  # the decimals that floats and text keep beyond a column's raw unit
COSINE_ZERO = 32768  # the scaled value that represents 0 in a cosine model with no projection
SHARE_TOTAL = 10000  # the denominator of vote shares

SCALER_SIZE = 16
# cluster_count, sketch_word_count, axes_shift, bound_shift, typical_radius, gain, slack,
# pruning_limit
INDEX_HEADER_FORMAT = "<BBBBIIII"
# length, hop, sample_rate_mhz (0 if unknown), channel_count, band_count, idle_class
WINDOW_HEADER_FORMAT = "<HHIBBH"
# gain, center_count, column_count, code_bits, shift, penalty_threshold
CODEBOOK_HEADER_FORMAT = "<IHHHHI"
ANOMALY_FORMAT = "<IIHH"  # threshold, fixed_threshold, tail_steps, gap
HEAD_WORDS = 4  # the sketch words that the first bound test reads; two coordinates per word
RANK_SIZE = 2  # starts a row's sketch, and is all of it in an index that prunes only clusters
CLUSTER_SIZE = 32
CLUSTER_ROWS_FORMAT = "<III"  # first_row, row_count, visit-order steps before the majority check
CLUSTER_ROWS_OFFSET = 20
VISIT_STEP_SIZE = 3  # a step of a visit order: cluster, separation, plane_distance
PLANE_DISTANCE_BIAS = 128
MAX_SKETCH_RADIUS = 100


def get_sketch_size(word_count: int) -> int:
    """Return the bytes in a row's sketch, including a norm word for the head and for any tail."""
    return 4 * (word_count + (word_count + HEAD_WORDS - 1) // HEAD_WORDS)


def require(condition: object, reason: str) -> None:
    """Raise ValueError, reporting the file as damaged for `reason`, if `condition` is false."""
    if not condition:
        raise ValueError("the model file is damaged (%s). Export or copy it again." % reason)


def require_range(name: str, value: int, minimum: int, maximum: int) -> None:
    """Report the file as damaged unless `minimum <= value <= maximum`."""
    if not minimum <= value <= maximum:
        require(False, "%s is %d, expected %d to %d" % (name, value, minimum, maximum))


class Layout:
    """A file's validated header and sections. `validation.read_layout` sets the attributes."""

    feature_count: int
    dimension_count: int
    origin: int
    row_count: int
    rejection_threshold: int
    class_count: int
    k: int
    metric: int
    weights: int
    width: int
    projection_width: int
    flags: int
    sections: dict[int, tuple[int, int]]  # (offset, length) by kind
    # The fields that start these sections, or ()
    index: tuple[int, ...]
    codebook: tuple[int, ...]
    anomaly: tuple[int, ...]
    window: "Any"  # a WindowLayout, or None
    name_count: int
    learned_value_count: int
    exported_size: int

    def get_offset(self, kind: int) -> int:
        return self.sections[kind][0]

    def get_length(self, kind: int) -> int:
        return self.sections[kind][1]

    def get_section(self, content: memoryview, kind: int) -> memoryview:
        offset, length = self.sections[kind]
        return content[offset : offset + length]
