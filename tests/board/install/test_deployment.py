"""`flash`, `bundle` and `demo`: which files are written, and which are preserved."""

import re
import shutil
import subprocess
import sys

import pytest

from knnlet import connect
from knnlet.board.install.bundle import write_bundle
from knnlet.board.transport.identity import ARCHITECTURES, MPY_VERSION
from knnlet.firmware import FIRMWARE_DIR, build_firmware_files, compile_module, link_firmware
from knnlet.model import load
from knnlet.targets import TARGETS
from raw_repl import get_architecture, open_repl


def read_files(root):
    paths = filter(lambda path: path.is_file(), root.rglob("*"))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def test_demo(knnlet, micropython):
    result = knnlet("demo")
    assert result.exit_code == 0, result.output
    assert re.search(r"MicroPython [\d.]+, \w+, viper", result.stdout)
    assert "200/200 samples match" in result.stdout
    assert float(re.search(r"Accuracy +([\d.]+)%", result.stdout)[1]) > 90
    assert re.search(r"Model +[\d,]+ bytes", result.stdout)


def test_demo_reports_cpython_fallback(knnlet, monkeypatch):
    monkeypatch.setattr("knnlet.simulators.virtual.find_micropython", lambda on_message: None)
    result = knnlet("demo")
    assert result.exit_code == 0, result.output
    assert "under CPython" in result.stderr
    assert "200/200 samples match" in result.stdout


def test_second_flash_writes_only_changed_files(flash_model, model_file, board_root, tmp_path):
    path = shutil.copy(model_file("iris"), tmp_path / "model.knn")
    assert "5/5 samples match" in flash_model(path)
    assert sorted(entry.name for entry in board_root.iterdir()) == ["lib", "main.py", "model.knn"]
    assert "Wrote   nothing" in flash_model(path)
    shutil.copy(model_file("wine"), path)
    assert "Wrote   model.knn (" in flash_model(path)
    assert (board_root / "model.knn").read_bytes() == path.read_bytes()


def test_stale_firmware_is_replaced(flash_model, model_file, board_root):
    flash_model(model_file("iris"))
    before = read_files(board_root)
    (board_root / FIRMWARE_DIR / "text.py").write_text("raise ValueError")
    flash_model(model_file("iris"))
    assert read_files(board_root) == before


def test_user_files_are_preserved_and_main_restarts(
    knnlet, flash_model, model_file, board, board_root, open_terminal
):
    user_files = {
        "main.py": b"import sys\nwhile True:\n    sys.stdin.buffer.readline(9)\n    print('mine')",
        "boot.py": b"print('booting')",
        "lib/driver.py": b"",
    }
    (board_root / "lib").mkdir()
    for path, content in user_files.items():
        (board_root / path).write_bytes(content)
    iris = model_file("iris")
    assert "own main.py was kept" in flash_model(iris)
    for exit_code, *command in (
        (0, "flash", iris, "--no-serve"),
        (0, "verify", iris, "-n", 5),
        (0, "predict", iris, "5.1,3.5,1.4,0.2"),
        (0, "boards"),
        (3, "verify", model_file("wine")),
    ):
        assert knnlet(*command, "-p", board).exit_code == exit_code
        assert user_files.items() <= read_files(board_root).items()
        with open_terminal(board) as terminal:
            terminal.send(b"hello\n", expect=b"mine")


@pytest.mark.long
def test_user_board_tests_preserve_files(flash_model, model_file, board, board_root, request):
    (board_root / "main.py").write_text("print('mine')")
    flash_model(model_file("wine"))
    before = read_files(board_root)
    command = [sys.executable, "-m", "pytest", "-q", "tests/board", "--port", board]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert re.search(r"^\d+ passed, \d+ deselected", result.stdout, re.MULTILINE), result.stdout
    assert read_files(board_root) == before
    assert {path.name for path in board_root.iterdir()} == {"lib", "main.py", "wine.knn"}


def test_generated_main_is_replaced_unless_edited(flash_model, model_file, board_root):
    main = board_root / "main.py"
    flash_model(model_file("iris"))
    flash_model(model_file("iris"), "--no-serve")
    assert not main.exists()
    flash_model(model_file("iris"))
    flash_model(model_file("wine"))
    edited = main.read_bytes().replace(b'"wine.knn"', b'"./wine.knn"')
    main.write_bytes(edited)
    flash_model(model_file("iris"))
    assert b"./wine.knn" in edited == main.read_bytes()


def test_model_name_is_escaped_in_main(flash_model, model_file, board, tmp_path, open_terminal):
    flash_model(shutil.copy(model_file("iris"), tmp_path / f"it's {'花' * 70} {{0}}%d.knn"))
    with open_terminal(board) as terminal:
        terminal.send(b"5.1,3.5,1.4,0.2\r", expect=b"setosa")


def test_model_never_replaces_other_file_type(
    get_error_message, model_file, board, board_root, tmp_path
):
    (board_root / "log.bin").write_bytes(b"readings")
    for name, exit_code in (("log.bin", 3), ("boot.py", 2)):
        path = shutil.copy(model_file("iris"), tmp_path / name)
        assert name in get_error_message(exit_code, "flash", path, "-p", board)
    assert read_files(board_root) == {"log.bin": b"readings"}


def test_replace_main_keeps_every_backup(flash_model, model_file, board, board_root, open_terminal):
    programs = {"main.py.bak": b"print(1)\n" * 300, "main.py.bak2": b"print(2)"}
    for backup, program in programs.items():
        (board_root / "main.py").write_bytes(program)
        assert f"now {backup} on" in flash_model(model_file("iris"), "--replace-main")
    assert "main.py.bak" not in flash_model(model_file("iris"), "--replace-main")
    assert programs.items() <= read_files(board_root).items()
    with open_terminal(board) as terminal:
        terminal.send(b"5.1,3.5,1.4,0.2\r", expect=b"setosa")


def test_flash_progress_reaches_total(model_file, board):
    steps = []
    with connect(board) as connection:
        result = connection.flash(model_file("wine"), progress=lambda *step: steps.append(step))
    assert len(steps) > 10
    assert steps[-1] == (sum(result.deployment.written.values()),) * 2


def test_bundle_copied_by_mpremote_equals_flash(knnlet, model_file, board, tmp_path, micropython):
    with open_repl(board) as repl:
        architecture = get_architecture(repl)
    write_bundle(load(model_file("iris")), "iris.knn", architecture, tmp_path / "out")
    copy = ["connect", board, "cp", "-r", *(tmp_path / "out").iterdir(), ":"]
    subprocess.run([sys.executable, "-m", "mpremote", *copy], check=True, timeout=60)
    assert "Wrote   nothing" in knnlet("flash", model_file("iris"), "-p", board).stdout


@pytest.mark.parametrize("name", TARGETS)
def test_bundle_is_compiled_for_target(name, knnlet, model_file, tmp_path):
    assert knnlet("bundle", model_file("iris"), "--board", name, "-o", tmp_path).exit_code == 0
    files = read_files(tmp_path)
    modules = {f"{FIRMWARE_DIR}/{module}.mpy" for module in link_firmware(None).modules}
    assert files.keys() == modules | {"iris.knn", "main.py"}
    assert files["iris.knn"] == model_file("iris").read_bytes()
    version, features = files[f"{FIRMWARE_DIR}/__init__.mpy"][1:3]
    assert (version, features & 3) == MPY_VERSION
    assert ARCHITECTURES[features >> 2 & 0xF] == TARGETS[name].architecture


def test_compilation_is_deterministic():
    first = build_firmware_files("armv6m")
    compile_module.cache_clear()
    assert build_firmware_files("armv6m") == first


def test_bundle_preserves_user_main(knnlet, model_file, tmp_path):
    (tmp_path / "main.py").write_text("mine")
    result = knnlet("bundle", model_file("iris"), "--board", "pico", "-o", tmp_path)
    assert "was kept" in result.stderr
    assert (tmp_path / "main.py").read_text() == "mine"
