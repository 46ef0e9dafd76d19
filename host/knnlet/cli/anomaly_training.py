"""The steps of `export --task anomaly` and `report --task anomaly`, and their summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from knnlet.cli import model_summary
from knnlet.cli.output import print_message
from knnlet.cli.training_data import load_tables
from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.tables import Table
from knnlet.training.anomaly.builder import AnomalyBuild, build_anomaly_model, make_normal_dataset
from knnlet.training.anomaly.evaluation import AnomalyEvaluation, evaluate_tables
from knnlet.training.anomaly.normal_rows import find_normal_rows, take_rows
from knnlet.training.anomaly.windows import build_window_anomaly_model
from knnlet.training.builder import build_indexed_model
from knnlet.training.options import Options
from knnlet_device.anomaly_format import NORMAL_LABEL
lazy from knnlet.report.anomaly_page import render_anomaly_page


@dataclass(frozen=True, eq=False)
class AnomalyTraining:
    model: AnomalyModel
    build: AnomalyBuild
    evaluation: AnomalyEvaluation
    notes: list[str]  # already printed

    def get_metrics(self) -> dict[str, Any]:
        """Return the keys that `export --json` adds to those of `info`."""
        return {
            "calibration_method": self.build.calibration.method,
            "test_false_alarm_rate": self.evaluation.get_alarm_rate("normal"),
            "detection_rate": self.evaluation.get_alarm_rate("anomalous"),
            "unlabeled_alarm_rate": self.evaluation.get_alarm_rate("unlabeled"),
            "roc_auc": self.evaluation.compute_auc(self._get_held_out_scores()),
        }

    def get_summary_fields(self) -> list[tuple[str, object]]:
        model, evaluation = self.model, self.evaluation
        fields = [
            ("Channels" if model.window else "Features", format_names(model.input_names)),
            *model_summary.build_summary_fields(model),
            ("Calibrated", f"on {self.build.calibration.method}"),
        ]
        if model.fill_values is not None:
            fields.append(("Missing", "replaced by --missing, or else by each column's median"))
        if self.build.has_centers:
            fields.append(("Budget", "the rows are k-means centers of the training samples"))
        for kind, name in {
            "normal": "False alarms",
            "anomalous": "Detected",
            "unlabeled": "Flagged",
        }.items():
            if (rate := evaluation.get_alarm_rate(kind)) is not None:
                noun = f"{kind} test {'window' if model.window else 'row'}"
                fields.append(
                    (name, f"{rate:.1%} of {format_count(len(evaluation.scores[kind]), noun)}")
                )
        if (auc := evaluation.compute_auc(self._get_held_out_scores())) is not None:
            fields.append(("ROC AUC", f"{auc:.3f}"))
        return fields

    def render_page(self, title: str) -> str:
        scores = {"held-out normal": self._get_held_out_scores()} | {
            f"{kind} test": values for kind, values in self.evaluation.scores.items()
        }
        fields = self.get_summary_fields()
        return render_anomaly_page(title, self.model, scores, fields, self.notes)

    def _get_held_out_scores(self) -> NDArray:
        scores = self.build.calibration.scores
        return scores[~np.isnan(scores)] / self.model.step


def train_anomaly_model(
    data: Sequence[str], test_data: Sequence[str], values: dict[str, Any], options: Options
) -> AnomalyTraining:
    """Load `data` with a command's option `values`, build and evaluate a model, and print notes."""
    test_size_source = click.get_current_context().get_parameter_source("test_size")
    if test_size_source is click.core.ParameterSource.COMMANDLINE:
        raise InputError(
            "--test-size does not apply to an anomaly model, which holds out every row. Omit it."
        )
    names: Sequence[str] = options.normal or (NORMAL_LABEL,)
    table, *test_tables = load_tables(data, test_data, values, names[0], needs_classes=False)
    # With unlabeled training data, --normal can name the labels of the test data.
    is_explicit = bool(options.normal) and bool(
        table.label_name or not any(t.label_name for t in test_tables)
    )
    names, is_normal = _select_normal_rows(table, names, is_explicit)
    normal_table, notes = take_rows(table, is_normal), []
    tests = [(test_table, _label_test_rows(test_table, names)) for test_table in test_tables]
    if not is_normal.all():
        tests.append((take_rows(table, ~is_normal), np.zeros((~is_normal).sum(), bool)))
    others = {
        y for test, mask in tests if mask is not None for y in np.unique(test.y[~mask]).tolist()
    }
    if others:
        notes.append(
            f"These count as anomalies, and only test the model: {format_names(sorted(others))}. "
            "Name any normal one with --normal."
        )
    labels = set(normal_table.y.tolist()) - {NORMAL_LABEL} if table.label_name else set()
    options = replace(options, normal=tuple(sorted(labels)))
    build = _build_model(normal_table, options, has_explicit_groups=values["group"] is not None)
    model = build_indexed_model(build.model_data, options.budget)
    assert isinstance(model, AnomalyModel)
    evaluation = evaluate_tables(model, tests)
    for note in (notes := notes + build.notes):
        print_message(note)
    return AnomalyTraining(model, build, evaluation, table.notes + notes)


def _build_model(table: Table, options: Options, has_explicit_groups: bool) -> AnomalyBuild:
    if options.window is not None:
        return build_window_anomaly_model(table, options, has_explicit_groups)
    dataset = make_normal_dataset(
        table.X, table.feature_names, table.row_numbers, table.label_name or None, table.groups
    )
    return build_anomaly_model(dataset, options, has_explicit_groups)


def _select_normal_rows(
    table: Table, names: Sequence[str], is_explicit: bool
) -> tuple[Sequence[str], NDArray]:
    """Return the normal labels and their rows: `names`, or else a table's only label."""
    labels = np.unique(table.y).tolist()
    unmatched = [name for name in names if not find_normal_rows(table, [name]).any()]
    if not unmatched:
        return names, find_normal_rows(table, names)
    if not is_explicit and (len(labels) == 1 or not table.label_name):
        return [*names, *labels], np.ones(len(table.X), bool)
    subject = "labels" if table.label_name else "files"
    raise InputError(
        f"an anomaly model trains on normal rows, but none of the {subject} "
        f"{format_names(labels)} is {format_names(unmatched)}. Name each normal one with --normal"
        + (", or drop a file's label column to use every row." if table.label_name else ".")
    )


def _label_test_rows(table: Table, names: Sequence[str]) -> NDArray | None:
    """Return whether each row of the test `table` is normal, or None if it does not say."""
    is_normal = find_normal_rows(table, names)
    return is_normal if table.label_name or is_normal.any() else None
