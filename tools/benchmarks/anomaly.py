"""Measure anomaly detection: ROC AUC, false alarms, learning, CWRU bearings and a Pico's time.

python -m tools.benchmarks.anomaly tables|calibration|speed [DATASET ...]
python -m tools.benchmarks.anomaly bearings DIRECTORY
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.io
import scipy.signal
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from knnlet.model.anomaly_model import AnomalyModel
from knnlet.training.anomaly.builder import build_anomaly_model, make_normal_dataset
from knnlet.training.anomaly.windows import build_window_anomaly_model
from knnlet.training.builder import build_indexed_model, build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import load_dataset
from tools.benchmarks.recordings import Recording, build_table, load_bearings
from tools.emulation.pico_timing import time_predictions

DEVELOPMENT_TABLES = (
    *("wine", "breast_cancer", "digits", "penbased:3000", "satimage:3000", "vehicle", "segment"),
    *("texture:3000", "ionosphere", "phoneme:2000", "pima", "vowel", "spambase:1500"),
)
HELD_OUT_TABLES = (
    *("iris", "letter", "optdigits", "magic:3000", "wisconsin", "sonar", "movement_libras"),
    *("banana:2000", "twonorm:2000", "heart"),
)
TIMED_TABLES = "iris", "wine", "breast_cancer", "digits"
OPTIONS = Options(task="anomaly")
MAX_CLASS_COUNT = 4
MAX_ANOMALY_COUNT = 500
HEALTHY_DECIMATION = 4  # from 48 kHz to the faulty recordings' 12 kHz


def fit_model(
    X: NDArray, options: Options = OPTIONS, groups: NDArray | None = None
) -> AnomalyModel:
    dataset = make_normal_dataset(X, groups=groups)
    return AnomalyModel(build_anomaly_model(dataset, options, groups is not None).model_data)


def compute_alarm_rate(model: AnomalyModel, X: NDArray) -> float:
    return float(np.mean(model.predict(X) == "anomaly"))


def measure_table(name: str) -> NDArray:
    """Return three AUCs and the false-alarm rate, averaged over the classes that act as normal."""
    (X, y), results = load_dataset(name), []
    for label in np.unique(y)[:MAX_CLASS_COUNT]:
        rng = np.random.default_rng(0)
        normal = rng.permutation(X[y == label])
        train, test = np.split(normal, [len(normal) * 6 // 10])
        samples = np.vstack([test, rng.permutation(X[y != label])[:MAX_ANOMALY_COUNT]])
        model, scaler = fit_model(train, replace(OPTIONS, budget=4096)), StandardScaler().fit(train)
        search = NearestNeighbors().fit(scaler.transform(train))
        all_scores = (
            model.compute_scores(samples),
            -IsolationForest(random_state=0).fit(train).score_samples(samples),
            search.kneighbors(scaler.transform(samples))[0].mean(axis=1),
        )
        is_anomaly = np.arange(len(samples)) >= len(test)
        aucs = [roc_auc_score(is_anomaly, scores) for scores in all_scores]
        results.append([*aucs, compute_alarm_rate(model, test)])
    return np.mean(results, axis=0)


def measure_tables(names: tuple[str, ...]) -> Iterator[Row]:
    results = [measure_table(name) for name in names]
    for name, (*aucs, rate) in zip([*names, "Mean"], [*results, np.mean(results, 0)], strict=True):
        yield name, *(f"{auc:.3f}" for auc in aucs), f"{rate:.1%}"


def measure_calibration(trial_count: int = 20) -> Iterator[Row]:
    """Yield the mean false-alarm rates on Gaussian rows, for several kinds of new data."""
    for feature_count in 1, 3, 12:
        rates = []
        for seed in range(trial_count):
            rng = np.random.default_rng(seed)
            X, X_new, X_site = rng.normal(size=(3, 1000, feature_count))
            offsets, groups = rng.normal(size=(1008, feature_count)), np.arange(400) // 50
            small, model = fit_model(X[:30]), fit_model(X[:400])
            grouped = fit_model(X[:400] + offsets[groups], groups=groups)
            row = [compute_alarm_rate(item, X_new) for item in (small, model)]
            row.append(compute_alarm_rate(grouped, X_new + offsets[8:]))
            for sample in X_site[:128]:
                model.learn(2 * sample + 20)
            rates.append([*row, compute_alarm_rate(model, 2 * X_new + 20)])
        yield feature_count, *(f"{rate:.1%}" for rate in np.mean(rates, axis=0))


def load_healthy_bearing(directory: Path, load: int) -> NDArray:
    variables = scipy.io.loadmat(directory / "cwru" / "Normal" / f"Normal_{load}.mat")
    readings = variables[f"X{97 + load:03}_DE_time"]
    return scipy.signal.decimate(readings, HEALTHY_DECIMATION, axis=0)


def measure_bearings(directory: Path) -> Iterator[Row]:
    """Train on the first 70% of the healthy recordings, at every load and at all but one."""
    healthy = [load_healthy_bearing(directory, load) for load in range(4)]
    # Without its offset, a recording cannot be recognized by its amplifier.
    parts = [np.split(X - X.mean(), [len(X) * 7 // 10]) for X in healthy]
    faulty = [item.readings - item.readings.mean() for item in load_bearings(directory)]
    for unseen_load in None, 0, 1, 2, 3:
        loads = [load for load in range(4) if load != unseen_load]
        table = build_table([Recording(parts[load][0], "normal", str(load)) for load in loads])
        build = build_window_anomaly_model(table, replace(OPTIONS, window=256))
        model = AnomalyModel(build.model_data)
        assert model.window is not None
        unseen = [] if unseen_load is None else [np.vstack(parts[unseen_load])]
        cells = []
        for recordings in faulty, [parts[load][1] for load in loads], unseen:
            samples = [
                model.window.slide(X, 4 * 256 if recordings is faulty else 256) for X in recordings
            ]
            X = np.concatenate(samples) if samples else ()
            cells.append(f"{compute_alarm_rate(model, X):.1%} of {len(X):,}" if samples else "")
        yield "none" if unseen_load is None else f"{unseen_load} hp", *cells


def measure_speed(name: str, sample_count: int = 12) -> Row:
    """Time an anomaly model and a distance-weighted classifier that store the same rows."""
    X, y = load_dataset(name)
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [sample_count])
    classifier = build_model(Dataset.from_arrays(X[train], y[train]), Options(weights="distance"))
    models = build_indexed_model(fit_model(X[train]).data, None), classifier.model
    anomaly_us, classifier_us = (time_predictions(model, X[test])[0]["mean_us"] for model in models)
    return name, f"{anomaly_us:,.0f}", f"{classifier_us:,.0f}", f"{anomaly_us / classifier_us:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=["tables", "calibration", "bearings", "speed"])
    parser.add_argument("names", nargs="*", metavar="DATASET|DIRECTORY")
    arguments = parser.parse_args()
    header: tuple[str, ...]
    match arguments.benchmark:
        case "tables":
            header = "Table", "knnlet, 4 KB", "IsolationForest", "Float KNN", "False alarms"
            groups = [arguments.names] if arguments.names else [DEVELOPMENT_TABLES, HELD_OUT_TABLES]
            for names in groups:
                print_table(header, measure_tables(tuple(names)))
        case "calibration":
            header = "Features", "30 rows", "400 rows", "New group", "Learned site"
            print_table(header, measure_calibration())
        case "bearings":
            if len(arguments.names) != 1:
                parser.error("bearings needs the DIRECTORY that holds cwru/.")
            header = "Unseen load", "Faulty", "Healthy, held out", "Healthy, unseen load"
            print_table(header, measure_bearings(Path(arguments.names[0])))
        case _:
            header = "Table", "Anomaly, µs", "Classifier, µs", "Ratio"
            print_table(header, map(measure_speed, arguments.names or TIMED_TABLES))


if __name__ == "__main__":
    main()
