"""Score rows or recordings that an anomaly model was not trained on."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import mannwhitneyu

from knnlet.errors import InputError
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.tables import Table
from knnlet.training.windows.stream import (
    check_sample_rate,
    find_runs,
    hold_last_readings,
    measure_sample_rate,
)


@dataclass(frozen=True, eq=False)
class AnomalyEvaluation:
    scores: dict[str, NDArray]  # of the "normal", "anomalous" and "unlabeled" samples, if any
    threshold: int

    def get_alarm_rate(self, kind: str) -> float | None:
        return float(np.mean(self.scores[kind] > self.threshold)) if kind in self.scores else None

    def compute_auc(self, held_out_scores: NDArray) -> float | None:
        """Return the ROC AUC, against `held_out_scores` if no test sample is normal."""
        if "anomalous" not in self.scores:
            return None
        anomalous, normal = self.scores["anomalous"], self.scores.get("normal", held_out_scores)
        return float(mannwhitneyu(anomalous, normal).statistic / len(anomalous) / len(normal))


def evaluate_tables(
    model: AnomalyModel, tests: list[tuple[Table, NDArray | None]]
) -> AnomalyEvaluation:
    """Score `tests`: tables, each with whether its rows are normal, or None if that is unknown."""
    parts = defaultdict(list)
    for table, is_normal in tests:
        kinds = np.full(len(table.X), "unlabeled")
        if is_normal is not None:
            kinds = np.where(is_normal, "normal", "anomalous")
        if window := model.window:
            check_sample_rate(window.sample_rate and measure_sample_rate(table), window.sample_rate)
            readings = hold_last_readings(table)
            for start, stop in find_runs(table.recordings, kinds):
                if len(windows := window.slide(readings[start:stop])):
                    parts[str(kinds[start])].append(model.compute_scores(windows))
        else:
            scores = model.compute_scores(table.X)
            for kind in np.unique(kinds).tolist():
                parts[kind].append(scores[kinds == kind])
    if tests and not parts:
        raise InputError("every test recording is shorter than a window. Use a shorter window.")
    return AnomalyEvaluation(
        {kind: np.concatenate(scores) for kind, scores in parts.items()}, model.threshold
    )
