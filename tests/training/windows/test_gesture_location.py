"""Locating gestures, and the rest around trimmed ones."""

from dataclasses import replace

import numpy as np
import pytest

from knnlet.tables import Table
from knnlet.training.labels import Labels
from knnlet.training.options import Options
from knnlet.training.windows.design import design_window
from knnlet.training.windows.gestures import locate_gestures
from knnlet.training.windows.padding import pad_trimmed_gestures
from knnlet.training.windows.stream import find_runs


def test_slow_gesture_is_located_among_channels_of_noise():
    readings = np.random.default_rng(0).normal(0, 0.02, (1000, 6))
    for center in 200, 500, 800:
        readings[center - 40 : center + 40, 0] += np.sin(np.linspace(0, 2 * np.pi, 80))
    centers = locate_gestures(readings, np.array([[0, 1000]]), 128)
    assert centers == pytest.approx([200, 500, 800], abs=8)


def test_only_trimmed_gestures_get_noisy_rest():
    recordings = np.repeat(range(3), [40, 40, 200])
    y, X = (
        np.array(["tap", "idle", "tap"])[recordings],
        np.random.default_rng(0).normal(size=(280, 1)),
    )
    table = Table(X, y, ("x",), "label", np.arange(280), recordings=recordings)
    labels = Labels.from_values(y)
    window = design_window(X, ("x",), Options(window=32, events=True), None)
    window = replace(window, idle_class=labels.names.index("idle"))
    padded, padded_labels = pad_trimmed_gestures(table, labels, window, 0)
    runs = find_runs(padded.recordings, padded_labels.class_indices)
    assert np.diff(runs).ravel().tolist() == [32, 40, 32, 40, 200]
    assert padded.y[runs[:, 0]].tolist() == ["idle", "tap", "idle", "idle", "tap"]
    assert np.array_equal(padded.X[np.r_[32:72, 104:344]], X)
    assert padded.X[:32].mean() == pytest.approx(X[0, 0], abs=0.6)
    assert 0.05 < padded.X[:32].std() < 2
