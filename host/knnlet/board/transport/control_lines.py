"""Opening and closing a port without resetting the board.

An ESP32 resets while RTS is asserted and DTR is not, so no transition passes through that state.
"""

import contextlib
import sys

import serial
from serial.tools.list_ports_common import ListPortInfo

from knnlet.board.transport.usb import is_bridge_port


def open_serial(connection: serial.Serial, usb_port: ListPortInfo | None) -> None:
    """Open `connection`, and leave DTR and RTS in the state in which the board runs.

    Native USB, as on a Pico, sends nothing without DTR. An ESP32-CAM needs both lines deasserted.
    """
    # POSIX asserts both lines on open, and pyserial then sets DTR before RTS. Windows starts with
    # both deasserted, and its drivers set them in either order.
    connection.dtr, connection.rts = sys.platform != "win32", False
    connection.open()
    with contextlib.suppress(OSError):  # a pseudo-terminal has no control lines
        if usb_port and is_bridge_port(usb_port):
            connection.dtr = False
        else:
            connection.dtr = True
            connection.rts = True


def close_serial(connection: serial.SerialBase) -> None:
    """Deassert RTS, then DTR, and close `connection`. Windows would deassert DTR first."""
    with contextlib.suppress(OSError):  # the port is disconnected, or has no control lines
        connection.rts = False
        connection.dtr = False
    connection.close()
