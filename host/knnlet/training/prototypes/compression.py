"""Decide whether a size budget requires prototypes, and learn them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, cpu_count, delayed

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet.model.model_data import ModelData
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.options import Options
from knnlet.training.prototypes.assembly import complete_prototype_model, fit_prototype_model
from knnlet.training.prototypes.configs import BudgetConstraint
from knnlet.training.prototypes.search import count_trial_steps, limit_steps, select_config
from knnlet.training.quantization.tolerance import check_k
from knnlet.training.rejection import check_unknown_label_unused
from knnlet.training.selection import SelectionResult
from knnlet.training.splits import make_dataset_folds

LEARNED_SCALING = "learned"  # the `SelectionResult.scaling` of a prototype model

_FOLD_COUNT = 5
_MAX_WORKERS = 8
_MIN_ROWS_FOR_WORKERS = 500  # worker startup takes longer than a smaller search
_FINAL_STEP_FACTOR = 5  # steps of the final fit per step of a search trial
_MAX_STEPS = 8000
_ACCURACY_TOLERANCE = 0.02  # random variation between two fits of one configuration
_SEARCH_PERCENT = 80  # of the total time


@dataclass(frozen=True, eq=False)
class CompressionResult:
    """A prototype model without a search index, and the split that evaluates it."""

    model: Model
    selection: SelectionResult
    trial_model: Model  # the same configuration, learned from `train_set` alone
    train_set: Dataset
    held_out_set: Dataset  # not used to select the configuration


def needs_prototypes(
    dataset: Dataset, options: Options, quantize_table: Callable[[], ModelData]
) -> bool:
    """Return whether `options.budget` is too small for a model that stores every row.

    Raise InputError if it is too small for prototypes too. `quantize_table` returns the full
    model's data; it is slow, so it is skipped if a lower bound on the size exceeds the budget.
    """
    if (budget := options.budget) is None:
        return False
    row_count, dimension_count = dataset.X.shape
    if options.tune:  # tuning may select a discriminant projection
        dimension_count = min(dimension_count, len(dataset.labels.names) - 1)
    k = options.explicit_k or 1
    check_k(k, row_count)
    if options.unknown:
        check_unknown_label_unused(dataset.labels.names)
    supports_prototypes = options.metric == "euclidean"
    file_sizes = [BudgetConstraint(dataset, budget, k).min_file_size] if supports_prototypes else []
    min_table_bytes = estimate_min_table_bytes(row_count, dimension_count)
    if not supports_prototypes or min_table_bytes <= max(budget, *file_sizes):
        try:
            model_data = quantize_table()
        except InputError:  # prototypes can succeed where the table fails to quantize
            if not supports_prototypes:
                raise
        else:
            file_sizes.append(len(Model(model_data).to_bytes()))
            if file_sizes[-1] <= budget:
                return False
    if budget < min(file_sizes):
        raise InputError(_format_budget_error(dataset, options, min(file_sizes)))
    return True


def _format_budget_error(dataset: Dataset, options: Options, min_budget: int) -> str:
    prefix = f"a budget of {options.budget:,} bytes cannot hold"
    limit = f"The smallest that can is {min_budget}"
    if options.metric != "euclidean":
        hint = "or use the euclidean metric, for which prototypes can be learned"
        return f"{prefix} a {options.metric} table. {limit}; {hint}."
    columns = format_count(len(dataset.feature_names), "named column")
    contents = f"{len(dataset.labels.names)} classes and {columns}"
    contents += f" with k={options.explicit_k}" if options.explicit_k else ""
    return f"{prefix} a model of {contents}. {limit}."


def estimate_min_table_bytes(row_count: int, dimension_count: int) -> int:
    """Return a lower bound on a full model's size: one byte per value and per class index."""
    return row_count * (dimension_count + 1)


def compress_dataset(
    dataset: Dataset, options: Options, progress: ProgressCallback = discard_progress
) -> CompressionResult:
    """Select a prototype configuration on 80% of `dataset`, then learn it from every row."""
    assert options.budget is not None
    split = make_dataset_folds(dataset, _FOLD_COUNT, options.seed)[0]
    train_set, held_out_set = map(dataset.take, split)
    use_workers = len(train_set.X) >= _MIN_ROWS_FOR_WORKERS
    row_count = len(dataset.X)
    step_count = int(
        np.clip(row_count // 8, _FINAL_STEP_FACTOR * count_trial_steps(row_count), _MAX_STEPS)
    )

    def report_search_progress(completed: int, total: int) -> None:
        progress(_SEARCH_PERCENT * completed // total, 100)

    with Parallel(min(cpu_count(), _MAX_WORKERS) if use_workers else 1) as parallel:
        constraint = BudgetConstraint(dataset, options.budget, options.explicit_k or 1)
        config = select_config(train_set, constraint, options, parallel, report_search_progress)
        progress(_SEARCH_PERCENT, 100)
        model, trial_model = parallel(
            delayed(fit_prototype_model)(subset, config, options, limit_steps(step_count, config))
            for subset in (dataset, train_set)
        )
    model = _select_final_model(model, trial_model, held_out_set)
    model, trial_model = (
        complete_prototype_model(candidate, subset, constraint.codebook_shape, options.unknown)
        for candidate, subset in ((model, dataset), (trial_model, train_set))
    )
    description = format_count(model.n_rows, "prototype")
    description += f" in {format_count(config.dimension_count, 'dimension')}"
    description += "" if options.explicit_k else f" and k={config.k}"
    description += f", for a budget of {options.budget:,} bytes"
    selection = SelectionResult(
        LEARNED_SCALING, fit_scaling(dataset.X, config.scaling), model.data.rule, description
    )
    return CompressionResult(model, selection, trial_model, train_set, held_out_set)


def _select_final_model(model: Model, trial_model: Model, held_out_set: Dataset) -> Model:
    """Return `model`, or `trial_model` if that is significantly more accurate on `held_out_set`.

    The reported accuracy is that of `trial_model`, so the exported model must not be worse.
    """
    accuracy, trial_accuracy = (
        np.mean(
            candidate.compute_predictions(held_out_set.X).label == held_out_set.labels.class_indices
        )
        for candidate in (model, trial_model)
    )
    is_worse = accuracy < trial_accuracy - _ACCURACY_TOLERANCE
    return trial_model if is_worse and trial_model.class_sizes.all() else model
