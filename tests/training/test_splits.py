"""Splits and estimates for rows that depend on each other: copies, recordings and windows."""

import numpy as np
import pytest

from knnlet import InputError, KNNClassifier
from knnlet.tables.datasets import load_table
from knnlet.training.builder import build_model, evaluate_build
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import find_held_out_neighbors, make_dataset_folds, split_dataset


def estimate_accuracy(dataset, **options):
    return evaluate_build(build_model(dataset, Options(**options), index=False)).evaluation.accuracy


def generate_recordings(rng, recording_count, row_count=30):
    """Return X, y and groups for three classes, whose recordings have an offset and drift."""
    groups = np.repeat(np.arange(3 * recording_count), row_count)
    shape = 3 * recording_count, row_count, 3
    drift = rng.normal(size=shape).cumsum(axis=1) + rng.normal(0, 25, (shape[0], 1, 3))
    return (2000 + 40 * np.eye(3)[groups % 3] + drift.reshape(-1, 3)).round(), groups % 3, groups


def list_splits(dataset):
    return [*make_dataset_folds(dataset, 5), split_dataset(dataset)]


@pytest.mark.parametrize("feature_count", [1, 3, 40])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_copies_of_random_rows_score_chance(feature_count, is_shuffled):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2 if feature_count == 40 else 10_000, (200, feature_count))
    y, indices = rng.integers(0, 2, 200), np.repeat(np.arange(200), 5)
    indices = rng.permutation(indices) if is_shuffled else indices
    assert 0.35 < estimate_accuracy(Dataset.from_arrays(X[indices], y[indices])) < 0.6


@pytest.mark.parametrize(("level_count", "feature_count"), [(2, 2), (2, 5), (6, 1), (4, 3)])
def test_chance_repeats_of_low_resolution_readings_count(level_count, feature_count):
    levels = np.random.default_rng(0).integers(0, level_count, (1000, feature_count))
    assert estimate_accuracy(Dataset.from_arrays(levels * 0.5, levels.sum(axis=1) % 2)) > 0.98


def test_recordings_of_one_session_are_held_out_together():
    groups = np.repeat(np.arange(32), 5)
    sessions, y = np.divmod(groups, 8)
    X = np.random.default_rng(0).normal(size=(160, 2))
    for train, test in list_splits(Dataset.from_arrays(X, y, groups=groups)):
        assert set(sessions[train]).isdisjoint(sessions[test])
        assert len(set(y[test])) == 8


def test_noise_free_classes_are_tested_on_their_repeats():
    X, y = np.repeat([[0, 7], [145, 3], [741, 90]], 9, axis=0), np.repeat([0, 1, 2], 9)
    for groups in None, y, np.arange(27) // 3:
        assert estimate_accuracy(Dataset.from_arrays(X, y, groups=groups), k=1) == 1


@pytest.mark.parametrize("seed", range(20))
def test_no_split_divides_a_group_or_loses_a_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, rng.integers(6, 30), 300)
    y = (groups + rng.integers(0, 1 + seed % 3, 300)) % 3
    dataset = Dataset.from_arrays(rng.normal(size=(300, 2)), y, groups=groups.astype(str))
    for train, test in list_splits(dataset):
        assert not set(groups[train]) & set(groups[test])
        assert set(y[train]) == {0, 1, 2}
    tested = np.concatenate([test for _, test in make_dataset_folds(dataset, 5)])
    assert sorted(tested) == list(range(300))


def test_copy_of_a_recording_is_held_out_with_it():
    X, y, groups = generate_recordings(np.random.default_rng(0), 2)
    dataset = Dataset.from_arrays(np.vstack([X, X]), np.tile(y, 2), groups=[*groups, *groups + 6])
    for train, test in list_splits(dataset):
        assert not set(train % len(X)) & set(test % len(X))


def test_single_recordings_are_cut_into_blocks_with_a_gap():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 100)
    dataset = Dataset.from_arrays(rng.normal(size=(200, 2)), y, groups=y, gap=3)
    for train, test in make_dataset_folds(dataset, 5):
        for class_index in 0, 1:
            block, rest = test[y[test] == class_index], train[y[train] == class_index]
            assert np.ptp(block) + 1 == len(block) == 20
            assert np.abs(block[:, None] - rest).min() == 4
    queries = np.arange(200)
    neighbors = find_held_out_neighbors(dataset, queries[:, None] * 1.0, queries, 1, "euclidean")[1]
    assert (neighbors[:, 0] // 20 != queries // 20).all()
    assert np.abs(neighbors[:, 0] - queries)[:80].min() == 4


def test_estimate_from_recordings_holds_on_new_recordings():
    errors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y, groups = generate_recordings(rng, 5)
        build = build_model(Dataset.from_arrays(X, y, groups=groups), Options(), index=False)
        X_new, y_new, _ = generate_recordings(rng, 50)
        accuracy = np.mean(build.model.predict(X_new) == y_new)
        errors.append(evaluate_build(build).evaluation.accuracy - accuracy)
    assert abs(np.mean(errors)) < 0.05


def test_time_series_is_detected_but_a_sorted_table_is_not():
    iris = load_table("iris")
    X, y, groups = generate_recordings(np.random.default_rng(0), 4)
    assert (Dataset.from_arrays(X, y).groups == groups).all()
    order = np.lexsort((iris.X[:, 2], iris.y))
    assert Dataset.from_arrays(iris.X[order][:, 2:], iris.y[order]).groups is None
    assert Dataset.from_table(iris).groups is None


def test_classifier_selects_k_on_held_out_groups():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(200), 3))
    centers = rng.normal(size=(200, 2))
    X = centers[groups] + rng.normal(0, 1e-3, (600, 2))
    y = (centers[:, 0] + rng.normal(size=200) > 0)[groups]
    assert KNNClassifier("auto").fit(X, y).model_.k == 1
    assert KNNClassifier("auto").fit(X, y, groups=groups).model_.k > 5
    with pytest.raises(InputError, match="groups needs one value"):
        KNNClassifier().fit(X, y, groups=groups[1:])
