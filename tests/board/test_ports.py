"""Choosing and opening a port, and the raw REPL of each simulated board."""

import contextlib
import json
import random
import re
import select
import socket

import pytest

from knnlet.board.ports import choose_port
from knnlet.board.transport.identity import parse_identity
from knnlet.board.transport.repl import ProgramError, Repl
from knnlet.board.transport.serial_port import SerialPort
from knnlet.errors import BoardError
from knnlet.model import load
from knnlet.simulators.virtual import run_cpython_board, run_virtual_board
from raw_repl import open_filesystem

PICO_MPY = 4870
CH340_USB_ID = (0x1A86, 0x7523)  # on many ESP32 boards, and many 3D printers


def test_single_usb_port_is_default(monkeypatch, add_usb_port):
    add_usb_port("usb-a")
    assert choose_port(None) == "usb-a"
    monkeypatch.setenv("KNNLET_PORT", "virtual")
    assert choose_port(None) == "virtual"
    assert choose_port("explicit") == "explicit"


def test_zero_or_several_usb_ports_raise_error(add_usb_port, get_error_message, model_file):
    assert "no USB serial port" in get_error_message(3, "flash", model_file("iris"))
    add_usb_port("usb-a")
    add_usb_port("usb-b")
    assert "usb-a, usb-b" in get_error_message(3, "verify", model_file("iris"))


def test_boards_opens_only_micropython_usb_ports(
    knnlet, flash_model, add_usb_port, board, model_file
):
    flash_model(model_file("iris"))
    model = load(model_file("iris"))
    with socket.create_server(("127.0.0.1", 0)) as printer:
        add_usb_port(board)
        add_usb_port(f"socket://127.0.0.1:{printer.getsockname()[1]}", usb_id=CH340_USB_ID)
        listing = knnlet("boards").stdout
        assert select.select([printer], [], [], 0)[0] == []  # no connection was made
    (status,) = json.loads(knnlet("boards", "-p", board, "--json").stdout)
    stored = {
        "name": "iris.knn",
        "size": len(model.to_bytes()),
        "checksum": f"{model.checksum:08x}",
    }
    assert status["models"] == [stored]
    assert listing.count(stored["checksum"]) == listing.count("not opened") == 1
    assert status["board"]["chip"] in listing
    assert status["board"]["version"] in listing
    assert re.search(r"Free +[\d,]+ bytes of RAM", listing)


def test_boards_lists_unreadable_port(knnlet, add_usb_port, tmp_path):
    add_usb_port(tmp_path / "missing")
    result = knnlet("boards")
    assert result.exit_code == 0
    assert "no such port" in result.stdout


def test_open_port_asserts_dtr():
    with contextlib.closing(SerialPort("loop://")) as port:
        assert port._serial.dsr  # loop:// wires DTR to DSR


def test_missing_emulator_image_is_named(get_error_message, model_file, monkeypatch, tmp_path):
    monkeypatch.setenv("KNNLET_PICO_IMAGE", str(tmp_path / "missing.uf2"))
    assert "missing.uf2" in get_error_message(3, "flash", model_file("iris"), "-p", "pico-emulator")


def test_architecture_is_parsed_from_mpy_flags():
    assert str(parse_identity("micropython", (1, 25, 0), PICO_MPY)) == (
        "MicroPython 1.25.0, armv6m, viper"
    )


@pytest.mark.parametrize(
    ("implementation", "expected_message"),
    [
        (("circuitpython", (9, 2, 0), 774), "CircuitPython 9.2.0"),
        (("micropython", (1, 22, 2), PICO_MPY - 256), "too old"),
        (("micropython", (1, 23, 0), 774), "no viper"),
        (("micropython", (2, 0, 0), PICO_MPY + 1), "Upgrade knnlet"),
    ],
)
def test_unsupported_interpreter_is_rejected(implementation, expected_message):
    with pytest.raises(BoardError, match=expected_message):
        parse_identity(*implementation)


@pytest.mark.parametrize(
    "start_simulator", [lambda root: run_virtual_board(root=root), run_cpython_board]
)
def test_simulator_runs_code_stores_files_and_resets(start_simulator, board_root):
    content = random.Random(0).randbytes(3000)
    with start_simulator(board_root) as url, Repl(url) as repl:
        assert repl.exec("variable = 6; print(variable * 7)") == "42\n"
        with pytest.raises(ProgramError, match="ZeroDivisionError"):
            repl.exec("variable // 0")
        open_filesystem(repl).write_files({"a/b/it's é.bin": content, "empty": b""})
        repl.reset()
        assert repl.eval("'variable' in globals()") is False
    assert (board_root / "a/b/it's é.bin").read_bytes() == content
    assert (board_root / "empty").read_bytes() == b""


def test_virtual_directory_persists_between_commands(knnlet, model_file, tmp_path):
    port, pulled = f"virtual:{tmp_path / 'new' / 'board'}", tmp_path / "pulled.knn"
    assert knnlet("flash", model_file("iris"), "-p", port).exit_code == 0
    assert knnlet("teach", "9,5,8,3", "--as", "giant", "-p", port).exit_code == 0
    assert knnlet("pull", "-o", pulled, "-p", port).exit_code == 0
    assert load(pulled).learned()[1] == ["giant"]
    assert (tmp_path / "new/board/iris.knn").read_bytes() == pulled.read_bytes()


def test_invalid_virtual_directory_is_input_error(get_error_message, model_file):
    assert "needs a directory" in get_error_message(2, "boards", "-p", "virtual:")
    assert "cannot use" in get_error_message(2, "boards", "-p", f"virtual:{model_file('iris')}")
