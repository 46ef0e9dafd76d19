"""Quantization of a KNeighborsRegressor, checked against its floating-point predictions."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks.classification import VoteRule
from knnlet.model.tasks.regression import Weighting
from knnlet.training.feature_transform import FeatureTransform
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.quantization import quantize_design
from knnlet.training.regression.selection import Design

_TOLERANCE = 0.005  # of a target's range
_MAX_MISMATCH_RATE = 0.01
_TARGET_MISMATCH_RATE = 0.003
_HEADROOMS = (0.4, 0.15)  # in training ranges per side; less headroom allows smaller steps
_QUERY_COUNT = 3000
_TIE_TOLERANCE = 1e-7


def quantize_regressor(
    data: RegressionSet, transform: FeatureTransform, rule: VoteRule, readings: Readings
) -> ModelData:
    """Return the model with the most headroom that agrees with float KNN, or raise InputError."""
    weighting = Weighting.from_name(rule.weights, rule.metric)
    design = Design(transform, "", rule.k, rule.metric, weighting)
    best = quantize_design(data, design, 2, readings)
    if len(data.y) < rule.k + 2:  # every row is a neighbor
        return best
    queries = np.random.default_rng(0).permutation(len(data.y))[:_QUERY_COUNT]

    def predict_held_out(points: NDArray) -> tuple[NDArray, NDArray]:
        distances, indices = find_nearest_neighbors(
            points[queries], points, rule.k + 1, rule.metric, queries
        )
        shares = weighting.compute_shares(distances[:, :-1].astype(np.float64))
        is_tied = distances[:, -1] - distances[:, -2] <= _TIE_TOLERANCE * distances[:, -1] + 1e-12
        return (shares[:, None] @ data.y[indices[:, :-1]])[:, 0], is_tied

    # scikit-learn breaks a tie for the last neighbor arbitrarily, so those rows are not compared.
    expected, is_tied = predict_held_out(transform.transform(data.X, rule.metric))
    tolerances = _TOLERANCE * np.ptp(data.y, axis=0) + 1e-9 * np.abs(data.y).max(axis=0)

    def measure_mismatch_rate(model_data: ModelData) -> float:
        errors = np.abs(predict_held_out(model_data.points)[0] - expected)
        return float(((errors > tolerances).any(axis=1) & ~is_tied).mean())

    min_rate = measure_mismatch_rate(best)
    for headroom in _HEADROOMS:
        if min_rate > _TARGET_MISMATCH_RATE and transform.matrix is None:
            candidate = quantize_design(data, design, 2, _limit_headroom(readings, headroom))
            if (rate := measure_mismatch_rate(candidate)) < min_rate:
                best, min_rate = candidate, rate
    sampling_error = 2 * np.sqrt(_MAX_MISMATCH_RATE / len(queries))
    if min_rate > _MAX_MISMATCH_RATE + sampling_error:
        raise InputError(
            f"{min_rate:.1%} of fixed-point predictions differ from the estimator's by over "
            f"{_TOLERANCE:.1%} of the target's range; the limit is {_MAX_MISMATCH_RATE:.0%}. "
            "Take the logarithm of heavy-tailed columns, use another scaling, or fit KNNRegressor."
        )
    return replace(best, metadata=best.metadata | {"agreement": round(1 - min_rate, 4)})


def _limit_headroom(readings: Readings, headroom: float) -> Readings:
    """Return `readings` that saturate `headroom` ranges beyond the training range."""
    ranges = readings.ranges
    margins = np.where(ranges.spans > 0, np.ceil(headroom * ranges.spans), 2**32).astype(np.int64)
    lower = np.maximum(ranges.low - margins, ranges.floor)
    upper = np.minimum(ranges.high + margins, ranges.ceiling)
    return replace(readings, clip_bounds=np.stack([lower, upper]))
