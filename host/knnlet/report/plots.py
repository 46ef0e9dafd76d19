"""Draw the plots as inline SVG. Text stays text, so that the browser supplies the fonts."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from rich.cells import cell_len

from knnlet.model import Model
from knnlet.report.palette import COLORS, get_color, get_marker
from knnlet.report.projections import Projection
from knnlet.report.report_data import ReportData
from knnlet.training.dataset import Dataset
from knnlet.training.splits import sample_capped

MAX_POINTS = 1500
FOREGROUND = "#222222"

_PADDING_INCHES = 0.06
_AXES_SIZE_INCHES = (3.7, 3.0)  # small, so that the text is legible at a phone's width
_LABEL_WIDTH_CELLS = 44  # a full-width character takes two
_MAX_LABEL_LINES = 3
_REGION_DISTANCE_COUNT = 4 * 10**8  # sets the grid resolution of the decision regions
_MIN_ACCURACY_SPAN = 0.04  # avoids magnifying noise, and keeps ticks at integer percentages
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "knnlet",  # makes the output deterministic
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#888888",
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def render_svg(draw_plot: Callable[..., None], *arguments: object) -> str:
    """Call `draw_plot(axes, *arguments)` on a new figure, and return its `<svg>` element."""
    buffer = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(_AXES_SIZE_INCHES)
        draw_plot(figure.add_axes((0, 0, 1, 1)), *arguments)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        FigureCanvasSVG(figure)  # measures the text once; a layout engine does so four times
        bounding_box = figure.get_tightbbox().padded(_PADDING_INCHES)
        figure.savefig(buffer, format="svg", metadata=metadata, bbox_inches=bounding_box)
    svg = buffer.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])  # ids would collide in a page


def plot_classes(
    axes: Axes, report: ReportData, projection: Projection, show_diagonal: bool
) -> None:
    """Plot the data set, with the decision regions if there are two features."""
    _draw_scatter(axes, report.dataset, projection)
    if report.model.n_features == 2:
        _draw_decision_regions(axes, report.model)
        if show_diagonal:
            axes.axline((0, 0), slope=1, color=FOREGROUND, linestyle="--", lw=1, label="y = x")
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1))


def plot_split(axes: Axes, report: ReportData, projection: Projection) -> None:
    """Plot training rows with hollow markers, and test rows with filled ones."""
    _draw_scatter(axes, report.train_set, projection, hollow=True)
    _draw_scatter(axes, report.test_set, projection)


def plot_explained_rows(axes: Axes, report: ReportData, projection: Projection) -> None:
    """Zoom to the error and low-margin cases, and annotate each with its row number."""
    _draw_scatter(axes, report.dataset, projection, alpha=0.25)
    cases = report.error_cases + report.low_margin_cases
    subset = report.scored_set.take(np.array([case.index for case in cases]))
    _draw_scatter(axes, subset, projection)
    points = projection.project_rows(subset)
    error_points = points[: len(report.error_cases)]
    axes.plot(*error_points.T, "o", markersize=11, fillstyle="none", color=FOREGROUND)
    full_spans = np.array([np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())])
    margin = np.maximum(0.25 * np.ptp(points, axis=0), 0.08 * full_spans)
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    axes.set(xlim=(left, right), ylim=(bottom, top))
    label_positions: list[np.ndarray] = []  # in units of `spans`
    spans = np.array([right - left, top - bottom])
    directions = np.exp(1j * np.pi * (0.25 + np.arange(8) * 0.75))
    offsets = np.column_stack([directions.real, directions.imag]) * 0.09
    for case, point in zip(cases, points, strict=True):
        # Use the offset that is farthest from the other labels and annotated points.
        candidates = point / spans + offsets
        occupied = np.vstack([points / spans, *label_positions])
        clearances = np.linalg.norm(candidates[:, None] - occupied, axis=2).min(axis=1)
        label_positions.append(candidates[clearances.argmax()])
        axes.annotate(
            str(case.row_number),
            point,
            label_positions[-1] * spans,
            ha="center",
            va="center",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0},
        )


def plot_k_curve(axes: Axes, report: ReportData) -> None:
    """Plot mean accuracy against k, with a band of one standard deviation."""
    curve, k = report.k_curve, report.k_curve.selected_k
    mean, deviation = curve.accuracy.mean(axis=0), curve.accuracy.std(axis=0)
    ks, balanced_mean = np.arange(1, len(mean) + 1), curve.balanced_accuracy.mean(axis=0)
    band = (mean - deviation).clip(min=0), (mean + deviation).clip(max=1)
    axes.fill_between(ks, *band, color=COLORS[0], alpha=0.18, linewidth=0)
    axes.plot(ks, mean, ".-", color=COLORS[0], label="accuracy")
    if np.abs(balanced_mean - mean).max() > 0.005:
        axes.plot(ks, balanced_mean, "--", color=COLORS[5], label="balanced accuracy")
    axes.axvline(k, color=FOREGROUND, linestyle=":", linewidth=1.2, label=f"k = {k}")
    axes.set_xlabel("k")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    _format_accuracy_axes(axes)


def plot_budget_sweep(axes: Axes, report: ReportData) -> None:
    """Plot accuracy against file size in bytes, on a logarithmic axis."""
    *prototype_points, full_point = report.budget_sweep
    if prototype_points:
        file_sizes = [point.file_bytes for point in prototype_points]
        accuracies = [point.accuracy for point in prototype_points]
        axes.plot(file_sizes, accuracies, "o-", color=COLORS[0], label="prototypes")
    axes.plot(full_point.file_bytes, full_point.accuracy, "s", color=COLORS[1], label="full table")
    budget = report.options.budget or 0
    axes.axvline(budget, color=FOREGROUND, linestyle=":", linewidth=1.2, label="budget")
    axes.set(xscale="log", xlabel="bytes in the model file")
    left, right = axes.get_xlim()
    axes.set_xlim(left / 1.5, right * 1.5)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right < 20 * left else (1,)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    _format_accuracy_axes(axes)


def _format_accuracy_axes(axes: Axes) -> None:
    low, high = axes.get_ylim()
    low = min(low, min(high, 1) - _MIN_ACCURACY_SPAN)
    axes.set(ylabel="accuracy on test rows", ylim=(max(low, -0.02), min(high, 1 + (1 - low) / 20)))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda accuracy, _: f"{accuracy:.0%}")
    axes.grid(axis="y", color="#e6e6e6")
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, columnspacing=1)


def _draw_scatter(
    axes: Axes, dataset: Dataset, projection: Projection, hollow: bool = False, alpha: float = 0.85
) -> None:
    subset = dataset.take(sample_capped(dataset.labels.class_indices, MAX_POINTS))
    points = projection.project_rows(subset)
    for class_index in np.unique(subset.labels.class_indices):
        axes.plot(
            *points[subset.labels.class_indices == class_index].T,
            get_marker(class_index),
            color=get_color(class_index),
            markersize=5 if len(points) < 400 else 3.2,
            markerfacecolor="none" if hollow else get_color(class_index),
            markeredgewidth=0.6 if hollow else 0,
            alpha=0.55 if hollow else alpha,
        )
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    x_label, y_label = map(_wrap_label, projection.axis_names)
    axes.set(xlabel=x_label, ylabel=y_label)


def _wrap_label(label: str) -> str:
    cell_count = cell_len(label)
    line_length = (
        _LABEL_WIDTH_CELLS * len(label) // cell_count if cell_count else _LABEL_WIDTH_CELLS
    )
    return textwrap.fill(label, line_length, max_lines=_MAX_LABEL_LINES, placeholder="…")


def _draw_decision_regions(axes: Axes, model: Model) -> None:
    """Color each grid cell by the integer model's prediction. "unknown" is transparent."""
    cell_count = _REGION_DISTANCE_COUNT / (model.n_rows * model.k / 5)
    grid_size = int(np.clip(np.sqrt(cell_count), 50, 220))
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    centers = (np.arange(grid_size) + 0.5) / grid_size
    grid_x, grid_y = np.meshgrid(left + centers * (right - left), bottom + centers * (top - bottom))
    y_pred = model.compute_predictions(np.column_stack([grid_x.ravel(), grid_y.ravel()])).label
    colors = [to_rgba(get_color(index), 0.16) for index in range(len(model.class_sizes))]
    image = np.array([*colors, (0, 0, 0, 0)])[y_pred.reshape(grid_size, grid_size)]
    extent = left, right, bottom, top
    axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
