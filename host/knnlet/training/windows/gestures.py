"""Locate one-off gestures in labeled streams."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from knnlet.errors import InputError
from knnlet.messages import format_names, quote_text

DEFAULT_IDLE_LABEL = "idle"

_IDLE_LABELS = ("idle", "rest", "none", "null", "nothing", "background", "noise", "other", "still")
_MIN_SEPARATOR_SHARE = 0.45  # of the runs, for a class between the gestures
# In window lengths
MAX_GESTURE_LENGTH = 2
_TREND_LENGTH = 1 / 2  # slower changes, such as of posture, are no motion
_ACTIVITY_LENGTH = 1 / 6
_MIN_PAUSE_LENGTH = 1 / 4
_MIN_ACTIVITY_RATIO = 2.5  # of motion to rest; below it, a recording has no pauses
_MOTION_THRESHOLD = 0.15  # of the way from rest to the strongest motion
_MIN_BURST_SHARE = 0.2  # of a typical burst's total activity


def find_idle_label(labels: tuple[str, ...], run_classes: NDArray, requested: str | None) -> str:
    """Return the label that is no event: `requested`, a usual name, or the one between the others.

    `run_classes` has the class index of each run of readings. If there is no such label, return
    DEFAULT_IDLE_LABEL, a new class for the pauses between gestures.
    """
    if requested is not None:
        if requested not in labels:
            raise InputError(
                f"the idle label {quote_text(requested)} is not a class. "
                f"Use one of {format_names(labels)}."
            )
        return requested
    folded_labels = {label.casefold(): label for label in labels}
    if name := next((name for name in _IDLE_LABELS if name in folded_labels), None):
        return folded_labels[name]
    run_counts = np.bincount(run_classes)
    is_separator = run_counts.max() >= _MIN_SEPARATOR_SHARE * len(run_classes) > len(labels) > 2
    return labels[run_counts.argmax()] if is_separator else DEFAULT_IDLE_LABEL


def locate_gestures(readings: NDArray, runs: NDArray, window_length: int) -> NDArray:
    """Return the center of each gesture in `runs`, all of one class, as a position in `readings`.

    `runs` holds starts and stops. Short runs are one gesture each. Longer runs hold repetitions,
    with pauses between them.
    """
    if np.median(np.diff(runs)) <= MAX_GESTURE_LENGTH * window_length:
        return runs.sum(axis=1) // 2
    # The standard deviation amplifies the noise of a channel that a gesture does not move, which
    # can hide slow motion on the others. That of the steps does so less.
    for scale in readings.std(axis=0), np.diff(readings, axis=0).std(axis=0):
        scaled = readings / np.where(scale, scale, 1)
        centers = [
            start + _locate_bursts(scaled[start:stop], window_length) for start, stop in runs
        ]
        if all(map(len, centers)):
            break
    return np.concatenate(centers)


def _locate_bursts(readings: NDArray, window_length: int) -> NDArray:
    """Return the centroid of each burst of motion in `readings`, (readings, channels)."""
    trend_size, size = (round(n * window_length) for n in (_TREND_LENGTH, _ACTIVITY_LENGTH))
    deviations = readings - ndimage.uniform_filter1d(readings, trend_size, axis=0, mode="nearest")
    powers = ndimage.uniform_filter1d(np.square(deviations).sum(axis=1), size, mode="nearest")
    activity = np.sqrt(powers.clip(min=0))
    rest_level, motion_level = np.quantile(activity, [0.1, 0.97])
    if motion_level <= _MIN_ACTIVITY_RATIO * rest_level:
        return np.zeros(0)
    is_active = activity > rest_level + _MOTION_THRESHOLD * (motion_level - rest_level)
    pause_length = round(_MIN_PAUSE_LENGTH * window_length)
    bursts, burst_count = ndimage.label(ndimage.maximum_filter1d(is_active, pause_length))
    weights, indices = is_active * (activity - rest_level), np.arange(1, burst_count + 1)
    totals = ndimage.sum_labels(weights, bursts, indices)
    centers = np.ravel(ndimage.center_of_mass(weights, bursts, indices))
    return centers[totals >= _MIN_BURST_SHARE * np.quantile(totals, 0.75)]
