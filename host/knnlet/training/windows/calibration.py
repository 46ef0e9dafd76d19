"""Calibrate a window model's rejection on held-out groups, where distances are far longer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model import Model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.thresholds import estimate_threshold
from knnlet.training.windows.folds import make_window_folds
from knnlet_device.file_format import MAX_DISTANCE

_DEFAULT_RATE = 0.03
_FOLD_COUNT = 3


def calibrate_rejection(
    model: Model, dataset: Dataset, fit_model: Callable[[Dataset], Model], options: Options
) -> Model:
    """Scale the thresholds of `model`, which is `fit_model(dataset)`, to the false-alarm rate.

    Each fold's model has its own projection, so its distances count as ratios to its thresholds.
    """
    ratios = []
    for train, test in make_window_folds(dataset, _FOLD_COUNT, options.seed):
        ratios += _compute_ratios(fit_model(dataset.take(train)), dataset.X[test]).tolist()
    if not ratios:
        return model
    factor = estimate_threshold(np.array(ratios), options.false_alarm_rate or _DEFAULT_RATE)
    data, codebook = model.data, model.data.codebook
    assert codebook is not None
    threshold, penalty_threshold = (
        min(round(factor * max(value, 1)), MAX_DISTANCE - 1)
        for value in (data.rejection_threshold, codebook.penalty_threshold)
    )
    codebook = replace(codebook, penalty_threshold=penalty_threshold)
    return Model(replace(data, rejection_threshold=threshold, codebook=codebook))


def _compute_ratios(model: Model, X: NDArray) -> NDArray:
    """Return the factor on both thresholds of `model` below which each row of `X` is rejected."""
    batch, data = model.compute_predictions(X), model.data
    assert data.codebook is not None
    return np.maximum(
        (batch.distances[:, 0] + batch.penalties) / max(data.rejection_threshold, 1),
        batch.penalties / max(data.codebook.penalty_threshold, 1),
    )
