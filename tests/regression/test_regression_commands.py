"""Every command on a regression model, with a virtual board."""

import json
import re

import numpy as np
import pytest

import knnlet as library
from knnlet.tables.regression_table import read_regression_table


def write_table(path, header, rows):
    lines = [header] * bool(header) + [",".join(map(str, row)) for row in rows]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def survey_rows():
    """Return rows of x, three signal strengths, and y."""
    positions = np.random.default_rng(0).uniform(0, 10, (120, 2)).round(2)
    distances = np.linalg.norm(positions[:, None] - [[-1, -1], [11, -1], [5, 11]], axis=2)
    signals = (-40 - 20 * np.log10(distances)).round(1)
    return np.column_stack([positions[:, 0], signals, positions[:, 1]]).tolist()


@pytest.fixture(scope="module")
def survey(tmp_path_factory, survey_rows):
    return write_table(tmp_path_factory.mktemp("survey") / "survey.csv", "x,a,b,c,y", survey_rows)


@pytest.fixture(scope="module")
def model_path(knnlet, survey):
    path = survey.with_name("position.knn")
    result = knnlet("export", survey, "--task=regression", "--label=x,y", "--tune", "-o", path)
    assert "x: MAE" in result.stdout, result.output
    return path


def test_export_measures_errors_on_test_data_in_the_targets_units(knnlet, survey, tmp_path):
    test = write_table(
        tmp_path / "test.csv",
        "y,c,b,a,x",
        [[3, -55, -58, -57, 4], [9, -50, -60, -60, 5], ["", -50, -60, -60, 5]],
    )
    path = tmp_path / "model.knn"
    arguments = "--task=regression", "--label=x,y", "--test", test, "--json", "-o", path
    summary = json.loads(knnlet("export", survey, *arguments).stdout)
    errors = library.load(path).predict([[-57, -58, -55], [-60, -60, -50]]) - [[4, 3], [5, 9]]
    assert list(summary["mae"].values()) == pytest.approx(np.abs(errors).mean(axis=0))
    assert summary["rmse"]["y"] == pytest.approx(np.sqrt(np.mean(errors[:, 1] ** 2)))
    assert summary["r2"]["y"] == pytest.approx(1 - summary["rmse"]["y"] ** 2 / 9)
    assert [target["name"] for target in summary["targets"]] == ["x", "y"]


def test_groups_are_held_out_whole(knnlet, tmp_path):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(20), 5))
    X = (rng.normal(size=(20, 2))[groups] + rng.normal(0, 0.01, (100, 2))).round(3)
    rows = np.column_stack([groups, X, rng.normal(size=20)[groups].round(3)])
    table = write_table(tmp_path / "table.csv", "unit,a,b,y", rows)
    arguments = (
        "export",
        table,
        "--task=regression",
        "--label=y",
        "-k1",
        "--json",
        "-o",
        tmp_path / "m.knn",
    )
    assert json.loads(knnlet(*arguments, "--drop=unit").stdout)["r2"]["y"] > 0.9
    assert json.loads(knnlet(*arguments, "--group=unit").stdout)["r2"]["y"] < 0.3


def test_predict_prints_numbers_and_their_error(knnlet, model_path, survey, survey_rows):
    expected = library.load(model_path).predict(np.array(survey_rows)[:, 1:4])
    result = knnlet("predict", model_path, survey)
    np.testing.assert_allclose(np.loadtxt(result.stdout.splitlines(), delimiter=","), expected)
    assert "y: MAE" in result.stderr
    explanation = json.loads(
        knnlet("predict", model_path, "-55,-58,-57", "--explain", "--json").stdout
    )
    mean = sum(item["weight"] * item["values"]["x"] for item in explanation["neighbours"])
    assert mean == pytest.approx(explanation["values"]["x"], abs=1e-3)


def test_swept_input_without_a_header_is_a_feature(knnlet, tmp_path):
    table = write_table(tmp_path / "curve.csv", "", [[100 * i, i * i / 8] for i in range(20)])
    path = tmp_path / "curve.knn"
    knnlet("export", table, "--task=regression", "--label=2", "-o", path)
    assert float(knnlet("predict", path, "250").stdout) == pytest.approx(2.5**2 / 8, abs=0.005)
    assert "20 labeled samples" in knnlet("predict", path, table).stderr


def test_board_predicts_learns_and_forgets(knnlet, model_path, survey, board, tmp_path):
    def run_on_board(*arguments):
        result = knnlet(*arguments, "-p", board)
        assert result.exit_code == 0, result.output
        return result.stdout

    run_on_board("flash", model_path)
    assert "40/40" in run_on_board("verify", model_path, "-n", 40)
    assert "9/9" in run_on_board("verify", model_path, survey, "-n", 9)
    sample = "-55,-58,-57"
    assert (
        run_on_board("predict", model_path, sample) == knnlet("predict", model_path, sample).stdout
    )
    run_on_board("teach", sample, "--as", "-1.5,12.25")
    run_on_board(
        "teach", write_table(tmp_path / "new.csv", "a,b,c,x,y", [[-50, -61, -60, 1, 2]] * 2)
    )
    assert "-55,-58,-57  -1.5,12.25" in run_on_board("forget", "--list")
    run_on_board("forget", "--row", 121)
    run_on_board("pull", "-o", tmp_path / "pulled.knn", "--csv", tmp_path / "rows.csv")
    assert (
        tmp_path / "rows.csv"
    ).read_text() == "a,b,c,x,y\n-55,-58,-57,-1.5,12.25\n-50,-61,-60,1,2\n"
    with library.connect(board) as connection:
        assert connection.verify(tmp_path / "pulled.knn", count=20)
        expected = library.load(tmp_path / "pulled.knn").predict([[-55, -58, -57]])
        np.testing.assert_array_equal(connection.predict([[-55, -58, -57]]), expected)


def test_report_plots_each_target_and_escapes_its_name(knnlet, survey_rows, tmp_path):
    table = write_table(tmp_path / "table.csv", "<i>x,a,b,c,y", survey_rows)
    knnlet("report", table, "--task=regression", "--label=1,5", "-o", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert html.count("<figure>") == 4
    assert "Predicted &lt;i&gt;x" in html
    assert "<i>" not in html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--label=y", "--task regression"),
        ("--task=regression", "--label"),
        ("--task=regression --label=y --features=a,y", "two roles"),
        ("--task=regression --label=y --unknown", "unknown does not apply"),
        ("--task=regression --label=y --weights=balanced", "balanced does not apply"),
        ("--task=regression --label=y --window=8", "window does not apply"),
        ("--task=regression --label=y --false-alarm-rate=1%", "false.alarm.rate"),
    ],
)
def test_invalid_options_exit_with_2(knnlet, survey, tmp_path, arguments, message):
    result = knnlet("export", survey, *arguments.split(), "-o", tmp_path / "model.knn")
    assert result.exit_code == 2
    assert re.search(message, result.stderr)


def test_files_that_continue_one_recording_are_one_group(tmp_path):
    ticks = np.arange(120)
    rows = np.column_stack([100 * ticks, np.sin(ticks / 9), np.cos(ticks / 7)]).round(3)
    rows[80:, 0] += 60_000
    for index, part in enumerate(np.split(rows, 3)):
        write_table(tmp_path / f"log{index}.csv", "time_ms,a,y", part.tolist())
    groups = read_regression_table([str(tmp_path)], "y").groups
    assert np.unique(groups, return_counts=True)[1].tolist() == [80, 40]


def test_several_labels_without_the_task_name_it(knnlet, survey, tmp_path):
    result = knnlet("export", survey, "--label=x,y", "-o", tmp_path / "m.knn")
    assert result.exit_code == 2
    assert "--task regression" in result.stderr


def test_tune_is_reported_where_it_changes_nothing(knnlet, tmp_path):
    data = write_table(tmp_path / "curve.csv", "a,y", [(a, a * a) for a in range(8)])
    arguments = "export", data, "--task=regression", "--label=y", "-o", tmp_path / "m.knn"
    assert "--tune does not change" in knnlet(*arguments, "--tune").stderr
