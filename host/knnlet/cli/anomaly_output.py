"""The labels that commands read for an anomaly model, and what they print for it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet.cli import output
from knnlet.errors import InputError
from knnlet.messages import format_names
from knnlet.model.anomaly_explanation import AnomalyExplanation, explain_anomalies
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.tables.labels import NO_LABEL
from knnlet.tables.samples import Samples
from knnlet_device.anomaly_format import ANOMALY_LABEL, NORMAL_LABEL


def convert_labels(model: AnomalyModel, samples: Samples) -> Samples:
    """Return `samples` with "normal" for the training table's normal labels, and "anomaly" for
    others. If that table had no label column, other labels stay, as their meaning is unknown.
    """
    if samples.y is None:
        return samples
    names = [name.lower() for name in (NORMAL_LABEL, *model.normal_labels)]
    y = np.where((samples.y != NO_LABEL) & bool(model.label_name), ANOMALY_LABEL, samples.y)
    return replace(
        samples, y=np.where(np.isin(np.strings.lower(samples.y), names), NORMAL_LABEL, y)
    )


def resolve_normal_labels(model: AnomalyModel, samples: Samples, label: str | None) -> list[str]:
    """Return the labels that `teach` sends. Raise InputError if a sample may not be normal."""
    if label is None and samples.y is not None:
        is_other = ~np.isin(convert_labels(model, samples).y, [NORMAL_LABEL, NO_LABEL])
        if is_other.any():
            raise InputError(
                "an anomaly model learns only normal samples, but some are labeled "
                f"{format_names(np.unique(samples.y[is_other]).tolist())}. Remove them, or add "
                "--as normal if they are normal too."
            )
    return [label or NORMAL_LABEL] * len(samples.X)


def describe_threshold(model: AnomalyModel) -> str:
    if model.has_fixed_threshold:
        return f"{model.threshold}, fixed"
    rate = model.false_alarm_rate
    return f"{model.threshold}" + (f", for {100 * rate:g}% false alarms" if rate else "")


def print_scores(model: AnomalyModel, labels: NDArray, saturated: NDArray, scores: NDArray) -> None:
    """Print a JSON line per sample, from its label index, its flag and its score."""
    samples = zip(labels.tolist(), saturated.tolist(), scores.tolist(), strict=True)
    output.print_result(
        "\n".join(
            json.dumps({"label": model.labels[index], "saturated": bool(flag), "score": score})
            for index, flag, score in samples
        )
    )


def print_explanations(model: AnomalyModel, X: NDArray, first_number: int, as_json: bool) -> None:
    """Print the features that differ most. Text output numbers samples from `first_number`."""
    for number, explanation in enumerate(explain_anomalies(model, X), first_number):
        if as_json:
            features: Any = [feature._asdict() for feature in explanation.features]
            output.print_json(explanation._asdict() | {"features": features})
        else:
            output.print_result("\n".join(_format_explanation(explanation, number)))


def _format_explanation(explanation: AnomalyExplanation, number: int) -> Iterator[str]:
    label, saturated, score, threshold, rows, features = explanation
    yield f"Sample {number}: {label}{' (saturated)' * saturated}"
    yield f"  Score {score}, threshold {threshold}; nearest rows {', '.join(map(str, rows))}"
    if features:
        yield f"  {'Share':>6}  {'Value':>12}  {'Expected':>12}  Feature"
    for name, value, expected, share in features:
        text = "missing" if value is None else f"{value:.7g}"
        digits = np.format_float_positional(expected, 7, fractional=False, trim="-")
        yield f"  {share:>6.0%}  {text:>12}  {digits:>12}  {name}"
