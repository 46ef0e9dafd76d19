"""Build a window model from a table of readings, and estimate its accuracy."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.errors import InputError
from knnlet.messages import check_printable, format_names
from knnlet.model import Model
from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.evaluation import FOLD_COUNT, Evaluation
from knnlet.training.labels import Labels
from knnlet.training.options import Options
from knnlet.training.windows.classifier import fit_window_model
from knnlet.training.windows.design import design_window
from knnlet.training.windows.event_set import cut_event_windows
from knnlet.training.windows.folds import make_window_folds
from knnlet.training.windows.gestures import find_idle_label
from knnlet.training.windows.stream import (
    check_sample_rate,
    find_runs,
    hold_last_readings,
    measure_sample_rate,
)
from knnlet.training.windows.window_set import WindowSet, cut_windows


@dataclass(frozen=True, eq=False)
class WindowBuild:
    model: Model
    windows: WindowSet  # with every candidate feature
    options: Options


@dataclass(frozen=True, eq=False)
class WindowEvaluation:
    """Predictions for `windows` by models that never saw them."""

    windows: WindowSet
    y_pred: NDArray  # (windows,) class indices, or -1 for a window that was not tested
    evaluation: Evaluation  # of the outcomes: windows, or gestures and false alarms
    outcome_windows: NDArray  # (outcomes,) window indices

    def compute_score(self, is_included: NDArray | slice = slice(None)) -> float:
        """Return the accuracy, or for events the F1 score, of the included outcomes."""
        y_true, y_pred = self.evaluation.y_true[is_included], self.evaluation.y_pred[is_included]
        if (idle_class := self.windows.window.idle_class) is None:
            return float(np.mean(y_true == y_pred))
        total = np.count_nonzero(y_true != idle_class) + np.count_nonzero(y_pred != idle_class)
        return 2 * np.count_nonzero(y_true == y_pred) / total if total else 1.0


def build_window_model(table: Table, options: Options) -> WindowBuild:
    """Build a model that classifies each `options.window` readings of `table`."""
    check_printable(table.feature_names, "column name")
    table = replace(table, X=hold_last_readings(table))
    sample_rate, labels = measure_sample_rate(table), Labels.from_values(table.y)
    window = design_window(table.X, table.feature_names, options, sample_rate)
    if options.events:
        run_classes = labels.class_indices[find_runs(table.recordings, table.y)[:, 0]]
        idle_label = find_idle_label(labels.names, run_classes, options.idle)
        labels = replace(labels, names=tuple(dict.fromkeys([*labels.names, idle_label])))
        window = replace(window, idle_class=labels.names.index(idle_label))
    windows = _cut_table(table, labels, window, options.seed)
    training_set = windows.get_training_set(np.arange(len(windows.centers)))
    return WindowBuild(fit_window_model(training_set, window, options), windows, options)


def evaluate_window_build(
    build: WindowBuild,
    progress: ProgressCallback = discard_progress,
    test_table: Table | None = None,
) -> WindowEvaluation | None:
    """Test `build.model` on `test_table`, or else cross-validate over whole groups.

    Each fold repeats the feature selection. Return None if no window can be held out.
    """
    windows, options = build.windows, build.options
    if test_table is not None:
        windows = _cut_test_table(test_table, build)
        y_pred = _predict_classes(build.model, windows.dataset.X)
        method = "on separate test data"
    else:
        dataset, y_pred = windows.dataset, np.full(len(windows.centers), -1)
        folds = make_window_folds(dataset, FOLD_COUNT, options.seed)
        for fold_index, (train, test) in enumerate(folds):
            progress(fold_index, len(folds))
            model = fit_window_model(windows.get_training_set(train), windows.window, options)
            y_pred[test] = _predict_classes(model, dataset.X[test])
        method = f"{len(folds)}-fold cross-validation, " + (
            "within the same recordings only"
            if windows.has_few_groups
            else f"holding out whole groups ({len(np.unique(dataset.groups)):,} in all)"
        )
    outcome_windows, y_true, outcomes = windows.match_predictions(y_pred)
    if not len(y_true):
        return None
    names, no_neighbors = windows.dataset.labels.names, np.zeros((len(y_true), 0), np.int64)
    class_sizes = np.bincount(y_true, minlength=len(names))
    evaluation = Evaluation(
        names, class_sizes, y_true, outcomes, no_neighbors, no_neighbors, method
    )
    return WindowEvaluation(windows, y_pred, evaluation, outcome_windows)


def _cut_table(table: Table, labels: Labels, window: Window, seed: int) -> WindowSet:
    if window.idle_class is None:
        return cut_windows(table, labels, window)
    return cut_event_windows(table, labels, window, seed)


def _cut_test_table(table: Table, build: WindowBuild) -> WindowSet:
    """Return the windows of `table`, in the channels and classes of `build`."""
    window, labels = build.windows.window, build.windows.dataset.labels
    for kind, names, known_names in (
        ("columns", window.channel_names, table.feature_names),
        ("labels", np.unique(table.y).tolist(), labels.names),
    ):
        if missing := [name for name in names if name not in known_names]:
            raise InputError(
                f"the training data and the test data differ in the {kind} "
                f"{format_names(missing)}. Correct them, or use other test data."
            )
    columns = [table.feature_names.index(name) for name in window.channel_names]
    table = replace(table, X=table.X[:, columns], feature_names=window.channel_names)
    table = replace(table, X=hold_last_readings(table))
    check_sample_rate(window.sample_rate and measure_sample_rate(table), window.sample_rate)
    values, inverse = np.unique(table.y, return_inverse=True)
    class_indices = np.array([labels.names.index(value) for value in values])[inverse]
    return _cut_table(
        table, replace(labels, class_indices=class_indices), window, build.options.seed
    )


def _predict_classes(model: Model, candidates: NDArray) -> NDArray:
    """Return the class index for each row of `candidates`, (windows, candidate features)."""
    assert model.window is not None
    return model.answer(candidates[:, model.window.selection].astype(np.int32)).label
