"""Event detection from the classes of successive windows, shared by the board and the host."""


class EventDetector:
    """Reports a run of windows of one class once, unless that is `idle_class` or "unknown".

    The run must have one window per quarter of `length`, and over half of `length` readings must
    have passed since the previous event.
    """

    def __init__(self, length: int, hop: int, idle_class: int) -> None:
        self._min_run_length = max(length // (4 * hop), 1)
        self._min_interval = length // (2 * hop) + 1  # in windows
        self._idle_class = idle_class
        self.reset()

    def reset(self) -> None:
        self._run_class = self._idle_class
        self._remaining_count = 0  # the windows that the run lacks; negative once it is reported
        self._holdoff_count = 0

    def detect_event(self, class_index: int, is_unknown: bool) -> bool:
        """Add the next window's class, and return whether it completes an event."""
        if is_unknown:
            class_index = self._idle_class
        if class_index != self._run_class:
            self._run_class, self._remaining_count = class_index, self._min_run_length
        if self._remaining_count > 0:
            self._remaining_count -= 1
        if self._holdoff_count:
            self._holdoff_count -= 1
        if self._remaining_count or self._holdoff_count or class_index == self._idle_class:
            return False
        self._remaining_count, self._holdoff_count = -1, self._min_interval
        return True
