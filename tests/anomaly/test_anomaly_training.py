"""Anomaly models on generated data: false-alarm rates, detection, budgets and learning."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlet import InputError, KNNAnomalyDetector, KNNClassifier, Model
from knnlet.training.anomaly.builder import build_anomaly_model, make_normal_dataset
from knnlet.training.options import Options
from knnlet.training.thresholds import estimate_threshold


def generate_rows(row_count, feature_count=3, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, feature_count))


def fit_model(X, groups=None, **parameters):
    return KNNAnomalyDetector(**parameters).fit(X, groups=groups)._model


def get_alarm_rate(model, X):
    return np.mean(model.predict(X) == "anomaly")


@parametrize_with_checks([KNNAnomalyDetector()])
def test_estimator_follows_sklearn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("count", [20, 99, 500])
def test_threshold_gives_the_rate_for_any_score_count(count):
    rng = np.random.default_rng(0)
    thresholds = [estimate_threshold(rng.exponential(size=count), 0.01) for _ in range(500)]
    assert 0.007 < np.mean(np.exp(-np.array(thresholds))) < 0.02


@pytest.mark.parametrize(("rate", "budget"), [(0.01, None), (0.05, None), (0.05, 600)])
def test_false_alarm_rate_holds_on_new_rows(rate, budget):
    models = [
        fit_model(generate_rows(300, seed=seed), false_alarm_rate=rate, budget=budget)
        for seed in range(8)
    ]
    X_new = generate_rows(2000, seed=99)
    assert rate / 4 < np.mean([get_alarm_rate(model, X_new) for model in models]) < 2 * rate


def test_false_alarm_rate_holds_on_new_groups():
    groups, X_new, rates = np.arange(240) // 30, generate_rows(2000, 6, 99) * np.hypot(1, 3), []
    for seed in range(6):
        X = generate_rows(240, 6, seed) + 3 * generate_rows(8, 6, seed + 10)[groups]
        shuffled = np.random.default_rng(0).permutation(X)
        rates.append(
            [get_alarm_rate(m, X_new) for m in (fit_model(X, groups), fit_model(shuffled))]
        )
    grouped_rate, ungrouped_rate = np.mean(rates, axis=0)
    assert grouped_rate < 0.02 < 0.5 < ungrouped_rate


def test_one_file_per_operating_mode_does_not_hide_anomalies():
    files = np.arange(400) // 200
    dataset = make_normal_dataset(generate_rows(400) + 60 * files[:, None], groups=files)
    model = Model(build_anomaly_model(dataset, Options(task="anomaly")).model_data)
    X_new = generate_rows(500, seed=1)
    assert get_alarm_rate(model, np.vstack([X_new, X_new + 60])) < 0.02
    assert get_alarm_rate(model, X_new + 15) == 1


@pytest.mark.parametrize("budget", [None, 1200])
def test_anomaly_outside_the_principal_components_is_caught(budget):
    X = generate_rows(500, 2) @ generate_rows(2, 10, 1) + 0.02 * generate_rows(500, 10, 2)
    X = np.column_stack([X, np.full(500, 3.3)]).round(3)
    model = KNNAnomalyDetector(budget=budget).fit(X[:400]).model_
    assert len(model.to_bytes()) <= (budget or np.inf)
    for column, change in (0, 4 * X[:, 0].std()), (10, 1):
        assert get_alarm_rate(model, X[400:] + change * (np.arange(11) == column)) > 0.95


def test_error_code_in_the_training_rows_is_an_anomaly():
    X = generate_rows(100).round(2)
    X[40, 1] = -999
    assert fit_model(X).predict([X[40], [0, 9, 0], [0, 0, 0]]).tolist() == [
        *["anomaly"] * 2,
        "normal",
    ]


@pytest.mark.parametrize("noise", [0.3, 3])
def test_threshold_follows_the_site(noise):
    exported, X_site = fit_model(generate_rows(300)), 30 + noise * generate_rows(700, seed=1)
    model = Model(exported.data)
    for sample in X_site[:200]:
        model.learn(sample)
    assert model.n_learned == 128
    assert (model.threshold > exported.threshold) == (noise > 1)
    assert get_alarm_rate(exported, X_site) == 1
    assert get_alarm_rate(model, np.vstack([X_site[200:], generate_rows(500, seed=2)])) < 0.02
    assert get_alarm_rate(model, X_site + 8 * noise) > 0.95


def test_fixed_threshold_survives_learning_and_saving():
    model = fit_model(generate_rows(50))
    model.threshold = 7
    for sample in generate_rows(20, seed=1):
        model.learn(sample)
    assert Model.from_bytes(model.to_bytes()).threshold == 7


@pytest.mark.parametrize(
    ("change_model", "message"),
    [
        (lambda model: model.learn([0, 0, 0], "fault"), "only normal samples"),
        (lambda model: model.learn([1e4, 0, 0]), "saturates"),
        (lambda model: setattr(model, "threshold", 1.5), "must be an int"),
        (lambda model: setattr(model, "room", None), "always bounds"),
    ],
)
def test_invalid_change_leaves_the_model_unchanged(change_model, message):
    model = fit_model(generate_rows(50))
    content = model.to_bytes()
    with pytest.raises(InputError, match=message):
        change_model(model)
    assert model.to_bytes() == content


@pytest.mark.parametrize(
    "parameters",
    [{}, {"metric": "manhattan"}, pytest.param({"budget": 900}, marks=pytest.mark.long)],
)
def test_unknown_takes_a_false_alarm_rate(parameters):
    y = np.arange(2500) % 2
    X = generate_rows(2500, 6) + 3 * y[:, None]
    classifier = KNNClassifier(unknown=True, false_alarm_rate="5%", **parameters)
    assert 0.015 < np.mean(classifier.fit(X[:500], y[:500]).predict(X[500:]) == -1) < 0.1
