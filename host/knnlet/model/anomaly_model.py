"""The host's anomaly model: scores, a threshold, and learning of normal samples."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.model import serialization
from knnlet.model.model import Model
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.stored_model import reraise_as, to_int
from knnlet.model.tasks.anomaly import (
    AnomalyDetection,
    AnomalyPredictions,
    AnomalySettings,
    Neighborhoods,
    compute_scores,
    measure_centroid_distances,
)
from knnlet_device import anomaly_format, file_format
from knnlet_device.anomaly_format import ANOMALY_LABEL, NORMAL_LABEL


class AnomalyModel(Model):
    """A `Model` whose labels are "normal" and "anomaly". Scores are in quantization steps."""

    def __init__(self, model_data: ModelData) -> None:
        super().__init__(model_data)
        self._learned_rows.labels.append(ANOMALY_LABEL)
        self.false_alarm_rate: float | None = model_data.metadata.get("false_alarm_rate")
        # The training table's labels for normal rows, if they were not "normal"
        self.normal_labels = str(model_data.metadata.get("normal", "")).splitlines()

    def __repr__(self) -> str:
        shape = f"{self.n_rows} rows, {self.n_features} features"
        return f"<knnlet anomaly model: {shape}, threshold {self.threshold}>"

    @property
    def _settings(self) -> AnomalySettings:
        assert self._exported_data.anomaly is not None
        return self._exported_data.anomaly

    @cached_property
    def task(self) -> AnomalyDetection:
        settings = self._settings
        threshold, gain = anomaly_format.calibrate_threshold(
            self._score_learned_rows(), settings.threshold, settings.tail_steps
        )
        threshold = settings.fixed_threshold - 1 if self.has_fixed_threshold else threshold
        return AnomalyDetection(threshold, gain, len(self._exported_data.points))

    @property
    def has_fixed_threshold(self) -> bool:
        return self._settings.fixed_threshold > 0

    @property
    def threshold(self) -> int:
        """The highest normal score. Assign an int to fix it, or None to let it follow `learn`."""
        return self.task.threshold

    @threshold.setter
    def threshold(self, threshold: int | None) -> None:
        with self._modify_learned_rows():
            field = anomaly_format.encode_threshold(to_int(threshold))
        settings = replace(self._settings, fixed_threshold=field)
        layout, content = (
            serialization.read_layout(self.to_bytes()),
            bytearray(self._exported_content),
        )
        layout.get_section(memoryview(content), file_format.ANOMALY)[:] = settings.to_bytes()
        self._exported_content = bytes(content)
        self._exported_data = replace(self._exported_data, anomaly=settings)
        self._bound_room()

    def compute_scores(self, X: ArrayLike) -> NDArray:
        """Return each sample's score, which is higher for a stranger one."""
        batches: Any = self.iterate_predictions(X)
        return np.concatenate([batch.anomaly_scores for batch in batches])

    def predict_proba(self, X: ArrayLike) -> NDArray:
        raise InputError("an anomaly model has no vote shares. Call compute_scores.")

    def format_label(self, label: object) -> str:
        return NORMAL_LABEL if label is None else str(label)

    def learn(self, sample: ArrayLike, label: object = None) -> int:
        """Store `sample`, in the table's units, as a normal row. The threshold follows."""
        return super().learn(sample, label)

    def learn_fixed_point(self, readings: list[int], label: object = None) -> int:
        encoder = self._exported_data.encoder
        with reraise_as(InputError):
            is_saturated = encoder.encode(np.array([readings]), self.fraction_digits)[1][0]
            anomaly_format.check_sample(label, is_saturated, bool(self.window))
        self._bound_room()
        return super().learn_fixed_point(readings, NORMAL_LABEL)

    def _set_room(self, room: int | None) -> None:
        anomaly_format.check_room(room)
        super()._set_room(room)

    def _bound_room(self) -> None:
        self.room = self.room or anomaly_format.get_default_room(self.n_features)

    def _score_learned_rows(self) -> list[int]:
        """Return each learned row's score without the learned rows within `gap` of it."""
        rows, gap, scores = self.data.points, self._settings.gap, []
        first_index = len(rows) - self.n_learned
        for index in range(first_index, len(rows)):
            others = np.delete(rows, np.s_[max(index - gap, first_index) : index + gap + 1], axis=0)
            point = rows[index, None].astype(np.int64)
            distances, indices = find_nearest_neighbors(point, others, self.k, self.metric)
            centroid_distances = measure_centroid_distances(point, others, indices)
            scores += compute_scores(distances, centroid_distances).tolist()
        return scores

    def _predict_batch(
        self, readings: NDArray, fraction_digits: NDArray | int
    ) -> AnomalyPredictions:
        rows = self.data.points
        points, saturated = self.data.encoder.encode(readings, fraction_digits)
        distances, indices = find_nearest_neighbors(points, rows, self.k, self.metric)
        neighborhoods = Neighborhoods(
            saturated=saturated,
            row_indices=indices,
            rows=self.data.row_numbers[indices],
            distances=distances,
            penalties=np.zeros(len(points), np.int64),
            centroid_distances=measure_centroid_distances(points, rows, indices),
        )
        return self.task.aggregate_neighbors(neighborhoods)
