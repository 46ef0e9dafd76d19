"""Explanations of anomaly scores: the features that differ most from a sample's neighbors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knnlet.model.anomaly_model import AnomalyModel
from knnlet.model.probes import decode_points
from knnlet.model.tasks.anomaly import compute_residuals
from knnlet.model.units import from_raw

_MAX_FEATURE_COUNT = 5
_MIN_SHARE = 0.02


class FeatureDeviation(NamedTuple):
    name: str
    value: float | None  # None if it is missing
    expected: float  # the neighbors' mean
    share: float  # of the squared distance to the neighbors' centroid


class AnomalyExplanation(NamedTuple):
    label: str
    saturated: bool
    score: int
    threshold: int
    rows: list[int]  # the neighbors' row numbers
    features: list[FeatureDeviation]  # by descending share


def explain_anomalies(model: AnomalyModel, X: ArrayLike) -> Iterator[AnomalyExplanation]:
    """Yield an explanation for each sample of `X`."""
    result: Any = model.compute_predictions(X)
    samples, rows = model.validate_samples(X), model.data.points
    points = model.encode_samples(samples)
    residuals = compute_residuals(points, rows, result.row_indices)
    centroids = from_raw(decode_points(model, points - residuals), model.decimals)
    # Digits below a quantization step would be noise.
    steps = from_raw(
        np.diff(decode_points(model, rows[:1] + np.c_[0:2]), axis=0)[0], model.decimals
    )
    decimals = -np.ceil(np.log10(np.where(steps > 0, steps, 1))).astype(int)
    for index, squares in enumerate(np.square(residuals)):
        shares = squares / max(squares.sum(), 1)
        features = [
            FeatureDeviation(
                model.feature_names[column],
                None if np.isnan(value := float(samples[index, column])) else value,
                round(float(centroids[index, column]), int(decimals[column])),
                round(float(shares[column]), 4),
            )
            for column in np.argsort(-shares, kind="stable")[:_MAX_FEATURE_COUNT]
            if shares[column] >= min(_MIN_SHARE, shares.max() or 1)
        ]
        yield AnomalyExplanation(
            model.labels[result.label[index]],
            bool(result.saturated[index]),
            int(result.anomaly_scores[index]),
            model.threshold,
            result.rows[index].tolist(),
            features,
        )
