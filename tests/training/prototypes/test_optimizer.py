"""Accuracy and reproducibility of prototype training."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine, make_moons

from array_models import fit_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.prototypes import compression
from knnlet.training.prototypes.assembly import complete_prototype_model, fit_prototype_model
from knnlet.training.prototypes.configs import BudgetConstraint, PrototypeConfig
from knnlet.training.prototypes.inputs import SHARED_SCALING, STANDARD_SCALING
from knnlet.training.prototypes.search import select_config


def compute_accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


def test_digits_in_2kb_are_within_two_points_of_full_knn_accuracy(digits, digits_in_2kb):
    full_model = fit_model(*digits[:2], Options())
    assert len(digits_in_2kb.to_bytes()) <= 2048 < len(full_model.to_bytes()) / 15
    min_accuracy = max(compute_accuracy(full_model, *digits[2:]) - 0.02, 0.94)
    assert compute_accuracy(digits_in_2kb, *digits[2:]) > min_accuracy


def test_board_predictions_match_the_host(digits_in_2kb, knnlet, tmp_path):
    digits_in_2kb.save(tmp_path / "digits.knn")
    assert "500/500" in knnlet("verify", tmp_path / "digits.knn", "-p", "virtual").stdout


def test_search_finds_a_nonlinear_boundary_in_a_small_scale_column():
    X, y = make_moons(1400, noise=0.1, random_state=0)
    X = (X * [1000, 0.01]).round(5)
    model = fit_model(X[:200], y[:200], Options(budget=400))
    assert model.n_rows < 200
    assert compute_accuracy(model, X[200:], y[200:]) > 0.97  # a linear boundary scores 0.89


@pytest.mark.parametrize("scaling", [SHARED_SCALING, STANDARD_SCALING])
def test_computed_file_size_is_exact_and_maximal(digits, scaling):
    dataset = Dataset.from_arrays(*digits[:2])
    constraint = BudgetConstraint(dataset, 2400)
    config = constraint.maximize_prototype_count(PrototypeConfig(scaling, 6, 0, 3))
    model = fit_prototype_model(dataset, config, Options(), 5)
    model = complete_prototype_model(model, dataset, constraint.codebook_shape, unknown=True)
    assert len(model.to_bytes()) == constraint.compute_file_size(config) <= 2400
    larger_config = replace(config, prototype_count=config.prototype_count + 1)
    assert constraint.compute_file_size(larger_config) > 2400


def test_balanced_weights_raise_minority_class_recall():
    y = np.arange(4000) % 20 == 0
    X = (np.random.default_rng(0).normal(size=(4000, 2)) + y[:, None]).round(2)
    dataset = Dataset.from_arrays(X[:2000], y[:2000])
    config = PrototypeConfig(SHARED_SCALING, 2, 4, 1)
    uniform, balanced = (
        fit_prototype_model(dataset, config, Options(weights=weights), 200).predict(
            X[2000:][y[2000:]]
        )
        for weights in ("uniform", "balanced")
    )
    assert uniform.mean() < 0.3
    assert balanced.mean() > 0.6


def test_whitening_recovers_a_class_difference_under_correlated_noise():
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    X = rng.normal(size=(1200, 3)) @ rng.normal(0, 10, (3, 12)) + rng.normal(0, 0.2, (1200, 12))
    X[:, 0] += 3 * y
    dataset = Dataset.from_arrays(X[:600].round(2), y[:600])
    configs = (PrototypeConfig(STANDARD_SCALING, 1, 2, 1, 3, value) for value in (None, 0.001))
    plain, whitened = (
        compute_accuracy(fit_prototype_model(dataset, config, Options(), 100), X[600:], y[600:])
        for config in configs
    )
    assert whitened > 0.97
    assert plain < 0.9


def test_model_bytes_depend_on_the_seed_and_not_the_core_count(digits, monkeypatch):
    X, y = digits[0][::9, 16:24], digits[1][::9] % 2

    def build_model_bytes(seed, core_count):
        monkeypatch.setattr(compression, "cpu_count", lambda: core_count)
        return fit_model(X, y, Options(budget=250, seed=seed)).to_bytes()

    monkeypatch.setattr(compression, "_MIN_ROWS_FOR_WORKERS", 0)
    expected = build_model_bytes(seed=0, core_count=1)
    assert build_model_bytes(seed=0, core_count=2) == expected
    assert build_model_bytes(seed=1, core_count=1) != expected


def test_held_out_rows_are_excluded_from_the_search(monkeypatch, short_training):
    searched_datasets = []

    def record_search(dataset, *args):
        searched_datasets.append(dataset)
        return select_config(dataset, *args)

    monkeypatch.setattr(compression, "select_config", record_search)
    X, y = make_moons(100, noise=0.1, random_state=0)
    compressed = compression.compress_dataset(Dataset.from_arrays(X, y), Options(budget=250))
    assert searched_datasets == [compressed.train_set]
    row_numbers = [*compressed.train_set.row_numbers, *compressed.held_out_set.row_numbers]
    assert sorted(row_numbers) == list(range(100))


@pytest.mark.parametrize(("load_dataset", "budget"), [(load_wine, 1200), (load_iris, 500)])
def test_learning_a_new_class_preserves_accuracy_on_existing_classes(load_dataset, budget):
    X, y = load_dataset(return_X_y=True)
    model = fit_model(X[y < 2], y[y < 2], Options(budget=budget))
    assert model.data.encoder.projection
    for row in X[y == 2][::2]:
        model.learn(row, 2)
    assert compute_accuracy(model, X[y < 2], y[y < 2]) > 0.9
    assert compute_accuracy(model, X[y == 2][1::2], 2) > 0.85


@pytest.mark.parametrize("scaling", [SHARED_SCALING, STANDARD_SCALING])
def test_extreme_outliers_do_not_reduce_input_resolution(scaling):
    y = np.arange(600) % 3
    X = (np.random.default_rng(0).normal(size=(600, 3)) + 4 * np.eye(3)[y]).round(2)
    X[9, 0], X[18, 1] = 65535, -9999
    config = PrototypeConfig(scaling, 3, 9, 1)
    model = fit_prototype_model(Dataset.from_arrays(X, y), config, Options(), 200)
    assert compute_accuracy(model, X, y) > 0.98


def test_degraded_final_fit_is_replaced_by_the_evaluated_model(monkeypatch):
    def fit_with_corrupted_final_rows(dataset, *args):
        X = dataset.X[::-1] if len(dataset.X) == 150 else dataset.X
        return fit_prototype_model(replace(dataset, X=X), *args)

    monkeypatch.setattr(compression, "fit_prototype_model", fit_with_corrupted_final_rows)
    X, y = load_iris(return_X_y=True)
    assert compute_accuracy(fit_model(X, y, Options(budget=400)), X, y) > 0.9
