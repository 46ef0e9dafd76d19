"""`knnlet flash`: install the firmware and a model on a board."""

from functools import partial
from typing import Any

import click

from knnlet.board.connection import Board
from knnlet.board.install.bundle import MAIN, get_board_filename
from knnlet.board.ports import TEMPORARY_PORTS, VIRTUAL
from knnlet.board.verification import MismatchError
from knnlet.callbacks import ProgressCallback
from knnlet.cli import output
from knnlet.cli.board_options import no_serve_option
from knnlet.cli.command import StrictCommand
from knnlet.cli.rig import Rig, add_rig_options
from knnlet.cli.verification_record import VerificationRecord
from knnlet.cli.verification_summary import describe_deployment, print_verification
from knnlet.model import Model


@click.command("flash", cls=StrictCommand)
@click.argument("model_path", metavar="MODEL")
@click.option("--as", "name", metavar="NAME", help="The model's file name on the board.")
@no_serve_option
@click.option(
    "--replace-main",
    is_flag=True,
    help="Replace your own main.py too, keeping a copy on the board as main.py.bak.",
)
@add_rig_options
def command(
    model_path: str, name: str | None, no_serve: bool, replace_main: bool, **rig_options: Any
) -> None:
    """Install the firmware and a model on a board, then verify a few samples.

    Without -p, the port is KNNLET_PORT or else the only USB port. Your own main.py is kept.
    """
    if no_serve and replace_main:
        raise click.UsageError("--no-serve writes no main.py, so omit --replace-main.")
    if name and ("/" in name or "\\" in name):
        raise click.UsageError(f"--as takes a file name with no directory, got {name!r}.")

    def flash_board(board: Board, record: VerificationRecord, progress: ProgressCallback) -> None:
        try:
            result = board.flash(
                model, name, serve=not no_serve, replace_main=replace_main, progress=progress
            )
            record.deployment, record.result = result.deployment, result.verification
        except MismatchError as error:
            record.result = error.result

    with Rig("flash", model_path, **rig_options) as rig:
        model, name = rig.load_model(), get_board_filename(name or model_path)
        rig.run_operation("Flashing", flash_board)
    rig.report_and_exit(partial(_print_record, model, serves=not no_serve))


def _print_record(model: Model, record: VerificationRecord, serves: bool) -> None:
    result, deployment = record.result, record.deployment
    assert result is not None
    if deployment is None:
        print_verification(model, result, [])
        return
    print_verification(model, result, [("Wrote", describe_deployment(deployment))])
    if deployment.main_backup:
        output.print_message(f"Your {MAIN} is now {deployment.main_backup} on the board.")
    if result.port in TEMPORARY_PORTS:
        output.print_message(f"The {result.port} board has stopped, and keeps no files.")
    elif deployment.has_user_main:
        output.print_message(
            f"The board's own {MAIN} was kept. It can use the model with "
            f"knnlet_device.load({result.model!r}); --replace-main serves the model instead."
        )
    elif serves and not result.port.startswith(f"{VIRTUAL}:"):
        output.print_message(
            f"The board now serves {result.model}: type a sample in a serial terminal."
        )
