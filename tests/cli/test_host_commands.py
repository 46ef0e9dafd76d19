"""`export`, `info` and `predict`, run without a board."""

import csv
import json

import pytest

from knnlet.model import load
from knnlet.targets import ESP32, PICO

TABLE_CSV = "x,y,kind\n" + "".join(
    f"{row % 7 - 3 + 20 * (row % 2)},{row % 5},{['=cmd()', '[red]猫'][row % 2]}\n"
    for row in range(30)
)


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "table.txt"
    path.write_text(TABLE_CSV, "utf-8")
    return path


def test_export_applies_its_options(knnlet, table_path, tmp_path):
    path = tmp_path / "m.knn"
    options = "-k 3 --metric manhattan --weights distance --unknown --drop y --json"
    result = knnlet("export", table_path, "-o", path, *options.split())
    model, exported = load(path), json.loads(result.stdout)
    assert (model.k, model.metric, model.weights) == (3, "manhattan", "distance")
    assert (model.feature_names, model.labels[-1]) == (("x",), "unknown")
    assert (exported["accuracy"], exported["bytes"]) == (1, path.stat().st_size)
    assert "The label is 'kind'" in result.stderr
    info = json.loads(knnlet("info", path, "--json").stdout)
    assert info.pop("max_predict_us") > 0
    assert info.items() <= exported.items()


def test_failed_export_leaves_existing_files_unchanged(knnlet, table_path, tmp_path):
    symlink_path, csv_path, model_path = (tmp_path / name for name in ("a.knn", "b.csv", "c.knn"))
    symlink_path.symlink_to(table_path)
    for path in (csv_path, model_path):
        path.write_text(TABLE_CSV, "utf-8")
    for output_path, *options in ([table_path], [symlink_path], [csv_path], [model_path, "-k", 31]):
        assert knnlet("export", table_path, "-o", output_path, *options).exit_code == 2
        assert output_path.read_text("utf-8") == TABLE_CSV


@pytest.mark.parametrize(
    ("ram_bytes", "expected_boards"),
    [
        (ESP32.max_block_bytes, []),
        (ESP32.max_block_bytes + 1, ["ESP32"]),
        (PICO.max_block_bytes, ["ESP32"]),
        (PICO.max_block_bytes + 1, ["Pico", "ESP32"]),
    ],
)
def test_info_warns_when_ram_exceeds_a_target_limit(
    ram_bytes, expected_boards, knnlet, iris_file, monkeypatch
):
    monkeypatch.setattr("knnlet.model.Model.ram_bytes", ram_bytes)
    stderr = knnlet("info", iris_file).stderr
    assert [board for board in ("Pico", "ESP32") if board in stderr] == expected_boards


def test_info_lists_feature_units_and_class_sizes(knnlet, iris_file):
    lines = [line.split() for line in knnlet("info", iris_file).stdout.splitlines()]
    unit = f"{10.0 ** -int(load(iris_file).decimals[3]):f}".rstrip("0")
    assert ["3", unit, "petal", "width", "(cm)"] in lines
    assert ["2", "50", "virginica"] in lines


@pytest.mark.parametrize(
    "sample", ["5.1,3.5,1.4,0.2", "5.1, 3.5, 1.4, 0.2", "5.1 3.5 1.4 -0.2", "-.1,3.5,1.4,0.2"]
)
def test_predict_parses_a_sample_from_arguments(sample, knnlet, iris_file):
    assert knnlet("predict", iris_file, *sample.split()).stdout == "setosa\n"


def test_books_dataset_exports_and_predicts(knnlet, tmp_path):
    knnlet("export", "books", "-o", tmp_path / "books.knn")
    assert knnlet("predict", tmp_path / "books.knn", "41,19").stdout == "DS\n"


def test_accuracy_and_saturation_go_to_stderr(knnlet, iris_file):
    samples = "5.1,3.5,1.4,0.2,setosa\n5.1,3.5,1.4,0.2,virginica\n7,3,900,2,\n"
    result = knnlet("predict", iris_file, "-", input=samples)
    assert result.stdout == "setosa\nsetosa\nvirginica\n"
    assert "50.0% (1 of 2" in result.stderr
    assert "1 of 3 samples, first sample 3" in result.stderr
    lines = knnlet("predict", iris_file, "-", "--json", input=samples).stdout.splitlines()
    assert json.loads(lines[2]) == {"label": "virginica", "saturated": True}


def test_labels_are_not_interpreted_as_markup_or_formulas(knnlet, table_path, tmp_path):
    knnlet("export", table_path, "-o", tmp_path / "m.knn")
    assert knnlet("predict", tmp_path / "m.knn", table_path).stdout == "=cmd()\n[red]猫\n" * 15
    shares = knnlet("predict", tmp_path / "m.knn", "0,1", "--proba").stdout.splitlines()
    assert list(csv.reader(shares)) == [
        ["label", "'=cmd()", "[red]猫"],
        ["'=cmd()", "1.0000", "0.0000"],
    ]


def test_explain_reports_original_row_numbers_and_the_tie_break(knnlet, tmp_path):
    path = tmp_path / "m.knn"
    csv_text = "x,kind\n,far\n0,low\n10,high\n90,far\n95,far\n100,far\n"
    knnlet("export", "-", "-o", path, "-k", 2, "--scaling", "none", input=csv_text)
    explanation = json.loads(knnlet("predict", path, "7", "--explain", "--json").stdout)
    assert explanation["neighbours"] == [
        {"row": 2, "label": "high", "vote": 0.5, "distance": pytest.approx(3, abs=0.5)},
        {"row": 1, "label": "low", "vote": 0.5, "distance": pytest.approx(7, abs=0.5)},
    ]
    text = knnlet("predict", path, "7", "--explain").stdout
    assert text.startswith("Sample 1: high\n")
    assert "high has the smaller sum of distances" in text
