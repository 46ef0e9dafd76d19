import contextlib

import pytest

from knnlet.board.transport.serial_port import SerialPort
from pty_board import PtyBoard


@pytest.fixture
def pty_board():
    with contextlib.closing(PtyBoard()) as board:
        yield board


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture
def run_capture(knnlet, pty_board, csv_path, monkeypatch):
    """Return a function that runs `capture`. The board prints once the port is open."""

    def run_command(board_output, *options, label="red", row_count=3):
        def open_port(url):
            serial_port = SerialPort(url)
            pty_board.write_output(board_output)
            return serial_port

        monkeypatch.setattr("knnlet.board.capture.SerialPort", open_port)
        values = {"-p": pty_board.port, "-o": csv_path, "--wait": 2, "-n": row_count}
        values |= zip(options[::2], options[1::2], strict=True)  # a repeated option is an error
        arguments = [item for pair in values.items() if pair[1] is not None for item in pair]
        return knnlet("capture", f"--label={label}", *arguments)

    return run_command
