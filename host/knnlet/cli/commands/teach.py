"""`knnlet teach`: add labeled rows to a board's model."""

from typing import Any

import click

from knnlet.cli import model_summary, options, output
from knnlet.cli.anomaly_output import resolve_normal_labels
from knnlet.cli.board_options import connect_board, model_name_option, port_option
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.regression_samples import read_labeled_samples
from knnlet.cli.sample_arguments import SamplesCommand, print_sample_notes
from knnlet.cli.window_samples import cut_examples
from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.model import Model
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.labels import NO_LABEL
from knnlet.tables.samples import Samples, read_samples
from knnlet_device.learned_rows import MAX_ROOM


@click.command("teach", cls=SamplesCommand)
@click.argument("sources", metavar="SAMPLES...", nargs=-1, required=True)
@port_option
@click.option(
    "--as", "label", metavar="LABEL", help="The class, or the targets, of samples that have none."
)
@click.option(
    "--room",
    metavar="N",
    type=click.IntRange(0, MAX_ROOM),
    help="From now on, keep only N learned rows and evict older ones. 0 removes the bound.",
)
@model_name_option
@options.reading_options
def command(
    sources: tuple[str, ...],
    port: str | None,
    label: str | None,
    room: int | None,
    model_name: str | None,
    **reader_options: Any,
) -> None:
    """Teach a board's model labeled rows, of existing or new classes, and save them there.

    SAMPLES is a sample, or any number of files and directories. With no label column and no --as,
    a file's class is its subdirectory or its name. The board learns all of the rows or none. An
    anomaly model learns normal rows, which need no label.
    """
    with connect_board(port, persistent=True) as board:
        with show_progress_bar("Reading the model") as progress:
            model = board.pull(model_name, progress=progress)
        X, labels = _read_examples(model, sources, label, reader_options)
        offered_count = model.n_learned + len(labels)
        with show_progress_bar("Teaching") as progress:
            model = board.teach(X, labels, room=room, progress=progress)
    taught = f"{format_count(len(labels), 'row')}, saved in the board's {board.model_name}"
    checksum = f"{model.checksum:08x} on the board and on the host"
    output.print_fields(
        [("Taught", taught), *model_summary.build_summary_fields(model), ("Checksum", checksum)]
    )
    saturated_count = int(model.compute_predictions(X).saturated.sum())
    _print_notes(model, offered_count - model.n_learned, saturated_count)


def _read_examples(
    model: Model, sources: tuple[str, ...], label: str | None, reader_options: dict[str, Any]
) -> tuple[Any, Any]:
    """Return the rows to teach and their labels. `label` is the value of --as."""
    if isinstance(model, RegressionModel):
        return read_labeled_samples(model, sources, reader_options, label)
    samples = read_samples(
        sources,
        model.input_names,
        label_name=model.label_name,
        labels=model.labels,
        allow_new_labels=True,
        allow_missing=model.data.fill_values is not None,
        is_stream=model.window is not None,
        use_path_labels=label is None and not model.data.anomaly,
        **reader_options,
    )
    print_sample_notes(samples)
    if isinstance(model, AnomalyModel):
        labels = resolve_normal_labels(model, samples, label)
    else:
        labels = _resolve_labels(samples, label, model.label_name or "label")
    return cut_examples(model, samples, labels) if model.window else (samples.X, labels)


def _resolve_labels(samples: Samples, default: str | None, label_name: str) -> list[str]:
    if samples.inferred_label_column and default:
        raise InputError(
            f"{quote_text(samples.inferred_label_column)} may hold labels, and --as gives another. "
            "Omit --as to use that column, or else remove it."
        )
    if samples.inferred_label_column:
        output.print_message(
            f"The label is {quote_text(samples.inferred_label_column)}, the only column of text."
        )
    table_labels = [NO_LABEL] * len(samples.X) if samples.y is None else samples.y.tolist()
    if default and NO_LABEL not in table_labels and set(table_labels) != {default}:
        raise InputError(
            f"--as is {quote_text(default)}, but every sample has a label in the column "
            f"{quote_text(label_name)}. Omit --as, or remove that column."
        )
    labels = [label or default or NO_LABEL for label in table_labels]
    if NO_LABEL in labels:
        raise InputError(
            f"sample {labels.index(NO_LABEL) + 1} has no label. Give it one in a column "
            f"named {quote_text(label_name)}, or with --as."
        )
    return labels


def _print_notes(model: Model, evicted_count: int, saturated_count: int) -> None:
    if evicted_count:
        evicted = format_count(evicted_count, "learned row")
        output.print_message(f"Evicted {evicted}, as the room is {model.room}. --room 0 keeps all.")
    if saturated_count:
        output.print_message(
            f"{format_count(saturated_count, 'row')} lay far outside the training range, and "
            "saturated. Check the units, or export again with these rows."
        )
    for label in () if model.data.regression else dict.fromkeys(model.learned()[1]):
        if needed_count := model.count_rows_needed(label):
            needed = format_count(needed_count, "more row")
            output.print_message(f"{quote_text(label)} needs {needed} to win a vote.")
