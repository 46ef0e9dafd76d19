"""Conversion of a fitted scikit-learn pipeline's steps to feature transforms."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from knnlet.errors import InputError
from knnlet.training.feature_transform import FeatureTransform

_ESTIMATED_BOUNDS_MARGIN = 2


@dataclass(frozen=True, eq=False)
class PipelineStep:
    """A step's transform, and bounds on its input: (2, inputs), the minima and then the maxima."""

    transform: FeatureTransform
    bounds: NDArray | None = None  # contain every training row
    estimated_bounds: NDArray | None = None  # used only if no step has `bounds`
    clip_bounds: NDArray | None = None  # the step clips its input to these


def flatten_estimator(estimator: Any) -> list[Any]:
    """Return the estimators applied to a sample, in order, unwrapping pipelines and searches."""
    if estimator is None or (isinstance(estimator, str) and estimator == "passthrough"):
        return []
    if type(estimator) is FrozenEstimator:
        return flatten_estimator(estimator.estimator)
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        raise InputError(
            f"{type(estimator).__name__} cannot be converted, as the board has no decision "
            "threshold. Convert its estimator_, and compare the vote shares with the threshold."
        )
    if type(estimator) is Pipeline:
        return [*flatten_estimator(step) for _, step in estimator.steps]
    if hasattr(estimator, "best_estimator_"):
        return flatten_estimator(estimator.best_estimator_)
    if hasattr(estimator, "refit"):
        name = type(estimator).__name__
        raise InputError(f"this {name} has no best_estimator_. Fit it with refit=True.")
    return [estimator]


def extract_fill_values(imputer: Any) -> NDArray | None:
    """Return the values, (features,), that `imputer` substitutes; None unless a SimpleImputer."""
    if type(imputer) is not SimpleImputer:
        return None
    require_fitted(imputer)
    if isinstance(imputer.missing_values, Real) and not np.isnan(imputer.missing_values):
        raise InputError(
            f"SimpleImputer(missing_values={imputer.missing_values}) cannot run on the board. "
            "Replace that value with NaN in the data, and refit with the default missing_values."
        )
    if imputer.indicator_ is not None and len(imputer.indicator_.features_):
        raise InputError(
            "SimpleImputer(add_indicator=True) cannot run on the board. Refit without it; "
            "strategy='constant' with a value below the range also marks a missing reading."
        )
    fill_values = _to_float64(imputer.statistics_)
    if np.isnan(fill_values).any():
        raise InputError(
            f"SimpleImputer drops column {np.isnan(fill_values).argmax()}, which has no value. "
            "Remove the column, or refit with keep_empty_features=True."
        )
    return fill_values


def require_fitted(estimator: Any) -> None:
    """Raise `InputError` unless `estimator` is fitted."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"this {type(estimator).__name__} is not fitted. Call fit.") from None


def convert_step(transformer: Any, max_z_score: float) -> PipelineStep:
    """Convert a fitted `transformer`.

    If it stores only variances, its bounds are `max_z_score` standard deviations from the mean.
    """
    if type(transformer) is SimpleImputer:
        raise InputError("SimpleImputer must be the pipeline's first step. Move it, and refit.")
    # Match the exact type, as a subclass may override transform.
    if type(transformer) not in _CONVERTERS:
        supported = ", ".join(step_type.__name__ for step_type in _CONVERTERS)
        raise InputError(
            f"{type(transformer).__name__} cannot run on the board. "
            f"Before the classifier, use only SimpleImputer, {supported}."
        )
    require_fitted(transformer)
    return _CONVERTERS[type(transformer)](transformer, max_z_score)


def _to_float64(values: Any) -> NDArray:
    return np.asarray(values, np.float64)


def _make_bounds(center: NDArray, radius: NDArray) -> NDArray:
    return _to_float64([center - radius, center + radius])


def _make_scaling(scaler: Any, center: NDArray | None, scale: NDArray | None) -> FeatureTransform:
    ones = np.ones(scaler.n_features_in_)
    return FeatureTransform(
        ones * (0 if center is None else center), ones / (1 if scale is None else scale)
    )


def _make_projection(center: NDArray, matrix: NDArray) -> FeatureTransform:
    return FeatureTransform(_to_float64(center), np.ones(len(center)), _to_float64(matrix))


def _convert_min_max_scaler(scaler: MinMaxScaler, _max_z_score: float) -> PipelineStep:
    gain, feature_range = _to_float64(scaler.scale_), _to_float64(scaler.feature_range)[:, None]
    transform = FeatureTransform(scaler.data_min_ - feature_range[0] / gain, gain)
    bounds = _to_float64([scaler.data_min_, scaler.data_max_])
    clip_bounds = transform.invert_scaling(feature_range) if scaler.clip else None
    return PipelineStep(transform, bounds, clip_bounds=clip_bounds)


def _convert_max_abs_scaler(scaler: MaxAbsScaler, _max_z_score: float) -> PipelineStep:
    transform = _make_scaling(scaler, None, scaler.scale_)
    bounds = _make_bounds(transform.center, scaler.max_abs_)
    clips = getattr(scaler, "clip", False)
    clip_bounds = _make_bounds(transform.center, scaler.scale_) if clips else None
    return PipelineStep(transform, bounds, clip_bounds=clip_bounds)


def _convert_standard_scaler(scaler: StandardScaler, max_z_score: float) -> PipelineStep:
    transform = _make_scaling(scaler, scaler.mean_ if scaler.with_mean else None, scaler.scale_)
    if scaler.var_ is None:
        return PipelineStep(transform)
    return PipelineStep(transform, _make_bounds(scaler.mean_, max_z_score * np.sqrt(scaler.var_)))


def _convert_robust_scaler(scaler: RobustScaler, _max_z_score: float) -> PipelineStep:
    return PipelineStep(_make_scaling(scaler, scaler.center_, scaler.scale_))


def _convert_pca(pca: PCA, max_z_score: float) -> PipelineStep:
    axes, variances = _to_float64(pca.components_), _to_float64(pca.explained_variance_)
    deviations = np.sqrt(variances)
    epsilon = np.finfo(pca.components_.dtype).eps
    if pca.whiten and deviations[-1] <= deviations[0] * len(axes) * epsilon:
        raise InputError(
            f"PCA(whiten=True) amplifies rounding error, as the last of its {len(axes)} "
            "components has no variance. Lower n_components."
        )
    # A dropped axis's variance is at most the last kept axis's, and at most the dropped total.
    dropped_count = min(pca.n_samples_, pca.n_features_in_) - len(axes)
    max_dropped_variance = min(variances[-1], pca.noise_variance_ * dropped_count)
    dropped_fractions = (1 - (axes**2).sum(axis=0)).clip(min=0)
    max_variances = variances @ axes**2 + max_dropped_variance * dropped_fractions
    radius = max_z_score * np.sqrt(max_variances.clip(min=0))
    transform = _make_projection(pca.mean_, axes / deviations[:, None] if pca.whiten else axes)
    return PipelineStep(transform, _make_bounds(pca.mean_, radius))


def _convert_lda(lda: LinearDiscriminantAnalysis, max_z_score: float) -> PipelineStep:
    if lda.solver == "lsqr":
        name = "LinearDiscriminantAnalysis(solver='lsqr')"
        raise InputError(f"{name} has no projection. Use solver='svd' or solver='eigen'.")
    axes = lda.scalings_.T[: lda.n_components or len(lda.classes_) - 1]
    mean = lda.priors_ @ lda.means_
    transform = _make_projection(mean if lda.solver == "svd" else np.zeros(len(mean)), axes)
    between_class_variances = lda.priors_ @ (lda.means_ - mean) ** 2
    if hasattr(lda, "covariance_"):
        variances = between_class_variances + np.diag(lda.covariance_)
        return PipelineStep(transform, _make_bounds(mean, max_z_score * np.sqrt(variances)))
    # Each output has a within-class variance of 1. That bounds the variance of a column times its
    # weight, unless other columns cancel it.
    weights = np.abs(axes).max(axis=0)
    within_class_variances = 1 / np.where(weights > 1e-12 * weights.max(), weights, 1) ** 2
    variances = between_class_variances + within_class_variances
    radius = _ESTIMATED_BOUNDS_MARGIN * max_z_score * np.sqrt(variances)
    return PipelineStep(transform, estimated_bounds=_make_bounds(mean, radius))


_CONVERTERS = {
    MinMaxScaler: _convert_min_max_scaler,
    StandardScaler: _convert_standard_scaler,
    RobustScaler: _convert_robust_scaler,
    MaxAbsScaler: _convert_max_abs_scaler,
    PCA: _convert_pca,
    LinearDiscriminantAnalysis: _convert_lda,
}
