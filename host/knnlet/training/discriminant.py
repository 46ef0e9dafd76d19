"""Linear discriminant analysis, regularized for small data sets."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.training.feature_transform import FeatureTransform, fit_scaling

_SHRINKAGE = 0.02  # of the within-class covariance toward a multiple of the identity
_MIN_VARIANCE = 1e-4  # in standardized units; bounds the whitening gain


def fit_discriminant(
    X: NDArray, class_indices: NDArray, inlier_bounds: NDArray | None = None
) -> FeatureTransform:
    """Fit the projection that maximizes between-class variance relative to within-class variance.

    `X` is (rows, features). The projection has at most one dimension fewer than there are classes.
    """
    scaler = fit_scaling(X, "standard", inlier_bounds)
    points = scaler.transform(X)
    class_indices = np.unique(class_indices, return_inverse=True)[1]
    class_sizes = np.bincount(class_indices)
    class_sums = np.stack([np.bincount(class_indices, column) for column in points.T], axis=1)
    means = class_sums / class_sizes[:, None]
    residuals = points - means[class_indices]
    variances, eigenvectors = np.linalg.eigh(residuals.T @ residuals / len(points))
    variances = (1 - _SHRINKAGE) * variances + _SHRINKAGE * variances.mean()
    whitening = eigenvectors / np.sqrt(np.maximum(variances, _MIN_VARIANCE))

    directions = np.linalg.svd((means - means.mean(axis=0)) @ whitening, full_matrices=False)[2]
    matrix = directions[: max(len(class_sizes) - 1, 1)] @ whitening.T
    # The sign of an axis is arbitrary; make its largest coefficient positive.
    pivot_columns = np.abs(matrix).argmax(axis=1)
    matrix *= np.sign(matrix[np.arange(len(matrix)), pivot_columns])[:, None]
    return replace(scaler, matrix=matrix)
