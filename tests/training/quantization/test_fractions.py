"""A fraction counts in a column that was whole in training."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import knnlet
from knnlet.tables.datasets import load_table


def fit_pipeline(X, y):
    return make_pipeline(MinMaxScaler(), KNeighborsClassifier(algorithm="brute")).fit(X, y)


@pytest.mark.parametrize("number_format", ["{:.0f}", "{:.1f}"])
def test_exported_whole_table_keeps_unit_1_and_fractions(number_format, tmp_path, request):
    table, path = load_table("iris"), tmp_path / "whole.csv"
    X, y = table.X[::2].round(), table.y[::2]
    rows = (",".join([*map(number_format.format, row), y[index]]) for index, row in enumerate(X))
    path.write_text("\n".join(["a,b,c,d,label", *rows]))
    run_command = request.getfixturevalue("knnlet")
    assert run_command("export", path, "-k", 5, "-o", tmp_path / "whole.knn").exit_code == 0
    model, X_test = knnlet.load(tmp_path / "whole.knn"), table.X[1::2]
    assert model.decimals.tolist() == [0] * 4
    expected = fit_pipeline(X, y).predict(X_test)
    assert np.mean(model.predict(X_test) == expected) >= 0.99
    assert np.mean(model.predict(X_test.round()) == expected) < 0.95
    samples = "\n".join(",".join(map(str, row)) for row in X_test.tolist())
    printed = run_command("predict", tmp_path / "whole.knn", "-", input=samples).stdout
    assert printed.split() == model.predict(X_test).tolist()


@pytest.mark.parametrize("scale", [1, 2, 3, 5, 10])
def test_fractions_agree_with_float_knn_at_any_grid_size(scale):
    rng = np.random.default_rng(scale)
    y = rng.integers(3, size=2300)
    X = (rng.normal(size=(3, 4))[y] + rng.normal(size=(len(y), 4))) * scale
    pipeline = fit_pipeline(X[:300].round(), y[:300])
    model = knnlet.from_sklearn(pipeline, X[:300].round())
    assert np.mean(model.predict(X[300:]) == pipeline.predict(X[300:])) >= 0.99
