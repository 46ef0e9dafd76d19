"""The steps of `export` and `report` for `--task regression`, and their summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlet.cli import model_summary
from knnlet.cli.output import print_message
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.regression_samples import read_labeled_samples
from knnlet.errors import InputError
from knnlet.messages import format_names
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.regression_table import read_regression_table
from knnlet.training.options import Options
from knnlet.training.outliers import describe_outliers
from knnlet.training.regression.builder import RegressionBuild, build_regression_model
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.evaluation import (
    RegressionEvaluation,
    evaluate_held_out_rows,
    evaluate_test_rows,
)
lazy from knnlet.report.regression_page import render_regression_page

_BLOCKS_NOTE = (
    "Consecutive rows are alike, so blocks of them were held out. That does not show the error on "
    "another day or device. If a column identifies the recordings, name it with --group."
)


@dataclass(frozen=True, eq=False)
class RegressionTraining:
    data: RegressionSet
    build: RegressionBuild
    evaluation: RegressionEvaluation | None
    notes: list[str]  # already printed

    @property
    def model(self) -> RegressionModel:
        return self.build.model

    def get_metrics(self) -> dict[str, Any]:
        """Return the keys that `export --json` adds. A metric maps each target to its value."""
        result, names = self.evaluation, self.data.target_names
        metrics: dict[str, Any] = {"mae": None, "rmse": None, "r2": None}
        for key in metrics if result else ():
            values = [None if np.isnan(value) else value for value in getattr(result, key).tolist()]
            metrics[key] = dict(zip(names, values, strict=True))
        return {"scaling": self.build.scaling, **metrics, "error_method": result and result.method}

    def get_summary_fields(self) -> list[tuple[str, object]]:
        build, result = self.build, self.evaluation
        fields: list[tuple[str, object]] = [
            ("Features", format_names(self.model.feature_names)),
            ("Targets", format_names(self.model.target_names)),
            ("Scaling", build.scaling),
            *([("Stored", f"{build.storage}, in place of the rows")] if build.storage else []),
            *([("Missing", f"replaced by {fill}")] if (fill := build.imputer.description) else []),
            *model_summary.build_summary_fields(self.model),
        ]
        if result is None:
            return [*fields, ("Error", "not estimated, as no row can be held out")]
        lines = result.format_metrics(self.data.target_names)
        return [*fields, *(("Error", line) for line in lines), ("Tested", result.method)]

    def render_page(self, title: str) -> str:
        if self.evaluation is None:
            raise InputError("no row can be held out to evaluate the model. Add rows.")
        return render_regression_page(self.data, self.build, self.evaluation, title, self.notes)


def train_regression_model(
    data: Sequence[str], test_data: Sequence[str], values: dict[str, Any], options: Options
) -> RegressionTraining:
    """Load `data` with a command's option `values`, build and evaluate a model, and print notes."""
    if "-" in data and "-" in test_data:
        raise InputError("standard input cannot be both DATA and --test. Use a file for one.")
    reader_options = {name: values[name] for name in ("encoding", "decimal")}
    selectors = {name: values[name] for name in ("label", "features", "drop", "group")}
    table = read_regression_table(data, **selectors, **reader_options)
    rows = RegressionSet.from_arrays(
        table.X, table.y, table.feature_names, table.target_names, table.row_numbers, table.groups
    )
    notes = table.notes
    if table.groups is None and rows.inputs.groups is not None and not test_data:
        notes.append(_BLOCKS_NOTE)
    with show_progress_bar("Training") as progress:
        progress(0, 1)
        build = build_regression_model(rows, options)
        if not test_data:
            evaluation = evaluate_held_out_rows(rows, options, values.get("test_size"), progress)
    if build.scaling != "none" and not build.is_curve:
        notes += describe_outliers(rows.inputs)
    if options.tune and build.storage:
        notes.append("--tune does not change this model: prototypes and curves are always tuned.")
    for note in notes:
        print_message(note)
    if test_data:
        X, y = read_labeled_samples(build.model, test_data, reader_options, skips_unlabeled=True)
        evaluation = evaluate_test_rows(build.model, X, y)
    return RegressionTraining(rows, build, evaluation, notes)
