"""The commands on anomaly models."""

import json

import numpy as np
import pytest

from knnlet import load


def write_table(path, row_count=200, offset=0, labels=None, seed=0):
    """Write rows of three readings. A row labeled "jam" has a far higher current."""
    X = np.random.default_rng(seed).normal([40, 2, 1400], [2, 0.1, 10], (row_count, 3))
    lines = [f"{a + offset:.1f},{b:.2f},{c:.0f}" for a, b, c in X]
    if labels:
        X[:, 1] += np.equal(labels, "jam")
        lines = [f"{a:.1f},{b:.2f},{c:.0f},{y}" for (a, b, c), y in zip(X, labels, strict=True)]
    path.write_text("\n".join(["temp,current,rpm" + ",state" * bool(labels), *lines]))
    return path


@pytest.fixture
def export(knnlet, tmp_path):
    return lambda *arguments: knnlet(
        "export", *arguments, "--task", "anomaly", "-o", tmp_path / "m.knn"
    )


def test_export_and_predict_without_a_label_column(knnlet, export, tmp_path):
    summary = json.loads(export(write_table(tmp_path / "pump.csv"), "--json").stdout)
    assert (summary["labels"], len(summary["features"])) == (["normal", "anomaly"], 3)
    path = tmp_path / "m.knn"
    assert knnlet("predict", path, "40,2,1400").stdout == "normal\n"
    result = json.loads(knnlet("predict", path, "40,3,1400", "--json").stdout)
    assert result["label"] == "anomaly"
    assert result["score"] > summary["threshold"]
    explanation = json.loads(knnlet("predict", path, "40,3,1400", "--json", "--explain").stdout)
    feature = explanation["features"][0]
    assert (feature["name"], feature["value"]) == ("current", 3)
    assert 2 < feature["expected"] < 2.4
    assert knnlet("predict", path, "40,3,1400", "--proba").exit_code == 2


def test_other_labels_only_test_the_model(knnlet, export, tmp_path):
    table = write_table(tmp_path / "pump.csv", labels=["ok", "ok", "ok", "jam"] * 50)
    refusal = export(table)
    assert refusal.exit_code == 2
    assert "--normal" in refusal.stderr
    summary = json.loads(export(table, "--normal", "ok", "--json").stdout)
    assert summary["detection_rate"] == summary["roc_auc"] == 1
    assert summary["rows"] <= 150
    assert "Accuracy: 99" in knnlet("predict", tmp_path / "m.knn", table).stderr.replace(
        "100", "99"
    )


@pytest.mark.parametrize(
    "option",
    ["--tune", "--unknown", "--metric=cosine", "--false-alarm-rate=5", "--budget=99", "--normal=x"],
)
def test_inapplicable_option_is_refused(export, tmp_path, option):
    assert export(write_table(tmp_path / "pump.csv"), option).exit_code == 2
    assert not (tmp_path / "m.knn").exists()


def test_window_model_flags_a_new_vibration(knnlet, export, tmp_path, board):
    rng, times = np.random.default_rng(0), np.arange(2000)
    for name, frequency in ("normal_1", 0.3), ("normal_2", 0.3), ("fault", 1.1):
        signal = 500 * np.sin(0.3 * times) + 300 * np.sin(frequency * times)
        np.savetxt(tmp_path / f"{name}.csv", rng.normal(signal, 30), "%d", header="ax", comments="")
    summary = json.loads(export(*sorted(tmp_path.glob("*.csv")), "--window=64", "--json").stdout)
    assert summary["detection_rate"] == 1
    path = tmp_path / "m.knn"
    assert knnlet("predict", path, tmp_path / "normal_1.csv").stdout.count("anomaly") < 3
    assert knnlet("flash", path, "-p", board).exit_code == 0
    assert knnlet("teach", tmp_path / "fault.csv", "-p", board).exit_code == 0
    assert knnlet("predict", path, tmp_path / "fault.csv").stdout.count("normal") == 0
    assert knnlet("pull", "-o", tmp_path / "new.knn", "-p", board).exit_code == 0
    assert (
        knnlet("predict", tmp_path / "new.knn", tmp_path / "fault.csv").stdout.count("anomaly") == 0
    )


def test_board_learns_a_site_and_forgets_it(knnlet, export, tmp_path, board):
    export(write_table(tmp_path / "pump.csv"))
    path, pulled = tmp_path / "m.knn", tmp_path / "pulled.knn"
    assert knnlet("flash", path, "-p", board).exit_code == 0
    faults = write_table(tmp_path / "faults.csv", 4, labels=["jam"] * 4)
    assert knnlet("teach", faults, "-p", board).exit_code == 2
    site = write_table(tmp_path / "site.csv", 40, offset=30, seed=1)
    assert knnlet("teach", site, "-p", board).exit_code == 0
    assert knnlet("pull", "-o", pulled, "-p", board).exit_code == 0
    assert knnlet("verify", pulled, "-p", board).exit_code == 0
    on_board = knnlet("predict", pulled, "70,2,1400", "--json", "-p", board).stdout
    assert on_board == knnlet("predict", pulled, "70,2,1400", "--json").stdout
    assert json.loads(on_board)["label"] == "normal"
    assert load(pulled).threshold != load(path).threshold
    assert str(load(path).threshold) in knnlet("forget", "normal", "-p", board).stdout


def test_report_escapes_names(knnlet, tmp_path):
    table, page = write_table(tmp_path / "pump.csv"), tmp_path / "pump.html"
    table.write_text(table.read_text().replace("temp", "<i>temp"))
    assert knnlet("report", table, "--task", "anomaly", "-o", page).exit_code == 0
    assert "&lt;i&gt;temp" in page.read_text()
    assert knnlet("report", table, "--task=anomaly", "--test-size=0.2", "-o", page).exit_code == 2
