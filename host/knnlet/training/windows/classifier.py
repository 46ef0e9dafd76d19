"""Fit a window model: select features, then learn a projection and prototypes within a budget."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from knnlet.errors import InputError
from knnlet.model import Model
from knnlet.model.inputs import make_default_names
from knnlet.model.names import pack_names
from knnlet.model.window import Window
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.prototypes.assembly import complete_prototype_model, fit_prototype_model
from knnlet.training.prototypes.configs import BudgetConstraint, PrototypeConfig
from knnlet.training.prototypes.inputs import STANDARD_SCALING
from knnlet.training.windows.calibration import calibrate_rejection
from knnlet.training.windows.feature_selection import select_features

_FEATURE_COUNTS = (128, 96, 64, 48, 32, 24, 16, 8)  # the first that the budget holds is the limit
_MIN_DIMENSIONS, _MAX_DIMENSIONS = 8, 16
_FEATURES_PER_DIMENSION = 4
_PROTOTYPES_PER_CLASS = 6
_MIN_ROWS_PER_PROTOTYPE = 8
_NOISE_FACTOR = 3.0
_STEP_COUNT = 600
_SECTION_OVERHEAD = 12  # bytes: a section header, and the padding of two sections


def fit_window_model(dataset: Dataset, window: Window, options: Options) -> Model:
    """Return a model of `dataset`, whose columns are the features that `window` selects."""
    max_count = _find_max_feature_count(dataset, window, options)
    with threadpool_limits(1):  # the float summation order must not depend on the core count
        selection = select_features(dataset, max_count, options.seed)
    dataset, window = _select_columns(dataset, window, selection.columns)
    constraint = _make_constraint(dataset, window, options)
    clamped_config = constraint.clamp_prototype_count(_make_config(dataset, options))
    assert clamped_config is not None  # `max_count` features fit
    config = replace(clamped_config, shrinkage=selection.shrinkage)

    def fit_model(rows: Dataset) -> Model:
        model = fit_prototype_model(rows, config, options, _STEP_COUNT)
        return complete_prototype_model(
            model, rows, constraint.codebook_shape, bool(options.unknown)
        )

    model = fit_model(dataset)
    if options.unknown:
        model = calibrate_rejection(model, dataset, fit_model, options)
    whole_features = np.zeros(len(window.selection), np.int64)
    return Model(
        replace(
            model.data,
            feature_names=window.feature_names,
            stored_fraction_digits=whole_features,
            window=window,
        )
    )


def _find_max_feature_count(dataset: Dataset, window: Window, options: Options) -> int:
    """Return the most features with which `options.budget` holds half of the usual prototypes."""
    for count in _FEATURE_COUNTS:
        columns = np.argsort(-np.ptp(dataset.X, axis=0), kind="stable")[:count]
        subset, subset_window = _select_columns(dataset, window, columns)
        constraint, config = (
            _make_constraint(subset, subset_window, options),
            _make_config(subset, options),
        )
        feasible = constraint.clamp_prototype_count(config)
        is_last = count == _FEATURE_COUNTS[-1]
        if feasible and (is_last or 2 * feasible.prototype_count >= config.prototype_count):
            return len(columns)
    raise InputError(
        f"a budget of {options.budget:,} bytes cannot hold a window model of "
        f"{len(dataset.labels.names)} classes and {len(window.channel_names)} channels. Double it."
    )


def _select_columns(dataset: Dataset, window: Window, columns: NDArray) -> tuple[Dataset, Window]:
    names = make_default_names(len(columns))  # the file stores only the channels' names
    return (
        replace(dataset, X=dataset.X[:, columns], feature_names=names),
        replace(window, selection=window.selection[columns]),
    )


def _make_constraint(dataset: Dataset, window: Window, options: Options) -> BudgetConstraint:
    assert options.budget is not None
    window_size = len(window.to_bytes()) + len(pack_names(window.channel_names))
    budget = max(options.budget - window_size - _SECTION_OVERHEAD, 0)
    return BudgetConstraint(dataset, budget, options.explicit_k or 1)


def _make_config(dataset: Dataset, options: Options) -> PrototypeConfig:
    (row_count, feature_count), class_count = dataset.X.shape, len(dataset.labels.names)
    dimension_count = int(np.clip(class_count, _MIN_DIMENSIONS, _MAX_DIMENSIONS))
    dimension_count = min(dimension_count, -(-feature_count // _FEATURES_PER_DIMENSION))
    k = options.explicit_k or 1
    prototype_count = min(_PROTOTYPES_PER_CLASS * class_count, row_count // _MIN_ROWS_PER_PROTOTYPE)
    return PrototypeConfig(
        STANDARD_SCALING, dimension_count, max(prototype_count, k * class_count), k, _NOISE_FACTOR
    )
