"""The windows of a model that reports events: on a gesture's center its class, elsewhere idle."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.events import EventFilter
from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.dataset import Dataset
from knnlet.training.labels import Labels
from knnlet.training.windows.gesture_sampler import GestureSampler, find_nearest
from knnlet.training.windows.padding import pad_trimmed_gestures
from knnlet.training.windows.stream import find_runs
from knnlet.training.windows.window_set import WindowSet, describe_clamped_readings

_MAX_MATCH_OFFSET = 3 / 4  # from an event's window to its gesture, in window lengths
_SPEED_DEVIATION = 0.2  # of the logarithm of an example's playback speed


@dataclass(frozen=True, eq=False, kw_only=True)
class EventSet(WindowSet):
    """`dataset` holds the windows that a board would see, and `examples` those to train on."""

    gesture_centers: NDArray  # (gestures,) rows of `table`, ascending
    gesture_classes: NDArray  # (gestures,)
    examples: Dataset
    example_windows: NDArray  # (examples,) the index of the nearest window
    is_blocked: bool

    @property
    def has_few_groups(self) -> bool:
        return self.is_blocked

    def get_training_set(self, window_indices: NDArray) -> Dataset:
        return self.examples.take(np.flatnonzero(np.isin(self.example_windows, window_indices)))

    def match_predictions(self, y_pred: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Pair each gesture with an event near it. A miss or a false alarm is paired with idle."""
        idle_class, recordings = self.window.idle_class, self.table.recordings
        class_count = len(self.dataset.labels.names)
        outputs = np.where(y_pred < 0, idle_class or 0, y_pred)
        events = np.concatenate(
            [
                start + EventFilter(self.window, class_count).find_reported(outputs[start:stop])
                for start, stop in find_runs(recordings[self.centers])
            ]
        )
        is_unmatched, outcomes = np.ones(len(events), bool), []
        owners = find_nearest(self.gesture_centers, self.centers[events])
        for gesture, center in enumerate(self.gesture_centers):
            index, class_index = find_nearest(self.centers, center), self.gesture_classes[gesture]
            if y_pred[index] < 0:
                continue
            offsets = np.abs(self.centers[events] - center) / self.window.length
            is_near = is_unmatched & (offsets <= _MAX_MATCH_OFFSET)
            is_near &= recordings[self.centers[events]] == recordings[center]
            is_right = is_near & (outputs[events] == class_index)
            # A wrong event is this gesture's only if no other gesture is nearer to it.
            is_own = owners == gesture
            matches = np.flatnonzero(is_right if is_right.any() else is_near & is_own)[:1]
            is_unmatched[matches] = False
            predicted = outputs[events[matches[0]]] if len(matches) else idle_class
            outcomes.append((index, class_index, predicted))
        outcomes += [(index, idle_class, outputs[index]) for index in events[is_unmatched]]
        indices, y_true, y_pred = np.array(outcomes, np.int64).reshape(-1, 3).T
        return indices, y_true, y_pred


def cut_event_windows(table: Table, labels: Labels, window: Window, seed: int) -> EventSet:
    """Locate the gestures of `table`, and cut windows at, around and between them."""
    assert window.idle_class is not None
    notes = describe_clamped_readings(table, window)
    reading_count = len(table.X)
    table, labels = pad_trimmed_gestures(table, labels, window, seed)
    if added_count := len(table.X) - reading_count:
        notes.append(
            f"Added {added_count:,} generated readings of rest, around the recordings that hold a "
            "single gesture."
        )
    sampler = GestureSampler(table, labels, window)
    centers = np.concatenate(
        [np.arange(start, stop, window.hop) for start, stop in find_runs(table.recordings)]
    )
    class_indices = sampler.label_windows(centers)
    groups = np.zeros(len(centers), np.int64) if table.groups is None else table.groups[centers]
    gesture_groups = {*zip(class_indices.tolist(), groups.tolist(), strict=True)}
    is_blocked = 1 in np.bincount([class_index for class_index, _ in gesture_groups])
    if is_blocked:
        groups = sampler.number_blocks(centers)

    rng = np.random.default_rng(seed)
    example_centers = sampler.draw_centers(rng)
    # Interpolation smooths noise, so half of the examples keep their speed.
    deviations = _SPEED_DEVIATION * rng.integers(2, size=len(example_centers))
    example_windows = find_nearest(centers, example_centers)

    def build_dataset(centers: NDArray, speeds: NDArray, groups: NDArray, gap: int) -> Dataset:
        return Dataset.from_arrays(
            sampler.compute_features(centers, speeds),
            replace(labels, class_indices=sampler.label_windows(centers)),
            label_name=table.label_name,
            groups=groups,
            gap=gap,
        )

    return EventSet(
        table,
        window,
        build_dataset(centers, np.ones(len(centers)), groups, window.length // window.hop),
        centers,
        notes,
        gesture_centers=sampler.gesture_centers,
        gesture_classes=sampler.gesture_classes,
        examples=build_dataset(
            example_centers, rng.lognormal(0, deviations), groups[example_windows], 0
        ),
        example_windows=example_windows,
        is_blocked=is_blocked,
    )
