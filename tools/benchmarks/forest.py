"""Compare `--budget 4KB --tune` with emlearn_trees' 10-tree forest on the emulated Pico."""

from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from tools.benchmarks.board_predict import DataSplit
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import SKLEARN_DATASETS, load_dataset
from tools.emulation.pico_timing import time_forest, time_predictions

_TREE_COUNT = 10
_BUDGET_BYTES = 4096
_MAX_VALUE = 10_000  # of the forest's int16 inputs over the training rows
_SAMPLE_COUNT = 40


def format_forest(forest: RandomForestClassifier) -> bytes:
    """Return `forest` as emlearn's CSV: a child is a relative node index, or -1 - its class."""
    lines = [f"f,{forest.n_features_in_}", f"c,{forest.n_classes_}"]
    lines += [f"l,{class_index}" for class_index in range(forest.n_classes_)]
    first_node = 0
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        is_split = tree.children_left >= 0
        positions, classes = np.cumsum(is_split) - 1, tree.value[:, 0].argmax(axis=1)
        lines.append(f"r,{first_node}")
        for node in np.flatnonzero(is_split):
            left, right = (
                positions[child] - positions[node] if is_split[child] else -1 - classes[child]
                for child in (tree.children_left[node], tree.children_right[node])
            )
            lines.append(f"n,{tree.feature[node]},{int(tree.threshold[node]) + 1},{left},{right}")
        first_node += is_split.sum()
    return "\n".join(lines).encode()


def predict_majority(forest: RandomForestClassifier, X: NDArray) -> NDArray:
    """Return the class with the most trees' votes, as emlearn computes it."""
    votes = np.array([tree.predict(X) for tree in forest.estimators_], int).T
    return np.array([np.bincount(row).argmax() for row in votes])


def benchmark_dataset(name: str, module_path: Path) -> Row:
    """Return both models' accuracy on the test rows, and their mean times up to the class index."""
    split = DataSplit.from_arrays(name, *load_dataset(name))
    model = split.fit_model(budget=_BUDGET_BYTES, tune=True)
    knnlet_us = time_predictions(model, split.X_test[:_SAMPLE_COUNT])[0]["mean_us"]
    accuracy = np.mean(model.predict(split.X_test).astype(int) == split.y_test)

    minimums, ranges = split.X_train.min(axis=0), np.ptp(split.X_train, axis=0)
    X_train, X_test = (
        np.rint((X - minimums) * _MAX_VALUE / np.where(ranges, ranges, 1)).clip(0, 2**15 - 1)
        for X in (split.X_train, split.X_test)
    )
    forest = RandomForestClassifier(_TREE_COUNT, random_state=0).fit(X_train, split.y_train)
    predictions = predict_majority(forest, X_test)
    timing = time_forest(module_path, format_forest(forest), X_test[:_SAMPLE_COUNT])
    if timing["predictions"] != predictions[:_SAMPLE_COUNT].tolist():
        raise SystemExit(f"For {name}, emlearn_trees differs from scikit-learn's forest.")
    accuracies = (f"{value:.1%}" for value in (accuracy, np.mean(predictions == split.y_test)))
    ratio = timing["mean_us"] / knnlet_us
    return name, *accuracies, round(knnlet_us), round(timing["mean_us"]), f"{ratio:.2f}"


@click.command(help=__doc__)
@click.argument("dataset_names", nargs=-1)
@click.option(
    "--emlearn-trees",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="emlearn_trees.mpy, built for armv6m.",
)
def main(dataset_names: tuple[str, ...], emlearn_trees: Path) -> None:
    header = "Data", "Accuracy", "Forest accuracy", "Mean µs", "Forest µs", "Speedup"
    names = dataset_names or SKLEARN_DATASETS
    print_table(header, (benchmark_dataset(name, emlearn_trees) for name in names))


if __name__ == "__main__":
    main()
