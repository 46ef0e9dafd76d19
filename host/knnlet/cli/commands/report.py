"""`knnlet report`: write an HTML report on the model of a table."""

from pathlib import Path
from typing import Any

import click

from knnlet.cli import model_summary, options, output
from knnlet.cli.command import StrictCommand
from knnlet.cli.output import make_output_option
from knnlet.cli.output_files import force_option, protect_file, validate_output_path
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.tasks import train_task_model
from knnlet.cli.training_data import (
    data_argument,
    format_accuracy,
    list_input_files,
    load_training_data,
    test_option,
)
from knnlet.errors import InputError
from knnlet.files import write_atomically
from knnlet.messages import format_count
from knnlet.report import matrix_files, page
from knnlet.report.matrix_files import FILE_NAMES, MAX_CELLS, write_matrices
from knnlet.report.page import render_page
from knnlet.report.report_data import build_report_data
from knnlet.tables.datasets import is_built_in


@click.command("report", cls=StrictCommand)
@data_argument
@make_output_option("page_path", "PAGE.html", "The page to write.", dir_okay=False, readable=False)
@click.option(
    "--test-size", default=0.3, show_default=True, help="The fraction of rows to test on."
)
@click.option(
    "--matrices",
    "matrix_directory",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the distance and neighbor matrices to DIR, as four CSV files.",
)
@options.window_options
@options.model_options
@options.table_options
@test_option
@force_option
def command(
    data: tuple[str, ...],
    page_path: Path,
    test_size: float,
    matrix_directory: Path | None,
    test_data: tuple[str, ...],
    force: bool,
    **option_values: Any,
) -> None:
    """Write an HTML report of a model's predictions and accuracy.

    DATA and the model's options are those of export. The page works offline.
    """
    build_options = options.build_options(option_values)
    test_size_source = click.get_current_context().get_parameter_source("test_size")
    has_test_size = test_size_source is not click.core.ParameterSource.DEFAULT
    is_classification = build_options.task == "classification"
    has_window = build_options.window is not None
    if matrix_directory and (has_window or not is_classification):
        raise click.UsageError("--matrices applies only to a table's classification. Omit it.")
    if has_window and has_test_size:
        raise click.UsageError(
            "--test-size does not apply with --window, which tests every window by "
            "cross-validation or on --test data. Omit it."
        )
    if test_data and has_test_size:
        raise click.UsageError("--test-size does not apply to separate --test data. Omit one.")
    _validate_output_paths(list_input_files(data + test_data), page_path, matrix_directory, force)
    if has_window or not is_classification:
        task_values = option_values | {"test_size": test_size}
        task_training = train_task_model(data, test_data, task_values, build_options)
        write_atomically(page_path, task_training.render_page(_format_title(data)).encode())
        model_summary.warn_if_ram_exceeds_targets(task_training.model)
        output.print_fields([("Wrote", page_path), *task_training.get_summary_fields()])
        return
    inputs = load_training_data(data, test_data, option_values)
    with show_progress_bar("Evaluating") as progress:
        report = build_report_data(
            inputs.dataset, build_options, test_size, progress, inputs.test_set
        )
        html = render_page(
            report,
            _format_title(data),
            inputs.notes,
            show_diagonal=data == ("books",) and is_built_in("books"),
        )
    write_atomically(page_path, html.encode())

    for warning in report.warnings:
        output.print_message(warning)
    model_summary.warn_if_ram_exceeds_targets(report.export_build.model)
    summary_fields: list[tuple[str, object]] = [("Wrote", page_path)]
    if matrix_directory:
        written_count, test_count = write_matrices(report, matrix_directory), len(report.test_set.X)
        summary_fields.append(
            ("Matrices", f"{matrix_directory}, {written_count:,} by {report.model.n_rows:,}")
        )
        if written_count < test_count:
            output.print_message(
                f"The matrices hold the first {written_count:,} of {test_count:,} test rows, as a "
                f"file is limited to {MAX_CELLS:,} cells. knnlet.matrices in Python has no limit."
            )
    if report.selection.description:
        summary_fields.append(("Chosen", report.selection.description))
    output.print_fields(
        [
            *summary_fields,
            ("Accuracy", format_accuracy(report.evaluation, inputs, " ")),
        ]
    )


def _format_title(data: tuple[str, ...]) -> str:
    name = (
        "standard input" if data[0] == "-" else click.format_filename(Path(data[0]).absolute().name)
    )
    return f"{name} and {format_count(len(data) - 1, 'other file')}" if data[1:] else name


def _validate_output_paths(
    inputs: list[str], page_path: Path, matrix_directory: Path | None, force: bool
) -> None:
    """Raise InputError if an output would overwrite an input, another output or a foreign file."""
    validate_output_path(page_path, inputs)
    if page_path.suffix.lower() == ".knn":
        raise InputError(
            f"-o {page_path} has the extension of a model file. Use a name that ends in .html."
        )
    matrix_paths = [matrix_directory / name for name in FILE_NAMES] if matrix_directory else []
    for path in *map(Path, inputs), page_path:
        if path.resolve() in map(Path.resolve, matrix_paths):
            raise InputError(
                f"--matrices {matrix_directory} would overwrite {path}. Change --matrices."
            )
    if not force:
        protect_file(page_path, page.SIGNATURE, "a knnlet report")
        for path in matrix_paths:
            protect_file(path, matrix_files.SIGNATURE, "a matrix that knnlet wrote")
