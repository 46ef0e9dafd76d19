"""Draw a window report's signals and timelines."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size

from knnlet.model.window import Window
from knnlet.report.palette import COLORS, get_color, get_marker
from knnlet.report.plots import FOREGROUND
from knnlet.report.window_data import Excerpt
from knnlet.training.windows.builder import WindowEvaluation
from knnlet.training.windows.stream import find_runs

_EXAMPLE_WIDTH_INCHES, _TIMELINE_WIDTH_INCHES = 3.2, 9.5
_SIGNALS_HEIGHT_INCHES = 1.5
_MIN_LANE_INCHES = 0.22
_SIGNAL_FILL = 0.9  # of a lane's height
_EXAMPLE_NAME_CELLS, _TIMELINE_NAME_CELLS = 12, 22
_MAX_LINE_POINTS = 2000  # a longer signal is drawn as the extremes of each interval
_GRID_COLOR = "#e6e6e6"


def plot_examples(
    axes: Axes, examples: NDArray, limits: NDArray, window: Window, class_index: int
) -> None:
    """Plot `examples`, (examples, length, channels), within `limits`, (2, channels)."""
    height = max(_SIGNALS_HEIGHT_INCHES, _MIN_LANE_INCHES * len(window.channel_names))
    _set_size(axes, _EXAMPLE_WIDTH_INCHES, height)
    times, color = np.arange(window.length) / (window.sample_rate or 1), get_color(class_index)
    for index, readings in enumerate(examples):
        width, alpha = (0.6, 0.3) if index else (1.1, 1)
        axes.plot(times, _scale_to_lanes(readings, limits), color=color, lw=width, alpha=alpha)
    _format_lanes(axes, window.channel_names, _EXAMPLE_NAME_CELLS)
    _format_time_axis(axes, window, window.length)


def plot_timeline(
    axes: Axes, result: WindowEvaluation, excerpts: list[Excerpt], labels: list[str]
) -> None:
    """Plot `excerpts` end to end: a lane per channel, then a lane per class of `labels`."""
    windows, window = result.windows, result.windows.window
    rows = np.concatenate([np.arange(excerpt.start, excerpt.stop) for excerpt in excerpts])
    period, channel_count = 1 / (window.sample_rate or 1), len(window.channel_names)
    row_times = np.full(len(windows.table.X), np.nan)
    row_times[rows] = np.arange(len(rows)) * period
    outcome_times = row_times[windows.centers[result.outcome_windows]]
    is_shown = ~np.isnan(outcome_times)
    times = outcome_times[is_shown]
    y_true, y_pred = result.evaluation.y_true[is_shown], result.evaluation.y_pred[is_shown]
    if window.idle_class is None:
        runs = find_runs(windows.table.y[rows])
        band_classes = np.array([labels.index(name) for name in windows.table.y[rows[runs[:, 0]]]])
        bands = runs * period
    else:
        is_gesture = y_true != window.idle_class
        band_classes = y_true[is_gesture]
        bands = times[is_gesture, None] + np.array([-0.5, 0.5]) * window.length * period

    classes = np.union1d(band_classes, y_pred)
    lane_inches = max(_MIN_LANE_INCHES, _SIGNALS_HEIGHT_INCHES / channel_count)
    class_inches = _MIN_LANE_INCHES * len(classes)
    signal_inches = lane_inches * channel_count
    _set_size(axes, _TIMELINE_WIDTH_INCHES, class_inches)
    signal_axes = axes.inset_axes((0, 1 + 0.15 / class_inches, 1, signal_inches / class_inches))
    _draw_signals(signal_axes, windows.table.X[rows], period)
    _format_lanes(signal_axes, window.channel_names, _TIMELINE_NAME_CELLS)
    signal_axes.set(xlim=(0, len(rows) * period), xticks=[])

    for lane, class_index in enumerate(classes):
        starts, stops = bands[band_classes == class_index].T
        color = get_color(class_index)
        spans = list(zip(starts, stops - starts, strict=True))
        axes.broken_barh(spans, (-lane - 0.42, 0.84), color=color, alpha=0.25, linewidth=0)
        hits = times[(y_pred == class_index) & (y_true == y_pred)]
        axes.plot(hits, np.full(len(hits), -lane), get_marker(class_index), color=color, ms=3.5)
    is_error = y_true != y_pred
    error_lanes = classes.searchsorted(y_pred[is_error])
    axes.plot(times[is_error], -error_lanes, "x", color=COLORS[5], ms=5)
    for excerpt in excerpts[1:]:
        for target in axes, signal_axes:
            target.axvline(row_times[excerpt.start], color=FOREGROUND, linestyle=":", linewidth=0.8)
    names = ["missed" if index == window.idle_class else labels[index] for index in classes]
    _format_lanes(axes, names, _TIMELINE_NAME_CELLS)
    _format_time_axis(axes, window, len(rows))


def _draw_signals(axes: Axes, readings: NDArray, period: float) -> None:
    values = _scale_to_lanes(readings, np.quantile(readings, [0.001, 0.999], axis=0))
    indices = np.arange(len(values))
    if len(values) > _MAX_LINE_POINTS:
        starts = np.linspace(0, len(values), _MAX_LINE_POINTS // 2, endpoint=False).astype(int)
        extremes = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]
        indices, values = starts.repeat(2), np.stack(extremes, axis=1).reshape(-1, values.shape[1])
    axes.plot(indices * period, values, color="#44525e", linewidth=0.6)


def _scale_to_lanes(readings: NDArray, limits: NDArray) -> NDArray:
    """Map `limits`, (2, channels), to each channel's lane, which is centered on minus its index."""
    spans = np.ptp(limits, axis=0)
    fractions = ((readings - limits.mean(axis=0)) / np.where(spans, spans, 1)).clip(-0.5, 0.5)
    return _SIGNAL_FILL * fractions - np.arange(readings.shape[1])


def _format_lanes(axes: Axes, names: list[str] | tuple[str, ...], max_cells: int) -> None:
    positions = -np.arange(len(names))
    axes.set_yticks(positions, [_shorten_name(name, max_cells) for name in names])
    axes.set_yticks(positions[1:] + 0.5, minor=True)
    axes.set_ylim(0.5 - len(names), 0.5)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(axis="y", which="minor", color=_GRID_COLOR)


def _shorten_name(name: str, max_cells: int) -> str:
    """Omit the middle of a long `name`, as names often differ only in a suffix."""
    if cell_len(name) <= max_cells:
        return name
    head, tail = (set_cell_size(text, max_cells // 2).rstrip() for text in (name, name[::-1]))
    return f"{head}…{tail[::-1]}"


def _format_time_axis(axes: Axes, window: Window, reading_count: int) -> None:
    axes.set_xlim(0, reading_count / (window.sample_rate or 1))
    axes.set_xlabel("seconds" if window.sample_rate else "readings")


def _set_size(axes: Axes, width_inches: float, height_inches: float) -> None:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_size_inches(width_inches, height_inches)
