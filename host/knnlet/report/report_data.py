"""Compute the report's measurements, independently of their presentation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet.model.explanation import Explanation, explain_predictions
from knnlet.model.reference import find_nearest_neighbors
from knnlet.report.budget_sweep import SweepPoint, sweep_budgets
from knnlet.report.k_curve import KCurve, compute_k_curve
from knnlet.training.builder import BuildEvaluation, BuildResult, build_model, evaluate_build
from knnlet.training.caveats import describe_holdout
from knnlet.training.dataset import Dataset
from knnlet.training.evaluation import Evaluation, evaluate_models
from knnlet.training.imbalance import describe_outvoted_classes
from knnlet.training.options import Options
from knnlet.training.selection import SelectionResult, select_hyperparameters
from knnlet.training.splits import sample_capped, split_dataset

_MAX_TEST_ROWS = 10_000
_MAX_ERROR_CASES = 18
_MAX_LOW_MARGIN_CASES = 6


@dataclass(frozen=True)
class ExplainedRow:
    """One test row and the explanation of its prediction."""

    index: int  # into `ReportData.scored_set`
    row_number: int  # in the source table
    y_true: str
    explanation: Explanation


@dataclass(frozen=True, eq=False)
class ReportData:
    """The models and measurements that a report shows."""

    options: Options
    has_separate_test_set: bool  # if so, `train_set` is all of `dataset`
    dataset: Dataset  # in all four, missing readings are filled as by `model`
    train_set: Dataset
    test_set: Dataset
    scored_set: Dataset  # `test_set`, subsampled to about _MAX_TEST_ROWS
    model: Model  # built from `train_set`
    selection: SelectionResult
    evaluation: Evaluation  # of `model` on `scored_set`
    k_curve: KCurve
    budget_sweep: list[SweepPoint]  # empty without a budget
    error_cases: list[ExplainedRow]
    low_margin_cases: list[ExplainedRow]  # correct, with the smallest vote margin
    export_build: BuildResult  # what `export` builds from `dataset`
    export_evaluation: Evaluation
    warnings: list[str]

    @property
    def has_prototypes(self) -> bool:
        return self.export_build.compression is not None

    @property
    def error_count(self) -> int:
        return int(np.sum(self.evaluation.y_pred != self.evaluation.y_true))


def build_report_data(
    dataset: Dataset,
    options: Options,
    test_size: float = 0.3,
    progress: ProgressCallback = discard_progress,
    separate_test_set: Dataset | None = None,
) -> ReportData:
    """Build and evaluate models of `dataset`, on `separate_test_set` or a held-out `test_size`."""
    train_set, test_set = _split_dataset(dataset, options, test_size)
    export_progress, build_progress, curve_progress, sweep_progress = _split_progress(
        progress, (3, 2, 5, 0) if options.budget is None else (4, 3, 1, 8)
    )
    export_build = build_model(dataset, options, progress=export_progress)
    export_result = evaluate_build(export_build, export_progress, separate_test_set)
    if export_result.evaluation is None:
        raise InputError("no row can be held out to evaluate the model. Add rows to each class.")
    # Use prototypes whenever `export` does, even if the budget holds the smaller `train_set`.
    has_prototypes = export_build.compression is not None
    if separate_test_set is None:
        build = build_model(
            train_set, options, force_prototypes=has_prototypes, progress=build_progress
        )
    else:
        build, train_set, test_set = export_build, dataset, separate_test_set
    model, full_selection = build.model, build.selection
    train_set, test_set = (
        rows.fill_missing(model.data.fill_values) for rows in (train_set, test_set)
    )
    if has_prototypes:
        full_selection = select_hyperparameters(train_set, build.imputer.adapt_options(options))
    scored_set = test_set.take(
        sample_capped(test_set.labels.class_indices, _MAX_TEST_ROWS, options.seed)
    )
    suffix = " of separate data" if separate_test_set else describe_holdout(dataset)

    def evaluate_model(candidate: Model) -> Evaluation:
        method = f"on {format_count(len(scored_set.X), 'test row')}{suffix}"
        return evaluate_models([(candidate, scored_set)], test_set.class_sizes, method)

    evaluation = evaluate_model(model)
    is_error = evaluation.y_pred != evaluation.y_true
    error_indices = _sample_evenly(np.flatnonzero(is_error), _MAX_ERROR_CASES)
    margin_order = _argsort_by_margin(model, scored_set, evaluation)
    low_margin_indices = margin_order[~is_error[margin_order]][:_MAX_LOW_MARGIN_CASES]
    return ReportData(
        options=options,
        has_separate_test_set=separate_test_set is not None,
        dataset=dataset.fill_missing(model.data.fill_values),
        train_set=train_set,
        test_set=test_set,
        scored_set=scored_set,
        model=model,
        selection=build.selection,
        evaluation=evaluation,
        k_curve=compute_k_curve(
            dataset, full_selection, build.imputer, options, test_size, curve_progress
        ),
        budget_sweep=sweep_budgets(build, full_selection, evaluate_model, sweep_progress),
        error_cases=_explain_rows(model, scored_set, error_indices),
        low_margin_cases=_explain_rows(model, scored_set, low_margin_indices),
        export_build=export_build,
        export_evaluation=export_result.evaluation,
        warnings=export_result.limits + _collect_warnings(export_result, model, evaluation),
    )


def _collect_warnings(
    export_result: BuildEvaluation, model: Model, evaluation: Evaluation
) -> list[str]:
    """Return the warnings of `export`, which tests more rows, or else those of `evaluation`."""
    if (warnings := export_result.warnings) and export_result.evaluation:
        source = f"Measured as by export ({export_result.evaluation.method}), not on this split."
        return [*warnings[:-1], f"{warnings[-1]} {source}"]
    return [] if export_result.full_evaluation else describe_outvoted_classes(model, evaluation)


def _split_dataset(dataset: Dataset, options: Options, test_size: float) -> tuple[Dataset, Dataset]:
    """Return the training set and the test set, checking that both are large enough."""
    train, test = split_dataset(dataset, test_size, options.seed)
    if not len(test):
        raise InputError(
            f"--test-size {test_size} of {len(dataset.X):,} rows leaves no row to test. "
            "Raise --test-size, or add rows."
        )
    k = options.without_budget.explicit_k
    if k and k > len(train):
        raise InputError(
            f"k is {k}, but the split leaves {format_count(len(train), 'training row')}. "
            "Lower k or --test-size."
        )
    return dataset.take(train), dataset.take(test)


def _split_progress(progress: ProgressCallback, weights: tuple[int, ...]) -> list[ProgressCallback]:
    """Return a callback per stage, each covering a range of `progress` in ratio to `weights`."""

    def make_callback(start: int, weight: int) -> ProgressCallback:
        return lambda completed, total: progress(
            start * total + weight * completed, sum(weights) * total
        )

    return [make_callback(sum(weights[:index]), weight) for index, weight in enumerate(weights)]


def _sample_evenly(indices: NDArray, max_count: int) -> NDArray:
    """Return up to `max_count` evenly spaced `indices`, as tables are often sorted by class."""
    return indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices))).astype(int)]


def _argsort_by_margin(model: Model, scored_set: Dataset, evaluation: Evaluation) -> NDArray:
    """Order the rows by ascending vote margin, then by relative distance to another class."""
    model_data = model.data
    points = model.encode_samples(scored_set.X)
    other_class_distances = np.zeros(len(points))
    for class_index in np.unique(evaluation.y_true):
        class_mask = evaluation.y_true == class_index
        other_class_rows = model_data.points[model_data.classes != class_index]
        distances = find_nearest_neighbors(points[class_mask], other_class_rows, 1, model.metric)[0]
        other_class_distances[class_mask] = distances[:, 0]
    distance_ratios = (evaluation.distances[:, 0] + 1) / (other_class_distances + 1)
    scores = model_data.rule.compute_scores(
        evaluation.distances, evaluation.neighbor_classes, model.class_sizes
    )
    second_scores, top_scores = np.sort(scores, axis=1)[:, -2:].T
    return np.lexsort((-distance_ratios, (top_scores - second_scores) / scores.sum(axis=1)))


def _explain_rows(model: Model, scored_set: Dataset, indices: NDArray) -> list[ExplainedRow]:
    if not len(indices):
        return []
    explanations = explain_predictions(model, scored_set.X[indices])
    return [
        ExplainedRow(
            index=int(index),
            row_number=int(scored_set.row_numbers[index]),
            y_true=model.labels[scored_set.labels.class_indices[index]],
            explanation=explanation,
        )
        for index, explanation in zip(indices, explanations, strict=True)
    ]
