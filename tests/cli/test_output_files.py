"""Without --force, a command overwrites only files that it can rebuild."""

import shutil
from pathlib import Path

import pytest

from knnlet.model import load

# Each command's arguments and the file that it writes. The working directory has iris.knn.
COMMANDS = {
    "export": (["export", "iris", "-o", "out/iris.knn"], "out/iris.knn"),
    "export-txt": (["export", "iris", "-o", "out/log.txt"], "out/log.txt"),
    "bundle": (["bundle", "iris.knn", "--board", "pico", "-o", "out"], "out/iris.knn"),
    "report": (["report", "books", "-o", "out/page.html"], "out/page.html"),
    "matrices": (["report", "books", "-o", "a.html", "--matrices", "out"], "out/distances.csv"),
    "junit": (
        ["verify", "iris.knn", "-n", 1, "-p", "virtual", "--junit", "out/a.xml"],
        "out/a.xml",
    ),
    "pull": (["pull", "-p", "virtual:board", "-o", "out/iris.knn"], "out/iris.knn"),
    "pull-csv": (["pull", "-p", "virtual:board", "--csv", "out/rows.csv"], "out/rows.csv"),
}


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch, model_file):
    monkeypatch.chdir(tmp_path)
    for directory in ("out", "board"):
        Path(directory).mkdir()
    for directory in (".", "board"):
        shutil.copy(model_file("iris"), directory)


def assert_needs_force(knnlet, arguments, path, content):
    Path(path).write_bytes(content)
    result = knnlet(*arguments)
    assert (result.exit_code, Path(path).read_bytes()) == (2, content)
    assert "--force" in result.stderr
    assert knnlet(*arguments, "--force").exit_code == 0
    assert Path(path).read_bytes() != content


@pytest.mark.parametrize("name", COMMANDS)
def test_user_file_needs_force_and_own_output_does_not(name, knnlet):
    arguments, path = COMMANDS[name]
    assert_needs_force(knnlet, arguments, path, b"<?xml?>\n1 2 3 red\n")
    assert knnlet(*arguments).exit_code == 0


@pytest.mark.parametrize("name", ["export", "bundle", "pull"])
def test_model_with_learned_rows_needs_force(name, knnlet):
    model = load("iris.knn")
    model.learn([9, 5, 8, 3], "giant")
    assert_needs_force(knnlet, *COMMANDS[name], model.to_bytes())


def test_force_never_overwrites_an_input(knnlet):
    Path("rows.txt").write_text(content := "a,label\n" + "1,x\n5,y\n" * 5)
    result = knnlet("export", "rows.txt", "-o", "./rows.txt", "--force")
    assert (result.exit_code, Path("rows.txt").read_text()) == (2, content)
