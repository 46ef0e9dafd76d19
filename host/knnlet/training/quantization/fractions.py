"""Agreement with float KNN on samples that have fractions in columns that were whole in training.

Whole rows lie on a grid, which few steps per unit represent exactly. New samples may not.
"""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.feature_transform import FeatureTransform

_QUERY_COUNT = 2000
_MAX_VALUE_COUNT = 8192  # rows times dimensions; above this, a second byte costs too much RAM


def compute_fraction_agreement(
    model_data: ModelData, X: NDArray, transform: FeatureTransform
) -> float:
    """Return the leave-one-out agreement on rows of `X` with random fractions in whole columns.

    Return 1 if there is no such column, or if the model is large.
    """
    is_whole = (model_data.decimals == 0) & (np.ptp(X, axis=0) > 0)
    rule, classes = model_data.rule, model_data.classes
    if not is_whole.any() or model_data.points.size > _MAX_VALUE_COUNT or rule.k >= len(X):
        return 1
    rng, digits = np.random.default_rng(0), model_data.fraction_digits
    indices = rng.integers(len(X), size=_QUERY_COUNT)
    queries = X[indices] + rng.uniform(-0.5, 0.5, (_QUERY_COUNT, X.shape[1])) * is_whole

    def predict_classes(points: NDArray, rows: NDArray) -> NDArray:
        distances, neighbors = find_nearest_neighbors(points, rows, rule.k, rule.metric, indices)
        return rule.predict_classes(distances, classes[neighbors], np.bincount(classes))

    expected = predict_classes(*(transform.transform(rows, rule.metric) for rows in (queries, X)))
    readings = model_data.to_readings(queries, model_data.decimals + digits)
    actual = predict_classes(model_data.encoder.encode(readings, digits)[0], model_data.points)
    return float(np.mean(actual == expected))
