"""Training window models: what a window may hold, the estimate, events, and refusals."""

from dataclasses import replace

import numpy as np
import pytest

from knnlet import InputError
from knnlet.tables import Table
from knnlet.tables.motion import generate_motion
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model, evaluate_window_build
from knnlet.training.windows.gestures import find_idle_label
from knnlet.training.windows.stream import find_runs
from window_models import get_motion_model, get_recording


def make_table(recordings, labels, groups=None, rate=None):
    """Return a table of `recordings`, each (readings, channels), with one label each."""
    indices = np.repeat(np.arange(len(recordings)), [len(item) for item in recordings])
    X = np.concatenate(recordings).astype(float)
    names = tuple(f"c{index}" for index in range(X.shape[1]))
    return Table(
        X,
        np.array(labels)[indices],
        names,
        "label",
        np.arange(len(X)),
        groups=indices if groups is None else np.array(groups)[indices],
        recordings=indices,
        clock=None if rate is None else np.arange(len(X)) / rate,
    )


def make_tones(frequencies, length=200, channel_count=1, seed=0):
    rng, times = np.random.default_rng(seed), np.arange(length)[:, None]
    return [
        np.sin(2 * np.pi * (frequency * times + rng.random(channel_count)))
        + rng.normal(0, 0.1, (length, channel_count))
        for frequency in frequencies
    ]


def test_windows_span_no_recording_or_label():
    table = make_table(make_tones([0.1] * 4, 70), list("aabb"))
    table = replace(table, y=np.where(np.arange(280) < 33, "b", table.y))
    windows = build_window_model(table, Options(window=16)).windows
    rows = windows.centers[:, None] + np.arange(-8, 8)
    assert len(rows) > 80
    for keys in table.recordings, table.y:
        assert (keys[rows] == keys[rows[:, :1]]).all()


def test_model_recognizes_new_recordings_within_the_default_budget():
    model, table = get_motion_model(), generate_motion(seed=5)
    starts = find_runs(table.recordings)[:, 0] + 100
    assert np.mean(model.predict(model.window.slide(table.X, 1)[starts]) == table.y[starts]) >= 0.95
    assert len(model.to_bytes()) <= 8192
    assert (model.window.hop, model.window.sample_rate) == (64, 100)


def test_same_data_gives_the_same_bytes():
    model = build_window_model(generate_motion(), Options(window=128)).model
    assert model.to_bytes() == get_motion_model().to_bytes()


def test_estimate_is_near_chance_if_only_the_recordings_differ():
    """A random split of these overlapping windows would score about 100%."""
    rng = np.random.default_rng(0)
    recordings = [rng.normal(rng.normal(0, 5, 4), 0.3, (100, 4)) for _ in range(60)]
    build = build_window_model(make_table(recordings, list("ab") * 30), Options(window=32))
    assert evaluate_window_build(build).compute_score() < 0.7


def test_single_recordings_are_tested_on_blocks():
    table = make_table(make_tones([0.05, 0.2], 600), list("ab"))
    build = build_window_model(table, Options(window=32))
    result = evaluate_window_build(build)
    assert build.windows.has_few_groups
    assert "same recordings only" in result.evaluation.method
    assert result.compute_score() > 0.95


@pytest.mark.parametrize(
    ("length", "channel_count", "budget"), [(16, 16, 8192), (1024, 1, 8192), (100, 6, 1500)]
)
def test_every_shape_fits_its_budget(length, channel_count, budget):
    frequencies, labels = [0.08, 0.15, 0.3] * 2, list("abc") * 2
    table = make_table(make_tones(frequencies, 4 * length, channel_count), labels)
    model = build_window_model(table, Options(window=length, budget=budget)).model
    assert len(model.to_bytes()) <= budget
    assert model.predict(make_tones(frequencies, length, channel_count, 1)).tolist() == labels


@pytest.mark.parametrize(("offset", "gain"), [(0, 1e-4), (101_325, 0.5), (0, 4e6), (2**30, 1e3)])
def test_any_offset_and_scale_of_readings_is_supported(offset, gain):
    def make_recordings(seed):
        return [offset + gain * tone for tone in make_tones([0.05, 0.2] * 2, seed=seed)]

    model = build_window_model(
        make_table(make_recordings(0), list("abab")), Options(window=32)
    ).model
    result = model.compute_predictions([recording[:32] for recording in make_recordings(1)])
    assert result.label.tolist() == [0, 1, 0, 1]


def test_error_code_and_gaps_do_not_change_the_scale():
    clean = make_table(make_tones([0.05, 0.2] * 2, 600), list("abab"))
    X = clean.X.copy()
    X[40], X[[0, 700, 701]] = -9999, np.nan
    build, clean_build = (
        build_window_model(table, Options(window=32)) for table in (replace(clean, X=X), clean)
    )
    assert build.model.window.raw_range.tolist() == clean_build.model.window.raw_range.tolist()
    assert "-9999 of 'c0' in data row 41 is beyond the supported range" in build.windows.notes[0]


def test_duration_uses_the_clock():
    table = make_table(make_tones([0.05, 0.2] * 2), list("abab"), rate=50)
    window = build_window_model(table, Options(window="1.5s", hop="200ms")).model.window
    assert (window.length, window.hop, window.sample_rate) == (75, 10, pytest.approx(50))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"window": 300}, "longest recording of 'a' has 200 readings"),
        ({}, {"window": 8}, "16 to 1,024 readings; got 8"),
        ({}, {"window": "2s"}, "has no clock"),
        ({}, {"window": "fast"}, "such as 128"),
        ({}, {"window": 32, "hop": 33}, "hop must be 1 to 32"),
        ({}, {"window": 32, "budget": 300}, "cannot hold a window model"),
        ({}, {"window": 32, "events": True}, "no motion between pauses"),
        ({}, {"window": 32, "events": True, "idle": "z"}, "not a class"),
        ({}, {"window": 32, "tune": True}, "tune does not apply"),
        ({}, {"hop": 4}, "hop applies only with window"),
        ({"clock": np.r_[:400, 400:1200:2] / 50}, {"window": 32}, "rates of 25 and 50 Hz"),
        (
            {"X": np.ones((800, 17)), "feature_names": tuple("abcdefghijklmnopq")},
            {"window": 32},
            "1 to 16 channels, not 17",
        ),
    ],
)
def test_unusable_input_names_the_cause(changes, options, message):
    table = replace(make_table(make_tones([0.05, 0.2] * 2), list("abab")), **changes)
    with pytest.raises(InputError, match=message):
        build_window_model(table, Options(**options))


def make_new_motion(seed, length):
    """Return a movement that no class has: a slow diagonal swing with a buzz."""
    rng, times = np.random.default_rng(seed), np.arange(length)[:, None] + 37 * seed
    swing = 0.6 * np.sin(times / 6) * (1, -1, 1) + 0.3 * np.sin(1.9 * times)
    return rng.normal(swing + np.array([0, 0, 1]), 0.03)


def test_unknown_rejects_new_motion_until_it_is_learned():
    model, table = get_motion_model(unknown=True), generate_motion(seed=7)
    starts = find_runs(table.recordings)[:, 0]
    known_windows = model.window.slide(table.X, 1)[starts]
    assert np.mean(model.predict(known_windows) == table.y[starts]) >= 0.9
    assert set(model.predict_stream(make_new_motion(0, 600))[1]) == {"unknown"}
    for window in model.window.slide(make_new_motion(1, 400)):
        model.learn(window, "swing")
    assert set(model.predict_stream(make_new_motion(2, 600))[1]) == {"swing"}
    assert np.mean(model.predict(known_windows) == table.y[starts]) >= 0.9


def count_bursts(readings):
    is_moving = np.linalg.norm(readings - readings[:50].mean(axis=0), axis=1) > 0.2
    return np.count_nonzero(np.diff(np.flatnonzero(is_moving), prepend=-1000) > 80)


@pytest.mark.parametrize("label", ["idle", "wave", "circle", "shake"])
def test_each_repetition_is_one_event_and_rest_is_none(label):
    readings = get_recording(generate_motion(seed=3, has_pauses=True), label)
    expected_count = 0 if label == "idle" else count_bursts(readings)
    assert get_motion_model(events=True).predict_stream(readings)[1].tolist() == (
        [label] * expected_count
    )


def test_events_train_from_one_recording_with_a_label_on_each_reading():
    rng, parts, labels = np.random.default_rng(0), [], []
    for index in range(30):
        gesture = np.sin(np.linspace(0, 2 * np.pi * (1 + index % 2), 24))[:, None]
        parts += [np.zeros((rng.integers(40, 60), 1)), gesture]
        labels += ["0", "ab"[index % 2]]
    table = make_table([rng.normal(part, 0.03) for part in parts], labels)
    table = replace(table, groups=None, recordings=np.zeros(len(table.X), np.int64))
    build = build_window_model(table, Options(window=32, events=True))
    assert build.model.labels[build.model.window.idle_class] == "0"
    assert evaluate_window_build(build).compute_score() > 0.95


@pytest.mark.parametrize(
    ("labels", "run_classes", "expected"),
    [
        (("Rest", "wave"), [0, 1], "Rest"),
        (("1", "2", "3"), [1, 0, 1, 2, 1, 0, 1, 2], "2"),
        (("punch", "wave"), [0, 1, 0, 1, 0, 1], "idle"),
    ],
)
def test_idle_label_is_detected(labels, run_classes, expected):
    assert find_idle_label(labels, np.array(run_classes), None) == expected


@pytest.mark.parametrize("length", [32, 50, 100, 250])
def test_short_single_recordings_still_give_a_model(length):
    table = make_table(make_tones([0.05, 0.3], length), list("ab"))
    build = build_window_model(table, Options(window=32, unknown=length == 250))
    for label, readings in zip("ab", np.split(table.X, 2), strict=True):
        assert np.mean(build.model.predict_stream(readings)[1] == label) > 0.8
    assert (evaluate_window_build(build) is None) == (length < 100)


def test_one_window_per_recording_in_a_single_group_is_evaluated():
    table = make_table(make_tones([0.05, 0.3] * 12, 32), list("ab") * 12, groups=[0] * 24)
    result = evaluate_window_build(build_window_model(table, Options(window=32)))
    assert (len(result.evaluation.y_true), result.compute_score()) == (24, 1)
