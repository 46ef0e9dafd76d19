"""A window's features against floating-point definitions, its events, and its file section."""

import pickle
import zlib
from dataclasses import replace

import numpy as np
import pytest

import knnlet_device
from knnlet import InputError, Model
from knnlet.errors import ModelFileError
from knnlet.model import serialization
from knnlet.model.events import EventFilter
from knnlet.tables.motion import generate_motion
from knnlet.training.options import Options
from knnlet.training.windows.design import design_window
from knnlet_device import file_format
from window_models import generate_window_model, get_motion_model, get_recording


def compute_named_features(readings):
    names = tuple("xyz"[: readings.shape[1]])
    window = design_window(readings, names, Options(window=len(readings)), None)
    values = window.convert_windows([readings])[0][0]
    return window, dict(zip(window.feature_names, values.tolist(), strict=True))


@pytest.mark.parametrize("length", [16, 100, 256, 1024])
def test_band_levels_follow_a_floating_point_spectrum(length):
    readings = np.random.default_rng(length).normal(0, 1000, (length, 1)).round()
    window, features = compute_named_features(readings)
    taper = np.arange(1, length + 1) * np.arange(length, 0, -1)
    spectrum = np.fft.rfft((readings[:, 0] - readings.mean()) * taper, window.layout.fft_size)
    ends = window.band_ends[: window.layout.band_count]
    powers = np.add.reduceat(np.abs(spectrum[: ends[-1]]) ** 2, np.r_[1, ends[:-1]])
    levels = np.array([features[f"x band {index + 1}"] for index in range(len(ends))])
    # The integer logarithm has 32 steps per octave, and deviates by up to 4 of them.
    assert levels - features["x power"] == pytest.approx(32 * np.log2(powers / powers.sum()), abs=5)


def test_pair_features_tell_direction_and_phase():
    angles = np.linspace(0, 6 * np.pi, 128)
    for y, correlation, rotation in (
        (np.cos(angles), 128, 0),
        (-np.cos(angles), -128, 0),
        (np.sin(angles), 0, 128),
        (-np.sin(angles), 0, -128),
    ):
        _, features = compute_named_features(np.column_stack([np.cos(angles), y]))
        actual = features["x/y correlation 1"], features["x/y rotation 1"]
        assert actual == pytest.approx((correlation, rotation), abs=8)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ("000111100000", [4]),  # one report for the whole run
        ("000100200000", []),  # single windows are noise
        ("011000011000", [2, 8]),
        ("011222222000", [2, 7]),  # the second waits until over half a window has passed
        ("011220000000", [2]),
        ("033333300000", []),  # "unknown"
    ],
)
def test_each_run_of_a_class_is_one_event(classes, expected):
    window = replace(get_motion_model().window, hop=16, idle_class=0)
    assert EventFilter(window, 3).find_reported(np.array([*map(int, classes)])).tolist() == expected


def test_model_survives_saving_and_pickling():
    model, readings = get_motion_model(), get_recording(generate_motion(1), "shake")
    positions, labels = model.predict_stream(readings)
    assert positions.tolist() == list(range(127, len(readings), 64))
    assert set(labels) == {"shake"}
    for copy in Model(model.data), pickle.loads(pickle.dumps(model)):
        assert copy.to_bytes() == model.to_bytes()
        assert copy.predict(model.window.slide(readings)).tolist() == labels.tolist()


def test_reading_beyond_the_range_saturates_its_window():
    model, window = get_motion_model(), get_recording(generate_motion(1), "wave")[:128]
    clamped = window.copy()
    clamped[5, 0] = 1e6
    assert model.compute_predictions([window, clamped]).saturated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((128, 3)), r"\(windows, 128, 3\).*predict_stream"),
        (np.zeros((2, 100, 3)), r"has shape \(2, 100, 3\)"),
        (np.full((1, 128, 3), np.nan), "Pass a finite number"),
        ([0.0, 0.0, 1.0], "predict_stream"),
    ],
)
def test_invalid_windows_are_rejected(X, message):
    with pytest.raises(InputError, match=message):
        get_motion_model().predict(X)


def test_altered_section_is_rejected_or_stays_in_bounds(tmp_path):
    """The viper shim asserts the bounds of every access."""
    content = generate_window_model(1, 16, 2).to_bytes()
    offset, length = serialization.read_layout(content).sections[file_format.WINDOW]
    rng, rejected_count = np.random.default_rng(0), 0
    for position in [*range(48), *rng.integers(48, length, 12), *range(length - 4, length)]:
        altered = bytearray(content[:-4])
        altered[offset + position] = rng.choice([0, 1, 8, 200, 255])
        (tmp_path / "m.knn").write_bytes(altered + zlib.crc32(altered).to_bytes(4, "little"))
        try:
            board_model = knnlet_device.load(str(tmp_path / "m.knn"))
        except ValueError:
            rejected_count += 1
            with pytest.raises(ModelFileError):
                Model.from_bytes((tmp_path / "m.knn").read_bytes())
        else:
            for value in range(16):
                board_model.push([float(value), 1.0])
    assert 10 < rejected_count < 60
