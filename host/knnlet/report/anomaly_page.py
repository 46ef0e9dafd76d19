"""Render an anomaly model's report: its summary, and the distributions of the scores."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from knnlet.model.anomaly_model import AnomalyModel
from knnlet.report.page import render_template
from knnlet.report.palette import get_color
from knnlet.report.plots import FOREGROUND, render_svg

_CURVE_POINT_COUNT = 300
_TABLE_RATES = 0.1, 0.05, 0.02, 0.01, 0.005, 0.001


def render_anomaly_page(
    title: str,
    model: AnomalyModel,
    scores: dict[str, NDArray],
    fields: list[tuple[str, object]],
    notes: list[str],
) -> str:
    """Return the HTML. The first of `scores`, by kind of sample, are the held-out normal ones."""
    held_out = next(iter(scores.values()))
    rates = [rate for rate in _TABLE_RATES if rate * len(held_out) >= 1]
    thresholds = {model.threshold, *(int(np.quantile(held_out, 1 - rate)) + 1 for rate in rates)}
    return render_template(
        "anomaly_page.html",
        tuple(scores),
        title=title,
        model=model,
        fields=fields,
        notes=notes,
        plot=render_svg(_plot_alarm_rates, scores, model.threshold),
        alarm_rates={
            threshold: [np.mean(values > threshold) for values in scores.values()]
            for threshold in sorted(thresholds)
        },
    )


def _plot_alarm_rates(axes: Axes, scores: dict[str, NDArray], threshold: int) -> None:
    all_scores = np.concatenate([*scores.values(), [threshold]])
    low, high = max(all_scores.min(), 1) / 1.1, max(all_scores.max(), 1) * 1.1
    thresholds = np.geomspace(low, high, _CURVE_POINT_COUNT)
    for index, values in enumerate(scores.values()):
        normal_counts = np.searchsorted(np.sort(values), thresholds, "right")
        axes.plot(thresholds, 100 - 100 * normal_counts / len(values), color=get_color(index))
    axes.axvline(threshold, color=FOREGROUND, linestyle="dashed", linewidth=1)
    axes.set(xscale="log", xlabel="Threshold", ylabel="Samples flagged, %")
    ticks = np.unique(np.geomspace(low, high, 6).round())
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.minorticks_off()
