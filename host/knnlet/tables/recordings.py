"""The origin of each row: its group, its contiguous recording, and its time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.tables.labels import normalize_label
from knnlet.tables.metadata_columns import (
    HOST_CLOCK_NAME,
    TIMESTAMP,
    classify_metadata_column,
    find_unix_ticks_per_second,
)
from knnlet.tables.separation import standardize_features
from knnlet.tables.sheet import Column
from knnlet.tables.text import tokenize_name

_TICKS_PER_SECOND_BY_KEYWORD = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e9),
}
_TIME_OF_DAY_PATTERN = re.compile(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_SECONDS_PER_DAY = 86_400
_MAX_CORRUPT_FRACTION = 0.1  # with more ticks out of order, the rows were shuffled
_MAX_CONTINUED_STEP_RATIO = 1.5  # of a step between two files to a step within a file
_MIN_BLOCK_COUNT = 3
_MIN_BLOCK_ROWS = 16
_MIN_EQUAL_BLOCK_FRACTION = 0.8
_MIN_PAUSE_STEPS = 50  # in median steps of the clock
_MIN_PAUSE_S = 2  # buffering delays the timestamps of consecutive readings by less


def find_groups(
    file_names: Sequence[str],
    file_indices: NDArray[np.int64],
    group: Column | None,
    capture: Column | None,
) -> tuple[NDArray[np.int64], list[str]]:
    """Return each row's group index, shape (rows,), and the name of each group.

    A group is a value of the `group` column; without one, it is a file, or a value of the `capture`
    column within a file.
    """
    if group is not None:
        cells = group.get_cells()
        if "" in cells:
            raise InputError(
                f"{group.format_location(cells.index(''))}: the group is missing. "
                "Fill it in, or omit --group."
            )
        name_by_cell = {cell: normalize_label(cell) for cell in set(cells)}
        names = [name_by_cell[cell] for cell in cells]
    elif capture is not None:
        prefixes = [f"{name}, " if len(file_names) > 1 else "" for name in file_names]
        names = [
            f"{prefixes[index]}{capture.name} {cell}" if cell else file_names[index]
            for index, cell in zip(file_indices.tolist(), capture.get_cells(), strict=True)
        ]
    else:
        return file_indices, list(file_names)
    index_by_name = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return np.array([index_by_name[name] for name in names]), list(index_by_name)


def merge_continued_files(
    file_indices: NDArray[np.int64],
    X: NDArray[np.float64],
    y: NDArray[np.str_] | None,
    clock_ticks: NDArray[np.float64],
    notes: list[str],
) -> NDArray[np.int64]:
    """Return `file_indices`, (rows,), in which the parts of one recording have the first's index.

    A logger that starts a new file every few seconds continues its clock, its readings and any
    label `y`. A merge adds to `notes`.
    """
    is_boundary, steps = np.diff(file_indices) != 0, np.diff(clock_ticks)
    if is_boundary.all():
        return file_indices
    max_step = _MAX_CONTINUED_STEP_RATIO * np.median(steps[~is_boundary])
    is_continued = is_boundary & (steps > 0) & (steps <= max_step)
    if y is not None:
        is_continued &= y[1:] == y[:-1]
    if not is_continued.any():
        return file_indices
    changes = np.abs(np.diff(standardize_features(X), axis=0)).sum(axis=1)
    if changes[is_continued].mean() > _MAX_CONTINUED_STEP_RATIO * changes[~is_boundary].mean():
        return file_indices
    notes.append(
        "The clock and readings of the previous file continue in "
        f"{format_count(int(is_continued.sum()), 'file')}, so such files count as one recording."
    )
    return np.maximum.accumulate(file_indices * np.r_[True, is_boundary & ~is_continued])


def number_triggered_blocks(
    line_numbers: NDArray[np.int64], X: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return each row's block index, (rows,), or zeros unless the rows are triggered captures.

    A program that motion triggers prints a fixed count of readings `X`, then an empty line. The
    readings jump at that line, as they do not at a status line within a stream.
    """
    line_steps = np.diff(line_numbers)
    is_gap = line_steps > 1
    blocks = np.r_[0, np.cumsum(line_steps != 1)]
    lengths = np.bincount(blocks)[blocks[:-1][is_gap]]
    if len(lengths) >= _MIN_BLOCK_COUNT and (length := np.median(lengths)) >= _MIN_BLOCK_ROWS:
        changes = np.abs(np.diff(standardize_features(X), axis=0)).sum(axis=1)
        max_change = _MAX_CONTINUED_STEP_RATIO * np.median(changes)
        is_regular = np.mean(lengths == length) >= _MIN_EQUAL_BLOCK_FRACTION
        if is_regular and np.median(changes[is_gap]) > max_change:
            return blocks
    return np.zeros_like(blocks)


def number_recordings(
    keys: Sequence[NDArray], clock_ticks: NDArray[np.float64] | None, ticks_per_second: float | None
) -> NDArray[np.int64]:
    """Return each row's recording index, shape (rows,).

    A recording ends where any of `keys`, each (rows,), changes, or the clock restarts or pauses.
    """
    is_boundary = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    if clock_ticks is not None:
        steps = np.diff(clock_ticks)
        if np.count_nonzero(steps > 0) > 2 * np.count_nonzero(steps < 0):  # not shuffled
            is_boundary |= steps < 0
            if ticks_per_second:
                min_pause = _MIN_PAUSE_STEPS * np.median(steps[steps > 0])
                is_boundary |= steps > max(min_pause, _MIN_PAUSE_S * ticks_per_second)
    return np.r_[0, np.cumsum(is_boundary)].astype(np.int64)


def find_clock_seconds(columns: list[Column]) -> NDArray[np.float64] | None:
    """Return the seconds, (rows,), of the clock among `columns`; None without a known unit."""
    clocks = [column for column in columns if classify_metadata_column(column) == TIMESTAMP]
    ticks, rate = select_clock(clocks, np.arange(len(clocks[0].line_numbers) if clocks else 0))
    return ticks / rate if ticks is not None and rate else None


def select_clock(
    columns: list[Column], row_numbers: NDArray[np.int64]
) -> tuple[NDArray[np.float64] | None, float | None]:
    """Return the ticks at `row_numbers` of the most precise of the timestamp `columns`.

    Also return its ticks per second. Either is None if it is unknown.
    """
    clocks = []
    for column in columns:
        ticks, rate = _read_clock(column)
        if ticks is not None:
            ticks = _repair_ticks(ticks)
            # The host's arrival times have the jitter of the serial link.
            rank = (
                rate is not None,
                column.name != HOST_CLOCK_NAME,
                np.count_nonzero(np.diff(ticks)),
            )
            clocks.append((rank, (ticks[row_numbers], rate)))
    return max(clocks, key=lambda clock: clock[0])[1] if clocks else (None, None)


def _repair_ticks(ticks: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolate single ticks that are out of order: a line lost its start, or was glued."""
    before, current, after = ticks[:-2], ticks[1:-1], ticks[2:]
    is_corrupt = (before <= after) & ((current < before) | (current > after))
    if not is_corrupt.any() or is_corrupt.mean() > _MAX_CORRUPT_FRACTION:
        return ticks
    return np.concatenate(
        [ticks[:1], np.where(is_corrupt, (before + after) / 2, current), ticks[-1:]]
    )


def _read_clock(column: Column) -> tuple[NDArray[np.float64] | None, float | None]:
    if column.is_text:
        return _parse_times(column.get_cells()), 1.0
    ticks = column.parsed.values
    if np.isnan(ticks).any():
        return None, None
    for token in tokenize_name(column.name):
        if token in _TICKS_PER_SECOND_BY_KEYWORD:
            return ticks, _TICKS_PER_SECOND_BY_KEYWORD[token]
    return ticks, find_unix_ticks_per_second(ticks) or _infer_ticks_per_second(ticks)


def _infer_ticks_per_second(ticks: NDArray[np.float64]) -> float | None:
    """Return the only usual unit that gives a sensor's sample rate, about 1 to 500 Hz, or None."""
    steps = np.diff(ticks)
    step = np.median(steps[steps > 0]) if (steps > 0).any() else np.nan
    if step < 0.9:
        return 1.0
    if 2 <= step <= 1100:
        return 1e3
    is_whole_seconds = step % 1000 == 0 and (ticks % 1000 == ticks[0] % 1000).all()
    return 1e6 if 2000 <= step <= 1e6 and not is_whole_seconds else None  # 5000 may be in ms


def _parse_times(cells: list[str]) -> NDArray[np.float64] | None:
    """Return the seconds of ISO 8601 timestamps or of times of day, or None for other text."""
    try:
        times = [datetime.fromisoformat(cell) for cell in cells]
        return np.array([time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times])
    except ValueError:
        matches = [match for cell in cells if (match := _TIME_OF_DAY_PATTERN.fullmatch(cell))]
    if len(matches) < len(cells):
        return None
    seconds = np.array([match.groups() for match in matches], dtype=np.float64) @ [3600, 60, 1]
    return np.unwrap(seconds, period=_SECONDS_PER_DAY)  # a log may pass midnight
