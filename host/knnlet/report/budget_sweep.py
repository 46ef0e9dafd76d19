"""Measure accuracy against file size, for budgets around the requested one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from knnlet.callbacks import ProgressCallback
from knnlet.errors import InputError
from knnlet.model import Model
from knnlet.training.builder import BuildResult, build_model, build_trial_model
from knnlet.training.evaluation import Evaluation
from knnlet.training.selection import SelectionResult

_BUDGET_FACTORS = (1 / 2, 2, 1 / 4, 4, 1 / 8, 8)  # the first feasible ones are used
_MAX_EXTRA_BUDGETS = 3  # each requires a full prototype search


@dataclass(frozen=True)
class SweepPoint:
    """The size and test accuracy of one model."""

    budget: int | None  # in bytes; None for the full table
    file_bytes: int
    row_count: int
    accuracy: float


def sweep_budgets(
    build: BuildResult,
    full_selection: SelectionResult,
    evaluate_model: Callable[[Model], Evaluation],
    progress: ProgressCallback,
) -> list[SweepPoint]:
    """Return prototype models by ascending size, then the full table; nothing without a budget.

    `full_selection` holds the hyperparameters of the model that stores all of `build.dataset`.
    """
    dataset, options = build.dataset, build.options
    if options.budget is None:
        return []

    def measure_model(budget: int | None, model: Model) -> SweepPoint:
        accuracy = evaluate_model(model).accuracy
        return SweepPoint(budget, len(model.to_bytes()), model.n_rows, accuracy)

    filled = build.imputer.fill_dataset(dataset)
    full_point = measure_model(None, build_trial_model(filled, full_selection, options.unknown))
    points: list[SweepPoint] = []
    for factor in _BUDGET_FACTORS:
        budget = int(factor * min(options.budget, full_point.file_bytes))
        if budget >= full_point.file_bytes or len(points) == _MAX_EXTRA_BUDGETS:
            continue
        progress(len(points), _MAX_EXTRA_BUDGETS)
        try:
            model = build_model(dataset, replace(options, budget=budget, scaling=None)).model
        except InputError:  # the budget is too small, or the metric does not support prototypes
            continue
        points.append(measure_model(budget, model))
    if build.model.n_rows != full_point.row_count:
        points.append(measure_model(options.budget, build.model))
    return [*sorted(points, key=lambda point: (point.file_bytes, point.budget)), full_point]
