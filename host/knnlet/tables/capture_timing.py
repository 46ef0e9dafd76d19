"""The sample rate of a capture, and the readings that are missing from the board's clock."""

from array import array

import numpy as np
from numpy.typing import NDArray

from knnlet.tables.metadata_columns import is_clock

_MIN_DURATION_S = 0.3  # a shorter capture measures the link's buffering, not the sensor
_CLOCK_TICKS_PER_S = (1, 1e3, 1e6, 1e9)
_MAX_CLOCK_ERROR = 0.05  # relative to the duration of the capture
_MIN_CLOCK_ROWS = 4


class CaptureTiming:
    """Accumulates the arrival times and the readings of one recording."""

    def __init__(self) -> None:
        self.row_count = 0
        self._arrival_times_s = array("d")
        self._values_by_name: dict[str, array[float]] = {}

    def add_row(self, readings_by_name: dict[str, str], elapsed_s: float) -> None:
        self.row_count += 1
        self._arrival_times_s.append(elapsed_s)
        for name, reading in readings_by_name.items():
            if reading:
                self._values_by_name.setdefault(name, array("d")).append(float(reading))

    def get_sample_rate(self) -> float | None:
        """Return the mean rate of arrival in Hz, or None if the capture is too short."""
        if not self.row_count or self._arrival_times_s[-1] < _MIN_DURATION_S:
            return None
        return (self.row_count - 1) / self._arrival_times_s[-1]

    def find_clock_name(self) -> str | None:
        """Return the name of the first column that is a clock, unless it is the only column."""
        if len(self._values_by_name) < 2:
            return None
        for index, (name, readings) in enumerate(self._values_by_name.items()):
            values = np.array(readings)
            is_complete = len(values) == self.row_count
            if is_complete and (is_clock(values, name, index) or self._tracks_arrival_time(values)):
                return name
        return None

    def _tracks_arrival_time(self, values: NDArray[np.float64]) -> bool:
        """Return whether `values` advance as the host's clock does, even at irregular steps."""
        if self.row_count < _MIN_CLOCK_ROWS or self.get_sample_rate() is None:
            return False
        times_s = np.array(self._arrival_times_s)
        return bool((np.diff(values) >= 0).all()) and any(
            np.ptp(values / ticks_per_s - times_s) <= _MAX_CLOCK_ERROR * times_s[-1]
            for ticks_per_s in _CLOCK_TICKS_PER_S
        )

    def count_gaps(self, clock_name: str) -> tuple[int, int]:
        """Return the number of gaps in the column `clock_name`, and of the readings in them."""
        steps = np.diff(self._values_by_name[clock_name])
        steps = steps[steps > 0]  # the clock may be coarser than the period, or wrap around
        if not len(steps):
            return 0, 0
        period = float(np.median(steps))
        # Rounding to whole ticks lengthens a step by up to one tick.
        tolerance = max(period / 2, 1.0 if (steps == np.round(steps)).all() else 0.0)
        gaps = steps[steps > period + tolerance]
        if np.quantile(steps, 0.1) < period - tolerance:
            return 0, 0  # the board has no fixed sample rate
        return len(gaps), int(np.round(gaps / period).sum()) - len(gaps)
