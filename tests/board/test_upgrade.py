"""Boards that a released version flashed and taught. That version runs from the git history."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from knnlet.board.connection import Board
from knnlet.model import load
from tools.emulation.preloaded_pico import run_preloaded_pico

RELEASED_COMMITS = ["8961de3"]


@pytest.fixture(scope="module", params=RELEASED_COMMITS)
def run_release(request, tmp_path_factory):
    """run_release("flash", ...) runs a command of the released version."""
    root = tmp_path_factory.mktemp("release")
    command = ["git", "archive", request.param, "host", "firmware"]
    archive = subprocess.run(command, cwd=request.config.rootpath, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the git history lacks commit {request.param}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(root, filter="data")
    environment = os.environ | {"PYTHONPATH": f"{root / 'host'}{os.pathsep}{root / 'firmware'}"}

    def run_command(*arguments):
        command = [sys.executable, "-m", "knnlet", *map(str, arguments)]
        subprocess.run(command, env=environment, check=True)

    return run_command


def test_released_board_supports_pull_and_upgrades_with_one_flash(
    run_release, knnlet, flash_model, board, board_root, open_terminal, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("9,5,8,3\n9.1,5,8,3\n9.2,5,8,3\n")
    run_release("export", "iris", "-o", "iris.knn")
    run_release("flash", "iris.knn", "-p", board)
    run_release("teach", "rows.csv", "--as", "giant", "-p", board)
    released_model = (board_root / "iris.knn").read_bytes()
    (tmp_path / "pulled").mkdir()

    assert knnlet("pull", "-o", "pulled/iris.knn", "-p", board).exit_code == 0
    assert (tmp_path / "pulled/iris.knn").read_bytes() == released_model
    assert load("pulled/iris.knn").learned()[1] == ["giant"] * 3
    assert "500/500" in knnlet("verify", "pulled/iris.knn", "-p", board).stdout
    for arguments in ("teach", "rows.csv", "--as", "giant"), ("forget", "giant"):
        result = knnlet(*arguments, "-p", board)
        assert (result.exit_code, "firmware is too old" in result.stderr) == (3, True)

    assert "Wrote   lib/knnlet_device (" in flash_model("pulled/iris.knn")
    assert "Wrote   nothing" in flash_model("pulled/iris.knn")
    assert (board_root / "iris.knn").read_bytes() == released_model
    with open_terminal(board) as terminal:
        terminal.send(b"9,5,8,3\r", expect=b"giant")


def test_unsaved_rows_of_released_firmware_survive_pull(
    run_release, knnlet, model_file, board, board_root, open_terminal, tmp_path, micropython
):
    (board_root / "main.py").write_text(
        "import knnlet_device\nmodel = knnlet_device.load('iris.knn')\n"
        "model.n_learned or model.learn([9000] * 4, 'giant')\nprint('ready')"
    )
    run_release("flash", model_file("iris"), "-p", board)
    with open_terminal(board) as terminal:
        terminal.send(b"\x04", expect=b"ready")
    assert knnlet("pull", "-o", tmp_path / "pulled.knn", "-p", board).exit_code == 0
    assert load(tmp_path / "pulled.knn").learned()[1] == ["giant"]


@pytest.mark.long
def test_released_digits_model_is_served_on_a_pico(run_release, pico_image, tmp_path):
    run_release("export", "digits", "-o", tmp_path / "digits.knn")
    model, X = load(tmp_path / "digits.knn"), [[8.0] * 64]
    assert model.ram_bytes > 160_000
    with run_preloaded_pico({"digits.knn": model.to_bytes()}) as repl:
        board = Board(repl, repl.port.url)
        board.select_model(model)
        assert board.predict(X).tolist() == model.predict(X).tolist()
