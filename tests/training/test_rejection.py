"""Rejection and learned rows in projected models, and the rejection threshold's calibration."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine

from array_models import fit_model
from knnlet import Model
from knnlet.model.explanation import explain_predictions
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.discriminant import fit_discriminant
from knnlet.training.options import Options
from knnlet.training.prototypes.assembly import complete_prototype_model, fit_prototype_model
from knnlet.training.prototypes.configs import BudgetConstraint, PrototypeConfig
from knnlet.training.prototypes.inputs import SHARED_SCALING, STANDARD_SCALING
from knnlet.training.quantization.tolerance import quantize_to_tolerance
from knnlet.training.splits import split_train_test

DIGITS = load_digits(return_X_y=True)


def fit_prototypes(X, y, unknown, scaling=SHARED_SCALING, dimension_count=12, step_count=800):
    """Return a model of at most 2 KB, without the slow search."""
    dataset = Dataset.from_arrays(X, y)
    constraint = BudgetConstraint(dataset, 2048)
    config = constraint.clamp_prototype_count(PrototypeConfig(scaling, dimension_count, 40, 1))
    model = fit_prototype_model(dataset, config, Options(), step_count)
    return complete_prototype_model(model, dataset, constraint.codebook_shape, unknown)


def get_labels(model, X):
    return np.array(model.labels)[model.compute_predictions(X).label]


def generate_light_table():
    """Return X and y. The last column is constant, and the classes differ in the first."""
    rng, y = np.random.default_rng(0), np.repeat(["dark", "dim", "bright"], 40)
    X = np.column_stack([np.repeat([100, 400, 700], 40), np.full(120, 500)])
    return np.column_stack([np.rint(rng.normal(X, 15)), np.zeros(120)]), y


def test_prototypes_reject_noise_and_accept_digits():
    X, y = DIGITS
    train, test = split_train_test(y)
    model = fit_prototypes(X[train], y[train], unknown=True)
    noise = np.random.default_rng(0).integers(17, size=(500, 64))
    assert len(model.to_bytes()) <= 2048
    assert np.mean(get_labels(model, noise) == "unknown") >= 0.95
    assert np.mean(get_labels(model, X[test]) == "unknown") <= 0.03
    assert "before the projection" in next(explain_predictions(model, noise)).rejection


@pytest.mark.parametrize(
    ("table", "new_class", "fit_projected"),
    [
        (DIGITS, 9, lambda X, y: fit_prototypes(X, y, unknown=False)),
        (load_wine(return_X_y=True), 2, lambda X, y: fit_model(X, y, Options(tune=True))),
    ],
    ids=["prototypes", "LDA"],
)
def test_taught_class_takes_no_samples_from_old_classes(table, new_class, fit_projected):
    X, y = table
    train, test = split_train_test(y)
    old_train, old_test = (indices[y[indices] != new_class] for indices in (train, test))
    projected = fit_projected(X[old_train], y[old_train])
    unprojected = fit_model(X[old_train], y[old_train], Options())
    assert projected.data.encoder.projection
    accuracy = np.mean(projected.predict(X[old_test]) == y[old_test])
    recalls = []
    for model in (projected, unprojected):
        for row in np.random.default_rng(0).permutation(X[train[y[train] == new_class]])[:20]:
            model.learn(row, new_class)
        recalls.append(np.mean(model.predict(X[test[y[test] == new_class]]) == new_class))
    assert np.mean(projected.predict(X[old_test]) == y[old_test]) >= accuracy - 0.01
    assert recalls[0] >= recalls[1]


@pytest.mark.parametrize("projection", [SHARED_SCALING, STANDARD_SCALING, "LDA"])
@pytest.mark.parametrize("reading", [900, 3, -3])
def test_constant_column_counts_in_a_projected_model(projection, reading):
    X, y = generate_light_table()
    if projection == "LDA":
        transform = fit_discriminant(X, np.unique(y, return_inverse=True)[1])
        model = Model(quantize_to_tolerance(Dataset.from_arrays(X, y), transform, VoteRule(), True))
    else:
        model = fit_prototypes(X, y, True, projection, dimension_count=2, step_count=50)
    shaken = X[:40] + np.array([0, 0, reading])
    assert set(model.predict(shaken)) == {"unknown"}
    for row in shaken[:10]:
        model.learn(row, "shaken")
    assert np.mean(model.predict(shaken[10:]) == "shaken") > 0.9
    assert np.mean(model.predict(X) == y) > 0.97


@pytest.mark.parametrize("has_prototypes", [False, True])
def test_gross_outlier_does_not_raise_the_threshold(has_prototypes):
    X, y = (array[::2] for array in generate_light_table())
    X[0, 0] = -9999
    if has_prototypes:
        model = fit_prototypes(X, y, True, STANDARD_SCALING, dimension_count=2, step_count=50)
    else:
        model = fit_model(X, y, Options(unknown=True))
    assert model.predict([[1020, 500, 0], [400, 500, 0]]).tolist() == ["unknown", "dim"]


def test_explain_gives_the_reason_for_a_rejection(knnlet, tmp_path):
    path, model = tmp_path / "light.knn", fit_model(*generate_light_table(), Options(unknown=True))
    model.learn([1000, 500, 0], "glare")
    model.save(path)
    rejected, taught, ordinary = (
        json.loads(knnlet("predict", path, f"{light},500,0", "--explain", "--json").stdout)
        for light in (1400, 1000, 400)
    )
    assert rejected["label"] == "unknown"
    assert f"{rejected['neighbours'][0]['distance']:.4g}, beyond" in rejected["rejection"]
    assert rejected["rejection"] in knnlet("predict", path, "1400,500,0", "--explain").stdout
    assert [neighbor["vote"] for neighbor in taught["neighbours"]] == [1, 0, 0, 0, 0]
    assert taught["rejection"].startswith("No vote for 4 neighbors")
    assert ordinary["rejection"] is None
