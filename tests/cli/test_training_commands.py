"""`export` and `report`: groups, test data, missing readings, options and overwrite protection."""

import json
import re

import numpy as np
import pytest

from csv_tables import build_csv
from knnlet import load


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("knnlet.report.k_curve._MAX_SPLITS", 5)


def write_recordings(path, recording_count, seed=0, has_take_column=False):
    """Write drifting recordings of two classes, whose offsets are unrelated to the class."""
    rng, takes = np.random.default_rng(seed), np.repeat(np.arange(2 * recording_count), 25)
    X = rng.normal(500, 60, (2 * recording_count, 2))[takes]
    X = (X + rng.normal(size=X.shape).cumsum(axis=0)).round(1)
    columns = {"r": X[:, 0], "g": X[:, 1], "label": np.array(["on", "off"])[takes % 2]}
    path.write_text(build_csv(**({"take": takes} if has_take_column else {}), **columns))
    return path


def export_json(knnlet, *arguments):
    result = knnlet("export", *arguments, "-o", "model.knn", "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) | {"notes": result.stderr}


def test_one_recording_per_class_says_what_to_record(knnlet, tmp_path):
    summary = export_json(knnlet, write_recordings(tmp_path / "drift.csv", 1))
    assert "within the same recordings only" in summary["accuracy_method"]
    assert "Record each class again" in summary["notes"]


def test_group_column_is_held_out_by_export_and_report(knnlet, tmp_path):
    path = write_recordings(tmp_path / "takes.csv", 20, has_take_column=True)
    summary = export_json(knnlet, path, "--group", "take")
    assert [feature["name"] for feature in summary["features"]] == ["r", "g"]
    assert summary["accuracy"] < 0.7
    result = knnlet("report", path, "--group", "take", "-o", "page.html")
    assert float(re.search(r"Accuracy +([\d.]+)%.*whole groups", result.stdout)[1]) < 85


def test_each_file_is_a_group(knnlet, tmp_path):
    paths = [write_recordings(tmp_path / f"day{seed}.csv", 2, seed) for seed in range(3)]
    assert "whole groups (3 in all)" in export_json(knnlet, *paths)["accuracy_method"]


def test_separate_test_data_gives_the_accuracy_of_the_exported_model(knnlet, tmp_path):
    path, test_path = (write_recordings(tmp_path / f"{seed}.csv", 4, seed) for seed in (1, 2))
    summary = export_json(knnlet, path, "--test", test_path)
    rows = np.loadtxt(test_path, str, delimiter=",", skiprows=1)
    expected = np.mean(load("model.knn").predict(rows[:, :2].astype(float)) == rows[:, 2])
    assert summary["accuracy"] == pytest.approx(expected)
    result = knnlet("report", path, "--test", test_path, "-o", "page.html")
    assert f"{expected:.1%} on 200 test rows" in result.stdout
    assert "also training rows" in export_json(knnlet, path, "--test", path)["notes"]


def test_class_that_always_lacks_a_reading_is_kept(knnlet, tmp_path):
    humidity = ["" if index % 3 == 2 else 40 + index * 7 % 20 for index in range(45)]
    temperature = [10 * (index % 3) + index * 13 % 45 / 10 for index in range(45)]
    text = build_csv(temp=temperature, humidity=humidity, state=["cold", "mild", "hot"] * 15)
    (tmp_path / "climate.csv").write_text(text)
    assert export_json(knnlet, "climate.csv")["recall"] == {"cold": 1, "hot": 1, "mild": 1}
    export_json(knnlet, "climate.csv", "--missing", "-1")
    assert load("model.knn").data.fill_values.tolist() == [-1, -1]


def test_one_row_per_class_has_no_accuracy(knnlet, tmp_path):
    (tmp_path / "keys.csv").write_text("volts,key\n0.3,up\n2.9,down\n1.4,left\n")
    assert export_json(knnlet, "keys.csv", "-k", 1)["accuracy"] is None
    result = knnlet("export", "keys.csv", "-k", 1, "-o", "model.knn")
    assert re.search(r"Accuracy +not estimated", result.stdout)


def test_tune_keeps_a_given_scaling(knnlet):
    assert export_json(knnlet, "wine", "--tune", "--scaling", "none")["scaling"] == "none"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export wine --budget 600 --scaling minmax", "Omit the scaling"),
        ("export wine --tune --scaling none -k 3", "nothing to select"),
        ("export wine -k 3 -k 5", "takes one value"),
        ("report wine --test wine --test-size 0.3", "--test-size"),
    ],
)
def test_option_without_effect_is_refused(knnlet, tmp_path, arguments, message):
    result = knnlet(*arguments.split(), "-o", "output")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_export_keeps_learned_rows_unless_forced(knnlet):
    export_json(knnlet, "books")
    model = load("model.knn")
    model.learn([1, 2], "new")
    model.save("model.knn")
    assert knnlet("export", "books", "-o", "model.knn").exit_code == 2
    assert load("model.knn").n_learned == 1
    assert export_json(knnlet, "books", "--force")["learned_rows"] == 0


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("export books -o data.txt", "data.txt"),
        ("report books -o index.html", "index.html"),
        ("report books -o page.html --matrices .", "distances.csv"),
    ],
)
def test_only_own_output_is_replaced_without_force(knnlet, tmp_path, arguments, name):
    (tmp_path / name).write_text("1,2,3")
    assert knnlet(*arguments.split()).exit_code == 2
    assert (tmp_path / name).read_text() == "1,2,3"
    assert knnlet(*arguments.split(), "--force").exit_code == 0
    assert knnlet(*arguments.split()).exit_code == 0


@pytest.mark.parametrize("command", ["export", "report"])
def test_file_in_an_input_directory_is_never_replaced(knnlet, tmp_path, command):
    path = write_recordings(tmp_path / "day.csv", 2)
    content = path.read_bytes()
    result = knnlet(command, tmp_path, "-o", path, "--force")
    assert (result.exit_code, path.read_bytes()) == (2, content)
    assert "also an input" in result.stderr
