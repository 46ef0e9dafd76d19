"""`knnlet predict`: print a label for each sample, computed on the host or on a board."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any

import click

from knnlet.cli import anomaly_output, options, output, prediction_output
from knnlet.cli.board_options import connect_board, port_option
from knnlet.cli.prediction_stats import PredictionStats
from knnlet.cli.regression_samples import RegressionPrinter, stream_regression_samples
from knnlet.cli.sample_arguments import SamplesCommand, print_sample_notes
from knnlet.cli.window_samples import select_events, slide_windows
from knnlet.messages import format_count
from knnlet.model import Model, load
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.model.explanation import explain_predictions
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.samples import Samples, stream_samples


@click.command("predict", cls=SamplesCommand)
@click.argument("model_path", metavar="MODEL")
@click.argument("arguments", metavar="SAMPLES", nargs=-1, required=True)
@port_option
@click.option("--explain", is_flag=True, help="Show the neighbors' votes, or how a sample differs.")
@click.option("--proba", is_flag=True, help="Print CSV with each class's share of the vote.")
@options.reading_options
@options.json_option
def command(
    model_path: str,
    arguments: tuple[str, ...],
    port: str | None,
    explain: bool,
    proba: bool,
    as_json: bool,
    **reader_options: Any,
) -> None:
    """Print a label, or a regression's numbers, for each sample, one per line.

    SAMPLES is any number of files or directories, a built-in data set, one sample such as
    5.1,3.5,1.4,0.2, or - for standard input, whose lines are answered as they arrive. The host
    predicts, unless a port is given. --json prints one object per line. For a window model,
    SAMPLES are readings, and each window or event gets a line.
    """
    if explain and proba:
        raise click.UsageError("--explain already shows the shares. Omit --proba.")
    if port and (explain or proba):
        raise click.UsageError("--explain and --proba run on the host. Omit -p.")
    model = load(model_path)
    if proba and model.data.anomaly:
        raise click.UsageError("an anomaly model has no vote shares. Use --json for its scores.")
    if isinstance(model, RegressionModel):
        if proba:
            raise click.UsageError("a regression model has no vote shares. Omit --proba.")
        batches = stream_regression_samples(model, arguments, reader_options)
        _predict_values(model, model_path, port, batches, explain, as_json)
        return
    batches = stream_samples(
        arguments,
        model.input_names,
        label_name=model.label_name,
        labels=model.labels,
        allow_missing=model.data.fill_values is not None,
        is_stream=model.window is not None,
        **reader_options,
    )
    batches = map(print_sample_notes, batches)
    if isinstance(model, AnomalyModel):
        batches = (anomaly_output.convert_labels(model, batch) for batch in batches)
    if model.window:
        batches = slide_windows(model.window, batches)
    stats = PredictionStats(model.labels)
    try:
        if port:
            _predict_on_board(model, model_path, port, batches, stats, as_json)
        else:
            _predict_on_host(model, batches, stats, explain, proba, as_json)
    except KeyboardInterrupt:  # the usual end of a live stream
        _print_stats(stats)
        raise
    _print_stats(stats)


def _predict_values(
    model: RegressionModel,
    model_path: str,
    port: str | None,
    batches: Iterator[Samples],
    explain: bool,
    as_json: bool,
) -> None:
    printer, stats = RegressionPrinter(model, as_json), PredictionStats(())
    first_batch = next(batches)  # invalid input must not interrupt the board's program
    try:
        with connect_board(port) if port else nullcontext() as board:
            if board:
                board.select_model(model_path)
            for samples in chain([first_batch], batches):
                if board:
                    outputs, saturated = board.predict_indices(samples.X)
                else:
                    result = model.compute_predictions(samples.X)
                    outputs, saturated = result.outputs, result.saturated
                first_number = stats.sample_count + 1 if explain else None
                printer.print_batch(samples, outputs, saturated, first_number)
                stats.add_batch(samples, outputs, saturated)
    finally:  # also after Ctrl-C, the usual end of a live stream
        _print_stats(stats)
        printer.print_errors()


def _predict_on_board(
    model: Model,
    model_path: str,
    port: str,
    batches: Iterator[Samples],
    stats: PredictionStats,
    as_json: bool,
) -> None:
    first_batch = next(batches)  # invalid input must not interrupt the board's program
    with connect_board(port) as board:
        board.select_model(model_path)
        batches = chain([first_batch], batches)
        for samples in select_events(model, batches, lambda X: board.predict_indices(X)[0]):
            if as_json and isinstance(model, AnomalyModel):
                indices, saturated, scores = board.predict_scores(samples.X)
                anomaly_output.print_scores(model, indices, saturated, scores)
            else:
                indices, saturated = board.predict_indices(samples.X)
                prediction_output.print_labels(model.labels, indices, saturated, as_json)
            stats.add_batch(samples, indices, saturated)


def _predict_on_host(
    model: Model,
    batches: Iterator[Samples],
    stats: PredictionStats,
    explain: bool,
    proba: bool,
    as_json: bool,
) -> None:
    for samples in select_events(model, batches, lambda X: model.compute_predictions(X).label):
        result = model.compute_predictions(samples.X)
        if isinstance(model, AnomalyModel) and explain:
            anomaly_output.print_explanations(model, samples.X, stats.sample_count + 1, as_json)
        elif isinstance(model, AnomalyModel) and as_json:
            anomaly_output.print_scores(model, result.label, result.saturated, result.shares[:, 0])
        elif explain:
            explanations = explain_predictions(model, samples.X)
            prediction_output.print_explanations(explanations, stats.sample_count + 1, as_json)
        elif proba:
            prediction_output.print_shares(model, result, as_json, not stats.sample_count)
        else:
            prediction_output.print_labels(model.labels, result.label, result.saturated, as_json)
        stats.add_batch(samples, result.label, result.saturated)


def _print_stats(stats: PredictionStats) -> None:
    if stats.saturated_count:
        total = format_count(stats.sample_count, "sample")
        output.print_message(
            f"Saturated: {stats.saturated_count:,} of {total}, first sample "
            f"{stats.first_saturated_number}, lay far outside the training range. If the units "
            "are right, the training rows lack such readings: add some and export again."
        )
    if stats.unknown_label_count:
        count = format_count(stats.unknown_label_count, "sample")
        output.print_message(f"The model lacks the class given for {count}.")
    if stats.labeled_count > stats.unknown_label_count:
        total = format_count(stats.labeled_count, "labeled sample")
        accuracy = stats.correct_count / stats.labeled_count
        output.print_message(f"Accuracy: {accuracy:.1%} ({stats.correct_count:,} of {total})")
