"""Flashing to a heap with the size and the two regions of an ESP32's."""

import re

import pytest

pytest.importorskip("termios")

from knnlet.board.install import resources
from knnlet.board.transport.repl import Repl
from knnlet.firmware import FIRMWARE_DIR
from knnlet.model import load
from knnlet.simulators.unix_port import UnixBoard
from sized_models import FEATURE_COUNT, build_model_near_size, build_model_with_rows

# Leaves free regions of 110 KB and 48 KB, with a live object between them.
SPLIT_HEAP = """
import gc
gc.collect()
def split_heap():
    global _barriers
    small = bytearray(48_000)
    barrier = bytearray(4000)
    large = bytearray(110_000)
    _barriers = [barrier, bytearray(gc.mem_free() - 3000)]
split_heap()
gc.collect()
"""


@pytest.fixture
def board(micropython, board_root):
    (board_root / "boot.py").write_text(SPLIT_HEAP)
    with UnixBoard(micropython, board_root, heap_bytes=300_000) as simulator:
        yield simulator.url


def test_oversized_model_is_rejected_with_valid_budget(
    get_error_message, knnlet, flash_model, model_file, board, board_root, tmp_path, is_long_run
):
    message = get_error_message(3, "flash", model_file("digits"), "-p", board)
    needed, largest = (int(n.replace(",", "")) for n in re.findall(r"\d+,\d+", message)[:2])
    assert 50_000 < largest <= 115_000 < needed
    assert [path.name for path in board_root.iterdir()] == ["boot.py"]
    budget = re.search(r"--budget (\d+)", message)[1]
    assert int(budget) > largest * 0.7
    small_path = tmp_path / "small.knn"
    if is_long_run:  # the search for the best model of that size is slow
        assert knnlet("export", "digits", "--budget", budget, "-o", small_path).exit_code == 0
    else:
        build_model_near_size(int(budget)).save(small_path)
    flash_model(small_path)


@pytest.mark.parametrize("uses_estimate", [True, False])
def test_every_accepted_model_loads_at_power_up(
    uses_estimate, knnlet, board, open_terminal, tmp_path, monkeypatch, is_long_run
):
    """Bisect for the largest accepted model. Without the estimate, the trial load decides."""
    if not uses_estimate:
        monkeypatch.setattr(resources.ResourceCheck, "is_sufficient", True)
    max_accepted, min_rejected = 500, 2500
    exit_codes = set()
    for _ in range(10 if is_long_run else 4):
        row_count = (max_accepted + min_rejected) // 2
        build_model_with_rows(row_count).save(tmp_path / "model.knn")
        result = knnlet("flash", tmp_path / "model.knn", "-p", board)
        exit_codes.add(result.exit_code)
        if result.exit_code:
            assert "does not fit" in result.stderr
            min_rejected = row_count
        else:
            max_accepted = row_count
        if 0 in exit_codes:  # the old model, if this one was rejected
            with open_terminal(board) as terminal:
                terminal.send(b"1 " * FEATURE_COUNT + b"\r", expect=b"on\r\n")
    print(f"{max_accepted} rows are accepted")
    assert exit_codes == {0, 3}


def test_estimate_counts_the_modules_that_the_server_imports(
    flash_model, model_file, board, board_root
):
    flash_model(model_file("iris"))
    with Repl(board) as repl:
        repl.exec("from knnlet_device.startup import load_to_serve")
        repl.exec("load_to_serve('iris.knn').predict(bytes(4))")
        imported = repl.eval("list(__import__('sys').modules)")
    files = {path.name: path.read_bytes() for path in (board_root / FIRMWARE_DIR).iterdir()}
    modules = [name[14:] or "__init__" for name in imported if name.startswith("knnlet_device")]
    expected_bytes = sum(len(files[f"{module}.mpy"]) for module in set(modules) - {"model"})
    assert resources.estimate_firmware_bytes(load(model_file("iris")), files) == expected_bytes
