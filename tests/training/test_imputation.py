"""Training on tables with missing readings."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from knnlet import InputError, KNNClassifier, from_sklearn
from knnlet.tables.datasets import load_table
from knnlet.training.builder import build_model, evaluate_build
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options

IRIS = load_table("iris")


def generate_fingerprints(seed, row_count):
    """Return the signal strengths of 16 access points in 6 rooms; NaN where one is not detected."""
    layout_rng, rng = np.random.default_rng(seed), np.random.default_rng([seed, row_count])
    y = np.arange(row_count) % 6
    positions = (np.column_stack([y % 3, y // 3]) + rng.random((row_count, 2))) * 6
    access_points = layout_rng.uniform([-8, -8], [26, 20], (16, 2))
    distances = np.linalg.norm(positions[:, None] - access_points, axis=2)
    X = (-45 - 35 * np.log10(distances + 1) + rng.normal(0, 4, distances.shape)).round()
    return np.where((X < -86) | (rng.random(X.shape) < 0.03), np.nan, X), y


def make_imputing_pipeline(scaler=MinMaxScaler, **parameters):
    return make_pipeline(SimpleImputer(**parameters), scaler and scaler(), KNeighborsClassifier())


def test_accuracy_matches_the_best_constant_fill():
    differences = []
    for seed in range(3):
        train, test = generate_fingerprints(seed, 600), generate_fingerprints(seed, 3000)
        best_accuracy = max(
            make_imputing_pipeline(scaler, strategy="constant", fill_value=value)
            .fit(*train)
            .score(*test)
            for value in (-100, -90, -80)
            for scaler in (MinMaxScaler, None)
        )
        differences.append(KNNClassifier().fit(*train).score(*test) - best_accuracy)
    assert np.mean(differences) > -0.01


def test_each_column_gets_the_fill_that_suits_it():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    X = rng.normal(50, 5, (400, 3)).round() + np.outer(y // 2, [0, 25, 25])
    X[y % 2 == 1, 0] = np.nan  # absence is the signal
    X[rng.random(400) < 0.02, 1] = np.nan  # dropouts are not
    classifier = KNNClassifier().fit(X, y)
    fill_values = classifier.model_.data.fill_values
    assert fill_values[0] < np.nanmin(X[:, 0])
    assert fill_values[1:] == pytest.approx(np.nanmedian(X[:, 1:], axis=0), abs=1)
    assert classifier.model_.decimals.tolist() == [0, 0, 0]
    assert classifier.score(X, y) > 0.9


def test_fold_without_gaps_accepts_a_held_out_gap():
    X = IRIS.X.copy()
    X[0, 0] = np.nan
    build = build_model(Dataset.from_arrays(X, IRIS.y), Options(), index=False)
    assert evaluate_build(build).evaluation.accuracy > 0.9


def test_prototypes_store_fill_values_within_the_budget():
    X, y = generate_fingerprints(0, 240)
    classifier = KNNClassifier(budget=700).fit(X, y)
    assert len(classifier.model_.to_bytes()) <= 700
    assert classifier.score(X, y) > 0.6


def test_missing_sets_the_fill_and_other_models_refuse_gaps():
    sample = [[np.nan, 3.0, 1.4, 0.2]]
    classifier = KNNClassifier(missing=5).fit(IRIS.X, IRIS.y)
    assert classifier.model_.data.fill_values.tolist() == [5] * 4
    assert classifier.predict(sample).tolist() == ["setosa"]
    with pytest.raises(InputError, match="nan"):
        KNNClassifier().fit(IRIS.X, IRIS.y).predict(sample)
    with pytest.raises(InputError, match="missing must be a number"):
        KNNClassifier(missing=np.nan).fit(IRIS.X, IRIS.y)


@pytest.mark.parametrize("passes_rows", [False, True])
@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_simple_imputer_is_converted(strategy, passes_rows):
    (X, y), (samples, _) = generate_fingerprints(0, 300), generate_fingerprints(0, 500)
    pipeline = make_imputing_pipeline(strategy=strategy, fill_value=-100).fit(X, y)
    model = from_sklearn(pipeline, X if passes_rows else None)
    assert np.mean(model.predict(samples) == pipeline.predict(samples)) > 0.98


@pytest.mark.parametrize("parameters", [{"add_indicator": True}, {"missing_values": -100}], ids=str)
def test_unsupported_imputer_is_refused(parameters):
    X, y = generate_fingerprints(0, 60)
    X = np.nan_to_num(X, nan=parameters.get("missing_values", np.nan))
    with pytest.raises(InputError, match=next(iter(parameters))):
        from_sklearn(make_imputing_pipeline(**parameters).fit(X, y))
