"""`learn` and `forget` on the host. tests/firmware/test_learning_parity.py covers the board."""

import pickle

import numpy as np
import pandas as pd
import pytest

import knnlet
import knnlet_device
from array_models import fit_model
from knnlet.model import Model
from knnlet.model.serialization import read_layout
from knnlet.training.options import Options
from knnlet_device import file_format

X = np.arange(20)[:, None] * [1, 2]


def fit_two_classes(y=("low", "high"), **options):
    return fit_model(X, np.repeat(y, 10), Options(**options), feature_names=("a", "b"))


def test_learned_classes_outside_the_training_range_stay_distinct():
    model = fit_two_classes()
    assert [model.learn([30, 60 + offset], "far") for offset in range(4)] == [2, 1, 0, 0]
    assert [model.learn([37, 75], "farther") for _ in range(3)] == [2, 1, 0]
    assert model.predict([[19, 38], [30, 60], [37, 75]]).tolist() == ["high", "far", "farther"]
    assert model.kneighbors([[30, 61]])[1].tolist() == [[21, 20, 22, 23, 24]]


def test_one_learned_row_wins_a_distance_weighted_vote():
    model = fit_two_classes(weights="distance")
    assert model.learn([30, 60], "far") == 0
    assert model.predict([[30, 61]]).tolist() == ["far"]


def test_oldest_row_of_the_largest_learned_class_is_evicted():
    model = fit_two_classes()
    model.room = 4
    for value, label in enumerate(["rare", "common", "common", "common", "low", "common"]):
        model.learn([value, 0], label)
    values, labels = model.learned()
    assert (values[:, 0].tolist(), labels) == ([0, 3, 4, 5], ["rare", "common", "low", "common"])
    assert model.n_rows == 24
    with pytest.raises(knnlet.InputError, match="room 3 is below the 4 learned rows"):
        model.room = 3


def test_forgetting_all_rows_restores_the_exported_bytes():
    model = fit_two_classes()
    exported = model.to_bytes()
    for label in ("new", "low", "new"):
        model.learn([3, 3], label)
    assert model.to_bytes().startswith(exported[:-4])
    assert [model.forget(label) for label in ("new", "low", "high", "never")] == [2, 1, 0, 0]
    assert (model.to_bytes(), model.labels) == (exported, ("high", "low"))


def test_labels_match_despite_case_and_whitespace_and_unknown_stays_last():
    model = fit_two_classes(unknown=True)
    for label in (" LOW ", "red", "Red", "a", "A"):
        model.learn(pd.Series({"b": 8, "a": 4}), label)
    assert model.labels == ("high", "low", "red", "a", "A", "unknown")
    assert model.learned()[0][0].tolist() == [4, 8]


def test_labels_keep_their_type():
    model = fit_two_classes(y=(1.0, 2.0), k=1)
    model.learn([30, 60], 3)
    assert model.predict([[30, 60]]).dtype == np.float64
    model.learn([36, 70], "text")
    assert model.predict([[0, 0], [30, 60], [36, 70]]).tolist() == [1.0, 3.0, "text"]


@pytest.mark.parametrize(
    ("sample", "label", "pattern"),
    [
        ([1], "x", "needs 2 values"),
        ([1, 2], 1, r"model.labels\[index\]"),
        ([1, 2], " ", "plain text"),
        ([1, 2], "two\nlines", "plain text"),
        ([1, 2], "x" * 256, "plain text"),
        ([1, 2], "Unknown", "by itself"),
    ],
)
def test_invalid_learn_call_leaves_the_model_unchanged(sample, label, pattern, tmp_path):
    model, path = fit_two_classes(unknown=True), tmp_path / "model.knn"
    model.save(path)
    board_model = knnlet_device.load(str(path))
    for learn in (model.learn, board_model.learn):
        with pytest.raises(ValueError, match=pattern):
            learn(sample, label)
    board_model.save()
    assert path.read_bytes() == model.to_bytes() == fit_two_classes(unknown=True).to_bytes()


def test_256th_class_is_rejected():
    model = fit_two_classes()
    for label in range(253):
        model.learn([1, 1], f"class {label}")
    with pytest.raises(knnlet.InputError, match="255 classes"):
        model.learn([1, 1], "one more")
    assert Model.from_bytes(model.to_bytes()).labels == model.labels


# The section: capacity, row count, label length, "new\nold", class indices 2 and 3, readings.
@pytest.mark.parametrize(
    ("offset", "replacement"),
    [(0, b"\1"), (1, b"\xff"), (2, b"\3"), (6, b"\xff"), (6, b"low"), (13, b"\4"), (13, b"\3")],
)
def test_invalid_learned_section_is_reported_as_damage(offset, replacement, patch_bytes, tmp_path):
    model, path = fit_two_classes(), tmp_path / "model.knn"
    model.learn([1, 1], "new")
    model.learn([2, 2], "old")
    offset += read_layout(model.to_bytes()).get_offset(file_format.LEARNED)
    path.write_bytes(patch_bytes(model.to_bytes(), offset, replacement))
    for load in (knnlet.load, knnlet_device.load):
        with pytest.raises(ValueError, match=r"damaged \(learned rows"):
            load(str(path))


@pytest.mark.parametrize(
    ("room", "row_count", "expected_count", "version"),
    [(None, 64, 64, 1), (None, 300, 300, 2), (64, 70, 64, 2), (np.int64(100), 120, 100, 1)],
)
def test_only_a_set_room_evicts_rows(room, row_count, expected_count, version, tmp_path):
    model, path = fit_two_classes(), tmp_path / "model.knn"
    exported = model.to_bytes()
    model.room = room
    for value in range(row_count):
        model.learn([value, 0], "new")
    model.save(path)
    assert model.to_bytes()[4] == max(version, exported[4])  # 2 where 0.1.0 would misread the file
    for loaded in (knnlet.load(path), knnlet_device.load(str(path))):
        assert (loaded.room, loaded.n_learned) == (room, expected_count)
        loaded.room = None
        loaded.forget("new")
    loaded.save()
    assert path.read_bytes() == exported


def test_forget_takes_the_row_number_of_kneighbors(tmp_path):
    model, path = fit_two_classes(k=1), tmp_path / "model.knn"
    for value, label in (30, "wrong"), (34, "far"):
        model.learn([value, 60], label)
    model.save(path)
    row = model.kneighbors([[30, 60]])[1][0, 0]
    board_model = knnlet_device.load(str(path))
    for forget in (model.forget, board_model.forget):
        with pytest.raises(ValueError, match=r"those are 20 to 21.*export again"):
            forget(row=19)
    assert model.forget(row=row) == board_model.forget(row=int(row)) == 1
    board_model.save()
    assert (model.labels, path.read_bytes()) == (("high", "low", "far"), model.to_bytes())


def test_model_can_be_pickled_after_learning():
    model = fit_two_classes(k=1)
    model.learn([30, 60], "far")
    model.predict([[30, 60]])
    restored = pickle.loads(pickle.dumps(model))
    assert restored.to_bytes() == model.to_bytes()
    restored.learn([36, 70], "farther")
    assert restored.predict([[30, 60], [36, 70]]).tolist() == ["far", "farther"]
