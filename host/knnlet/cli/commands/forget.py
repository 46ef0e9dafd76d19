"""`knnlet forget`: remove learned rows from a board's model."""

from collections.abc import Iterable

import click
import numpy as np

from knnlet.cli import model_summary, output
from knnlet.cli.board_options import connect_board, model_name_option, port_option
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.sample_arguments import SamplesCommand
from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.model import Model
from knnlet.model.regression_model import RegressionModel


@click.command("forget", cls=SamplesCommand)  # a label can be a negative number
@click.argument("label", required=False)
@click.option(
    "--row",
    "row_numbers",
    metavar="N",
    type=int,
    multiple=True,
    help="A row number, as --list and `predict --explain` show it. Can be repeated.",
)
@click.option("--list", "lists_rows", is_flag=True, help="List the learned rows, and remove none.")
@port_option
@model_name_option
def command(
    label: str | None,
    row_numbers: tuple[int, ...],
    lists_rows: bool,
    port: str | None,
    model_name: str | None,
) -> None:
    """Remove the learned rows of class LABEL, or single rows, from a board's model.

    Exported rows stay. To remove one, delete it from the table and export again.
    """
    if (label is not None) + bool(row_numbers) + lists_rows != 1:
        raise click.UsageError("give exactly one of LABEL, --row N and --list.")
    with connect_board(port, persistent=True) as board:
        with show_progress_bar("Reading the model") as progress:
            model = board.pull(model_name, progress=progress)
        if lists_rows:
            return _print_rows(model, model.learned_row_numbers)
        removed_count = board.forget(label, row=row_numbers or None)
    if not removed_count:
        learned_labels = ", ".join(map(quote_text, dict.fromkeys(model.learned()[1]))) or "none"
        raise InputError(
            f"no learned row has the label {quote_text(str(label).strip())} (learned labels: "
            f"{learned_labels}). To remove exported rows, edit the table and export again."
        )
    if label is not None:
        model.forget(label)
    else:
        _print_rows(model, sorted(set(row_numbers)))
        output.print_result("")
        for row_number in sorted(set(row_numbers), reverse=True):
            model.forget(row=row_number)
    rows = format_count(removed_count, "learned row")
    output.print_fields(
        [
            ("Forgot", f"{rows} of the board's {board.model_name}"),
            *model_summary.build_summary_fields(model),
            ("Checksum", f"{model.checksum:08x} on the board and on the host"),
        ]
    )
    return None


def _print_rows(model: Model, row_numbers: Iterable[int]) -> None:
    """Print the learned rows numbered `row_numbers`, with their values in the table's units."""
    X, labels = model.learned()
    heading = "Sample and class"
    if isinstance(model, RegressionModel):
        heading, labels = "Sample and targets", model.format_learned_targets()
    output.print_result(f"{'Row':>7}  {heading}")
    for row_number in row_numbers:
        index = model.learned_row_numbers.index(row_number)
        sample = ",".join(np.format_float_positional(value, trim="-") for value in X[index])
        output.print_result(f"{row_number:>7}  {sample}  {labels[index]}")
