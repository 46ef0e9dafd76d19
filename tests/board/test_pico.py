"""End-to-end tests on an emulated Pico. KNNLET_PICO_IMAGE selects the MicroPython version."""

import pytest

from knnlet.board.connection import Board
from knnlet.firmware import build_firmware_files
from knnlet.model import load
from knnlet.simulators.emulator import run_pico_emulator
from knnlet.tables.datasets import load_table
from tools.emulation.preloaded_pico import build_littlefs_image, run_preloaded_pico


@pytest.fixture
def pico(pico_image, tmp_path, is_long_run):
    """Blank for --long. Otherwise it has the firmware, which takes minutes over emulated USB."""
    disk = tmp_path / "littlefs.img"
    disk.write_bytes(build_littlefs_image(build_firmware_files("armv6m")))
    with run_pico_emulator(pico_image, None if is_long_run else disk) as url:
        yield url


@pytest.mark.parametrize("name", ["iris", pytest.param("digits", marks=pytest.mark.long)])
def test_export_flash_and_typed_sample(name, knnlet, pico, open_terminal, tmp_path, is_long_run):
    """Digits fills most of the heap. Each command ends in a reset, so main.py replies."""
    path = tmp_path / f"{name}.knn"
    assert knnlet("export", name, "-o", path).exit_code == 0
    flashed = knnlet("flash", path, "-p", pico)
    assert flashed.exit_code == 0, flashed.output
    assert "armv6m, viper" in flashed.stdout
    if is_long_run:  # flash has checked five samples
        verified = knnlet("verify", path, "-p", pico, "--count", 100)
        print(flashed.stdout, verified.stdout, sep="")
        assert "100/100 samples match" in verified.stdout, verified.output

    sample = load_table(name).X[0]
    typed, label = ",".join(f"{value:g}" for value in sample), load(path).predict([sample])[0]
    with open_terminal(pico) as terminal:
        terminal.send(b"?\r", expect=b"is not a number\r\n")  # reads past the boot text
        for ending in ("\r", "\n", "\r\n"):
            reply = terminal.send(f"{typed}{ending}".encode(), expect=f"{label}\r\n".encode())
            assert b"error" not in reply


@pytest.mark.long
def test_full_digits_model_leaves_ram_to_serve_and_learn(pico_image, model_file):
    model, X = load(model_file("digits")), load_table("digits").X[:1]
    with run_preloaded_pico({"digits.knn": model.to_bytes()}) as repl:
        board = Board(repl, repl.port.url)
        board.select_model(model)
        assert board.teach(X, "x").n_learned == 1
        assert board.predict(X).tolist() == ["0"]
