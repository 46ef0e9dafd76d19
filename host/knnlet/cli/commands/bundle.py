"""`knnlet bundle`: write the files of a flash to a directory."""

from pathlib import Path

import click

from knnlet.board.install.bundle import MAIN, get_board_filename, write_bundle
from knnlet.cli import output
from knnlet.cli.board_options import no_serve_option
from knnlet.cli.command import StrictCommand
from knnlet.cli.output import make_output_option
from knnlet.cli.output_files import force_option, protect_model_file
from knnlet.model import load
from knnlet.targets import TARGETS


@click.command("bundle", cls=StrictCommand)
@click.argument("model_path", metavar="MODEL")
@click.option(
    "--board",
    "target_name",
    required=True,
    type=click.Choice(list(TARGETS), case_sensitive=False),
    help="The board to compile the firmware for.",
)
@make_output_option("output_directory", "DIR", "The output directory.", file_okay=False)
@no_serve_option
@force_option
def command(
    model_path: str, target_name: str, output_directory: Path, no_serve: bool, force: bool
) -> None:
    """Write the files that flash would install, in the board's directory layout."""
    model, name = load(model_path), get_board_filename(model_path)
    if not force:
        protect_model_file(output_directory / name, model)
    architecture = TARGETS[target_name].architecture
    files = write_bundle(model, name, architecture, output_directory, serve=not no_serve)
    output.print_fields(
        (str(output_directory / path), f"{len(files[path]):>7,} bytes") for path in files
    )
    if not no_serve and MAIN not in files:
        output.print_message(f"{output_directory / MAIN} is your own, so it was kept.")
    output.print_message(
        f"Copy the contents of {output_directory} to the board's root, "
        "with Thonny or `mpremote cp -r`."
    )
