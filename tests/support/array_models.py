"""Build models from plain arrays."""

from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset


def fit_model(X, y, options, feature_names=None):
    """Return the indexed model for rows `X` and labels `y`."""
    return build_model(Dataset.from_arrays(X, y, feature_names), options).model
