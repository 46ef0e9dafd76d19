"""Generated rest around recordings that were trimmed to one gesture."""

from dataclasses import replace

import numpy as np

from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.labels import Labels
from knnlet.training.windows.gestures import MAX_GESTURE_LENGTH
from knnlet.training.windows.stream import find_runs

_MEDIAN_SECOND_DIFFERENCE = 0.6745 * 6**0.5  # in magnitude, of unit Gaussian noise
_NOISE_RATIO_RANGE = 0.1, 1.5  # to the estimate, which fast motion inflates


def pad_trimmed_gestures(
    table: Table, labels: Labels, window: Window, seed: int
) -> tuple[Table, Labels]:
    """Add a window of idle readings to each end of every recording that is a single gesture.

    A board also sees rest, and each gesture as it enters and leaves the window. Without such
    examples, those windows would be false events. Rest is the end's reading plus sensor noise.
    """
    assert window.idle_class is not None
    starts, stops = find_runs(table.recordings).T
    is_gesture = np.logical_and.reduceat(labels.class_indices != window.idle_class, starts)
    is_trimmed = is_gesture & (stops - starts <= MAX_GESTURE_LENGTH * window.length)
    if not is_trimmed.any() or len(table.X) < 3:
        return table, labels
    margins = window.length * is_trimmed
    positions = [
        np.arange(*limits) for limits in zip(starts - margins, stops + margins, strict=True)
    ]
    recordings = np.repeat(np.arange(len(starts)), list(map(len, positions)))
    rows = np.concatenate(positions).clip(starts[recordings], stops[recordings] - 1)
    is_rest = rows != np.concatenate(positions)

    rng = np.random.default_rng(seed)
    noise = np.median(np.abs(np.diff(table.X, 2, axis=0)), axis=0) / _MEDIAN_SECOND_DIFFERENCE
    ratios = np.exp(rng.uniform(*np.log(_NOISE_RATIO_RANGE), len(starts)))
    X = table.X[rows]
    X[is_rest] += rng.normal(size=X[is_rest].shape) * noise * ratios[recordings[is_rest], None]
    padded_table = replace(
        table,
        X=X,
        y=np.where(is_rest, labels.names[window.idle_class], table.y[rows]),
        row_numbers=table.row_numbers[rows],
        groups=None if table.groups is None else table.groups[rows],
        recordings=recordings,
        clock=None,
    )
    class_indices = np.where(is_rest, window.idle_class, labels.class_indices[rows])
    return padded_table, replace(labels, class_indices=class_indices)
