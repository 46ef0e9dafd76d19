"""Resolving a PORT argument to a pyserial URL, and running the simulator that it may name."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from knnlet.board.transport.diagnosis import diagnose_missing_port
from knnlet.board.transport.usb import (
    find_usb_port,
    is_micropython_port,
    list_usb_ports,
    normalize_device_name,
)
from knnlet.callbacks import MessageCallback, discard_message
from knnlet.errors import BoardError, InputError
from knnlet.simulators.emulator import run_pico_emulator
from knnlet.simulators.virtual import run_virtual_board

VIRTUAL = "virtual"
PICO_EMULATOR = "pico-emulator"
# These start blank, and their files are deleted when the connection closes.
TEMPORARY_PORTS = {
    VIRTUAL: "MicroPython on this computer; virtual:DIR keeps its files in DIR",
    PICO_EMULATOR: "an emulated Raspberry Pi Pico",
}
_VIRTUAL_PREFIX = f"{VIRTUAL}:"


def choose_port(port: str | os.PathLike[str] | None) -> str:
    """Return `port`, else KNNLET_PORT, else the only USB serial port."""
    if port := port or os.environ.get("KNNLET_PORT"):
        return os.fspath(port)
    devices = [usb_port.device for usb_port in list_usb_ports()]
    if not devices:
        raise BoardError(diagnose_missing_port())
    if len(devices) > 1:
        raise BoardError(f"there are several USB ports: {', '.join(devices)}. Choose one with -p.")
    return devices[0]


def choose_ports(
    ports: Sequence[str], adds_all: bool, on_message: MessageCallback = discard_message
) -> list[str]:
    """Return `ports`, or else the default one. `adds_all` adds every MicroPython USB port."""
    names = [_get_canonical_name(port) for port in ports]
    for port, name in zip(ports, names, strict=True):
        if port not in TEMPORARY_PORTS and names.count(name) > 1:
            raise InputError(f"-p names the board on {port} twice. Give each port once.")
    if not adds_all:
        return list(ports) or [choose_port(None)]
    usb_ports = [port for port in list_usb_ports() if port.device not in names]
    chosen = [*ports, *(port.device for port in usb_ports if is_micropython_port(port))]
    if skipped := ", ".join(port.device for port in usb_ports if port.device not in chosen):
        message = f"--all skips {skipped}, with no MicroPython USB identity. Add boards with -p."
        if not chosen:
            raise BoardError(message)
        on_message(message)
    if not chosen:
        raise BoardError(diagnose_missing_port())
    return chosen


def require_persistent_port(port: str | None) -> str:
    """As `choose_port`, for a command that needs the board's existing files."""
    if (port := choose_port(port)) in TEMPORARY_PORTS:
        raise InputError(
            f"the {port} board starts blank each time. Name a real board with -p, or use "
            "-p virtual:DIR, which keeps its files in DIR."
        )
    return port


def open_port(
    port: str, on_message: MessageCallback = discard_message
) -> contextlib.AbstractContextManager[str]:
    """Return a context manager that yields the URL of `port`, with its simulator running."""
    if port == PICO_EMULATOR:
        return run_pico_emulator()
    if port == VIRTUAL:
        return run_virtual_board(on_message)
    if port.startswith(_VIRTUAL_PREFIX):
        return run_virtual_board(on_message, _make_root(port.removeprefix(_VIRTUAL_PREFIX)))
    return contextlib.nullcontext(port)


def describe_port(port: str) -> str:
    if usb_port := find_usb_port(port):
        return f"{usb_port.description} (USB {usb_port.vid:04x}:{usb_port.pid:04x})"
    if port.startswith(_VIRTUAL_PREFIX):
        return "MicroPython on this computer"
    return TEMPORARY_PORTS.get(port, "serial port")


def _get_canonical_name(port: str) -> str:
    if port.startswith(_VIRTUAL_PREFIX):
        return _VIRTUAL_PREFIX + str(
            Path(port.removeprefix(_VIRTUAL_PREFIX)).expanduser().resolve()
        )
    return normalize_device_name(port)


def _make_root(directory: str) -> Path:
    if not directory:
        raise InputError("the port virtual:DIR needs a directory, such as virtual:board.")
    root = Path(directory).expanduser()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot use {root} as the virtual board's directory: {error.strerror}. "
            "Choose another path."
        ) from None
    return root.resolve()
