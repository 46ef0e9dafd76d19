"""What `predict`, `teach` and `--test` read and print for a regression model."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet.cli import output
from knnlet.cli.sample_arguments import print_sample_notes
from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.model.regression_model import RegressionModel
from knnlet.tables.samples import Samples, stream_samples


def stream_regression_samples(
    model: RegressionModel,
    sources: Sequence[str],
    reader_options: dict[str, Any],
    is_live: bool = True,
) -> Iterator[Samples]:
    """Yield blocks of samples, with any targets that they have, and print the notes."""
    batches = stream_samples(
        sources,
        model.feature_names,
        allow_missing=model.fill_values is not None,
        target_names=model.target_names,
        is_live=is_live,
        **reader_options,
    )
    return map(print_sample_notes, batches)


def read_labeled_samples(
    model: RegressionModel,
    sources: Sequence[str],
    reader_options: dict[str, Any],
    default: str | None = None,
    skips_unlabeled: bool = False,
) -> tuple[NDArray, NDArray]:
    """Return X, (rows, features), and y, (rows, targets). `default` is the text of --as."""
    batches = list(stream_regression_samples(model, sources, reader_options, is_live=False))
    X = np.vstack([batch.X for batch in batches])
    missing = np.full(len(model.target_names), np.nan)
    y = np.vstack(
        [np.tile(missing, (len(b.X), 1)) if b.targets is None else b.targets for b in batches]
    )
    if default is not None:
        if not (is_blank := np.isnan(y).all(axis=1)).any():
            raise InputError("every sample has its targets, and --as gives others. Omit --as.")
        y[is_blank] = np.array(model.format_label(default).split(","), float)
    is_labeled = ~np.isnan(y).any(axis=1)
    if not (is_labeled.any() if skips_unlabeled else is_labeled.all()):
        remedy = "" if skips_unlabeled else ", or give the values with --as"
        raise InputError(
            f"sample {is_labeled.argmin() + 1} lacks a target. Add a column for each of "
            f"{format_names(model.target_names)}{remedy}."
        )
    if not is_labeled.all():
        count = format_count(int((~is_labeled).sum()), "test row")
        output.print_message(f"Left out {count} with a missing target.")
    return X[is_labeled], y[is_labeled]


class RegressionPrinter:
    """Prints predictions, and accumulates their errors on the samples that have targets."""

    def __init__(self, model: RegressionModel, as_json: bool) -> None:
        self._model, self._as_json = model, as_json
        self._labeled_count = 0
        self._error_sums = np.zeros((2, len(model.target_names)))  # absolute, then squared

    def print_batch(
        self, samples: Samples, outputs: NDArray, saturated: NDArray, first_number: int | None
    ) -> None:
        """Print the raw `outputs`; with their neighbors if the samples have a `first_number`."""
        model = self._model
        lines = model.format_outputs(outputs)
        values = model.task.decode_outputs(outputs).reshape(len(lines), -1)
        if samples.targets is not None:
            errors = (values - samples.targets)[~np.isnan(samples.targets).any(axis=1)]
            self._labeled_count += len(errors)
            self._error_sums += np.abs(errors).sum(axis=0), np.square(errors).sum(axis=0)
        details = [{}] * len(lines) if first_number is None else self._explain_samples(samples.X)
        rows = zip(lines, values.tolist(), saturated.tolist(), details, strict=True)
        if self._as_json:
            lines = [
                json.dumps({"values": self._name_values(row), "saturated": flag, **detail})
                for _, row, flag, detail in rows
            ]
        elif first_number is not None:
            lines = [
                f"Sample {number}: {line}{' (saturated)' * flag}\n"
                + self._format_neighbors(detail["neighbours"])
                for number, (line, _, flag, detail) in enumerate(rows, first_number)
            ]
        output.print_result("\n".join(lines))

    def print_errors(self) -> None:
        """Print each target's error to stderr, if any sample had targets."""
        if not self._labeled_count:
            return
        total = format_count(self._labeled_count, "labeled sample")
        means = self._error_sums / self._labeled_count
        for name, mae, mse in zip(self._model.target_names, *means, strict=True):
            output.print_message(f"{name}: MAE {mae:.4g}, RMSE {np.sqrt(mse):.4g} ({total})")

    def _name_values(self, values: Iterable[float]) -> dict[str, float]:
        return dict(zip(self._model.target_names, values, strict=True))

    def _explain_samples(self, X: NDArray) -> list[dict[str, Any]]:
        distances, row_numbers, shares, estimates = self._model.explain_samples(X)
        return [
            {
                "neighbours": [  # as a classifier spells this key
                    {
                        "row": row,
                        "distance": distance,
                        "weight": share,
                        "values": self._name_values(values),
                    }
                    for distance, row, share, values in zip(*sample, strict=True)
                ]
            }
            for sample in zip(
                *(array.tolist() for array in (distances, row_numbers, shares, estimates)),
                strict=True,
            )
        ]

    def _format_neighbors(self, neighbors: list[dict[str, Any]]) -> str:
        heading = "Estimate, with the trend" if self._model.task.trend else "Estimate"
        lines = [f"  {'Row':>7}  {'Distance':>10}  {'Weight':>6}  {heading}"]
        for item in neighbors:
            values = ",".join(f"{value:.10g}" for value in item["values"].values())
            lines.append(
                f"  {item['row']:>7}  {item['distance']:>10.4g}  {item['weight']:>6.1%}  {values}"
            )
        return "\n".join(lines)
