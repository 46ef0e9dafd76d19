"""Recognizing the board's clock from the arrival times of a capture."""

import pytest

from knnlet.tables.capture_timing import CaptureTiming

IRREGULAR_TIMES_S = [0, 0.4, 3.1, 4.2, 9.5, 11.0]


def make_timing(values):
    timing = CaptureTiming()
    for index, (value, time_s) in enumerate(zip(values, IRREGULAR_TIMES_S, strict=True)):
        timing.add_row({"x0": str(index % 2), "x1": str(value)}, time_s)
    return timing


@pytest.mark.parametrize("ticks_per_s", [1, 1_000, 1_000_000])
def test_irregular_clock_is_found_and_has_no_gaps(ticks_per_s):
    timing = make_timing([(52 + time_s * 1.01) * ticks_per_s for time_s in IRREGULAR_TIMES_S])
    assert timing.find_clock_name() == "x1"
    assert timing.count_gaps("x1") == (0, 0)


def test_rising_reading_is_not_a_clock():
    assert (
        make_timing([500 + 40 * time_s for time_s in IRREGULAR_TIMES_S]).find_clock_name() is None
    )
