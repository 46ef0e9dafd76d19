"""Learning of normal samples, with a threshold that follows their held-out scores."""

from micropython import const

from . import anomaly_format, encoder
from .learner import Learner
from .memory_map import ENTRY_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .anomaly import Detector

_SEARCHES_PER_SAMPLE = const(8)  # that calibration adds to `learn`, on average
_EXCLUSION_BIT = const(0x40)  # in a norm's last byte: adds 2**30 to the row's distance


class AnomalyLearner(Learner):
    """The threshold depends only on the rows, so a file does not store it."""

    def __init__(self, detector: "Detector", *arguments: "Any") -> None:
        super().__init__(*arguments)
        self._detector = detector
        self._change_count = 0  # since the last calibration

    def set_room(self, room: "int | None") -> None:
        anomaly_format.check_room(room)
        super().set_room(room)

    def fix_threshold(self, threshold: "int | None") -> None:
        self._detector.fix_threshold(threshold)
        self._bound_room()  # the file then has a LEARNED section, so a flash backs it up
        self.update_threshold()

    def load_rows(self, file: "Any") -> None:
        self._preserve_last_sample(super().load_rows, file)
        self.update_threshold()

    def learn(self, sample: "Any", label: str) -> int:
        self._pipeline.predict(sample)
        is_saturated = bool(self._pipeline.scale_params[4 * encoder.SATURATED])
        anomaly_format.check_sample(label, is_saturated, bool(self._layout.window))
        self._bound_room()
        self._preserve_last_sample(super().learn, sample, anomaly_format.NORMAL_LABEL)
        if self._change_count * _SEARCHES_PER_SAMPLE >= len(self.rows.class_indices):
            self.update_threshold()
        return 0

    def forget(self, label: "str | None", row: "int | None", first_row: int) -> int:
        removed_count = self._preserve_last_sample(super().forget, label, row, first_row)
        self.update_threshold()
        return removed_count

    def save(self, path: str, make_chunks: "Any") -> int:
        self.update_threshold()  # to the one that a load computes
        return super().save(path, make_chunks)

    def update_threshold(self) -> None:
        if self._change_count:
            self._preserve_last_sample(self._calibrate_threshold)

    def _preserve_last_sample(self, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        """Call `function`, then restore what `score`, `distance` and `saturated` read."""
        flags, neighbors = self._pipeline.scale_params[:4], self._pipeline.neighbors[:ENTRY_SIZE]
        saved = self._detector.get_score(), bytes(flags), bytes(neighbors)
        try:
            return function(*arguments)
        finally:
            score, flags[:], neighbors[:] = saved
            self._detector.set_score(score)

    def _calibrate_threshold(self) -> None:
        """Score each learned row without the rows within `gap` of it, and set the threshold."""
        detector, norms, row_count = self._detector, self._table.norms, len(self.rows.class_indices)
        exported_threshold, _, tail_steps, gap = self._layout.anomaly
        original_norms, scores = bytes(norms), []
        calibration = detector.calibration
        try:
            detector.set_calibration(0, 1 << anomaly_format.FRACTION_BITS)
            for index in range(row_count):
                for other in range(max(index - gap, 0), min(index + gap + 1, row_count)):
                    norms[4 * other + 3] ^= _EXCLUSION_BIT
                self._predict_row(index)
                scores.append(detector.get_score())
                norms[:] = original_norms
            calibration = anomaly_format.calibrate_threshold(scores, exported_threshold, tail_steps)
            self._change_count = 0
        finally:
            norms[:] = original_norms
            detector.set_calibration(*calibration)

    def _bound_room(self) -> None:
        default_room = anomaly_format.get_default_room(self._layout.feature_count)
        self.rows.room = self.rows.room or default_room

    def _attach_table(self) -> None:
        self._change_count += 1
        self._detector.set_learned_points(self._table.points)
        super()._attach_table()
