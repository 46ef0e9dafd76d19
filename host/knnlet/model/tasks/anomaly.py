"""Anomaly detection: a sample's distance to the nearest row, plus that to the k rows' centroid."""

import struct
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import isqrt
from knnlet.model.tasks import SearchResult, Task
from knnlet.model.tasks.classification import Predictions
from knnlet_device.anomaly_format import ANOMALY_LABEL, FRACTION_BITS, NORMAL_LABEL
from knnlet_device.file_format import ANOMALY_FORMAT

_RECIPROCAL_BITS = 15


@dataclass(frozen=True)
class AnomalySettings:
    """The ANOMALY section."""

    threshold: int = 0  # calibrated at export
    fixed_threshold: int = 0  # from `encode_threshold`
    tail_steps: int = 0  # see `calibrate_threshold`
    gap: int = 0  # the learned rows on each side that depend on a row

    def to_bytes(self) -> bytes:
        return struct.pack(ANOMALY_FORMAT, *astuple(self))


@dataclass(frozen=True, eq=False)
class Neighborhoods(SearchResult):
    centroid_distances: NDArray  # (samples,) squared, in quantization steps


@dataclass(frozen=True, eq=False)
class AnomalyPredictions(Predictions):
    """`label` is 0 for normal and 1 for an anomaly."""

    anomaly_scores: NDArray  # (samples,)
    thresholds: NDArray  # (samples,)

    @cached_property
    def shares(self) -> NDArray:
        """The score and the threshold, (samples, 2), which a board sends in place of shares."""
        return np.column_stack([self.anomaly_scores, self.thresholds])


def compute_residuals(points: NDArray, rows: NDArray, row_indices: NDArray) -> NDArray:
    """Return `points` minus the centroid of their neighbors `row_indices`, in whole steps."""
    k = row_indices.shape[1]
    differences = k * points - sum(rows[indices].astype(np.int64) for indices in row_indices.T)
    products = np.abs(differences) * ((1 << _RECIPROCAL_BITS) // k)
    return np.sign(differences) * (products + (1 << _RECIPROCAL_BITS - 1) >> _RECIPROCAL_BITS)


def measure_centroid_distances(points: NDArray, rows: NDArray, row_indices: NDArray) -> NDArray:
    return np.square(compute_residuals(points, rows, row_indices)).sum(axis=1)


def compute_scores(distances: NDArray, centroid_distances: NDArray) -> NDArray:
    """Return the scores for the neighbors' squared `distances`, (samples, k), before any gain."""
    return isqrt(distances[:, 0]) + isqrt(centroid_distances)


@dataclass(frozen=True, eq=False)
class AnomalyDetection(Task[Predictions]):
    """Predict "anomaly" for a score above `threshold`."""

    threshold: int
    exported_gain: int  # scales the score if the nearest row is exported
    exported_count: int

    def aggregate_neighbors(self, neighbors: SearchResult) -> AnomalyPredictions:
        assert isinstance(neighbors, Neighborhoods)
        fields, shape = vars(neighbors).copy(), neighbors.distances.shape
        scores = compute_scores(neighbors.distances, fields.pop("centroid_distances"))
        is_exported = neighbors.row_indices[:, 0] < self.exported_count
        scores = np.where(is_exported, scores * self.exported_gain >> FRACTION_BITS, scores)
        return AnomalyPredictions(
            **fields,
            label=(scores > self.threshold).astype(np.int64),
            classes=np.zeros(shape, np.int64),
            scores=np.ones((len(scores), 1), np.int64),
            voter_mask=np.ones(shape, bool),
            anomaly_scores=scores,
            thresholds=np.full(len(scores), self.threshold),
        )

    def decode_outputs(self, outputs: NDArray) -> NDArray:
        return np.array([NORMAL_LABEL, ANOMALY_LABEL])[outputs]

    def score_predictions(
        self, predictions: Predictions, y_true: NDArray, sample_weight: NDArray | None = None
    ) -> float:
        """Return the accuracy against `y_true`, which is 1 for an anomaly."""
        return float(np.average(predictions.label == y_true, weights=sample_weight))
