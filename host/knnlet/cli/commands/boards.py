"""`knnlet boards`: list the ports, and the status of each board."""

from collections.abc import Iterator
from dataclasses import asdict

import click
from serial.tools.list_ports_common import ListPortInfo

from knnlet.board.ports import TEMPORARY_PORTS, describe_port
from knnlet.board.status import BoardStatus
from knnlet.board.transport.diagnosis import diagnose_missing_port
from knnlet.board.transport.usb import is_micropython_port, list_usb_ports
from knnlet.cli import output
from knnlet.cli.board_options import connect_board, port_option
from knnlet.cli.command import StrictCommand
from knnlet.errors import BoardError


@click.command("boards", cls=StrictCommand)
@port_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(port: str | None, as_json: bool) -> None:
    """List the USB serial ports, with the chip, MicroPython, free memory and models on each.

    Querying a board restarts its program. A port without MicroPython's USB identity is opened
    only if -p names it.
    """
    statuses = [_query_port(port)] if port else list(map(_query_usb_port, list_usb_ports()))
    if as_json:
        output.print_json([asdict(status) for status in statuses])
    else:
        fields = [field for status in statuses for field in _format_status(status)]
        output.print_fields(fields if port else [*fields, *TEMPORARY_PORTS.items()])
    if not statuses:
        output.print_message(f"note: {diagnose_missing_port()}")


def _query_port(port: str) -> BoardStatus:
    with connect_board(port) as board:
        return board.get_status()


def _query_usb_port(usb_port: ListPortInfo) -> BoardStatus:
    device = usb_port.device
    if not is_micropython_port(usb_port):
        return BoardStatus(device, describe_port(device))
    try:
        return _query_port(device)
    except BoardError as error:
        return BoardStatus(device, describe_port(device), error=str(error))


def _format_status(status: BoardStatus) -> Iterator[tuple[str, str]]:
    yield status.port, status.description
    if status.board is None:
        yield "", status.error or "not opened, as it may not be a board; query it with -p"
        return
    yield "  Chip", status.board.chip or "unknown"
    if status.board.unique_id:
        yield "  ID", status.board.unique_id
    yield "  Runs", str(status.board)
    yield "  Free", f"{status.free_ram:,} bytes of RAM, {status.free_flash:,} of flash"
    for model in status.models:
        yield "  Model", f"{model.name}, {model.size:,} bytes, checksum {model.checksum}"
    if not status.models:
        yield "  Model", "none"
