"""Compare projected and unprojected models on `--unknown`, and on a class that is taught later.

    python -m tools.benchmarks.novelty [--classes N] [DATASET=SIZE | DATASET=tune ...]

Every model is fitted on 70% of the rows, and tested on the others.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model import Model
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options, parse_byte_size
from knnlet.training.splits import split_train_test
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import load_dataset

DEFAULT_CASES = (
    *("digits=2KB", "penbased:2000=2KB", "satimage:2000=4KB"),
    *("wine=tune", "digits=tune", "vehicle=tune", "texture:2000=tune"),
)
REJECTION_HEADER = "Real", "Noise", "Column noise", "Shuffled", "Spike"
TAUGHT_ROW_COUNT = 20
OUTLIER_COUNT = 500


def fit_model(X: NDArray, y: NDArray, options: Options) -> Model:
    return build_model(Dataset.from_arrays(X, y), options).model


def generate_outliers(X: NDArray) -> Iterator[NDArray]:
    """Yield noise over the table's and each column's range, shuffled columns, and single spikes."""
    rng, shape = np.random.default_rng(0), (OUTLIER_COUNT, X.shape[1])
    yield rng.uniform(X.min(), X.max(), shape)
    yield rng.uniform(X.min(axis=0), X.max(axis=0), shape)
    yield np.take_along_axis(X, rng.integers(len(X), size=shape), axis=0)
    rows = rng.choice(X, OUTLIER_COUNT)
    columns = rng.choice(np.flatnonzero(np.ptp(X, axis=0)), OUTLIER_COUNT)
    rows[np.arange(OUTLIER_COUNT), columns] = (X.max(axis=0) + np.ptp(X, axis=0))[columns]
    yield rows


def measure_rejection(X: NDArray, y: NDArray, options: Options) -> list[float]:
    """Return the rejected fraction of the test rows, and of each kind of outlier."""
    train, test = split_train_test(y)
    model = fit_model(X[train], y[train], replace(options, unknown=True))
    unknown_index = len(model.labels) - 1
    return [
        float(np.mean(model.compute_predictions(samples).label == unknown_index))
        for samples in (X[test], *generate_outliers(X[train]))
    ]


def measure_teaching(X: NDArray, y: NDArray, options: Options, new_class: int) -> list[float]:
    """Return the accuracy that the old classes lose to `new_class`, and that class's recall."""
    train, test = split_train_test(y)
    old_train, old_test = (indices[y[indices] != new_class] for indices in (train, test))
    model = fit_model(X[old_train], y[old_train], options)
    accuracy = np.mean(model.predict(X[old_test]) == y[old_test])
    for row in np.random.default_rng(0).permutation(X[train[y[train] == new_class]])[
        :TAUGHT_ROW_COUNT
    ]:
        model.learn(row, new_class)
    loss = accuracy - np.mean(model.predict(X[old_test]) == y[old_test])
    return [loss, np.mean(model.predict(X[test[y[test] == new_class]]) == new_class)]


def measure_case(case: str, class_count: int) -> Row:
    """Return a table row, whose cells give the unprojected model's figure in parentheses."""
    name, _, size = case.partition("=")
    X, y = load_dataset(name)
    new_classes = np.random.default_rng(0).permutation(np.unique(y))[:class_count].tolist()
    projected = Options(tune=True) if size == "tune" else Options(budget=parse_byte_size(size))
    figures = (
        [
            *measure_rejection(X, y, options),
            *np.mean([measure_teaching(X, y, options, label) for label in new_classes], axis=0),
        ]
        for options in (projected, Options())
    )
    return name, size, *(f"{100 * a:.1f} ({100 * b:.1f})" for a, b in zip(*figures, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="DATASET=SIZE", default=DEFAULT_CASES)
    parser.add_argument("--classes", type=int, default=2, help="the number of classes to teach")
    arguments = parser.parse_args()
    header = "Data", "Model", *REJECTION_HEADER, "Old loss", "New recall"
    print_table(header, (measure_case(case, arguments.classes) for case in arguments.cases))


if __name__ == "__main__":
    main()
