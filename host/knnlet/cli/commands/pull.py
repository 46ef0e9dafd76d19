"""`knnlet pull`: download a board's model with its learned rows."""

import csv
import io
from pathlib import Path

import click
import numpy as np

from knnlet.cli import model_summary, output
from knnlet.cli.board_options import connect_board, model_name_option, port_option
from knnlet.cli.command import StrictCommand
from knnlet.cli.output_files import (
    force_option,
    protect_model_file,
    protect_table_file,
    validate_output_path,
)
from knnlet.cli.progress import show_progress_bar
from knnlet.files import write_atomically
from knnlet.messages import format_count
from knnlet.model import Model
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.text import escape_formula

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("pull", cls=StrictCommand)
@port_option
@click.option("-o", "--output", "model_path", metavar="MODEL", type=_FILE, help="The model file.")
@click.option("--csv", "csv_path", type=_FILE, help="The file for the learned rows, as a table.")
@model_name_option
@force_option
def command(
    port: str | None,
    model_path: Path | None,
    csv_path: Path | None,
    model_name: str | None,
    force: bool,
) -> None:
    """Copy a board's model with its learned rows. The board keeps them."""
    paths = [path for path in (model_path, csv_path) if path]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("give -o MODEL, --csv FILE, or both with different paths.")
    for path in paths:
        validate_output_path(path)
    with connect_board(port, persistent=True) as board, show_progress_bar("Pulling") as progress:
        model = board.pull(model_name, progress=progress)
    table = _format_learned_rows(model)
    if model_path and not force:
        protect_model_file(model_path, model)
    if csv_path and not force:
        protect_table_file(csv_path, table)
    written = []
    if model_path:
        model.save(model_path)
        written.append(("Wrote", f"{model_path}, from the board's {board.model_name}"))
    if csv_path:
        write_atomically(csv_path, table)
        written.append(("Wrote", f"{csv_path}, {format_count(model.n_learned, 'learned row')}"))
    output.print_fields([*written, *model_summary.build_summary_fields(model)])


def _format_learned_rows(model: Model) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    X, labels = model.learned()
    if isinstance(model, RegressionModel):
        label_names = model.target_names
        label_cells = [line.split(",") for line in model.format_learned_targets()]
    else:
        label_names = (model.label_name or "label",)
        label_cells = [[escape_formula(label)] for label in labels]
    writer.writerow(map(escape_formula, [*model.feature_names, *label_names]))
    for values, cells in zip(X, label_cells, strict=True):
        writer.writerow([np.format_float_positional(value, trim="-") for value in values] + cells)
    return text.getvalue().encode()
