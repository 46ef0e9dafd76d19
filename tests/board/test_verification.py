"""Parity between board and host, and how `verify` reports a mismatch."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from array_models import fit_model
from knnlet.model import load
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options

# Makes the board predict from another file, as if a value had changed in its RAM.
SWAP_MODEL = """
from knnlet_device import startup
load = startup.load_to_serve
def load_altered(path):
    model = load("altered.knn")
    model.checksum = load(path).checksum
    return model
startup.load_to_serve = load_altered
"""


@pytest.fixture
def altered_iris(tmp_path):
    """Iris with one value changed, inside its column's range so that no scale changes."""
    table = load_table("iris")
    X = table.X.copy()
    X[70, 1] += 0.1
    path = tmp_path / "altered.knn"
    fit_model(X, table.y, Options(), feature_names=table.feature_names).save(path)
    return path


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_board_and_host_agree(name, knnlet, model_file, micropython, is_long_run):
    count = 2500 if is_long_run else 1000
    result = knnlet("verify", model_file(name), "-p", "virtual", "--count", count)
    assert result.exit_code == 0, result.output
    assert f"{count:,}/{count:,} samples match" in result.stdout


def test_modified_file_is_reported_as_another_model(
    knnlet, get_error_message, model_file, altered_iris, board, board_root
):
    knnlet("flash", model_file("iris"), "-p", board)
    assert knnlet("verify", model_file("iris"), "iris", "-p", board).exit_code == 0
    shutil.copy(altered_iris, board_root / "iris.knn")
    assert "another model" in get_error_message(3, "verify", model_file("iris"), "-p", board)


def test_modified_value_in_ram_is_a_mismatch(knnlet, model_file, altered_iris, board, board_root):
    knnlet("flash", model_file("iris"), "-p", board)
    shutil.copy(altered_iris, board_root)
    (board_root / "boot.py").write_text(SWAP_MODEL)
    result = knnlet("verify", model_file("iris"), "5.9,3.2,4.8,1.8", "-p", board)
    assert result.exit_code == 1
    assert "0/1 samples match" in result.stdout
    sample, host, board_line = result.stdout.splitlines()[-3:]
    assert sample.endswith("5.9,3.2,4.8,1.8")
    assert "distances [0," in host
    assert "distances [0," not in board_line

    report = board_root.parent / "report.xml"
    arguments = ["5.9,3.2,4.8,1.8", "-p", board, "--json", "--junit", report]
    result = knnlet("verify", model_file("iris"), *arguments)
    values = json.loads(result.stdout)
    assert (result.exit_code, values["status"], values["matching"]) == (1, "mismatch", 0)
    assert values["mismatches"][0]["host"]["distances"][0] == 0
    assert list(values) == [
        *("status", "model", "checksum", "port", "board", "samples", "matching"),
        *("median_us", "worst_us", "mismatches"),
    ]
    assert list(values["board"]) == ["version", "architecture", "chip", "unique_id"]
    assert list(values["mismatches"][0]) == ["index", "sample", "host", "board"]
    assert "1 of 1" in ElementTree.parse(report).find(".//failure").get("message")


def test_json_and_junit_report_pass_and_error(knnlet, model_file, tmp_path):
    report = tmp_path / "report.xml"
    for port, exit_code, status in (("virtual", 0, "pass"), (tmp_path / "<\x1b>", 3, "error")):
        arguments = ["-p", port, "-n", 20, "--json", "--junit", report]
        result = knnlet("verify", model_file("iris"), *arguments)
        assert (result.exit_code, json.loads(result.stdout)["status"]) == (exit_code, status)
        suite = ElementTree.parse(report).find("testsuite")
        assert (suite.get("tests"), suite.get("failures")) == ("1", "0")
        assert int(suite.get("errors")) == len(suite.findall(".//error")) == (status == "error")


def test_junit_never_overwrites_samples(get_error_message, model_file, tmp_path):
    samples = tmp_path / "samples.csv"
    samples.write_text("1,2,3,4")
    assert "overwrite" in get_error_message(2, "verify", model_file("iris"), "--junit", samples)
    assert samples.read_text() == "1,2,3,4"


def test_missing_firmware_or_model_suggests_flash(
    knnlet, get_error_message, model_file, board, board_root
):
    assert "no knnlet firmware" in get_error_message(3, "verify", model_file("iris"), "-p", board)
    knnlet("flash", model_file("wine"), "-p", board)
    assert "no iris.knn" in get_error_message(3, "verify", model_file("iris"), "-p", board)
    (board_root / "iris.knn").write_bytes(model_file("iris").read_bytes()[:-1])
    assert "cannot load iris.knn" in get_error_message(3, "verify", model_file("iris"), "-p", board)


def test_invalid_sample_fails_before_opening_port(get_error_message, model_file):
    assert "expects 4" in get_error_message(2, "verify", model_file("iris"), "1,2,3")


def test_predict_on_board_matches_host(knnlet, model_file):
    on_host = knnlet("predict", model_file("wine"), "wine")
    on_board = knnlet("predict", model_file("wine"), "wine", "-p", "virtual")
    assert on_board.stdout == on_host.stdout
    assert len(on_board.stdout.splitlines()) == load(model_file("wine")).n_rows
