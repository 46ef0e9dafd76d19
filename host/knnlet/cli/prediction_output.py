"""The output formats of `predict`: labels, vote shares and explanations, as text or JSON."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from knnlet.cli import output
from knnlet.model import Model, Predictions
from knnlet.model.explanation import Explanation
from knnlet.tables.text import escape_formula
from knnlet_device.file_format import SHARE_TOTAL


def print_labels(
    labels: Sequence[str], label_indices: np.ndarray, saturated: np.ndarray, as_json: bool
) -> None:
    """Print one label per sample. `label_indices` and `saturated` have shape (sample_count,)."""
    lines = [labels[index] for index in label_indices.tolist()]
    if as_json:
        pairs = zip(lines, saturated.tolist(), strict=True)
        lines = [json.dumps({"label": label, "saturated": bool(flag)}) for label, flag in pairs]
    output.print_result("\n".join(lines))


def print_shares(model: Model, predictions: Predictions, as_json: bool, with_header: bool) -> None:
    """Print each sample's label and the vote share of every class, as CSV or JSON lines."""
    shares = predictions.shares / SHARE_TOTAL
    class_labels = model.labels[: shares.shape[1]]
    rows = zip(
        predictions.label.tolist(), predictions.saturated.tolist(), shares.tolist(), strict=True
    )
    if as_json:
        for index, saturated, row in rows:
            shares_by_class = dict(zip(class_labels, row, strict=True))
            output.print_json(
                {
                    "label": model.labels[index],
                    "saturated": bool(saturated),
                    "shares": shares_by_class,
                }
            )
        return
    csv_buffer = io.StringIO()
    writer = csv.writer(csv_buffer, lineterminator="\n")
    escaped_labels = [escape_formula(label) for label in model.labels]
    if with_header:
        writer.writerow(["label", *escaped_labels[: len(class_labels)]])
    for index, _, row in rows:
        writer.writerow([escaped_labels[index], *(f"{share:.4f}" for share in row)])
    output.print_result(csv_buffer.getvalue().removesuffix("\n"))


def print_explanations(
    explanations: Iterable[Explanation], first_number: int, as_json: bool
) -> None:
    """Print each sample's neighbors and votes. Text output numbers samples from `first_number`."""
    for sample_number, explanation in enumerate(explanations, first_number):
        if as_json:
            output.print_json(_convert_to_json_object(explanation))
        else:
            output.print_result("\n".join(_format_explanation(explanation, sample_number)))


def _convert_to_json_object(explanation: Explanation) -> dict[str, object]:
    keys = ("row", "label", "distance", "vote")
    neighbors = [dict(zip(keys, neighbor, strict=True)) for neighbor in explanation.neighbors]
    return {
        "label": explanation.label,
        "saturated": explanation.saturated,
        "neighbours": neighbors,  # a public key, so it keeps its spelling
        "shares": explanation.shares,
        "tie": explanation.tie,
        "rejection": explanation.rejection,
    }


def _format_explanation(explanation: Explanation, sample_number: int) -> Iterator[str]:
    suffix = " (saturated)" if explanation.saturated else ""
    yield f"Sample {sample_number}: {explanation.label}{suffix}"
    yield f"  {'Row':>7}  {'Distance':>10}  {'Vote':>6}  Class"
    for row, label, distance, vote in explanation.neighbors:
        yield f"  {row:>7}  {distance:>10.{explanation.decimals}f}  {vote:>6.1%}  {label}"
    shares = (f"{label} {share:.1%}" for label, share in explanation.shares.items() if share)
    yield f"  Vote: {', '.join(shares)}"
    yield from (f"  {note}" for note in (explanation.rejection, explanation.tie) if note)
