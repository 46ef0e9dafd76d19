"""The windows of a stream at which a board's `push` returns a class."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.window import Window
from knnlet_device.events import EventDetector


class EventFilter:
    """Selects the windows at which a board's `push` returns a class: all, or each event's."""

    def __init__(self, window: Window, class_count: int) -> None:
        """A class index of `class_count` means "unknown"."""
        self._class_count, self._detector = class_count, None
        if window.idle_class is not None:
            self._detector = EventDetector(window.length, window.hop, window.idle_class)

    def find_reported(self, class_indices: NDArray) -> NDArray:
        """Return the indices of the reported windows, given the classes of the next windows."""
        if not (detector := self._detector):
            return np.arange(len(class_indices))
        classes = class_indices.tolist()
        return np.flatnonzero([detector.detect_event(c, c == self._class_count) for c in classes])
