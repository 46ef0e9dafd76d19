"""Cut a labeled stream into windows, and compute their candidate features."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.model import units
from knnlet.model.window import Window
from knnlet.tables import Table
from knnlet.training.dataset import Dataset
from knnlet.training.labels import Labels
from knnlet.training.windows.stream import find_runs

_TARGET_WINDOW_COUNT = 6000
_MAX_WINDOWS_PER_LENGTH = 8  # a shorter stride only repeats what the windows hold


@dataclass(frozen=True, eq=False)
class WindowSet:
    """The windows of `table`, in the order of their readings."""

    table: Table
    window: Window
    dataset: Dataset  # one row of features per window
    centers: NDArray  # (windows,) the row of `table` at each window's center
    notes: list[str] = field(default_factory=list)

    @property
    def has_few_groups(self) -> bool:
        """Whether blocks of a recording are held out, as a class lies in a single group."""
        return bool(len(self.dataset.holdout.blocked_classes))

    def get_training_set(self, window_indices: NDArray) -> Dataset:
        """Return the rows to train on, if only the windows at `window_indices` may be seen."""
        return self.dataset.take(window_indices)

    def match_predictions(self, y_pred: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the window index, true class and predicted class of each outcome to score.

        `y_pred` has a class index per window, or -1 for a window that was not tested.
        """
        indices = np.flatnonzero(y_pred >= 0)
        return indices, self.dataset.labels.class_indices[indices], y_pred[indices]


def cut_windows(table: Table, labels: Labels, window: Window) -> WindowSet:
    """Return overlapping windows, each within one recording and one label of `table`."""
    length, runs = window.length, find_runs(table.recordings, labels.class_indices)
    run_lengths, run_classes = np.diff(runs).ravel(), labels.class_indices[runs[:, 0]]
    for class_index in np.unique(run_classes):
        if (max_length := run_lengths[run_classes == class_index].max()) < length:
            first_row = table.row_numbers[np.argmax(labels.class_indices == class_index)] + 1
            raise InputError(
                f"the longest recording of {quote_text(labels.names[class_index])} has "
                f"{format_count(int(max_length), 'reading')}, but a window needs {length:,}. "
                "Record it for longer, use a shorter window, or add --events for one-off gestures. "
                f"If the label is a mistake, correct it, starting at data row {first_row:,}."
            )
    notes = []
    if short_count := int(np.count_nonzero(run_lengths < length)):
        first_row = table.row_numbers[runs[np.argmax(run_lengths < length), 0]] + 1
        notes.append(
            f"Left out {short_count:,} of {len(runs):,} recordings, which are shorter than the "
            f"window of {length:,} readings; the first starts at data row {first_row:,}."
        )
    stride = max(length // _MAX_WINDOWS_PER_LENGTH, len(table.X) // _TARGET_WINDOW_COUNT)
    starts = np.concatenate([np.arange(start, stop - length + 1, stride) for start, stop in runs])
    raw = units.to_raw(table.X, window.decimals)
    features, saturated = window.compute_features(window.slide(raw, 1)[starts])
    notes += describe_clamped_readings(table, window)
    # A class keeps its clamped windows if it has no others, as clamping may be what marks it.
    classes = labels.class_indices[starts]
    is_kept = ~(saturated & np.isin(classes, classes[~saturated]))
    features, starts = features[is_kept], starts[is_kept]
    # In a single recording with a label on each reading, each run of a label is a group.
    run_numbers = runs[:, 0].searchsorted(starts, "right")
    groups = run_numbers if table.groups is None else table.groups[starts]
    dataset = Dataset.from_arrays(
        features,
        labels.take(starts),
        row_numbers=starts // stride + run_numbers,  # within `gap` only if the windows overlap
        label_name=table.label_name,
        groups=groups,
        gap=(length - 1) // stride,
    )
    return WindowSet(table, window, dataset, starts + length // 2, notes)


def describe_clamped_readings(table: Table, window: Window) -> list[str]:
    """Return a note that names the first reading of `table` beyond the range of `window`."""
    low, high = units.from_raw(window.raw_range, window.decimals)
    rows, columns = np.nonzero((low > table.X) | (high < table.X))
    return [
        f"The reading {table.X[row, column]:g} of {quote_text(window.channel_names[column])} in "
        f"data row {table.row_numbers[row] + 1:,} is beyond the supported range, {low[column]:g} "
        f"to {high[column]:g}, as an error code would be. Such readings ({len(rows):,} in all) are "
        "clamped, and do not set the scale."
        for row, column in zip(rows[:1], columns[:1], strict=True)
    ]
