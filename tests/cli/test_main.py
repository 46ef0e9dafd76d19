"""Startup imports, help, error messages and exit codes of the `knnlet` command."""

import subprocess
import sys

import pytest

from knnlet.cli import COMMAND_SUMMARIES
from knnlet.errors import BoardError

SAMPLE = "5.1,3.5,1.4,0.2"


def get_imported_modules(*arguments):
    """Run knnlet with `arguments` in a subprocess, and return the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "knnlet", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_info_and_predict_import_only_the_libraries_they_use(iris_file):
    assert "numpy" not in get_imported_modules("--help")
    for arguments in (["info", iris_file], ["predict", iris_file, SAMPLE]):
        modules = get_imported_modules(*arguments)
        assert "numpy" in modules
        assert not modules & {"sklearn", "scipy", "matplotlib", "pandas", "openpyxl"}


@pytest.mark.parametrize("name", COMMAND_SUMMARIES)
def test_every_command_has_help(name, knnlet):
    assert knnlet(name, "--help").stdout.startswith(f"Usage: knnlet {name}")


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("frobnicate", "No such command"),
        ("export iris", "-o"),
        ("export absent.csv -o OUT", "no file absent.csv"),
        ("export iris -o OUT -k 0", "from 1 to 63"),
        ("export iris -o OUT -k five", "'five'"),
        ("export iris -o OUT --metric taxi", "manhattan"),
        ("export iris -o absent/m.knn", "no directory"),
        ("info absent.knn", "cannot read"),
        ("predict MODEL absent.csv", "cannot read"),
        ("predict MODEL a.csv b.csv", "a.csv"),
        ("predict MODEL 1,2,3", "3 values"),
        ("predict MODEL 1,2,x,4", "'x'"),
        ("predict MODEL 1,2,nan,4", "'nan'"),
        ("predict MODEL iris --proba -p virtual", "on the host"),
    ],
)
def test_bad_input_prints_one_line_and_exits_with_2(
    command_line, expected_message, knnlet, iris_file, tmp_path
):
    paths = {"OUT": tmp_path / "m.knn", "MODEL": iris_file}
    result = knnlet(*(paths.get(argument, argument) for argument in command_line.split()))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("error", "exit_code", "expected_stderr"),
    [
        (BoardError("received \x1b[2J"), 3, "error: received \\x1b[2J\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_board_error_and_interrupt_have_their_own_exit_codes(
    error, exit_code, expected_stderr, knnlet, monkeypatch
):
    def raise_error(path):
        raise error

    monkeypatch.setattr("knnlet.cli.commands.info.load", raise_error)
    result = knnlet("info", "any.knn")
    assert (result.exit_code, result.stderr) == (exit_code, expected_stderr)


def test_broken_pipe_exits_with_141_and_no_message(iris_file):
    command = [sys.executable, "-m", "knnlet", "predict", iris_file, "-"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        process.stdin.write(SAMPLE.encode())
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
