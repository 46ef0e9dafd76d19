"""`knnlet verify`: compare a board's predictions with the host reference."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from knnlet.board.connection import DEFAULT_PROBE_COUNT, Board
from knnlet.callbacks import ProgressCallback
from knnlet.cli import options
from knnlet.cli.regression_samples import stream_regression_samples
from knnlet.cli.rig import Rig, add_rig_options
from knnlet.cli.sample_arguments import SamplesCommand, print_sample_notes
from knnlet.cli.verification_record import VerificationRecord
from knnlet.cli.verification_summary import print_verification
from knnlet.cli.window_samples import prepare_readings
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.samples import read_samples


@click.command("verify", cls=SamplesCommand)
@click.argument("model_path", metavar="MODEL")
@click.argument("source", metavar="[SAMPLES]", required=False)
@click.option(
    "-n",
    "--count",
    metavar="N",
    type=click.IntRange(1, 1_000_000),
    help=f"How many samples to generate (default {DEFAULT_PROBE_COUNT}), or to take from SAMPLES.",
)
@add_rig_options
@options.reading_options
def command(
    model_path: str,
    source: str | None,
    count: int | None,
    ports: tuple[str, ...],
    adds_all: bool,
    as_json: bool,
    junit_path: Path | None,
    force: bool,
    **reader_options: Any,
) -> None:
    """Check that a board holds MODEL and predicts as the host does, bit for bit.

    Without SAMPLES it generates hard ones: stored rows, class boundaries, ties and extreme values.
    Without -p, the port is KNNLET_PORT or else the only USB port. A mismatch exits with 1.
    """
    if source is None and any(reader_options.values()):
        raise click.UsageError("--encoding and --decimal apply to SAMPLES. Add it, or omit them.")

    def verify_board(board: Board, record: VerificationRecord, progress: ProgressCallback) -> None:
        record.result = board.verify(model_path, X, count=count, progress=progress)

    def print_record(record: VerificationRecord) -> None:
        assert record.result is not None
        description = f"{model_path}, checksum {record.checksum} on both sides"
        print_verification(model, record.result, [("Model", description)])

    with Rig("verify", model_path, ports, adds_all, as_json, junit_path, force, source) as rig:
        model, X = rig.load_model(), None
        if source is not None and isinstance(model, RegressionModel):
            batches = stream_regression_samples(model, [source], reader_options, is_live=False)
            X = np.vstack([batch.X for batch in batches])
        elif source is not None:
            reader_options |= {"label_name": model.label_name, "labels": model.labels}
            reader_options["allow_missing"] = model.fill_values is not None
            reader_options["is_stream"] = model.window is not None
            samples = print_sample_notes(read_samples(source, model.input_names, **reader_options))
            X = next(prepare_readings(model.window, [samples])).X if model.window else samples.X
        rig.run_operation("Verifying", verify_board)
    rig.report_and_exit(print_record)
