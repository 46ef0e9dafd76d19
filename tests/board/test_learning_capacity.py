"""Learned rows grow until RAM is full, and whatever was saved loads at power-up."""

import numpy as np
import pytest

pytest.importorskip("termios")

from knnlet import BoardError, connect
from knnlet.model import load
from knnlet.simulators.unix_port import UnixBoard
from sized_models import FEATURE_COUNT, build_model_with_rows

HEAP_BYTES = 260_000
ALL_ONES = b"1 " * FEATURE_COUNT + b"\r"
PROGRAM = """
import knnlet_device
from array import array
model = knnlet_device.load("model.knn")
print("loaded", model.n_learned, "rows")
"""
LEARN_UNTIL_FULL = """
try:
    while True:
        row_count = model.n_learned
        model.learn(array("i", [1] * model.n_features), "on")
except MemoryError as error:
    model.save()
    print(error, "Unchanged:", model.n_learned == row_count)
"""


@pytest.fixture
def board(micropython, board_root, monkeypatch):
    monkeypatch.chdir(board_root.parent)
    with UnixBoard(micropython, board_root, HEAP_BYTES) as simulator:
        yield simulator.url


@pytest.fixture
def power_up(micropython, board_root, open_terminal, monkeypatch):
    """power_up(keys, expected) boots a new board from the same files, and returns its output."""

    def boot_board(keys, expected):
        with (
            UnixBoard(micropython, board_root, HEAP_BYTES) as simulator,
            monkeypatch.context() as patch,
        ):
            patch.setattr("termios.tcflush", lambda *_: None)  # pyserial discards earlier output
            with open_terminal(simulator.url) as terminal:
                return terminal.send(keys, expect=expected)

    return boot_board


@pytest.fixture
def install_program(micropython, board_root):
    """install_program(row_count, code) writes a model and a main.py, with the board stopped."""

    def write_files(row_count, code):
        with UnixBoard(micropython, board_root) as simulator, connect(simulator.url) as connection:
            connection.flash(build_model_with_rows(row_count), serve=False)
        (board_root / "main.py").write_text(code)

    return write_files


def test_no_row_is_evicted_without_room(flash_model, model_file, knnlet, board, board_root):
    flash_model(model_file("iris"))
    for label in ("mango", "papaya"):
        np.savetxt("rows.csv", np.random.default_rng(0).uniform(1, 8, (60, 4)), "%.1f", ",")
        assert knnlet("teach", "rows.csv", "--as", label, "-p", board).exit_code == 0
    assert load(board_root / "iris.knn").learned()[1] == ["mango"] * 60 + ["papaya"] * 60
    for room, expected_count in (120, 120), (0, 121):
        knnlet("teach", "1,2,3,4", "--as", "kiwi", "--room", room, "-p", board)
        assert load(board_root / "iris.knn").n_learned == expected_count


@pytest.mark.parametrize("row_count", [100, 1500])
def test_board_starts_after_teaching_until_refused(row_count, board, board_root, power_up):
    model, batch_size = build_model_with_rows(row_count), 256
    with connect(board) as connection:
        connection.flash(model)
        while batch_size:
            try:
                model = connection.teach(np.ones((batch_size, FEATURE_COUNT)), "on")
            except BoardError as error:
                assert "Nothing was changed" in str(error)
                batch_size //= 4
            assert (board_root / "model.knn").read_bytes() == model.to_bytes()
            power_up(ALL_ONES, b"on\r\n")
    assert model.n_learned > 64


def test_program_that_learns_until_ram_is_full_starts_again(install_program, board_root, power_up):
    install_program(1500, PROGRAM + LEARN_UNTIL_FULL)
    for _ in range(5):
        row_count = load(board_root / "model.knn").n_learned
        assert b"loaded %d rows" % row_count in power_up(b"", b"Unchanged: True")
    assert row_count > 64


def test_save_is_refused_without_ram_for_a_load(install_program, board_root, power_up):
    install_program(
        100,
        f"{PROGRAM}model.learn(array('i', [1] * model.n_features), 'on')\n"
        "blocks = [None] * 300\ntry:\n for i in range(300): blocks[i] = bytearray(1000)\n"
        "except MemoryError:\n blocks[0] = blocks[1] = None\nmodel.save()",
    )
    power_up(b"", b"to load 1 learned rows at power-up")
    assert load(board_root / "model.knn").n_learned == 0


def test_teach_leaves_ram_for_the_users_program(board, board_root, open_terminal):
    with connect(board) as connection:
        connection.flash(build_model_with_rows(100), serve=False)
    (board_root / "main.py").write_text(
        f"{PROGRAM}import gc\ngc.collect()\n"
        "buffers = [bytearray(1000) for _ in range((gc.mem_free() - 40_000) // 1060)]\n"
        "print('running')"
    )
    with open_terminal(board) as terminal:
        terminal.send(b"\x04", expect=b"running")
    with connect(board) as connection:
        connection.teach(np.ones((20, FEATURE_COUNT)), "on")
        with pytest.raises(BoardError, match="would fail at power-up"):
            connection.teach(np.ones((200, FEATURE_COUNT)), "on")
    assert load(board_root / "model.knn").n_learned == 20


def test_flash_refuses_learned_rows_that_do_not_fit(board, power_up):
    model = build_model_with_rows(100)
    with connect(board) as connection:
        connection.flash(model)
        for _ in range(1200):
            model.learn(np.ones(FEATURE_COUNT), "on")
        with pytest.raises(BoardError, match="more for its 1,200 learned rows"):
            connection.flash(model)
    power_up(ALL_ONES, b"on\r\n")
