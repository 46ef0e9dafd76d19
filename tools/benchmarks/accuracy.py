"""Measure the integer model's accuracy over random 70/30 splits: default, -k auto and --tune.

    python -m tools.benchmarks.accuracy [--splits N] [DATASET ...]

Hyperparameters are selected on the training rows of each split.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import split_train_test
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import load_dataset

OPTIONS_BY_NAME = {"default": Options(), "-k auto": Options(k="auto"), "--tune": Options(tune=True)}
REFERENCE_ACCURACY = 0.975  # commonly quoted for Iris
TEST_FRACTION = 0.3


def measure_accuracy(X: NDArray, y: NDArray, options: Options, seed: int) -> float:
    """Return the test accuracy on the train/test split that `seed` selects."""
    train_indices, test_indices = split_train_test(y, TEST_FRACTION, seed)
    model = build_model(Dataset.from_arrays(X[train_indices], y[train_indices]), options).model
    return float(np.mean(model.predict(X[test_indices]) == y[test_indices]))


def generate_rows(dataset_names: Sequence[str], split_count: int) -> Iterator[Row]:
    """Yield accuracy statistics over `split_count` splits, per data set and option set."""
    for dataset_name in dataset_names:
        X, y = load_dataset(dataset_name)
        for options_name, options in OPTIONS_BY_NAME.items():
            seeds = range(split_count)
            scores = np.array([measure_accuracy(X, y, options, seed) for seed in seeds])
            yield (
                dataset_name,
                options_name,
                f"{scores.mean():.1%}",
                f"{100 * scores.std():.1f}",
                f"{scores.min():.1%} to {scores.max():.1%}",
                f"{np.mean(scores >= REFERENCE_ACCURACY):.0%}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="*", metavar="DATASET", default=["iris"])
    parser.add_argument("--splits", type=int, default=100, help="the number of random splits")
    arguments = parser.parse_args()
    threshold_column = f"Splits at {REFERENCE_ACCURACY:.1%} or more"
    header = "Data", "Options", "Mean", "Standard deviation", "Range", threshold_column
    print_table(header, generate_rows(arguments.datasets, arguments.splits))


if __name__ == "__main__":
    main()
