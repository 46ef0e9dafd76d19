"""The intermediate results of the search, as matrices of samples by training rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.model.model import Model
from knnlet.model.reference import iterate_distance_blocks


@dataclass(frozen=True, eq=False)
class Matrices:
    """Arrays of (samples, training rows). Distances are the integer model's, in scaled units."""

    distances: NDArray  # columns in training order
    sorted_distances: NDArray  # nearest first, as are the next two; ties go to the earlier row
    neighbour_rows: NDArray  # row numbers in the training table
    neighbour_classes: NDArray  # labels, typed as in training


def matrices(model: Model, X: ArrayLike) -> Matrices:
    """Return the matrices for `X`, (samples, features). The first k sorted columns vote."""
    model_data = model.data
    if model_data.regression:
        raise InputError("a regression model has no classes for the matrices. Call kneighbors.")
    points = model.encode_samples(X)
    blocks = iterate_distance_blocks(points, model_data.points, model.metric)
    integer_distances = np.concatenate([np.empty((0, model.n_rows)), *blocks])
    order = np.argsort(integer_distances, axis=1, kind="stable")
    distances = model.to_scaled_units(integer_distances)
    return Matrices(
        distances=distances,
        sorted_distances=np.take_along_axis(distances, order, axis=1),
        neighbour_rows=model_data.row_numbers[order],
        neighbour_classes=model.classes_[model_data.classes[order]],
    )
