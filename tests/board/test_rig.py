"""`flash` and `verify` on several boards, and `flash` beside the user's own program."""

import json
import signal
import threading
from xml.etree import ElementTree

import pytest

from knnlet import Board, connect
from knnlet.board.install.deployment import Deployment
from knnlet.board.transport.serial_port import LinkError

FAKE_MACHINE = """
import sys
class Machine:
    unique_id = lambda: {!r}
sys.modules["machine"] = Machine
"""
CH340_USB_ID = (0x1A86, 0x7523)


@pytest.fixture
def port_options(tmp_path):
    """The -p options of two boards, whose unique IDs are e600 and e601."""
    for index in range(2):
        (tmp_path / str(index)).mkdir()
        (tmp_path / f"{index}/boot.py").write_text(FAKE_MACHINE.format(bytes([0xE6, index])))
    return [f"--port=virtual:{tmp_path / str(index)}" for index in range(2)]


def test_failed_board_does_not_stop_the_others(knnlet, model_file, port_options, tmp_path):
    report, missing = tmp_path / "report.xml", tmp_path / "missing"
    for command in "flash", "verify":
        options = ["-p", missing, *port_options, "--json", "--junit", report]
        result = knnlet(command, model_file("iris"), *options)
        error, *passes = json.loads(result.stdout)
        assert (result.exit_code, error["status"], error["port"]) == (3, "error", str(missing))
        assert result.stderr.startswith(f"{missing}: error: cannot open")
        outcomes = [(values["status"], values["board"]["unique_id"]) for values in passes]
        assert outcomes == [("pass", "e600"), ("pass", "e601")]
        root = ElementTree.parse(report).getroot()
        assert [suite.get("errors") for suite in root] == ["1", "0", "0"]
        unique_ids = [node.get("value") for node in root.iterfind(".//*[@name='unique_id']")]
        assert unique_ids == ["e600", "e601"]


def test_boards_run_concurrently(knnlet, model_file, port_options, monkeypatch):
    barrier, flash = threading.Barrier(2, timeout=30), Board.flash

    def flash_after_barrier(*arguments, **options):
        barrier.wait()
        return flash(*arguments, **options)

    monkeypatch.setattr(Board, "flash", flash_after_barrier)
    result = knnlet("flash", model_file("iris"), *port_options)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "Passed  2/2 boards")


def test_ctrl_c_stops_every_board(knnlet, model_file, port_options, monkeypatch):
    barrier = threading.Barrier(
        2, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT), timeout=30
    )
    interrupted_boards = []

    def verify_until_interrupt(board, *_, progress, **__):
        barrier.wait()
        with pytest.raises(KeyboardInterrupt):
            for _ in range(3000):
                progress(0, 1)
                threading.Event().wait(0.01)
        interrupted_boards.append(board)

    monkeypatch.setattr(Board, "verify", verify_until_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = knnlet("verify", model_file("iris"), *port_options)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert (result.exit_code, len(interrupted_boards)) == (130, 2)


def test_all_takes_micropython_ports(knnlet, get_error_message, model_file, add_usb_port, board):
    arguments = "flash", model_file("iris"), "--all"
    assert "no USB serial port" in get_error_message(3, *arguments)
    add_usb_port("printer", CH340_USB_ID)
    assert "skips printer" in get_error_message(3, *arguments)
    add_usb_port(board)
    result = knnlet(*arguments, "-p", board, "--json")
    assert (result.exit_code, "skips printer" in result.stderr) == (0, True)
    assert [values["port"] for values in json.loads(knnlet(*arguments, "--json").stdout)] == [board]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["-p", "virtual:a", "-p", "virtual:./a"], "twice"),
        (["-p", "virtual", "--as", "models/a.knn"], "no directory"),
        (["-p", "virtual", "--as", "main.py"], "as code"),
    ],
)
def test_invalid_option_is_rejected(options, expected_message, get_error_message, model_file):
    assert expected_message in get_error_message(2, "flash", model_file("iris"), *options)


def test_flash_names_the_model_that_main_loads(flash_model, model_file, board_root):
    (board_root / "main.py").write_text("import app  # 'iris.knn'")
    (board_root / "app.py").write_text("PATH = '/old.bin'\nNAME = f'{PATH}_2.knn'")
    assert "warning" not in flash_model(model_file("wine"), "--as", "old.bin")
    assert "loads 'old.bin', not 'iris.knn'" in flash_model(model_file("iris"))
    assert "warning" not in flash_model(model_file("iris"), "--as", "old.bin")
    assert (board_root / "old.bin").read_bytes() == model_file("iris").read_bytes()


def test_retried_flash_lists_every_written_file(model_file, board, monkeypatch):
    commit_files = Deployment._commit_files

    def commit_and_lose_link(*arguments):
        commit_files(*arguments)
        raise LinkError("lost")

    monkeypatch.setattr(Deployment, "_commit_files", commit_and_lose_link)
    with connect(board) as connection:
        written = connection.flash(model_file("iris")).deployment.written
    assert {path.partition("/")[0] for path in written} == {"lib", "iris.knn", "main.py"}
