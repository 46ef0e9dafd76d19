"""The data that `export` and `report` train and test on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from knnlet.cli.output import print_message
from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.tables.datasets import Table, load_table
from knnlet.tables.labels import NO_LABEL
from knnlet.tables.paths import find_data_files
from knnlet.tables.samples import read_samples
from knnlet.training.dataset import Dataset
from knnlet.training.evaluation import Evaluation
from knnlet.training.outliers import describe_outliers

data_argument = click.argument("data", nargs=-1, required=True)
test_option = click.option(
    "--test",
    "test_data",
    metavar="DATA",
    multiple=True,
    help="Evaluate on this separate data, instead of holding out rows.",
)


@dataclass(frozen=True, eq=False)
class TrainingData:
    dataset: Dataset
    test_set: Dataset | None
    notes: list[str]  # already printed


def list_input_files(arguments: Sequence[str]) -> list[str]:
    """Return `arguments`, with each directory replaced by the table files in it."""
    return [file.path for file in find_data_files(arguments)[0]]


def load_training_data(
    data: Sequence[str], test_data: Sequence[str], values: dict[str, Any]
) -> TrainingData:
    """Load `data` and `test_data` with a command's option `values`, and print the notes on them."""
    _require_one_stdin(data, test_data)
    (table,) = load_tables(data, (), values)
    dataset = Dataset.from_table(table)
    notes = describe_outliers(dataset) if values["scaling"] != "none" else []
    if table.groups is None and dataset.groups is not None:
        notes.append(
            "Consecutive rows are alike, so each run of one label counts as a recording. "
            "If a column identifies the recordings, name it with --group. "
            "If a class shows in how its readings change over time, add --window."
        )
    test_set = None
    if test_data:
        test_set, test_notes = _load_test_set(test_data, dataset, values)
        notes += [f"Test data: {note}" for note in test_notes if note not in table.notes]
    for note in notes:
        print_message(note)
    return TrainingData(dataset, test_set, [*table.notes, *notes])


def load_tables(
    data: Sequence[str],
    test_data: Sequence[str],
    values: dict[str, Any],
    default_label: str | None = None,
    needs_classes: bool = True,
) -> list[Table]:
    """Load `data`, then any `test_data`, with a command's option `values`, and print the notes."""
    _require_one_stdin(data, test_data)
    names = ("label", "features", "drop", "encoding", "decimal", "group")
    reader_options = {name: values[name] for name in names}
    reader_options.update(default_label=default_label, needs_classes=needs_classes)
    reader_options["is_stream"] = values["window"] is not None
    tables = [load_table(data, **reader_options)]
    if test_data:  # a single test subject has no group to hold out
        reader_options.update(features=tables[0].feature_names, drop=None, group=None)
        tables.append(load_table(test_data, **reader_options))
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        print_message(note)
    return tables


def _require_one_stdin(data: Sequence[str], test_data: Sequence[str]) -> None:
    if "-" in data and "-" in test_data:
        raise InputError("standard input cannot be both DATA and --test. Use a file for one.")


def format_accuracy(
    evaluation: Evaluation | None, inputs: TrainingData, separator: str = ", "
) -> str:
    """Return the text of the summary's Accuracy field, with `separator` after the figure."""
    if evaluation is None:
        return "not estimated, as no row can be held out"
    text = f"{evaluation.accuracy:.1%}{separator}{evaluation.method}"
    is_blocked = inputs.test_set is None and len(inputs.dataset.holdout.blocked_classes)
    return f"not known for new recordings; {text}" if is_blocked else text


def _load_test_set(
    test_data: Sequence[str], dataset: Dataset, values: dict[str, Any]
) -> tuple[Dataset, list[str]]:
    """Read the labeled rows of `test_data` in the columns of `dataset`, with the reader's notes."""
    samples = read_samples(
        test_data,
        dataset.feature_names,
        encoding=values["encoding"],
        decimal=values["decimal"],
        label_name=dataset.label_name,
        labels=dataset.labels.names,
        allow_new_labels=True,
        use_path_labels=True,
        allow_missing=dataset.allows_missing or values["missing"] is not None,
    )
    y = np.full(len(samples.X), NO_LABEL) if samples.y is None else samples.y
    is_labeled, notes = y != NO_LABEL, list(samples.notes)
    if not is_labeled.any():
        raise InputError(
            "the --test data has no labels. Add the label column of the training data."
        )
    if new_names := sorted(set(y[is_labeled].tolist()) - set(dataset.labels.names)):
        raise InputError(
            f"the --test data has labels that the training data lacks: {format_names(new_names)}. "
            "Correct the labels, or add training rows for them."
        )
    if unlabeled_count := int((~is_labeled).sum()):
        notes.append(f"Left out {format_count(unlabeled_count, 'row')} with no label.")
    test_set = dataset.make_test_set(samples.X, np.where(is_labeled, y, dataset.labels.names[0]))
    return test_set.take(np.flatnonzero(is_labeled)), notes
