"""Regression figures: python -m tools.benchmarks.regression [accuracy|curves|conversion|speed]"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from knnlet import KNNClassifier, KNNRegressor, Model, from_sklearn
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.regression_data import (
    DEVELOPMENT_TABLES,
    HELD_OUT_TABLES,
    load_regression_table,
)
from tools.emulation.preloaded_pico import run_preloaded_pico

_TABLE_SETS = {"development": ["diabetes", *DEVELOPMENT_TABLES], "held out": [*HELD_OUT_TABLES]}
_CURVES: dict[str, tuple[Callable[[NDArray], NDArray], NDArray]] = {
    "sine": (np.sin, np.linspace(0, 6, 20)),
    "thermistor": (
        lambda adc: 1 / (1 / 298.15 + np.log(4095 / adc - 1) / 3950) - 273.15,
        np.linspace(200, 3900, 20).round(),
    ),
    "logarithm": (np.log10, np.geomspace(1, 1000, 20).round(2)),
    "sigmoid, uneven": (np.tanh, np.sort(np.random.default_rng(0).uniform(-4, 4, 20)).round(3)),
    "nearly linear": (lambda x: x + 0.05 * x**2, np.linspace(0, 1.9, 20)),
}
_TIMED_SAMPLE_COUNT = 30


def measure_accuracy() -> Iterator[Row]:
    """Yield the R² of each table by 5-fold cross-validation, and the mean of each set."""
    estimators = [
        KNNRegressor(),
        KNNRegressor(tune=True),
        KNNRegressor(budget="2KB"),
        RandomForestRegressor(100, random_state=0),
    ]
    folds = KFold(5, shuffle=True, random_state=0)
    for set_name, names in _TABLE_SETS.items():
        scores = []
        for name in names:
            X, y = load_regression_table(name)
            scores.append([cross_val_score(e, X, y, cv=folds).mean() for e in estimators])
            yield name, *(f"{score:.3f}" for score in scores[-1])
        yield f"**Mean, {set_name}**", *(f"{score:.3f}" for score in np.mean(scores, axis=0))


def measure_curves() -> Iterator[Row]:
    """Yield the RMS errors between 20 calibration points, as percentages of the range."""
    for name, (function, x) in _CURVES.items():
        y, grid = function(x), np.linspace(x[0], x[-1], 5000)
        model = KNNRegressor().fit(x[:, None], y).model_
        estimates = model.predict(grid[:, None]), np.interp(grid, x, y)
        errors = (np.sqrt(np.mean((e - function(grid)) ** 2)) / np.ptp(y) for e in estimates)
        yield name, *(f"{error:.4%}" for error in errors), len(model.to_bytes())


def measure_conversion() -> Iterator[Row]:
    """Yield the share of test rows within 0.5% of the range, without ties for the last neighbor."""
    for scaler in MinMaxScaler, StandardScaler:
        for weights in "uniform", "distance":
            matches = []
            for name in [*names for names in _TABLE_SETS.values()]:
                X, X_test, y, _ = train_test_split(*load_regression_table(name), random_state=0)
                pipeline = make_pipeline(scaler(), KNeighborsRegressor(weights=weights)).fit(X, y)
                distances = pipeline[-1].kneighbors(pipeline[0].transform(X_test), 6)[0]
                X_test = X_test[~np.isclose(distances[:, -1], distances[:, -2], 1e-7, 1e-7)]
                errors = from_sklearn(pipeline).predict(X_test) - pipeline.predict(X_test)
                matches.append(np.abs(errors) <= 0.005 * np.ptp(y))
            shares = np.concatenate(matches).mean(), min(map(np.mean, matches))
            yield scaler.__name__, weights, *(f"{share:.1%}" for share in shares)


def time_on_pico(model: Model, X: NDArray) -> float:
    """Return the mean µs of `predict` for `X` as raw readings, and check the outputs."""
    raw = model.to_raw(X)
    script = Path(__file__).parents[1] / "emulation/on_board/regression_timing.py"
    files = {
        script.name: script.read_bytes(),
        "model.knn": model.to_bytes(),
        "readings": raw.astype("<i4").tobytes(),
    }
    with run_preloaded_pico(files) as repl:
        repl.exec("from regression_timing import time_outputs")
        outputs, total_us = repl.eval("time_outputs()", 600)
    if outputs != model.answer(raw).outputs.ravel().tolist():
        raise SystemExit(f"For {model}, the board's outputs differ from the host's.")
    return total_us / len(X)


def measure_speed() -> Iterator[Row]:
    """Yield Pico times beside that of a distance-weighted classifier of the same rows, at k=5."""
    tables = {name: load_regression_table(name) for name in ("lattice/ethanol", "diabetes")}
    tables["Friedman 1"] = make_friedman1(1000, 5, noise=1, random_state=0)
    for name, table in tables.items():
        X, X_test, y, _ = train_test_split(*table, test_size=_TIMED_SAMPLE_COUNT, random_state=0)
        classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
        classifier = KNNClassifier(weights="distance").fit(X, classes).model_
        classifier_us = time_on_pico(classifier, X_test)
        cells = []
        for estimator in KNNRegressor(weights="distance"), KNNRegressor(tune=True):
            elapsed_us = time_on_pico(estimator.fit(X, y).model_, X_test)
            cells.append(f"{elapsed_us:.0f} ({elapsed_us / classifier_us:.2f}x)")
        yield name, f"{len(X):,} x {X.shape[1]}", round(classifier_us), *cells


_SECTIONS = {
    "accuracy": (("Table", "Default", "--tune", "--budget 2KB", "Forest"), measure_accuracy),
    "curves": (("Curve", "knnlet", "Linear interpolation", "Bytes"), measure_curves),
    "conversion": (("Scaler", "Weights", "All rows", "Worst table"), measure_conversion),
    "speed": (("Table", "Shape", "Classifier", "--weights distance", "--tune"), measure_speed),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or _SECTIONS:
        header, measure = _SECTIONS[section]
        print_table(header, measure())
