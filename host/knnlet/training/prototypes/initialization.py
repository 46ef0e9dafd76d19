"""Initial parameters for the optimizer: projection axes, and k-means within each class."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.clustering import fit_centers
from knnlet.training.prototypes.inputs import subtract_class_means

_SUBSAMPLE_ROW_COUNT = 4000
_SHRINKAGE = 0.1  # times the mean within-class variance, added to each column's


def initialize_parameters(
    rows: NDArray,
    class_indices: NDArray,
    dimension_count: int,
    prototype_counts: NDArray,
    rng: np.random.Generator,
    is_discriminant: bool,
) -> tuple[NDArray, NDArray, float]:
    """Return the axes, the prototypes and the mean squared distance from a row to a prototype.

    The axes are (columns, dimensions). The prototypes, (prototypes, dimensions), are in class
    order, with `prototype_counts` per class. `is_discriminant` replaces the principal axes with
    those that best separate the classes, from which few dimensions train better.
    """
    indices = rng.permutation(len(rows))[:_SUBSAMPLE_ROW_COUNT]
    subsample = rows[indices]
    if is_discriminant:
        directions = _compute_discriminant_axes(subsample, class_indices[indices], dimension_count)
    else:
        directions = np.linalg.eigh(subsample.T @ subsample)[1][:, ::-1][:, :dimension_count]
    axes = np.zeros((rows.shape[1], dimension_count), np.float32)
    axes[:, : directions.shape[1]] = directions
    points = rows @ axes
    prototypes = np.concatenate(
        [
            fit_centers(points[class_indices == class_index], prototype_counts[class_index], rng)
            for class_index in np.flatnonzero(prototype_counts)
        ]
    )
    # Use the second-nearest prototype, as the nearest may be the row itself.
    distances = find_nearest_neighbors(
        subsample @ axes, prototypes, min(2, len(prototypes)), "euclidean"
    )[0]
    return axes, prototypes, max(float(distances[:, -1].mean()), 1e-4)


def _compute_discriminant_axes(rows: NDArray, class_indices: NDArray, count: int) -> NDArray:
    """Return up to `count` axes of mean length 1, by descending total to within-class variance."""
    rows = rows.astype(np.float64)
    residuals = subtract_class_means(rows, class_indices)
    within = residuals.T @ residuals
    within += (_SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    axes = eigh(rows.T @ rows, within)[1][:, ::-1][:, :count]
    return axes / np.linalg.norm(axes, axis=0).mean()
