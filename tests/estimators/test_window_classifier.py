import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score

import knnlet
from knnlet import InputError, KNNWindowClassifier

CLASS_INDICES, GROUPS = np.arange(90) % 3, np.arange(90) // 15


def generate_windows(seed=0):
    """Return two channels of a sine wave whose frequency depends on the class."""
    rng = np.random.default_rng(seed)
    phases = 0.5 * 2.0 ** CLASS_INDICES[:, None, None] * np.arange(32)[:, None]
    return np.sin(phases + rng.uniform(0, 7, (90, 1, 2))) + rng.normal(0, 0.1, (90, 32, 2))


def test_saved_model_has_the_parameters_and_predictions(tmp_path):
    y, X_test = np.array(["9", "10", "2"])[CLASS_INDICES], generate_windows(seed=1)
    estimator = KNNWindowClassifier(
        hop="100ms", budget=1500, sample_rate=50, channel_names=["u", "v"]
    )
    estimator.fit(generate_windows(), y, groups=GROUPS).model_.save(tmp_path / "model.knn")

    model = knnlet.load(tmp_path / "model.knn")
    assert (model.window.length, model.window.hop, model.window.sample_rate) == (32, 5, 50)
    assert model.input_names == ("u", "v")
    assert len(model.to_bytes()) <= 1500
    assert estimator.score(X_test, y) > 0.95
    assert estimator.predict(X_test).tolist() == model.predict(X_test).tolist()
    most_probable = estimator.classes_[estimator.predict_proba(X_test).argmax(axis=1)]
    assert most_probable.tolist() == model.predict(X_test).tolist()


def test_cross_validation_over_groups():
    scores = cross_val_score(
        KNNWindowClassifier(), generate_windows(), CLASS_INDICES, groups=GROUPS, cv=GroupKFold(2)
    )
    assert scores.min() > 0.9


def test_rejection_keeps_the_type_of_numeric_labels():
    estimator = KNNWindowClassifier(unknown=True).fit(generate_windows(), CLASS_INDICES)
    windows = [generate_windows()[1], np.full((32, 2), 2.0)]
    assert estimator.predict(windows).tolist() == [1, estimator.unknown_label_] == [1, -1]
    with pytest.raises(InputError, match=r"must be \(windows, 32, 2\)"):
        estimator.predict(windows[0])


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, np.zeros((90, 32)), "for one channel"),
        ({}, np.zeros((90, 2, 32)), "Transpose it"),
        ({}, np.zeros((90, 8, 2)), "must be 16 to 1,024 readings"),
        ({}, np.zeros((89, 32, 2)), "inconsistent numbers"),
        ({}, np.full((90, 32, 2), np.nan), "(?i)nan|missing|finite"),
        ({"channel_names": ["u", "u"]}, np.zeros((90, 32, 2)), "2 distinct names"),
        ({"sample_rate": 0}, np.zeros((90, 32, 2)), "sample_rate must be"),
    ],
)
def test_invalid_input_is_refused(parameters, X, message):
    estimator = KNNWindowClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, CLASS_INDICES)
    with pytest.raises(NotFittedError):
        estimator.predict(X)
