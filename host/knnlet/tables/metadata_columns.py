"""Detection of metadata columns: row counters, row identifiers, timestamps and comments.

Tables are often sorted by class, so such a column leaks the label in training and predicts nothing
on a board. A measurement may be sorted too, so monotonic values alone are not sufficient evidence.
"""

import re

import numpy as np
from numpy.typing import NDArray

from knnlet.messages import quote_text
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.sheet import Column
from knnlet.tables.text import tokenize_name

# `knnlet capture` writes these columns.
RECORDING_COLUMN_NAME = "recording"
HOST_CLOCK_NAME = "host_timestamp_s"

# The kinds of metadata, as text for a note.
EMPTY = "empty"
TIMESTAMP = "a timestamp"
COUNTER = "a row counter"
IDENTIFIER = "a row identifier"
RECORDING = "the recording"

_MIN_MATCH_FRACTION = 0.9  # of a column's cells or steps
_MIN_RISING_FRACTION = 0.8  # lower, as a sequence may restart at each class or recording
_MIN_COUNTER_ROWS = 6
_MIN_SEQUENCE_VALUES = 10
_MIN_ROWS_WITHOUT_NAME_MATCH = 20  # to detect an identifier from its values alone
_MAX_CYCLE_LENGTH = 31  # of periodic features such as the hour or the day of the month
_MIN_PERIODIC_STEPS = 5
_MIN_PERIOD_TICKS = 5  # below that, a tolerance of one tick also matches a sensor's noise
_MAX_PERIOD_ERROR = 0.05
_MIN_ALTERNATION = 0.2  # of consecutive steps, between long and short; 0.5 if they are independent

_FIRST_CAPTURED_NAME = "x0"
_PLACEHOLDER_NAME_PATTERN = re.compile(r"x\d+|column \d+")
_DATE_OR_TIME_PATTERN = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{2,4}|\d\d?:\d\d|\d{8}T\d{4}|\d{4}年\d"
    r"|\d[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ,]+\d"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* \d\d?,? \d{4}",
    re.IGNORECASE,
)
_INDEX_KEYWORDS = frozenset({"index", "idx", "row", "rowid", "serial", "seq", "序号", "编号"})
# These also name measurements (NO is a gas, and s is saturation), so the values must count.
_COUNTER_KEYWORDS = _INDEX_KEYWORDS | (
    {"no", "nr", "num", "number", "sample", "record", "counter", "obs", "observation", "line"}
    | {"frame", "s", "sl", "n", "i", "trial", "reading", "packet"}
)
# A quantity that an experiment sweeps in equal steps.
_MEASUREMENT_KEYWORDS = frozenset(
    {"angle", "deg", "degrees", "distance", "position", "length", "height", "width", "depth", "cm"}
    | {"mm", "temperature", "temp", "humidity", "pressure", "voltage", "current", "frequency", "hz"}
    | {"wavelength", "speed", "rpm", "weight", "mass", "age", "adc", "pwm", "duty", "lux", "hour"}
)
_TIMESTAMP_KEYWORDS = frozenset({"timestamp", "datetime", "unixtime", "uptime", "zeitstempel"})
# These also occur in names of measurements, so the values must confirm them.
_TIME_KEYWORDS = frozenset(
    {"time", "t", "ts", "stamp", "millis", "micros", "ticks", "tick", "elapsed", "unix", "clock"}
    | {"date", "epoch"}
    | {"s", "ms", "us", "ns", "sec", "secs", "seconds", "milliseconds", "utc", "zeit", "时间"}
)
_COMMENT_KEYWORDS = frozenset(
    {"notes", "remark", "remarks", "comment", "comments", "bemerkung", "备注"}
)
_UNIX_TIME_RANGE_S = (9e8, 2.2e9)  # 1998 to 2039


def classify_metadata_column(column: Column) -> str | None:
    """Return the metadata kind as text for a note, or None for a possible feature or label."""
    name_tokens = tokenize_name(column.header_cell or "")
    if column.is_empty:
        return EMPTY
    if column.name.casefold() == RECORDING_COLUMN_NAME and _are_integers(column.unique_values):
        return RECORDING
    if column.name.casefold() in LABEL_COLUMN_NAMES:
        return None
    if column.is_text:
        cells = [cell for cell in column.get_cells() if cell]
        date_fraction = np.mean([bool(_DATE_OR_TIME_PATTERN.search(cell)) for cell in cells[:200]])
        if date_fraction >= _MIN_MATCH_FRACTION:
            return TIMESTAMP
        is_mostly_unique = len(set(cells)) >= _MIN_MATCH_FRACTION * len(column.line_numbers)
        has_enough_rows = len(cells) >= _MIN_ROWS_WITHOUT_NAME_MATCH
        has_id_name = name_tokens[-1:] == ["id"] or (column.index == 0 and column.header_cell == "")
        is_identifier = is_mostly_unique and (
            has_id_name or (has_enough_rows and not column.has_numbers_with_units)
        )
        return IDENTIFIER if is_identifier else None
    values = column.parsed.values[~np.isnan(column.parsed.values)]
    if is_clock(values, column.name, column.index):
        return TIMESTAMP
    if _are_integers(values) and _is_counter(values, name_tokens, column):
        return COUNTER
    return None


def describe_dropped_columns(kinds: dict[Column, str], is_stream: bool = False) -> list[str]:
    """Return the notes on columns that are no features. With `is_stream`, a clock is in use."""
    return [
        f"The clock is {quote_text(column.name)}, so it is not a channel."
        if is_stream and kind == TIMESTAMP
        else f"Dropped {quote_text(column.name)}, which is {kind}."
        + ("" if kind == EMPTY or column.is_text else " List it in --features to keep it.")
        for column, kind in kinds.items()
        if kind != RECORDING
        and column.name != HOST_CLOCK_NAME
        and (kind != EMPTY or column.header_cell)
    ]


def is_clock(values: NDArray[np.float64], name: str | None, index: int) -> bool:
    """Return whether `values` are timestamps. They are column `index`, whose `name` may be None."""
    tokens = [] if _PLACEHOLDER_NAME_PATTERN.fullmatch(name or "") else tokenize_name(name or "")
    if not _TIMESTAMP_KEYWORDS.isdisjoint(tokens) or tokens in (["time", "stamp"], ["date"]):
        return True
    if len(values) < 3 or not (steps := np.diff(values)).any():
        return False
    # A clock may restart at each recording, and a log may be in descending order.
    is_monotonic = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _MIN_MATCH_FRACTION
    has_time_keyword = not _TIME_KEYWORDS.isdisjoint(tokens)
    if find_unix_ticks_per_second(values) and (is_monotonic or has_time_keyword):
        return True
    if tokens:
        is_specific = _TIME_KEYWORDS.issuperset(tokens) and tokens not in (["t"], ["s"])
        return bool(
            (is_specific and is_monotonic) or (has_time_keyword and find_regular_step(values))
        )
    is_integer = _are_integers(values)
    if step := find_regular_step(values):
        is_long = len(np.unique(values)) >= _MIN_SEQUENCE_VALUES
        return is_long and (is_integer or index == 0) and (step != 1 or values.min() >= 1000)
    if name == _FIRST_CAPTURED_NAME and is_integer and _rises_like_clock(values):
        return True
    # Near 1 kHz, a millisecond clock advances by 0, 1 or 2.
    is_jittering = np.mean(np.isin(steps, (0, 1, 2))) >= _MIN_MATCH_FRACTION and is_monotonic
    is_running = np.mean(steps > 0) >= 0.5 and len(values) >= _MIN_SEQUENCE_VALUES
    return bool(index == 0 and is_integer and values.min() >= 1000 and is_jittering and is_running)


def _rises_like_clock(values: NDArray[np.float64]) -> bool:
    """Return whether the integers `values` are a clock with pauses, restarts or irregular steps."""
    steps = np.diff(values)
    period = np.median(steps)
    is_periodic = np.abs(steps - period) <= max(period * _MAX_PERIOD_ERROR, 1)
    is_between_recordings = (steps < 0) | (steps > 2 * period)
    if period >= _MIN_PERIOD_TICKS and (is_periodic | is_between_recordings).all():
        return bool(np.count_nonzero(is_periodic) >= _MIN_PERIODIC_STEPS)
    # A sensor that warms up changes its slope gradually, but a clock's steps are independent.
    is_long = steps > period
    return _is_rising(values) and bool(np.mean(is_long[1:] != is_long[:-1]) >= _MIN_ALTERNATION)


def _is_rising(values: NDArray[np.float64]) -> bool:
    has_enough_rows = len(values) >= _MIN_ROWS_WITHOUT_NAME_MATCH
    return has_enough_rows and bool(np.mean(np.diff(values) > 0) >= _MIN_MATCH_FRACTION)


def has_measurement_name(column: Column) -> bool:
    """Return whether `column` is numeric and named after a quantity that an experiment sets."""
    return not column.is_text and not _MEASUREMENT_KEYWORDS.isdisjoint(tokenize_name(column.name))


def is_sequence(column: Column) -> bool:
    """Return whether `column` counts or rises like a clock, and has no measurement's name."""
    values = column.parsed.values
    if column.is_text or has_measurement_name(column):
        return False
    step = find_regular_step(values)
    is_integer = _are_integers(values)
    if step and (is_integer or column.index == 0):
        unique_count = len(column.unique_values)
        is_periodic = step == 1 and unique_count <= _MAX_CYCLE_LENGTH and unique_count < len(values)
        restarts_per_file = np.array_equal(np.diff(values) < 0, np.diff(column.line_numbers) < 0)
        return unique_count >= _MIN_SEQUENCE_VALUES and (restarts_per_file or not is_periodic)
    if _is_rising(values):  # a capture is never sorted by a reading
        return is_integer or column.name == _FIRST_CAPTURED_NAME
    return is_integer and len(values) >= _MIN_ROWS_WITHOUT_NAME_MATCH and _is_permutation(values)


def is_counting(values: NDArray[np.float64]) -> bool:
    """Return whether `values` change by 1 per row, or would if the rows were sorted."""
    return find_regular_step(values) == 1 or _is_permutation(values)


def find_regular_step(values: NDArray[np.float64]) -> float | None:
    """Return the size of the step by which `values` rise or fall, or None if it is irregular."""
    steps = np.diff(values)
    for signed_steps in (steps, -steps):
        if np.count_nonzero(signed_steps > 0) >= max(_MIN_RISING_FRACTION * len(steps), 1):
            rises = signed_steps[signed_steps > 0]
            step = float(np.quantile(rises, 0.5, method="lower"))
            multiples = np.clip(np.round(rises / step), 1, 3)  # readings may have been dropped
            is_regular = np.abs(rises - multiples * step) <= step / 4
            is_single = is_regular & (multiples == 1)
            has_match = is_regular.mean() >= _MIN_MATCH_FRACTION and is_single.mean() >= 0.7
            return step if has_match else None
    return None


def find_unix_ticks_per_second(values: NDArray[np.float64]) -> float | None:
    """Return the unit (s, ms, µs or ns) that puts `values` within `_UNIX_TIME_RANGE_S`, or None."""
    min_s, max_s = _UNIX_TIME_RANGE_S
    minimum, maximum = values.min(), values.max()
    return next(
        (rate for rate in (1, 1e3, 1e6, 1e9) if min_s * rate < minimum and maximum < max_s * rate),
        None,
    )


def is_comment_column(column: Column, allow_sparse: bool) -> bool:
    """Return whether the text `column` is named like `notes` or, unless allowed, mostly empty."""
    has_comment_name = bool(_COMMENT_KEYWORDS.intersection(tokenize_name(column.name)))
    is_sparse = 2 * len(column.parsed.text_indices) < len(column.line_numbers)
    return has_comment_name or (is_sparse and not allow_sparse)


def _are_integers(values: NDArray[np.float64]) -> bool:
    return bool((values == np.round(values)).all())


def _is_permutation(values: NDArray[np.float64]) -> bool:
    """Return whether the integers `values` are a range, in any order."""
    return bool(np.ptp(values) == len(values) - 1 and len(np.unique(values)) == len(values))


def _is_counter(values: NDArray[np.float64], name_tokens: list[str], column: Column) -> bool:
    if name_tokens == ["id"] or name_tokens[:1] == ["unnamed"]:
        return True
    if name_tokens[-1:] == ["id"]:
        return 2 * len(column.unique_values) > len(values)
    if column.header_cell is not None and not name_tokens and column.index == 0:
        return True  # a data frame's index, or "#"
    if _PLACEHOLDER_NAME_PATTERN.fullmatch(column.name):
        # From another start, it may be a sweep from 20 to 80 degrees.
        has_counter_start = values.min() in (0, 1) or values.min() >= 1000
        is_long = is_sequence(column) or (
            len(values) >= _MIN_COUNTER_ROWS and _is_permutation(values)
        )
        return bool(has_counter_start and is_counting(values) and is_long)
    if not _COUNTER_KEYWORDS.intersection(name_tokens[-1:]):
        return False
    has_only_keywords = _COUNTER_KEYWORDS.issuperset(name_tokens)
    if has_only_keywords and _INDEX_KEYWORDS.intersection(name_tokens):
        if len(column.unique_values) == len(values):
            return True
    elif name_tokens[-1] in ("s", "n", "i") and len(name_tokens) > 1:  # a unit, as in force_N
        return False
    is_long = len(column.unique_values) >= _MIN_COUNTER_ROWS
    if find_regular_step(values) == 1:
        return is_long or (has_only_keywords and _is_permutation(values))
    return is_long and _is_permutation(values)
