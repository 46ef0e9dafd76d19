"""The options that board commands share, and opening the connection that they name."""

import click

from knnlet.cli import output
lazy from knnlet.board.connection import Board, connect
lazy from knnlet.board.ports import require_persistent_port

port_option = click.option(
    "-p",
    "--port",
    metavar="PORT",
    help="A serial device, COM3, a pyserial URL, virtual, virtual:DIR or pico-emulator.",
)

model_name_option = click.option(
    "--model",
    "model_name",
    metavar="NAME",
    help="The model's file on the board, if it holds several and serves none.",
)

no_serve_option = click.option(
    "--no-serve", is_flag=True, help="Omit the main.py that serves the model at power-up."
)


def connect_board(port: str | None, *, persistent: bool = False) -> Board:
    """Connect to `port`. With `persistent`, refuse a simulated board that starts blank."""
    return connect(
        require_persistent_port(port) if persistent else port, on_message=output.print_message
    )
