"""Window models through the command line and the serial protocol."""

import json
from dataclasses import replace

import numpy as np
import pytest

import knnlet as knnlet_api
import knnlet_device
from knnlet.board import streams
from knnlet.tables.motion import generate_motion
from window_models import get_motion_model, get_recording


def write_recordings(path, recordings):
    """Write (label, readings) pairs as `capture` does, at 100 Hz."""
    lines = ["time_ms,ax,ay,az,label,recording"] + [
        f"{10 * index},{x},{y},{z},{label},{number}"
        for number, (label, readings) in enumerate(recordings, 1)
        for index, (x, y, z) in enumerate(readings)
    ]
    path.write_text("\n".join(lines))
    return path


def get_recordings(seed, labels, length, has_pauses=False, count=1):
    table = generate_motion(seed, has_pauses)
    return [
        (label, get_recording(table, label, index)[:length])
        for index in range(count)
        for label in labels
    ]


@pytest.fixture
def model_path(tmp_path):
    get_motion_model().save(tmp_path / "motion.knn")
    return tmp_path / "motion.knn"


def test_export_stores_the_window_and_holds_out_recordings(knnlet, tmp_path):
    recordings = get_recordings(0, ["wave", "shake"], 400, count=3)
    data, path = write_recordings(tmp_path / "data.csv", recordings), tmp_path / "m.knn"
    summary = json.loads(knnlet("export", data, "--window", "0.64s", "-o", path, "--json").stdout)
    assert summary["accuracy"] > 0.9
    assert "whole groups (6 in all)" in summary["accuracy_method"]
    assert "64 readings of 3 channels, every 32; 0.64 s at 100 Hz" in knnlet("info", path).stdout

    swapped = [(other, item[1]) for other, item in zip(["shake", "wave"], recordings, strict=False)]
    test_data = write_recordings(tmp_path / "test.csv", swapped)
    result = knnlet("export", data, "--window", 64, "--test", test_data, "-o", path)
    assert "0.0%, on separate test data" in result.stdout


def test_events_train_from_unlabeled_pauses(knnlet, tmp_path):
    rng, lines = np.random.default_rng(0), ["x,gesture"]
    for index in range(24):
        lines += [f"{value:.3f}," for value in rng.normal(0, 0.02, 50)]
        gesture = np.sin(np.linspace(0, 2 * np.pi, 24)) * (-1) ** index + rng.normal(0, 0.02, 24)
        lines += [f"{value:.3f},{['up', 'down'][index % 2]}" for value in gesture]
    (data := tmp_path / "data.csv").write_text("\n".join(lines + lines[1:40]))
    result = knnlet("export", data, "--window", 32, "--events", "-o", tmp_path / "m.knn")
    assert "12 of 'down', 12 of 'up'" in result.stdout
    assert knnlet("predict", tmp_path / "m.knn", data).stdout.split() == ["up", "down"] * 12


@pytest.mark.parametrize("options", [[], ["-p", "virtual"]])
def test_predict_prints_a_label_per_window_of_each_recording(options, knnlet, model_path, tmp_path):
    data = write_recordings(tmp_path / "new.csv", get_recordings(1, ["wave", "circle"], 300))
    result = knnlet("predict", model_path, data, *options)
    assert result.stdout.split() == ["wave"] * 3 + ["circle"] * 3
    assert "100.0% (6 of 6" in result.stderr


@pytest.mark.parametrize("command", [["predict"], ["verify", "-p", "virtual"]])
def test_short_recording_is_refused(command, knnlet, model_path, tmp_path):
    data = write_recordings(tmp_path / "new.csv", get_recordings(1, ["wave"], 100))
    result = knnlet(*command, model_path, data)
    assert result.exit_code == 2
    assert "has 100 readings" in result.stderr


def test_verify_compares_each_window_of_a_recording(knnlet, model_path, tmp_path):
    data = write_recordings(tmp_path / "new.csv", get_recordings(1, ["wave", "shake"], 1500))
    assert "45/45 samples match" in knnlet("verify", model_path, data, "-p", "virtual").stdout


def test_verify_detects_a_feature_that_differs_by_one(knnlet, model_path, monkeypatch):
    predict_windows = streams.predict_windows

    def alter_features(*arguments):
        return [
            replace(item, features=(item.features[0] + 1, *item.features[1:]))
            for item in predict_windows(*arguments)
        ]

    monkeypatch.setattr(streams, "predict_windows", alter_features)
    result = knnlet("verify", model_path, "-p", "virtual", "-n", 10)
    assert result.exit_code == 1
    assert "8/10 samples match" in result.stdout
    assert result.stdout.count(f"{get_motion_model().feature_names[0]}: ") == 2


def test_probes_include_constant_and_full_scale_signals():
    probes = streams.create_probe_streams(get_motion_model().window, 100)
    assert {probe.dtype.name for probe in probes} == {"int16", "int32", "float32"}
    assert any((probe == probe[0]).all() for probe in probes)
    assert any(probe.min() == -32768 and probe.max() == 32767 for probe in probes)


def test_teach_adds_a_recording_as_a_new_class(knnlet, model_path, tmp_path):
    port = f"virtual:{tmp_path / 'board'}"
    readings = get_recording(generate_motion(2), "wave")[:, ::-1]
    data = write_recordings(tmp_path / "salute.csv", [("salute", readings[:400])])
    knnlet("flash", model_path, "-p", port)
    assert "5 rows" in knnlet("teach", data, "-p", port).stdout
    with knnlet_api.connect(port) as board:
        assert board.predict([readings[500:628]]).tolist() == ["salute"]
        assert board.verify(count=20)


def test_server_answers_typed_readings_once_per_window(model_path, monkeypatch):
    for name in "ticks_us", "ticks_diff":
        monkeypatch.setattr(f"time.{name}", lambda *_: 0, raising=False)
    from knnlet_device.server import Session

    session = Session(knnlet_device.load(str(model_path)))
    readings = get_recording(generate_motion(1), "shake")[:128]
    replies = [session.handle_line(",".join(map(str, row)).encode()) for row in readings]
    assert replies == [b""] * 127 + [b"shake"]
    assert session.handle_line(b"1,2").startswith(b"error:")


def test_stream_demo_says_that_its_motion_is_generated(knnlet):
    result = knnlet("demo", "--stream")
    assert result.exit_code == 0
    assert "generated motion" in result.stdout
    assert "100/100 samples match" in result.stdout


def write_stream(path, milliseconds, readings):
    rows = np.column_stack([milliseconds, readings])
    np.savetxt(path, rows, "%.10g", ",", header="time_ms,ax,ay,az", comments="")
    return path


@pytest.mark.parametrize(("jump_ms", "window_count"), [(0, 8), (500, 8), (60_000, 6), (-3000, 6)])
def test_predict_starts_a_recording_where_the_clock_jumps(
    jump_ms, window_count, knnlet, model_path, tmp_path
):
    [(_, readings)] = get_recordings(1, ["wave"], 600)
    milliseconds = 10 * np.arange(600) + jump_ms * (np.arange(600) >= 300)
    data = write_stream(tmp_path / "new.csv", milliseconds, readings)
    assert knnlet("predict", model_path, data).stdout.split() == ["wave"] * window_count


def test_predict_rejects_another_sample_rate(knnlet, model_path, tmp_path):
    [(_, readings)] = get_recordings(1, ["wave"], 600)
    data = write_stream(tmp_path / "new.csv", 20 * np.arange(300), readings[::2])
    result = knnlet("predict", model_path, data)
    assert result.exit_code == 2
    assert "sample rate of 50 Hz, but the training data has 100 Hz" in result.stderr


def test_predict_repeats_the_last_value_in_a_gap(knnlet, model_path, tmp_path):
    [(_, readings)] = get_recordings(1, ["wave"], 300)
    outputs = []
    for value in readings[99, 1], np.nan:
        rows = np.where(
            (np.arange(300) // 20 == 5)[:, None] & [False, True, False], value, readings
        )
        data = write_stream(tmp_path / "new.csv", 10 * np.arange(300), rows)
        outputs.append(knnlet("predict", model_path, data, "--explain").stdout)
    assert "Sample 3: " in outputs[0]
    assert outputs[0] == outputs[1]


def test_export_names_the_clock_unless_it_is_dropped(knnlet, tmp_path):
    data = write_recordings(tmp_path / "data.csv", get_recordings(0, ["wave", "shake"], 40))
    arguments = "export", data, "--window", "1s", "-o", tmp_path / "m.knn"
    stderr = knnlet(*arguments).stderr
    assert "The clock is 'time_ms'" in stderr
    assert "a window needs 100" in stderr
    assert "needs the sample rate" in knnlet(*arguments, "--drop", "time_ms").stderr
