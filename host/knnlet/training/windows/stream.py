"""A table's rows as a stream of readings: its runs, its gaps and its sample rate."""

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import quote_text
from knnlet.tables import Table

_MAX_INTERVAL_RATIO = 50  # to the mean; a longer interval is a pause in the recording
_MIN_TIMED_READINGS = 16
MAX_RATE_RATIO = 1.5  # between training recordings
_MAX_TEST_RATE_RATIO = 1.25  # of test data to training data
_MAX_RATE = 4e6  # in Hz, as the file stores mHz in 32 bits


def find_runs(*keys: NDArray) -> NDArray:
    """Return the start and stop, (runs, 2), of each range of rows in which no key changes."""
    is_change = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    edges = np.concatenate([[0], np.flatnonzero(is_change) + 1, [len(keys[0])]])
    return np.column_stack([edges[:-1], edges[1:]])


def hold_last_readings(table: Table) -> NDArray:
    """Return `table.X` with each missing value replaced by the last of its recording.

    That is what a program has when a sensor has no new value. Leading gaps take the first value.
    """
    if not np.isnan(table.X).any():
        return table.X
    readings = table.X.copy()
    for start, stop in find_runs(table.recordings):
        for name, values in zip(table.feature_names, readings[start:stop].T, strict=True):
            if np.isnan(values).all():
                raise InputError(
                    f"the recording that starts at data row {table.row_numbers[start] + 1:,} has "
                    f"no value of {quote_text(name)}. Remove the recording, or drop the column."
                )
            values[:] = fill_forward(values)
    return readings


def fill_forward(values: NDArray) -> NDArray:
    """Return `values`, not all NaN, with each NaN replaced by the last number or else the first."""
    present = np.flatnonzero(~np.isnan(values))
    previous = np.searchsorted(present, np.arange(len(values)), side="right") - 1
    return values[present[previous.clip(min=0)]]


def measure_clock_rate(clock: NDArray) -> float | None:
    """Return the rate in Hz of one recording's `clock`, in seconds, or None if it shows none."""
    intervals = np.diff(clock)
    intervals = intervals[np.isfinite(intervals)]
    if len(intervals) + 1 < _MIN_TIMED_READINGS or intervals.mean() <= 0:
        return None
    interval = intervals[intervals <= _MAX_INTERVAL_RATIO * intervals.mean()].mean()
    return float(1 / interval) if interval > 1 / _MAX_RATE else None


def check_sample_rate(
    rate: float | None, expected: float | None, max_ratio: float = _MAX_TEST_RATE_RATIO
) -> None:
    """Raise InputError if `rate` and a model's `expected` rate, in Hz, differ over `max_ratio`."""
    if rate and expected and max(rate / expected, expected / rate) > max_ratio:
        raise InputError(
            f"the readings have a sample rate of {rate:.4g} Hz, but the training data has "
            f"{expected:.4g} Hz. Record both at one rate, or remove an incorrect clock column."
        )


def measure_sample_rate(table: Table) -> float | None:
    """Return the recordings' median rate in Hz, or None if `table` has no clock."""
    if table.clock is None:
        return None
    rates = {}
    for start, stop in find_runs(table.recordings):
        if rate := measure_clock_rate(table.clock[start:stop]):
            rates[int(table.row_numbers[start]) + 1] = rate
    if not rates:
        return None
    slowest, fastest = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
    if rates[fastest] > MAX_RATE_RATIO * rates[slowest]:
        raise InputError(
            f"the recordings from data rows {slowest:,} and {fastest:,} have sample rates of "
            f"{rates[slowest]:.4g} and {rates[fastest]:.4g} Hz, but a window model needs one rate. "
            "Remove some recordings, or drop the clock column if it is wrong."
        )
    return float(np.median(list(rates.values())))
