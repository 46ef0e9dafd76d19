"""`knnlet export`: build a model file from a labeled table."""

from pathlib import Path
from typing import Any

import click

from knnlet.cli import model_summary, options, output
from knnlet.cli.command import StrictCommand
from knnlet.cli.output import make_output_option
from knnlet.cli.output_files import force_option, protect_model_file, validate_output_path
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.tasks import TaskTraining, train_task_model
from knnlet.cli.training_data import (
    data_argument,
    format_accuracy,
    list_input_files,
    load_training_data,
    test_option,
)
from knnlet.messages import format_names
from knnlet.training.builder import build_model, evaluate_build
from knnlet.training.dataset import Dataset
from knnlet.training.evaluation import Evaluation
from knnlet.training.prototypes.compression import estimate_min_table_bytes


@click.command("export", cls=StrictCommand)
@data_argument
@make_output_option(
    "model_path",
    "MODEL",
    "The model file to write, such as iris.knn.",
    dir_okay=False,
    readable=False,
)
@options.window_options
@options.model_options
@options.table_options
@test_option
@force_option
@options.json_option
def command(
    data: tuple[str, ...],
    model_path: Path,
    test_data: tuple[str, ...],
    force: bool,
    as_json: bool,
    **option_values: Any,
) -> None:
    """Build a model file from a labeled table, or with --window from sensor recordings.

    DATA is one or more text tables, .xlsx files or directories, - for standard input, or a
    built-in data set: iris, wine, breast_cancer, digits, mnist (a download), books, or the
    generated streams motion and gestures.
    """
    build_options = options.build_options(option_values)
    validate_output_path(model_path, list_input_files(data + test_data))
    if not force:
        protect_model_file(model_path)
    if build_options.task != "classification" or build_options.window is not None:
        task_training = train_task_model(data, test_data, option_values, build_options)
        _save_task_model(task_training, model_path, as_json)
        return
    inputs = load_training_data(data, test_data, option_values)
    with show_progress_bar("Training") as progress:
        build = build_model(inputs.dataset, build_options, progress=progress)
        result = evaluate_build(build, progress, inputs.test_set)
    model, selection = build.model, build.selection
    evaluation, full_evaluation = result.evaluation, result.full_evaluation
    model.save(model_path)

    for warning in result.limits + result.warnings:
        output.print_message(warning)
    model_summary.warn_if_ram_exceeds_targets(model)
    if as_json:
        metrics = {
            "scaling": selection.scaling,
            "accuracy": evaluation and evaluation.accuracy,
            "balanced_accuracy": evaluation and evaluation.balanced_accuracy,
            "recall": evaluation.get_recall_by_class() if evaluation else {},
            "accuracy_method": evaluation.method if evaluation else None,
            **({"full_accuracy": full_evaluation.accuracy} if full_evaluation else {}),
        }
        output.print_json(
            {"file": str(model_path), **model_summary.build_json_summary(model), **metrics}
        )
        return
    output.print_fields(
        [
            ("Wrote", model_path),
            ("Features", format_names(model.feature_names)),
            ("Classes", format_names(model.labels)),
            ("Scaling", selection.scaling),
            *([("Chosen", selection.description)] if selection.description else []),
            *([("Missing", f"replaced by {fill}")] if (fill := build.imputer.description) else []),
            *model_summary.build_summary_fields(model),
            ("Accuracy", format_accuracy(evaluation, inputs)),
            *_format_budget_fields(full_evaluation, inputs.dataset, build_options.budget),
        ]
    )


def _save_task_model(training: TaskTraining, model_path: Path, as_json: bool) -> None:
    training.model.save(model_path)
    model_summary.warn_if_ram_exceeds_targets(training.model)
    if as_json:
        summary = model_summary.build_json_summary(training.model)
        output.print_json({"file": str(model_path), **summary, **training.get_metrics()})
    else:
        output.print_fields([("Wrote", model_path), *training.get_summary_fields()])


def _format_budget_fields(
    full_evaluation: Evaluation | None, dataset: Dataset, budget: int | None
) -> list[tuple[str, object]]:
    """Return the summary field that compares prototypes with full KNN, or says the table fits."""
    if full_evaluation:
        accuracy, min_bytes = full_evaluation.accuracy, estimate_min_table_bytes(*dataset.X.shape)
        text = f"{accuracy:.1%} on the same rows; its table is over {min_bytes:,} bytes"
        return [("Full KNN", text)]
    return [("Budget", f"{budget:,} bytes hold the whole table")] if budget else []
