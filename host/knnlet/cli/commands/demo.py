"""`knnlet demo`: split, export, flash and verify Iris or generated motion."""

import sys

import click
import numpy as np

from knnlet.board.ports import VIRTUAL
from knnlet.board.samples import create_verification_rows
from knnlet.cli import model_summary, output
from knnlet.cli.board_options import connect_board, port_option
from knnlet.cli.command import StrictCommand
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.verification_summary import EXIT_MISMATCH, describe_deployment, print_verification
from knnlet.messages import format_names
from knnlet.tables.datasets import load_table
from knnlet.tables.motion import generate_motion
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import split_train_test
from knnlet.training.windows.builder import build_window_model
from knnlet.training.windows.stream import find_runs

_MODEL_NAME = "knnlet-demo.knn"  # not iris.knn, which may be the user's file
_SAMPLE_COUNT = 200  # the test rows, then generated samples
_WINDOW_LENGTH = 128
_STREAM_WINDOW_COUNT = 10  # of a new recording


@click.command("demo", cls=StrictCommand)
@port_option
@click.option("--stream", is_flag=True, help="Recognize generated accelerometer motion instead.")
def command(port: str | None, stream: bool) -> None:
    """Take Iris through split, export, flash and verify. Without -p, the board is virtual."""
    (_run_stream_demo if stream else _run_iris_demo)(port or VIRTUAL)


def _run_iris_demo(port: str) -> None:
    table = load_table("iris")
    train, test = split_train_test(table.y)
    dataset = Dataset.from_arrays(table.X[train], table.y[train], table.feature_names)
    model = build_model(dataset, Options()).model
    rows = create_verification_rows(model, table.X[test], None)
    rows += create_verification_rows(model, None, _SAMPLE_COUNT - len(test))
    with connect_board(port) as board, show_progress_bar("Flashing") as progress:
        deployment = board.flash(model, _MODEL_NAME, progress=progress).deployment
        result = board.verify_rows(rows)
        correct_count = int(np.sum(board.predict(table.X[test]) == table.y[test]))
    accuracy = f"{correct_count / len(test):.1%} ({correct_count}/{len(test)})"
    summary_fields = [
        ("Data", f"Iris, {model.n_rows} training rows and {len(test)} test rows"),
        ("Model", f"{len(model.to_bytes()):,} bytes, k={model.k}"),
        ("Wrote", describe_deployment(deployment)),
        ("Accuracy", f"{accuracy} on the test rows, as predicted by the board"),
    ]
    print_verification(model, result, summary_fields)
    if not result:
        sys.exit(EXIT_MISMATCH)
    output.print_message("\nNext, with a table of your own: knnlet export data.csv -o model.knn")


def _run_stream_demo(port: str) -> None:
    table, test_table = generate_motion(seed=0), generate_motion(seed=1)
    model = build_window_model(table, Options(window=_WINDOW_LENGTH)).model
    assert model.window is not None
    test_starts = find_runs(test_table.recordings)[:, 0]
    X, y = model.window.slide(test_table.X, 1)[test_starts], test_table.y[test_starts]
    rows = create_verification_rows(model, test_table.X[test_starts[1] :], _STREAM_WINDOW_COUNT)
    rows += create_verification_rows(model, None, _SAMPLE_COUNT // 2 - _STREAM_WINDOW_COUNT)
    with connect_board(port) as board, show_progress_bar("Flashing") as progress:
        deployment = board.flash(model, _MODEL_NAME, progress=progress).deployment
        result = board.verify_rows(rows)
        correct_count = int(np.sum(board.predict(X) == y))
    accuracy = f"{correct_count / len(y):.1%} ({correct_count}/{len(y)})"
    recordings = f"{len(table.group_names)} recordings of {format_names(model.labels)}"
    summary_fields = [
        ("Data", f"generated motion, not a sensor's: {recordings}"),
        *model_summary.build_summary_fields(model)[:1],
        ("Model", f"{len(model.to_bytes()):,} bytes, {model.n_features} features"),
        ("Wrote", describe_deployment(deployment)),
        ("Accuracy", f"{accuracy} on a window of each new recording, as predicted by the board"),
    ]
    print_verification(model, result, summary_fields)
    output.print_message(
        "\nNext, with a sensor of your own: knnlet capture --label wave -o gestures.csv"
    )
