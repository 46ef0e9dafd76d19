"""The scale of columns that have gross outliers, or that are constant in training."""

import numpy as np
import pytest
from sklearn import datasets

from knnlet import KNNClassifier
from knnlet.training.dataset import Dataset
from knnlet.training.outliers import describe_outliers, find_inlier_bounds


def generate_climate(seed, row_count=90):
    """Return rows whose class depends on the first column alone."""
    rng, y = np.random.default_rng(seed), np.arange(row_count) % 3
    X = rng.normal([12, 55, 1013], [1.5, 10, 4], (row_count, 3))
    X[:, 0] += 10 * y
    return X.round(1), y


@pytest.mark.parametrize("codes", [[-999], [2**32 - 1], [-127] * 9, [-999, 9999, 850]], ids=str)
@pytest.mark.parametrize("options", [{}, {"scaling": "standard"}, {"n_neighbors": 1}], ids=str)
def test_error_codes_do_not_set_the_scale(codes, options):
    X, y = generate_climate(0)
    X[: len(codes), 0] = codes
    assert KNNClassifier(**options).fit(X, y).score(*generate_climate(1, 300)) > 0.95


@pytest.mark.parametrize("options", [{"tune": True}, {"budget": 400}], ids=str)
def test_error_codes_do_not_set_the_scale_of_a_projection(options):
    X, y = generate_climate(0)
    X[:6, 0] = -9999
    assert KNNClassifier(**options).fit(X, y).score(*generate_climate(1, 300)) > 0.95


@pytest.mark.parametrize("code", [-127, 65535])
def test_frequent_error_code_does_not_set_the_scale(code):
    X, y = generate_climate(0, 150)
    X[:45, 0] = code
    assert KNNClassifier().fit(X, y).score(*generate_climate(1, 300)) > 0.95


def test_note_names_the_cell():
    X, y = generate_climate(0)
    X[7, 1], X[8, 1] = -999, np.nan
    [note] = describe_outliers(Dataset.from_arrays(X, y, ["temp", "humidity", "pressure"]))
    assert note.startswith("'humidity' is -999 in row 7 ")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_clean_tables_have_no_outlier(name):
    assert find_inlier_bounds(*getattr(datasets, f"load_{name}")(return_X_y=True)) is None


def test_extreme_readings_that_identify_a_class_are_kept():
    X, y = generate_climate(0)
    X[:4, 1], y[:4] = 5000, 3
    assert find_inlier_bounds(X, y) is None
    y[y == 2] = 3  # now they are a minority of their class
    assert KNNClassifier().fit(X, y).predict([[12, 5000, 1013], [12, 55, 1013]]).tolist() == [3, 0]


@pytest.mark.parametrize("scaling", ["minmax", "standard"])
@pytest.mark.parametrize(("constant", "changed"), [(0, 900), (0, 1), (1013, 990), (9.81, 9.6)])
def test_constant_column_counts(scaling, constant, changed):
    light = np.random.default_rng(0).normal(np.repeat([100, 800], 10), 15).round()
    X, y = np.column_stack([light, np.full(20, constant)]), np.repeat(["dark", "bright"], 10)
    samples = [[100, constant], [100, changed]]
    rejecting = KNNClassifier(scaling=scaling, unknown=True).fit(X, y)
    assert rejecting.predict(samples).tolist() == ["dark", "unknown"]
    model = KNNClassifier(scaling=scaling).fit(X, y).model_
    for value in light[:5]:
        model.learn([value, changed], "shaken")
    assert model.predict(samples).tolist() == ["dark", "shaken"]


def test_learned_classes_differ_in_a_constant_column():
    X = np.column_stack([np.arange(20) * 37 % 200, np.zeros(20)])
    model = KNNClassifier(1).fit(X, X[:, 0] > 100).model_
    model.learn([50, 100], "tapped")
    model.learn([50, 900], "shaken")
    assert model.predict([[50, 120], [50, 700]]).tolist() == ["tapped", "shaken"]
