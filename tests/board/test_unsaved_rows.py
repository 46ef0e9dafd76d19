"""Rows that a board's program has learned and not saved survive every command."""

import pytest

from knnlet import connect
from knnlet.model import load

# Learns five rows when it receives a line. The model is a local, which Ctrl-C unwinds.
LEARNING_MAIN = """
import sys, knnlet_device
from array import array
def run_program():
    model = knnlet_device.load("/iris.knn")
    while sys.stdin.readline():
        for offset in range(5):
            model.learn(array("i", [9000 + offset] * 4), "giant")
        print("learned", model.n_learned)
run_program()
"""
FAIL_TO_SAVE = """
from knnlet_device.model import Model
def raise_no_space(model):
    raise OSError(28)
Model.save = raise_no_space
"""


@pytest.fixture
def learn_rows(flash_model, model_file, board, board_root, open_terminal, monkeypatch, micropython):
    """learn_rows(prefix) starts a program, preceded by the code `prefix`, that learns five rows."""
    monkeypatch.chdir(board_root.parent)

    def start_program(prefix=""):
        (board_root / "main.py").write_text(prefix + LEARNING_MAIN)
        flash_model(model_file("iris"))
        with open_terminal(board) as terminal:
            terminal.send(b"\n", expect=b"learned 5")

    return start_program


@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        (["pull", "--csv", "rows.csv"], 5),
        (["boards"], 5),
        (["verify", "IRIS"], 5),
        (["predict", "IRIS", "1,2,3,4"], 5),
        (["demo"], 5),
        (["teach", "1,2,3,4", "--as", "small"], 6),
    ],
)
def test_unsaved_rows_survive_command(
    arguments, expected_count, learn_rows, knnlet, model_file, board
):
    learn_rows()
    arguments = [model_file("iris") if argument == "IRIS" else argument for argument in arguments]
    assert "iris.knn, with 5 learned rows" in knnlet(*arguments, "-p", board).stderr
    result = knnlet("pull", "-o", "pulled.knn", "--model", "iris.knn", "-p", board)
    assert (result.exit_code, result.stderr) == (0, "")
    assert load("pulled.knn").n_learned == expected_count


def test_flash_backs_up_unsaved_rows(learn_rows, flash_model, model_file, tmp_path):
    learn_rows()
    flash_model(model_file("iris"))
    (backup,) = tmp_path.glob("iris-learned-*.knn")
    assert load(backup).n_learned == 5


def test_rows_are_downloaded_if_save_fails(learn_rows, board, board_root, tmp_path):
    learn_rows(FAIL_TO_SAVE)
    with connect(board) as connection:
        pulled = connection.pull()
    (backup,) = tmp_path.glob("iris-learned-*.knn")
    assert (pulled.n_learned, pulled.to_bytes()) == (5, backup.read_bytes())
    assert load(board_root / "iris.knn").n_learned == 0


def test_rows_of_a_file_that_was_loaded_twice_survive(learn_rows, knnlet, board, tmp_path):
    learn_rows(
        "import knnlet_device\nother = knnlet_device.load('/iris.knn')\n"
        "other.learn(other.sample('1,1,1,1'), 'tiny')"
    )
    assert knnlet("pull", "-o", "pulled.knn", "-p", board).exit_code == 0
    (backup,) = tmp_path.glob("iris-learned-*.knn")
    assert (load("pulled.knn").n_learned, load(backup).n_learned) == (5, 1)


def test_board_is_not_reset_if_rows_cannot_be_secured(
    learn_rows, get_error_message, board, open_terminal
):
    learn_rows(FAIL_TO_SAVE + "Model.iterate_file_chunks = raise_no_space\n")
    assert "rows in RAM" in get_error_message(3, "boards", "-p", board)
    with open_terminal(board) as terminal:
        query = b"print([m.n_learned for m in knnlet_device.unsaved_models.values()])"
        terminal.send(b"\x01" + query + b"\x04", expect=b"[5]")


def test_unfinished_teach_is_not_saved(flash_model, model_file, knnlet, board, board_root):
    def kill_host(completed, total):
        if completed == 2:
            raise SystemExit

    flash_model(model_file("iris"))
    connection = connect(board)
    with pytest.raises(SystemExit):
        connection.teach([[9, 5, 8, 3]] * 3, "giant", progress=kill_host)
    connection._rpc.repl.port.close()  # as when the host's process is killed
    assert knnlet("boards", "-p", board).stderr == ""
    assert load(board_root / "iris.knn").n_learned == 0
