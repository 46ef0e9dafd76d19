"""Conversion of a fitted scikit-learn estimator to a model with the same predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from knnlet.errors import InputError
from knnlet.estimators.raw_rows import TransformChain
from knnlet.estimators.regressor_conversion import quantize_regressor
from knnlet.estimators.sklearn_steps import (
    convert_step,
    extract_fill_values,
    flatten_estimator,
    require_fitted,
)
from knnlet.model import Model
from knnlet.model.inputs import make_default_names, validate_matrix, validate_samples
from knnlet.model.model_data import ModelData
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.index.construction import add_index
from knnlet.training.labels import Labels
from knnlet.training.quantization.tolerance import quantize_to_tolerance
from knnlet.training.regression.dataset import RegressionSet
from knnlet_device.file_format import MAX_K

# Keys are values of effective_metric_, which already resolves Minkowski with p=1 or p=2.
_METRIC_ALIASES = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "cosine": "cosine",
}

# Among n rows, z-scores are at most sqrt(n), and those of their headroom at most sqrt(5 n).
_ROW_BOUND_FACTOR, _HEADROOM_BOUND_FACTOR = 1, 5


def from_sklearn(estimator: Any, X: ArrayLike | None = None, *, unknown: bool = False) -> Model:
    """Convert a KNeighborsClassifier or KNeighborsRegressor, alone or in a Pipeline or a search.

    The model takes untransformed samples. `X`, the training rows, (rows, features), is optional:
    after PCA or LDA it provides each column's unit and range. With `unknown`, a sample far from
    every row is labeled "unknown". Raises `InputError`, a ValueError, if a step is unsupported
    or if fixed-point predictions do not agree with the estimator's.
    """
    return Model(add_index(convert_to_model_data(estimator, X, unknown)))


def convert_to_model_data(
    estimator: Any, X: ArrayLike | None = None, unknown: bool = False
) -> ModelData:
    """Convert as `from_sklearn` does, but omit the search index, which changes no prediction."""
    estimators = flatten_estimator(estimator) or [estimator]
    *transformers, predictor = estimators
    rule = _extract_vote_rule(predictor)
    fill_values = extract_fill_values(estimators[0])
    if fill_values is not None:
        del transformers[0]
    # scikit-learn has no public accessor for the training rows or their classes.
    points = validate_matrix(predictor._fit_X)
    is_regressor = type(predictor) is KNeighborsRegressor
    if is_regressor and unknown:
        raise InputError("unknown does not apply to a regressor. Omit it.")
    # scikit-learn puts a zero vector at 90° to every sample, so it is almost never a neighbor.
    # The board would put it at 60°.
    row_indices = np.flatnonzero(points.any(axis=1))
    if rule.metric != "cosine" or len(row_indices) < rule.k:
        row_indices = np.arange(len(points))

    def quantize_pipeline(bound_factor: float) -> ModelData:
        max_z_score = np.sqrt(bound_factor * len(points)) / 3  # headroom triples a range
        chain = TransformChain([convert_step(step, max_z_score) for step in transformers], points)
        default_names = make_default_names(estimators[0].n_features_in_)
        feature_names = tuple(getattr(estimators[0], "feature_names_in_", default_names))
        if X is None:
            rows, readings = chain.recover_rows()
        else:
            rows = validate_samples(X, feature_names, allows_missing=fill_values is not None)
            if fill_values is not None:
                rows = np.where(np.isnan(rows), fill_values, rows).astype(rows.dtype)
            rows, readings = chain.validate_rows(rows)
        readings = replace(readings, raw=readings.raw[row_indices])
        if is_regressor:
            data = RegressionSet.from_arrays(rows, predictor._y, feature_names).take(row_indices)
            data = replace(data, inputs=data.inputs.fill_missing(fill_values))
            return quantize_regressor(data, chain.transform, rule, readings)
        labels = Labels.from_indices(predictor.classes_, predictor._y)
        dataset = Dataset.from_arrays(rows, labels, feature_names).take(row_indices)
        dataset = dataset.fill_missing(fill_values)
        return quantize_to_tolerance(
            dataset, chain.transform, rule, unknown, readings, has_real_rows=X is not None
        )

    try:
        return quantize_pipeline(_HEADROOM_BOUND_FACTOR)
    except InputError:
        if X is not None or not any(hasattr(step, "n_components") for step in transformers):
            raise
    return quantize_pipeline(_ROW_BOUND_FACTOR)  # narrower ranges allow smaller steps


def _extract_vote_rule(predictor: Any) -> VoteRule:
    """Return the k, metric and weights of `predictor`; raise `InputError` if unsupported."""
    if type(predictor) not in (KNeighborsClassifier, KNeighborsRegressor):
        name = type(predictor).__name__
        hint = "Fit a KNeighborsClassifier or a KNeighborsRegressor."
        hint = "Use its model_." if hasattr(type(predictor), "model_") else hint
        raise InputError(f"{name} cannot be converted. {hint}")
    require_fitted(predictor)
    if getattr(predictor, "outputs_2d_", False):
        raise InputError("a multi-output classifier cannot be converted. Fit one per output.")
    metric, metric_params = predictor.effective_metric_, predictor.effective_metric_params_
    if metric not in _METRIC_ALIASES or metric_params.get("w") is not None:
        name = getattr(metric, "__name__", metric)
        params_text = "".join(
            f", with {key}={value}" if key == "p" else f", with {key}"
            for key, value in metric_params.items()
            if value is not None
        )
        raise InputError(
            f"the board does not support the metric {name}{params_text}. "
            "Use euclidean, manhattan or cosine."
        )
    weights = predictor.weights or "uniform"
    if callable(weights):
        name = getattr(weights, "__name__", type(weights).__name__)
        raise InputError(
            f"the weights function {name} cannot run on the board. Use uniform or distance."
        )
    k = predictor.n_neighbors
    if k not in range(1, MAX_K + 1):
        raise InputError(
            f"n_neighbors is {k}, but the board supports 1 to {MAX_K}. Refit within that range."
        )
    return VoteRule(int(k), _METRIC_ALIASES[metric], weights, lowest_class_wins_ties=True)
