"""Select what a window report shows: example windows, timelines and the result of each group."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.training.windows.builder import WindowBuild, WindowEvaluation
from knnlet.training.windows.stream import find_runs

_MAX_EXAMPLES = 4  # per class
_MAX_EXAMPLE_VALUES = 8192  # per class, to limit the page's size
_MAX_EXCERPTS = 10  # per timeline
_TIMELINE_LENGTH = 60  # in window lengths


@dataclass(frozen=True)
class GroupResult:
    name: str
    label: str | None  # if the group has a single class
    test_count: int  # windows, or gestures
    error_count: int  # of those
    false_alarm_count: int
    score: float | None  # accuracy or event F1; None for a group with no gesture


@dataclass(frozen=True)
class Excerpt:
    """Consecutive rows of one recording of the tested table."""

    start: int
    stop: int


def select_examples(build: WindowBuild) -> list[NDArray]:
    """Return each class's example windows, (examples, length, channels), from distinct groups.

    Each is its group's nearest to the class's median features, and the first is the nearest of all.
    """
    windows, window = build.windows, build.model.window
    assert window is not None
    dataset, table = windows.dataset, windows.table
    assert dataset.groups is not None
    features = dataset.X[:, window.selection]
    features = features / np.maximum(features.std(axis=0), 1)
    max_count = np.clip(_MAX_EXAMPLE_VALUES // table.X.shape[1] // window.length, 1, _MAX_EXAMPLES)
    runs, examples = find_runs(table.recordings), []
    for class_index in range(len(dataset.labels.names)):
        indices = np.flatnonzero(dataset.labels.class_indices == class_index)
        if len(indices):
            deviations = features[indices] - np.median(features[indices], axis=0)
            indices = indices[np.abs(deviations).sum(axis=1).argsort(kind="stable")]
        group_ranks = np.sort(np.unique(dataset.groups[indices], return_index=True)[1])
        # Evenly spaced ranks show the variation between groups.
        centers = windows.centers[indices[group_ranks[:: len(group_ranks) // max_count or 1]]]
        centers = centers[:max_count, None]
        starts, stops = runs[runs[:, 0].searchsorted(centers, "right") - 1].transpose(2, 0, 1)
        rows = centers + np.arange(window.length) - window.length // 2
        examples.append(table.X[rows.clip(starts, stops - 1)])
    return examples


def compute_group_results(result: WindowEvaluation) -> list[GroupResult]:
    """Return the result of each tested group, lowest score first."""
    windows, evaluation = result.windows, result.evaluation
    table, idle_class = windows.table, windows.window.idle_class
    groups = windows.dataset.groups if table.groups is None else table.groups[windows.centers]
    assert groups is not None
    is_scored, is_error = evaluation.y_true != idle_class, evaluation.y_true != evaluation.y_pred
    results = []
    for group in np.unique(groups[result.y_pred >= 0]):
        is_member = groups[result.outcome_windows] == group
        centers = windows.centers[groups == group]
        labels = np.unique(table.y[centers]).tolist()
        row_number = table.row_numbers[centers[len(centers) // 2]] + 1
        test_count = int(np.sum(is_member & is_scored))
        results.append(
            GroupResult(
                name=f"around data row {row_number:,}"
                if table.groups is None
                else table.group_names[group],
                label=labels[0] if len(labels) == 1 else None,
                test_count=test_count,
                error_count=int(np.sum(is_member & is_scored & is_error)),
                false_alarm_count=int(np.sum(is_member & ~is_scored)),
                score=result.compute_score(is_member) if test_count else None,
            )
        )
    # A group with no gesture is first if it has a false alarm, and otherwise last.
    return sorted(
        results,
        key=lambda item: 2 * (not item.false_alarm_count) if item.score is None else item.score,
    )


def select_typical_excerpts(result: WindowEvaluation) -> list[Excerpt]:
    """Return the middle of recordings that cover the classes, each with a median error rate."""
    windows, y_true = result.windows, result.evaluation.y_true
    recordings = windows.table.recordings[windows.centers[result.outcome_windows]]
    error_counts = np.bincount(recordings, y_true != result.evaluation.y_pred)
    error_rates = error_counts / np.maximum(np.bincount(recordings), 1)
    selected: list[int] = []
    for class_index in np.unique(y_true[y_true != windows.window.idle_class]):
        candidates = np.unique(recordings[y_true == class_index])
        if not np.isin(candidates, selected).any() and len(selected) < _MAX_EXCERPTS:
            order = error_rates[candidates].argsort(kind="stable")
            selected.append(candidates[order[len(order) // 2]])
    rows = windows.centers[result.outcome_windows]
    length = _TIMELINE_LENGTH * windows.window.length // max(len(selected), 1)
    return [
        _cut_excerpt(result, np.quantile(rows[recordings == index], 0.5, method="lower"), length)
        for index in selected
    ]


def select_error_excerpts(result: WindowEvaluation) -> list[Excerpt]:
    """Return the excerpt with the most errors, or none if there is no error."""
    windows, evaluation = result.windows, result.evaluation
    rows = np.sort(windows.centers[result.outcome_windows[evaluation.y_true != evaluation.y_pred]])
    if not len(rows):
        return []
    length = _TIMELINE_LENGTH * windows.window.length
    positions = rows + length * windows.table.recordings[rows]  # separates the recordings
    stops = positions.searchsorted(positions + length)
    first = int(np.argmax(stops - np.arange(len(rows))))
    return [_cut_excerpt(result, (rows[first] + rows[stops[first] - 1] + 1) // 2, length)]


def _cut_excerpt(result: WindowEvaluation, center: int, length: int) -> Excerpt:
    """Return up to `length` rows around the row `center`, within its recording."""
    recordings = result.windows.table.recordings
    first, stop = recordings.searchsorted([recordings[center], recordings[center] + 1]).tolist()
    start = max(min(int(center) - length // 2, stop - length), first)
    return Excerpt(start, min(start + length, stop))
