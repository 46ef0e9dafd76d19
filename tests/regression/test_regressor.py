"""KNNRegressor and the conversion of a KNeighborsRegressor."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlet import InputError, KNNRegressor, Model, from_sklearn


@pytest.fixture(scope="module")
def friedman():
    """Return X_train, X_test, y_train and y_test. Five of the ten features are noise."""
    return train_test_split(*make_friedman1(900, noise=1, random_state=0), random_state=0)


@parametrize_with_checks([KNNRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks([KNNRegressor(tune=True), KNNRegressor(budget=1024)])
def test_scikit_learn_checks_with_tuning_or_a_budget(estimator, check):
    check(estimator)


def test_tuning_beats_a_random_forest(friedman):
    diabetes = train_test_split(*load_diabetes(return_X_y=True), random_state=1)
    for X, X_test, y, y_test in friedman, diabetes:
        forest = RandomForestRegressor(50, random_state=0).fit(X, y)
        assert KNNRegressor(tune=True).fit(X, y).score(X_test, y_test) > forest.score(
            X_test, y_test
        )


def test_tuning_keeps_explicit_options(friedman):
    model = KNNRegressor(7, weights="uniform", tune=True).fit(friedman[0], friedman[2]).model_
    assert (model.k, model.weights) == (7, "uniform")


@pytest.mark.parametrize(("budget", "min_score"), [(700, 0.65), (2048, 0.83)])
def test_budget_bounds_the_file_and_keeps_accuracy(friedman, budget, min_score):
    X, X_test, y, y_test = friedman
    regressor = KNNRegressor(budget=budget).fit(X, y)
    assert len(regressor.model_.to_bytes()) <= budget
    assert regressor.score(X_test, y_test) > min_score


def test_too_small_budget_names_one_that_fits(friedman):
    with pytest.raises(InputError, match="at least") as error:
        KNNRegressor(budget=100).fit(friedman[0], friedman[2])
    budget = int(str(error.value).split("at least ")[1].split(",")[0])
    assert (
        len(KNNRegressor(budget=budget).fit(friedman[0], friedman[2]).model_.to_bytes()) <= budget
    )


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.sin, np.linspace(0, 6, 20)),
        (np.sqrt, np.arange(1.0, 21)),
        (np.log, np.geomspace(1, 1000, 20)),
        (np.tanh, np.sort(np.random.default_rng(1).uniform(-4, 4, 20))),
    ],
)
def test_curve_is_closer_than_linear_interpolation(function, x):
    grid = np.linspace(x[0], x[-1], 3000)
    errors = KNNRegressor().fit(x[:, None], function(x)).predict(grid[:, None]) - function(grid)
    linear_errors = np.interp(grid, x, function(x)) - function(grid)
    assert np.abs(errors).mean() < np.abs(linear_errors).mean()
    assert np.abs(errors).max() < np.abs(linear_errors).max()


def test_noisy_curve_is_smoothed():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (500, 1))
    regressor = KNNRegressor().fit(x, np.sin(x[:, 0]) + rng.normal(0, 0.2, 500))
    assert np.std(regressor.predict(x) - np.sin(x[:, 0])) < 0.05


def test_two_points_give_a_line_that_saturates_beyond_a_tenth_of_the_range():
    model = KNNRegressor().fit([[100], [1100]], [0, 50]).model_
    assert model.predict([[350], [1150], [5000]]) == pytest.approx([12.5, 52.5, 55], abs=0.01)
    assert model.compute_predictions([[1150], [5000]]).saturated.tolist() == [False, True]


def test_targets_keep_their_names_and_precision():
    y = pd.DataFrame({"latitude": [47.123456, 47.123499, 47.123401], "lux": [-5e9, 0, 7e9]})
    X = [[0, 0], [1, 0], [0, 1]]
    model = Model.from_bytes(KNNRegressor(1).fit(X, y).model_.to_bytes())
    assert model.target_names == ("latitude", "lux")
    np.testing.assert_allclose(model.predict(X), y, rtol=1e-12)


def test_absent_signal_is_filled_below_the_range():
    rng = np.random.default_rng(0)
    positions, beacons = rng.uniform(0, 30, (400, 2)), rng.uniform(0, 30, (12, 2))
    X = -40 - 3 * np.linalg.norm(positions[:, None] - beacons, axis=2)
    X[X < -80] = np.nan
    regressor = KNNRegressor().fit(X[:300], positions[:300])
    assert (regressor.model_.fill_values <= np.nanmin(X[:300], axis=0)).all()
    assert regressor.score(X[300:], positions[300:]) > 0.9


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("steps", "metric"),
    [
        ([StandardScaler()], "euclidean"),
        ([MinMaxScaler()], "manhattan"),
        ([StandardScaler()], "cosine"),
        ([StandardScaler(), PCA(3)], "euclidean"),
    ],
)
def test_converted_pipeline_matches_within_half_a_percent(steps, metric, weights):
    X, y = make_friedman1(1500, 6, random_state=0)
    y = np.column_stack([y, X[:, 0] * 1e-3])
    regressor = KNeighborsRegressor(weights=weights, metric=metric)
    pipeline = make_pipeline(*steps, regressor).fit(X[:300], y[:300])
    errors = np.abs(from_sklearn(pipeline, X[:300]).predict(X) - pipeline.predict(X))
    assert (errors <= 0.005 * np.ptp(y, axis=0)).all(axis=1).mean() >= 0.99


def test_missing_reading_does_not_bend_a_curve():
    X = np.linspace(0, 3, 20)[:, None]
    y, gapped = np.sin(X[:, 0]), X.copy()
    gapped[4] = np.nan
    estimator = KNNRegressor().fit(gapped, y)
    assert estimator.predict(X) == pytest.approx(y, abs=0.002)
    assert np.isfinite(estimator.predict([[np.nan]])).all()
