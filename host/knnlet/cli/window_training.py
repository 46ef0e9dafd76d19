"""The steps of `export --window` and `report --window`, and their summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlet.cli import model_summary
from knnlet.cli.output import print_message
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.training_data import load_tables
from knnlet.errors import InputError
from knnlet.messages import format_names, quote_text
from knnlet.model import Model
from knnlet.training.options import Options
from knnlet.training.windows.builder import (
    WindowBuild,
    WindowEvaluation,
    build_window_model,
    evaluate_window_build,
)
from knnlet.training.windows.event_set import EventSet
from knnlet.training.windows.gestures import DEFAULT_IDLE_LABEL
lazy from knnlet.report.window_page import render_window_page

_FEW_GROUPS_NOTE = (
    "A class has a single recording, so blocks of it were held out. That does not show the effect "
    "of another day, position or person, which can be large. Record each class at least three "
    "times, under other conditions."
)


@dataclass(frozen=True, eq=False)
class WindowTraining:
    """A `TaskTraining` of a classifier of windows."""

    build: WindowBuild
    result: WindowEvaluation | None
    notes: list[str]  # already printed
    is_blocked: bool  # whether `result` comes from blocks of the training recordings

    @property
    def model(self) -> Model:
        return self.build.model

    def get_metrics(self) -> dict[str, Any]:
        result, is_events = self.result, self.build.options.events
        metrics: dict[str, Any] = dict.fromkeys(["accuracy", "balanced_accuracy"])
        metrics["event_f1" if is_events else "accuracy"] = result and result.compute_score()
        if result and not is_events:
            metrics["balanced_accuracy"] = result.evaluation.balanced_accuracy
        return metrics | {
            "recall": result.evaluation.get_recall_by_class() if result else {},
            "accuracy_method": result and result.evaluation.method,
        }

    def get_summary_fields(self) -> list[tuple[str, object]]:
        windows = self.build.windows
        fields = [
            ("Channels", format_names(self.model.input_names)),
            ("Classes", format_names(self.model.labels)),
            *model_summary.build_summary_fields(self.model),
        ]
        if isinstance(windows, EventSet):
            counts = np.bincount(windows.gesture_classes)
            pairs = zip(windows.dataset.labels.names, counts.tolist(), strict=False)
            texts = (f"{count:,} of {quote_text(name)}" for name, count in pairs if count)
            fields.append(("Gestures", ", ".join(texts)))
        if self.result is None:
            text = "not estimated, as no window can be held out"
        else:
            text = f"{self.result.compute_score():.1%}, {self.result.evaluation.method}"
            text = f"not known for new recordings; {text}" if self.is_blocked else text
        return [*fields, ("Event F1" if self.build.options.events else "Accuracy", text)]

    def render_page(self, title: str) -> str:
        if self.result is None:
            raise InputError("no window can be held out to evaluate the model. Add recordings.")
        return render_window_page(self.build, self.result, title, self.notes, self.is_blocked)


def train_window_model(
    data: Sequence[str], test_data: Sequence[str], values: dict[str, Any], options: Options
) -> WindowTraining:
    """Load `data` with a command's option `values`, build and evaluate a model, and print notes."""
    default_label = (options.idle or DEFAULT_IDLE_LABEL) if options.events else None
    table, *test_tables = load_tables(data, test_data, values, default_label)
    with show_progress_bar("Training") as progress:
        build = build_window_model(table, options)
        result = evaluate_window_build(build, progress, *test_tables)
    is_blocked = not test_tables and build.windows.has_few_groups
    notes = [*build.windows.notes, *[_FEW_GROUPS_NOTE] * is_blocked]
    if test_tables and result:
        notes += [f"In the test data: {note}" for note in result.windows.notes]
    for note in notes:
        print_message(note)
    return WindowTraining(build, result, table.notes + notes, is_blocked)
