"""The SAMPLES of a window model, which are readings, as windows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.model import Model
from knnlet.model.events import EventFilter
from knnlet.model.window import Window
from knnlet.tables.labels import NO_LABEL
from knnlet.tables.recordings import number_recordings
from knnlet.tables.samples import Samples
from knnlet.training.windows.stream import (
    MAX_RATE_RATIO,
    check_sample_rate,
    fill_forward,
    find_runs,
    measure_clock_rate,
)
lazy from knnlet.training.windows.gestures import locate_gestures

_MIN_RATE_READINGS = 128  # the timestamps of fewer may show only a link's buffering


def prepare_readings(window: Window, batches: Iterable[Samples]) -> Iterator[Samples]:
    """Yield `batches` of readings as training takes them.

    A recording also ends where its clock restarts or pauses, and a missing value repeats the last.
    Raise InputError for a recording whose sample rate is not that of `window`.
    """
    # Each batch starts with the previous one's last row, which it may continue.
    X, clock, keys = np.zeros((0, len(window.channel_names))), np.zeros(0), np.zeros(0, str)
    numbers = np.zeros(1, np.int64)
    for batch in batches:
        X, clock = np.vstack([X[-1:], batch.X]), np.r_[clock[-1:], batch.get_clock()]
        keys = np.concatenate([keys[-1:], batch.recordings])
        numbers = numbers[-1] + number_recordings([keys], clock, 1)
        for start, stop in find_runs(numbers):
            if stop - start >= _MIN_RATE_READINGS:
                rate = measure_clock_rate(clock[start:stop])
                check_sample_rate(rate, window.sample_rate, MAX_RATE_RATIO)
            for j in np.flatnonzero(np.isnan(X[start:stop]).any(axis=0)):
                if np.isnan(X[start:stop, j]).all():
                    raise InputError(
                        f"a recording has no value of {quote_text(window.channel_names[j])}. "
                        "Fill in that channel, or remove the recording."
                    )
                X[start:stop, j] = fill_forward(X[start:stop, j])
        first = len(X) - len(batch.X)
        yield replace(batch, X=X[first:], recordings=numbers[first:].astype(np.str_))


def slide_windows(window: Window, batches: Iterable[Samples]) -> Iterator[Samples]:
    """Yield the windows of each recording, as their readings arrive in `batches`.

    A window has a label only if its readings share one.
    """
    X, y, recording = np.zeros((0, len(window.channel_names))), np.zeros(0, str), None
    max_length = 0
    for batch in prepare_readings(window, batches):
        labels = np.full(len(batch.X), NO_LABEL) if batch.y is None else batch.y
        for start, stop in find_runs(batch.recordings) if len(batch.X) else ():
            if batch.recordings[start] != recording:
                X, y, recording = X[:0], y[:0], batch.recordings[start]
            X, y = np.vstack([X, batch.X[start:stop]]), np.concatenate([y, labels[start:stop]])
            max_length = max(max_length, len(X))
            if len(windows := window.slide(X)):
                window_labels = window.slide(y[:, None])[..., 0]
                is_uniform = (window_labels == window_labels[:, :1]).all(axis=1)
                y_true = np.where(is_uniform, window_labels[:, 0], NO_LABEL)
                yield Samples(windows, y_true, recordings=np.full(len(windows), recording))
                X, y = X[len(windows) * window.hop :], y[len(windows) * window.hop :]
    _require_length(window, max_length)


def select_events(
    model: Model, batches: Iterable[Samples], classify: Callable[[NDArray], NDArray]
) -> Iterator[Samples]:
    """Yield the windows of `slide_windows` that `push` reports, given each one's class index."""
    window, recording = model.window, None
    if window is None or window.idle_class is None:
        yield from batches
        return
    for batch in batches:
        if batch.recordings[0] != recording:
            events, recording = EventFilter(window, len(model.class_sizes)), batch.recordings[0]
        if len(indices := events.find_reported(classify(batch.X))):
            yield replace(batch, X=batch.X[indices], y=None, recordings=batch.recordings[indices])


def cut_examples(model: Model, samples: Samples, labels: list[str]) -> tuple[NDArray, list[str]]:
    """Return the windows to learn from the readings of `samples`, and their labels.

    For events, those are the three windows nearest to each gesture's center.
    """
    window, y = model.window, np.array(labels)
    assert window is not None
    (samples,) = prepare_readings(window, [samples])
    idle_label = None if window.idle_class is None else model.labels[window.idle_class]
    runs, windows, window_labels = find_runs(samples.recordings, y), [], []
    limits = find_runs(samples.recordings)
    for label in dict.fromkeys(labels):
        label_runs = runs[y[runs[:, 0]] == label]
        if idle_label in (None, label):
            _require_length(window, int(np.diff(label_runs).max()))
            examples = [window.slide(samples.X[start:stop]) for start, stop in label_runs]
        else:
            centers = locate_gestures(samples.X, label_runs, window.length).astype(np.int64)
            if not len(centers):
                raise InputError(
                    f"the recordings of {quote_text(label)} have no motion between pauses. "
                    "Record it with a pause after each repetition."
                )
            offsets = np.arange(window.length) - window.length // 2 + window.hop * np.c_[-1:2]
            recording_limits = limits[limits[:, 0].searchsorted(centers, "right") - 1]
            examples = [
                samples.X[(center + offsets).clip(start, stop - 1)]
                for center, (start, stop) in zip(centers, recording_limits, strict=True)
            ]
        windows += examples
        window_labels += [label] * sum(map(len, examples))
    return np.concatenate(windows), window_labels


def _require_length(window: Window, reading_count: int) -> None:
    if reading_count < window.length:
        raise InputError(
            f"the longest recording has {format_count(reading_count, 'reading')}, but this model "
            f"classifies windows of {window.length:,}. Pass a longer recording."
        )
