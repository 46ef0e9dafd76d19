"""Build a model from a data set and options, and estimate its accuracy."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet.model.model_data import ModelData
from knnlet.training.caveats import describe_holdout, describe_limits, describe_overlap
from knnlet.training.dataset import Dataset
from knnlet.training.evaluation import FOLD_COUNT, Evaluation, cross_validate, evaluate_models
from knnlet.training.imbalance import describe_degraded_classes, describe_outvoted_classes
from knnlet.training.imputation import Imputer, select_imputer
from knnlet.training.index.construction import add_index
from knnlet.training.options import DEFAULT_SCALING, Options
from knnlet.training.outliers import compute_clip_bounds, find_inlier_bounds
from knnlet.training.prototypes.compression import (
    CompressionResult,
    compress_dataset,
    needs_prototypes,
)
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.quantization.tolerance import quantize_model, quantize_to_tolerance
from knnlet.training.rejection import add_rejection_threshold
from knnlet.training.selection import SelectionResult, select_hyperparameters
from knnlet.training.splits import make_dataset_folds, sample_capped
from knnlet_device.file_format import RANK_SIZE

_MAX_HELD_OUT_ROWS = 4000


@dataclass(frozen=True, eq=False)
class BuildResult:
    """A model, its hyperparameters, and the inputs that it was built from."""

    model: Model
    selection: SelectionResult
    imputer: Imputer
    dataset: Dataset  # with its missing readings
    options: Options
    compression: CompressionResult | None  # None if the model stores every row


@dataclass(frozen=True, eq=False)
class BuildEvaluation:
    """The held-out accuracy of a build."""

    evaluation: Evaluation | None  # None if no row can be held out
    warnings: list[str]  # about classes with low recall
    limits: list[str]  # what the accuracy does not show
    full_evaluation: Evaluation | None = None  # for prototypes: full KNN on the same rows


def build_model(
    data: Dataset,
    options: Options,
    *,
    index: bool = True,
    force_prototypes: bool = False,
    progress: ProgressCallback = discard_progress,
) -> BuildResult:
    """Build a model that stores every row of `data`, or prototypes if `options.budget` requires.

    `index=False` omits the search index, which is slow to build and changes no prediction;
    `build_indexed_model` adds it later. `force_prototypes` learns prototypes even if the budget
    holds every row.
    """
    progress(0, 1)
    imputer = select_imputer(data, options)
    filled = imputer.fill_dataset(data)
    quantize_table = cache(lambda: _quantize_table(filled, imputer.adapt_options(options)))
    compression = None
    if force_prototypes or needs_prototypes(filled, options, lambda: quantize_table()[0]):
        imputer, filled = _prepare_prototype_rows(data, options)
        compression = compress_dataset(filled, options, progress)
        model_data, selection = compression.model.data, compression.selection
    else:
        model_data, selection = quantize_table()
    model = build_indexed_model(model_data, options.budget) if index else Model(model_data)
    return BuildResult(model, selection, imputer, data, options, compression)


def _prepare_prototype_rows(dataset: Dataset, options: Options) -> tuple[Imputer, Dataset]:
    """Fill gaps and clip outliers, without fitting on the rows that will evaluate prototypes."""
    if options.scaling:
        raise InputError(
            f"a budget of {options.budget:,} bytes needs prototypes, which learn their own "
            f"scaling in place of {options.scaling}. Omit the scaling, or raise the budget."
        )
    train = make_dataset_folds(dataset, FOLD_COUNT, options.seed)[0][0]
    train_set = dataset.take(train)
    imputer = select_imputer(train_set, options)
    filled = imputer.fill_dataset(dataset, train_set)
    bounds = find_inlier_bounds(filled.X[train], train_set.labels.class_indices)
    if bounds is not None:
        filled = replace(filled, X=filled.X.clip(*compute_clip_bounds(filled.X[train], bounds)))
    return imputer, filled


def _quantize_table(dataset: Dataset, options: Options) -> tuple[ModelData, SelectionResult]:
    """Select the hyperparameters, and quantize every row of `dataset`."""
    selection = select_hyperparameters(dataset, options)
    transform = selection.feature_transform
    try:
        readings = Readings.from_arrays(dataset.X, transform.clip_bounds)
        model_data = quantize_to_tolerance(
            dataset, transform, selection.rule, options.unknown, readings
        )
    except InputError:
        if selection.scaling == (options.scaling or DEFAULT_SCALING):
            raise
        # Tuning selected a transform that fixed point cannot represent. That is not a user error.
        return _quantize_table(dataset, replace(options, tune=False))
    return model_data, selection


def build_indexed_model(model_data: ModelData, budget: int | None) -> Model:
    """Return the model with a search index, if one fits `budget` bytes or the default limit."""
    if budget and len(Model(model_data).to_bytes()) + RANK_SIZE * len(model_data.points) < budget:
        # The limited search overestimates an index's size, so it could miss one that just fits.
        model = Model(add_index(model_data, math.inf))
        if len(model.to_bytes()) <= budget:
            return model
    return Model(add_index(model_data, budget))


def build_trial_model(
    dataset: Dataset, selection: SelectionResult, unknown: bool | float = False
) -> Model:
    """Build a model for evaluation, with the value width and clipping that `build_model` selects.

    It has no search index, and low agreement with float KNN raises no error.
    """
    rule = replace(selection.rule, k=min(selection.rule.k, len(dataset.X)))
    transform = selection.feature_transform
    readings = Readings.from_arrays(dataset.X, transform.clip_bounds)
    if len(dataset.X) > 1:
        model_data = quantize_to_tolerance(
            dataset, transform, rule, readings=readings, strict=False
        )
    else:  # leave-one-out agreement is undefined for one row
        model_data = quantize_model(dataset, transform, rule, 1, readings)
    return Model(
        add_rejection_threshold(model_data, dataset, rate=unknown) if unknown else model_data
    )


def build_full_model(dataset: Dataset, options: Options) -> Model:
    """Build a trial model that stores every row of `dataset`, ignoring `options.budget`."""
    imputer = select_imputer(dataset, options)
    dataset = imputer.fill_dataset(dataset)
    selection = select_hyperparameters(dataset, imputer.adapt_options(options))
    return build_trial_model(dataset, selection, options.unknown)


def evaluate_build(
    build: BuildResult,
    progress: ProgressCallback = discard_progress,
    test_set: Dataset | None = None,
) -> BuildEvaluation:
    """Estimate the accuracy of `build.model` on rows that influenced no fit or selection.

    Those are `test_set`, from `Dataset.make_test_set`, or else held-out rows of `build.dataset`.
    """
    dataset, options, compression = build.dataset, build.options, build.compression
    evaluation: Evaluation | None
    full_evaluation, suffix = None, describe_holdout(dataset)
    if test_set is not None:
        method = f"on {format_count(len(test_set.X), 'separate test row')}"
        class_sizes = test_set.class_sizes
        evaluation = evaluate_models([(build.model, test_set)], class_sizes, method)
        if compression is not None:
            full_model = build_full_model(dataset, options)
            full_evaluation = evaluate_models([(full_model, test_set)], class_sizes, method)
    elif compression is None:
        # Each fold repeats the selection, so that its test rows do not leak into it.
        evaluation = cross_validate(
            dataset, lambda fold: build_full_model(fold, options), options.seed, progress=progress
        )
        evaluation = evaluation and replace(evaluation, method=evaluation.method + suffix)
    else:
        evaluation, full_evaluation = _evaluate_prototypes(build, compression, suffix)

    warnings = []
    if evaluation and full_evaluation:
        warnings = describe_degraded_classes(evaluation, full_evaluation, options.weights)
    elif evaluation:
        warnings = describe_outvoted_classes(build.model, evaluation)
    limits = (
        describe_overlap(dataset, test_set) if test_set else describe_limits(dataset, evaluation)
    )
    return BuildEvaluation(evaluation, warnings, limits, full_evaluation)


def _evaluate_prototypes(
    build: BuildResult, compression: CompressionResult, method_suffix: str
) -> tuple[Evaluation, Evaluation] | tuple[None, None]:
    """Evaluate the trial prototypes and full KNN on the held-out rows, as they were given."""
    dataset, options = build.dataset, build.options
    train, test = (
        np.searchsorted(dataset.row_numbers, subset.row_numbers)
        for subset in (compression.train_set, compression.held_out_set)
    )
    class_indices = dataset.labels.class_indices
    test = test[np.isin(class_indices[test], class_indices[train])]
    if not len(test):
        return None, None
    test_set = dataset.take(
        test[sample_capped(class_indices[test], _MAX_HELD_OUT_ROWS, options.seed)]
    )
    method = f"on {format_count(len(test_set.X), 'held-out row')}{method_suffix}"
    evaluation, full_evaluation = (
        evaluate_models([(model, test_set)], dataset.class_sizes, method)
        for model in (compression.trial_model, build_full_model(dataset.take(train), options))
    )
    return evaluation, full_evaluation
