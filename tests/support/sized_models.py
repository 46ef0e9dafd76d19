"""Models of a given size, on random binary features. The all-ones sample has the label "on"."""

import numpy as np

from array_models import fit_model
from knnlet.training.options import Options

FEATURE_COUNT = 32


def build_model_with_rows(row_count):
    """Return a k=1 model that stores `row_count` rows."""
    X = np.random.default_rng(0).integers(0, 2, (row_count, FEATURE_COUNT)).astype(float)
    X[0] = 1
    names = [f"x{index}" for index in range(FEATURE_COUNT)]
    return fit_model(X, np.where(X[:, 0], "on", "off"), Options(k=1), feature_names=names)


def build_model_near_size(max_bytes):
    """Return a model whose file size is between 97% and 100% of `max_bytes`."""
    row_count = max_bytes // FEATURE_COUNT
    for _ in range(10):  # the index makes the size non-monotonic in the row count
        model = build_model_with_rows(row_count)
        file_size = len(model.to_bytes())
        if 0.97 * max_bytes < file_size <= max_bytes:
            return model
        row_count = row_count * max_bytes // file_size - 5
    raise AssertionError(f"no model has 97% to 100% of {max_bytes} bytes")
