"""The scikit-learn classifier."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlet import InputError, KNNClassifier, Model, load
from knnlet.training import builder


@parametrize_with_checks(
    [
        KNNClassifier(),
        KNNClassifier(metric="manhattan", weights="distance"),
        KNNClassifier(unknown=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks([KNNClassifier(budget=300)])
def test_estimator_checks_with_prototypes(estimator, check, monkeypatch):
    monkeypatch.setattr("knnlet.training.prototypes.search._MAX_STEPS", 5)
    check(estimator)


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({}, ""),
        ({"n_neighbors": 3, "metric": "cosine"}, "-k 3 --metric cosine"),
        ({"n_neighbors": "auto", "seed": 7}, "-k auto --seed 7"),
        ({"metric": "manhattan", "weights": "distance"}, "--metric manhattan --weights distance"),
        ({"scaling": "standard", "unknown": True}, "--scaling standard --unknown"),
        ({"tune": True}, "--tune"),
        ({"budget": "64KB"}, "--budget 64KB"),  # the table and its index
        ({"budget": 2100}, "--budget 2100"),  # the table alone
        # Prototypes. The label name, which only `export` stores, takes 24 bytes of its budget.
        ({"budget": 600, "seed": 1}, "--budget 624 --seed 1"),
    ],
    ids=str,
)
def test_model_equals_the_output_of_export(knnlet, wine, tmp_path, parameters, arguments):
    X, _, y, _ = wine
    features = pd.DataFrame(X).add_prefix("x")
    labels = np.array(["a", "b", "c"])[y]
    table_path, model_path = tmp_path / "wine.csv", tmp_path / "wine.knn"
    features.assign(cultivar=labels).to_csv(table_path, index=False)
    assert knnlet("export", table_path, "-o", model_path, *arguments.split()).exit_code == 0

    model_data = KNNClassifier(**parameters).fit(features, labels).model_.data
    # Only `export` knows the name of the label column.
    metadata = model_data.metadata | {"label_name": "cultivar"}
    assert Model(replace(model_data, metadata=metadata)).to_bytes() == model_path.read_bytes()


def test_grid_search_builds_the_index_once(tmp_path, monkeypatch):
    add_index = Mock(wraps=builder.add_index)
    monkeypatch.setattr(builder, "add_index", add_index)
    X, y = load_iris(return_X_y=True, as_frame=True)
    grid = {"n_neighbors": [1, 7], "scaling": ["minmax", "none"]}
    search = GridSearchCV(KNNClassifier(), grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.95
    assert add_index.call_count == 0
    search.best_estimator_.model_.save(tmp_path / "iris.knn")
    assert search.best_estimator_.model_.feature_names == tuple(X.columns)
    assert add_index.call_count == 1
    assert (load(tmp_path / "iris.knn").predict(X) == search.predict(X)).all()


def test_neighbors_and_probabilities_match_scikit_learn(wine):
    X, samples, y, _ = wine
    scaler = MinMaxScaler().fit(X)
    reference = KNeighborsClassifier(weights="distance").fit(scaler.transform(X), y)
    classifier = KNNClassifier(weights="distance").fit(X, y)
    distances, row_numbers = reference.kneighbors(scaler.transform(samples))
    assert np.allclose(classifier.kneighbors(samples)[0], distances, atol=0.01)
    assert (classifier.kneighbors(samples, return_distance=False) == row_numbers).mean() > 0.9
    probabilities = reference.predict_proba(scaler.transform(samples))
    assert np.abs(classifier.predict_proba(samples) - probabilities).mean() < 0.005


def test_probability_argmax_equals_the_prediction_in_a_tied_vote():
    classifier = KNNClassifier(2).fit([[0], [10], [100]], ["10", "9", "9"])
    assert classifier.classes_.tolist() == ["10", "9"]
    assert classifier.predict([[1], [9]]).tolist() == ["10", "9"]
    assert classifier.predict_proba([[1], [9]]).argmax(axis=1).tolist() == [0, 1]
    assert np.allclose(classifier.predict_proba([[1], [9]]), 0.5)


def test_score_counts_unknown_as_an_error(wine):
    X, _, y, _ = wine
    classifier = KNNClassifier(1, unknown=True).fit(X, y)
    assert classifier.predict([X[0], X[0] * 3]).tolist() == [y[0], -1]
    assert classifier.score([X[0], X[0] * 3], [y[0], y[0]]) == 0.5


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([0, 1], -1), ([-1, 1], -2), ([2.0, 3.0], -1), ([False, True], -1), (["a", "b"], "unknown")],
    ids=str,
)
def test_rejected_sample_gets_a_label_that_metrics_accept(labels, expected):
    classifier = KNNClassifier(1, unknown=True).fit([[0], [1], [8], [9]], np.repeat(labels, 2))
    assert classifier.unknown_label_ == expected
    for estimator in classifier, classifier.model_:
        predictions = estimator.predict([[0], [30]])
        assert predictions.tolist() == [labels[0], expected]
        assert accuracy_score(labels, predictions) == 0.5


def test_invalid_parameter_raises_input_error_at_fit(wine):
    with pytest.raises(InputError, match="chebyshev"):
        KNNClassifier(metric="chebyshev").fit(wine[0], wine[2])


def test_learning_on_the_model_does_not_affect_the_estimator(wine):
    X, samples, y, _ = wine
    classifier, sample = KNNClassifier(1).fit(X, y), samples[:1]
    expected = classifier.predict(sample)
    classifier.model_.learn(sample, 9)
    assert classifier.model_.predict(sample).tolist() == [9]
    assert classifier.predict(sample) == expected
