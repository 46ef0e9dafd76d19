"""Select a regression model's feature weights, k, weighting and trend by leave-one-out error."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from knnlet.model.tasks.regression import Weighting
from knnlet.training.feature_transform import FeatureTransform, fit_scaling
from knnlet.training.options import DEFAULT_K, DEFAULT_SCALING, Options
from knnlet.training.outliers import find_inlier_bounds
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.kernel_fit import fit_feature_weights, sample_queries
from knnlet.training.splits import find_held_out_neighbors

_K_VALUES = (1, 2, 3, 4, 6, 8)  # shrinkage smooths noise as a larger k would, at no cost in time
_SOFT_WEIGHTINGS = (Weighting(2, 8), Weighting(2, 64), Weighting(4, 16), Weighting(4, 96))
_RIDGE_PENALTIES = np.array([1e-6, 0.01, 0.3, 3, 30, 300])  # for standardized columns
_SHRINKAGES = (1, 0.8, 0.5)
_MIN_ROWS_TO_SELECT = 6
_SMALL_K_COST = 4  # the error estimate of a small k is noisy, so it often wins by chance


@dataclass(frozen=True, eq=False)
class Design:
    """A regression model in floating point, without its rows."""

    transform: FeatureTransform
    scaling: str  # for display
    k: int
    metric: str
    weighting: Weighting
    slopes: NDArray | None = None  # (features, targets) of the trend, in the table's units
    shrinkage: float = 1  # the factor of each stored residual's difference from their mean


def fit_transform(data: RegressionSet, scaling: str) -> FeatureTransform:
    """Fit `scaling` to the rows of `data`, ignoring gross outliers."""
    bounds = find_inlier_bounds(data.X, data.inputs.labels.class_indices)
    return fit_scaling(data.X, scaling, bounds)


def standardize_targets(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return `y` with zero mean and unit variance in each column, and the columns' scales."""
    scales = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1)
    return (y - y.mean(axis=0)) / scales, scales


def select_design(data: RegressionSet, options: Options) -> Design:
    """Return the design that `options` specify, selecting what they leave open."""
    scaling, row_count = options.scaling or DEFAULT_SCALING, len(data.y)
    weighting = Weighting.from_name(options.weights, options.metric)
    k = options.explicit_k or min(DEFAULT_K, row_count)
    design = Design(fit_transform(data, scaling), scaling, k, options.metric, weighting)
    if row_count < max(_MIN_ROWS_TO_SELECT, k + 1) or not (options.tune or options.k == "auto"):
        return design

    standard = fit_transform(data, "standard")
    Z, (y, target_scales) = standard.transform(data.X), standardize_targets(data.y)
    if options.tune and not options.scaling:
        design = replace(design, transform=standard, scaling="standard")
        if options.metric != "cosine" and Z.shape[1] > 1:
            gains = standard.gain * fit_feature_weights(data.inputs, Z, y, options.seed)
            design = replace(design, transform=replace(standard, gain=gains), scaling="weighted")
    weightings = [weighting]
    if options.tune and options.weights == "default":
        weightings += [Weighting.from_name("distance", options.metric), *_SOFT_WEIGHTINGS]
    k_values = [k] if options.explicit_k else list(_K_VALUES)
    queries = sample_queries(Z, options.seed)
    points = design.transform.transform(data.X, options.metric)
    distances, neighbors = find_held_out_neighbors(
        data.inputs, points, queries, max(k_values), options.metric
    )
    k_values = [k] if options.explicit_k else [k for k in k_values if k <= neighbors.shape[1]]
    columns = np.hstack([y, Z]) if options.tune else y
    neighbor_columns, min_loss, slopes = columns[neighbors], np.inf, None
    for k, weighting in product(k_values, weightings):
        shares = weighting.compute_shares(distances[:, :k])
        means = (shares[:, None] @ neighbor_columns[:, :k])[:, 0]
        for shrinkage in _SHRINKAGES if options.tune else (1,):
            errors = columns[queries] - shrinkage * means
            loss, candidate_slopes = _fit_trend(*np.hsplit(errors, [y.shape[1]]))
            loss *= 1 + _SMALL_K_COST / k / np.sqrt(len(queries))
            if loss < min_loss:
                design = replace(design, k=k, weighting=weighting, shrinkage=shrinkage)
                min_loss, slopes = loss, candidate_slopes
    if slopes is None:
        return design
    return replace(design, slopes=standard.gain[:, None] * slopes * target_scales)


def _fit_trend(target_errors: NDArray, feature_errors: NDArray) -> tuple[float, NDArray | None]:
    """Return the least leave-one-out loss and its ridge slopes, or None if no trend is better.

    The arguments are each row's difference from its neighbors' mean, in which a trend is linear.
    """
    min_loss, slopes = float(np.square(target_errors).mean()), None
    if not feature_errors.size:
        return min_loss, None
    eigenvalues, axes = np.linalg.eigh(feature_errors.T @ feature_errors)
    rotated = feature_errors @ axes
    covariances = rotated.T @ target_errors
    for penalty in _RIDGE_PENALTIES:
        factors = 1 / (np.maximum(eigenvalues, 0) + penalty)
        # A row also enters its neighbors' differences, so its leverage counts twice.
        leverages = np.square(rotated) @ factors
        residuals = target_errors - rotated @ (factors[:, None] * covariances)
        loss = float(np.square(residuals / np.maximum(1 - leverages, 1e-3)[:, None] ** 2).mean())
        if loss < min_loss:
            min_loss, slopes = loss, axes @ (factors[:, None] * covariances)
    return min_loss, slopes
