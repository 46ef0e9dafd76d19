"""Build an anomaly model of the windows of normal recordings."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.messages import check_printable
from knnlet.model.units import to_raw
from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.anomaly.builder import AnomalyBuild, build_anomaly_model, make_normal_labels
from knnlet.training.options import Options
from knnlet.training.windows.design import design_window
from knnlet.training.windows.stream import hold_last_readings, measure_sample_rate
from knnlet.training.windows.window_set import cut_windows
from knnlet_device.window_format import SEGMENT_COUNT

_MIN_LEVEL_SCALE = 8.0  # a quarter of an octave
_MIN_MEAN_SCALE = 0.5  # in standard deviations of a channel's readings


def build_window_anomaly_model(
    table: Table, options: Options, has_explicit_groups: bool = False
) -> AnomalyBuild:
    """Build a model of the windows of `table`, whose readings are all normal."""
    check_printable(table.feature_names, "column name")
    table = replace(table, X=hold_last_readings(table))
    window = design_window(table.X, table.feature_names, options, measure_sample_rate(table))
    windows = cut_windows(table, make_normal_labels(len(table.X)), _select_features(window))
    min_scales = _compute_min_scales(table, windows.window)
    dataset = replace(windows.dataset, label_name=table.label_name or None)
    build = build_anomaly_model(dataset, options, has_explicit_groups, windows.window, min_scales)
    return replace(build, notes=windows.notes + build.notes)


def _compute_min_scales(table: Table, window: Window) -> NDArray:
    """Return the smallest scale of each feature, so that a steady one does not amplify drift."""
    layout, channel_count = window.layout, len(window.channel_names)
    scales = np.full(layout.candidate_count, _MIN_LEVEL_SCALE)
    signals = to_raw(table.X, window.decimals).clip(*window.raw_range) >> window.shifts
    sum_indices = np.arange(channel_count) * (1 + SEGMENT_COUNT)
    scales[sum_indices] = _MIN_MEAN_SCALE * window.length * signals.std(axis=0)
    return scales[window.selection]


def _select_features(window: Window) -> Window:
    """Select every feature but the segments, which depend on the phase, and the padding signal.

    With no example of a fault, none of the others can be ruled out.
    """
    layout, indices = window.layout, window.selection
    is_segment = (indices < layout.signal_count * (1 + SEGMENT_COUNT)) & (
        indices % (1 + SEGMENT_COUNT) > 0
    )
    is_padding = np.char.startswith(window.feature_names, "zero ") & (
        not any(name.startswith("zero") for name in window.channel_names)
    )
    return replace(window, selection=indices[~is_segment & ~is_padding])
