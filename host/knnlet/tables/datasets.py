"""Loading a training table from a built-in data set or a file."""

import os
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

import numpy as np

from knnlet.errors import InputError
from knnlet.messages import quote_text
from knnlet.tables.paths import TABLE_SUFFIXES, DataPaths, list_arguments
from knnlet.tables.roles import ColumnSelectors, find_column_index, find_column_indices
from knnlet.tables.source import STDIN_PATH
from knnlet.tables.table import Table, read_table
lazy from knnlet.tables.motion import generate_motion

__all__ = ["BUILT_IN_DATASETS", "Table", "is_built_in", "load_table", "reject_options"]

BUILT_IN_DATASETS = (
    "iris",
    "wine",
    "breast_cancer",
    "digits",
    "mnist",
    "books",
    "motion",
    "gestures",
)

_BOOKS_PER_SUBJECT = 50
_MNIST_OPENML_ID = 554  # mnist_784, version 1


def load_table(
    paths: DataPaths,
    label: str | None = None,
    features: ColumnSelectors = None,
    drop: ColumnSelectors = None,
    encoding: str | None = None,
    decimal: str | None = None,
    group: str | None = None,
    default_label: str | None = None,
    needs_classes: bool = True,
    is_stream: bool = False,
) -> Table:
    """Load a built-in data set, or any number of files and directories; `-` is standard input.

    `label`, `features`, `drop` and `group` select columns by name or by 1-based number. `decimal`
    is "." or ",". The label, features, encoding and decimal mark are inferred if None. A row with
    no label gets `default_label`, or is dropped if that is None. Without `needs_classes`, one
    class is enough; with no label column, `label_name` is then empty, and `y` is each row's path.
    `is_stream` says that the rows are readings to cut into windows.
    """
    names = list_arguments(paths)
    if len(names) == 1 and is_built_in(names[0]):
        reject_options("a built-in data set", group=group, encoding=encoding, decimal=decimal)
        return _select_features(_load_built_in(names[0]), label, features, drop)
    for name in names or [""]:
        if name != STDIN_PATH and not os.path.lexists(name):
            raise InputError(
                f"there is no file {name}. Specify table files or directories, or just one of "
                f"{', '.join(BUILT_IN_DATASETS)}."
            )
    return read_table(
        names, label, features, drop, encoding, decimal, group, default_label, needs_classes,
        is_stream,
    )  # fmt: skip


def reject_options(input_kind: str, **options: str | None) -> None:
    """Raise InputError if any of `options`, which have no effect on `input_kind`, is set."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name} does not apply to {input_kind}. Omit it.")


def is_built_in(name: str) -> bool:
    """Return whether `name` is a built-in data set. A file or directory of tables overrides it."""
    path = Path(name)
    return name in BUILT_IN_DATASETS and not (
        path.is_file() or any(file.suffix.lower() in TABLE_SUFFIXES for file in path.rglob("*"))
    )


def _load_built_in(name: str) -> Table:
    match name:
        case "mnist":
            return _fetch_mnist()
        case "books":
            return _generate_books()
        case "motion" | "gestures":
            return generate_motion(has_pauses=name == "gestures")
        case _:
            return _load_sklearn_dataset(name)


def _load_sklearn_dataset(name: str) -> Table:
    from sklearn import datasets

    dataset = getattr(datasets, f"load_{name}")()
    y = np.array([str(label) for label in dataset.target_names])[dataset.target]
    feature_names = tuple(map(str, dataset.feature_names))
    return Table(dataset.data.astype(np.float64), y, feature_names, "class", np.arange(len(y)))


def _fetch_mnist() -> Table:
    """Return 70,000 digits of 28 by 28 pixels, which scikit-learn downloads and caches."""
    from sklearn import datasets

    try:
        dataset = datasets.fetch_openml(
            data_id=_MNIST_OPENML_ID, as_frame=False, parser="liac-arff"
        )
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"cannot download mnist from OpenML ({error}). "
            "Check the connection and retry, or specify a local file."
        ) from None
    X, y = np.asarray(dataset.data, np.float64), dataset.target.astype(str)
    return Table(X, y, tuple(dataset.feature_names), "class", np.arange(len(y)))


def _generate_books() -> Table:
    """Generate term counts for books on data structures (DS) and operating systems (OS)."""
    rng = np.random.RandomState(0)  # unlike Generator, its stream is stable across numpy versions
    on_topic_counts = rng.randint(10, 101, (2, _BOOKS_PER_SUBJECT))
    off_topic_counts = rng.randint(0, 11, (2, _BOOKS_PER_SUBJECT))
    ds_term_counts = np.r_[on_topic_counts[0], off_topic_counts[1]]
    os_term_counts = np.r_[off_topic_counts[0], on_topic_counts[1]]
    X = np.column_stack([ds_term_counts, os_term_counts]).astype(np.float64)
    y = np.repeat(["DS", "OS"], _BOOKS_PER_SUBJECT)
    return Table(X, y, ("DS terms", "OS terms"), "subject", np.arange(len(y)))


def _select_features(
    table: Table, label: str | None, features: ColumnSelectors, drop: ColumnSelectors
) -> Table:
    """Apply `features` and `drop` to a built-in `table`, whose label column is fixed."""
    names = table.feature_names
    if label is not None and find_column_index([*names, table.label_name], label) != len(names):
        raise InputError(
            f"--label must be {table.label_name!r} for this built-in data set, "
            f"got {quote_text(label)}. Omit --label."
        )
    dropped_indices = find_column_indices(names, drop)
    requested_indices = find_column_indices(names, features) or range(len(names))
    indices = [j for j in requested_indices if j not in dropped_indices]
    if not indices:
        raise InputError("--drop excludes every feature. Drop fewer columns.")
    feature_names = tuple(names[j] for j in indices)
    return replace(table, X=table.X[:, indices], feature_names=feature_names)
