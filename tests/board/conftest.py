import contextlib
import time
from dataclasses import replace

import pytest
import serial
from serial.tools.list_ports_common import ListPortInfo

from knnlet.board.transport import serial_port

PICO_USB_ID = (0x2E8A, 0x0005)


class Terminal:
    """A serial terminal, as a user would open one."""

    def __init__(self, url):
        self.serial = serial.serial_for_url(url, timeout=0.05)

    def read_until(self, expected):
        """Return the input up to and including `expected`."""
        received = b""
        deadline = time.monotonic() + 30
        while not received.endswith(expected):
            assert time.monotonic() < deadline, f"expected {expected!r}, got {received!r}"
            received += self.serial.read(1)
        return received

    def send(self, keys, expect):
        self.serial.write(keys)
        return self.read_until(expect)


@pytest.fixture
def open_terminal():
    """`with open_terminal(url) as terminal` yields a Terminal."""

    @contextlib.contextmanager
    def open_url(url):
        terminal = Terminal(url)
        with terminal.serial:
            yield terminal

    return open_url


@pytest.fixture
def get_error_message(knnlet):
    """get_error_message(3, "flash", ...) checks the exit code and returns the one stderr line."""

    def run_command(exit_code, *arguments):
        result = knnlet(*arguments)
        assert (result.exit_code, result.stdout) == (exit_code, ""), result.output
        (line,) = result.stderr.splitlines()
        return line

    return run_command


@pytest.fixture
def flash_model(knnlet, board):
    """flash_model(path, *options) flashes `board` and returns the command's output."""

    def run_command(path, *options):
        result = knnlet("flash", path, "-p", board, *options)
        assert result.exit_code == 0, result.output
        return result.output

    return run_command


@pytest.fixture
def add_usb_port(monkeypatch):
    """add_usb_port(device) lists `device` as a USB port, by default with a Pico's IDs."""
    ports = [ListPortInfo("built-in", skip_link_detection=True)]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)

    def add_port(device, usb_id=PICO_USB_ID):
        port = ListPortInfo(str(device), skip_link_detection=True)
        port.vid, port.pid = usb_id
        ports.append(port)
        return port

    return add_port


@pytest.fixture
def set_timeouts(monkeypatch):
    """set_timeouts(frame_s=...) changes the default Timeouts for the rest of the test."""

    def set_fields(**fields):
        timeouts = replace(serial_port.DEFAULT_TIMEOUTS, **fields)
        monkeypatch.setattr(serial_port, "DEFAULT_TIMEOUTS", timeouts)

    return set_fields


@pytest.fixture
def short_timeouts(set_timeouts, is_long_run):
    """Retransmit sooner, as a virtual board is fast. --long keeps the default timeouts."""
    if not is_long_run:
        short_s = (0.02, 0.05, 0.1, 0.2, 0.4, 1)
        set_timeouts(frame_s=short_s, chunk_s=short_s, call_s=short_s, control_s=(0.2, 0.4, 1))
