"""Windows of a stream of gestures at any center and speed, and their labels."""

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import quote_text
from knnlet.model import units
from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.labels import Labels
from knnlet.training.windows.gestures import locate_gestures
from knnlet.training.windows.stream import find_runs

# Distances from a window's center to a gesture's, in window lengths. Training omits the windows
# between the two, which could have either label.
_MAX_GESTURE_OFFSET = 3 / 16
_MIN_IDLE_OFFSET = 5 / 16

_EXAMPLE_COUNT = 4000  # of the gestures, and as many of idle
_BLOCK_COUNT = 5
_WINDOWS_PER_BATCH = 512


class GestureSampler:
    """Locates the gestures of `table`. A center is a row of `table`."""

    def __init__(self, table: Table, labels: Labels, window: Window) -> None:
        self._window, self._raw = window, units.to_raw(table.X, window.decimals)
        self._recordings, self._limits = table.recordings, find_runs(table.recordings)
        runs = find_runs(table.recordings, labels.class_indices)
        run_classes, gestures = labels.class_indices[runs[:, 0]], []
        readings = self._raw.clip(*window.raw_range)
        for class_index in np.setdiff1d(run_classes, [window.idle_class]):
            centers = locate_gestures(readings, runs[run_classes == class_index], window.length)
            if not len(centers):
                raise InputError(
                    f"the recordings of {quote_text(labels.names[class_index])} have no motion "
                    "between pauses. Record it with a pause after each repetition; or, if it is "
                    "no gesture, name it with --idle."
                )
            gestures += [(int(center), class_index) for center in centers]
        if not gestures:
            raise InputError(
                "the data has no gesture, only idle readings. Add a gesture's recording."
            )
        self.gesture_centers, self.gesture_classes = np.array(sorted(gestures)).T

    def label_windows(self, centers: NDArray, max_offset: float = 1 / 4) -> NDArray:
        """Return the class of the gesture within `max_offset` lengths of each center, or idle."""
        nearest = find_nearest(self._separate(self.gesture_centers), self._separate(centers))
        offsets = np.abs(self._separate(self.gesture_centers[nearest]) - self._separate(centers))
        is_near = offsets <= max_offset * self._window.length
        return np.where(is_near, self.gesture_classes[nearest], self._window.idle_class or 0)

    def number_blocks(self, centers: NDArray) -> NDArray:
        """Return each center's block: a fifth of each class's gestures, and of other recordings."""
        gesture_blocks = np.zeros(len(self.gesture_classes), np.int64)
        for class_index in np.unique(self.gesture_classes):
            members = np.flatnonzero(self.gesture_classes == class_index)
            gesture_blocks[members] = np.arange(len(members)) * _BLOCK_COUNT // len(members)
        nearest = find_nearest(self._separate(self.gesture_centers), self._separate(centers))
        has_gesture = self._recordings[self.gesture_centers[nearest]] == self._recordings[centers]
        starts, stops = self._get_limits(centers)
        time_blocks = (centers - starts) * _BLOCK_COUNT // (stops - starts)
        return np.where(has_gesture, gesture_blocks[nearest], time_blocks)

    def draw_centers(self, rng: np.random.Generator) -> NDArray:
        """Return ascending centers: near the gestures, just beside them, and anywhere at rest."""
        length = self._window.length
        gestures = np.resize(self.gesture_centers, max(_EXAMPLE_COUNT, len(self.gesture_centers)))
        near = gestures + rng.uniform(-1, 1, len(gestures)) * _MAX_GESTURE_OFFSET * length
        beside = gestures + rng.uniform(-1, 1, len(gestures)) * length
        anywhere = rng.uniform(0, len(self._raw), len(gestures))
        starts, stops = self._get_limits(gestures)
        near, beside = (np.clip(centers, starts, stops - 1) for centers in (near, beside))
        idle = np.concatenate([beside, anywhere]).astype(np.int64)
        idle = idle[self.label_windows(idle, _MIN_IDLE_OFFSET) == self._window.idle_class]
        idle = rng.permutation(idle)[: len(gestures)]
        return np.sort(np.concatenate([near.astype(np.int64), idle]))

    def compute_features(self, centers: NDArray, speeds: NDArray) -> NDArray:
        """Return the features of the window at each center; a recording's end values extend it."""
        length, batches = self._window.length, []
        starts, stops = self._get_limits(centers)
        for start in range(0, len(centers), _WINDOWS_PER_BATCH):
            batch = slice(start, start + _WINDOWS_PER_BATCH)
            times = centers[batch, None] + (np.arange(length) - length // 2) * speeds[batch, None]
            times = times.clip(starts[batch, None], stops[batch, None] - 1)
            before, after = np.floor(times).astype(np.int64), np.ceil(times).astype(np.int64)
            fractions = (times - before)[..., None]
            raw = np.rint(self._raw[before] * (1 - fractions) + self._raw[after] * fractions)
            batches.append(self._window.compute_features(raw.astype(np.int64))[0])
        return np.concatenate(batches)

    def _get_limits(self, rows: NDArray) -> NDArray:
        """Return the start and stop, (2, rows), of the recording of each of `rows`."""
        return self._limits[self._limits[:, 0].searchsorted(rows, "right") - 1].T

    def _separate(self, rows: NDArray) -> NDArray:
        """Return positions for `rows` at which different recordings are far apart."""
        return rows + self._recordings[rows] * len(self._raw)


def find_nearest(sorted_values: NDArray, queries: NDArray) -> NDArray:
    """Return the index of the value nearest to each query."""
    return np.searchsorted((sorted_values[1:] + sorted_values[:-1]) / 2, queries)
