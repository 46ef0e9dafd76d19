"""The report's accuracy against k."""

import numpy as np
import pytest

from knnlet.callbacks import discard_progress
from knnlet.report.k_curve import compute_k_curve
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import split_dataset


def test_curve_excludes_neighbors_beyond_the_rejection_threshold(monkeypatch):
    monkeypatch.setattr("knnlet.report.k_curve._MAX_SPLITS", 1)
    y = np.repeat([0, 1], [90, 10])
    X = (np.random.default_rng(0).normal(size=(100, 2)) + 20 * y[:, None]).round(2)
    dataset, options = Dataset.from_arrays(X, y), Options(k=21, unknown=True)
    train, test = split_dataset(dataset)
    build = build_model(dataset.take(train), options, index=False)
    curve = compute_k_curve(dataset, build.selection, build.imputer, options, 0.3, discard_progress)
    y_pred = build.model.predict(X[test])
    assert (y_pred == 1).any()
    assert curve.selected_accuracy[0] == pytest.approx(np.mean(y_pred == y[test]))
