"""Measure window models and emlearn's har_trees on held-out groups, for docs/windows.md."""

import runpy
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold

from knnlet.model import Model
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model
from knnlet.training.windows.stream import find_runs
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.recordings import (
    RECORDING_SETS,
    Recording,
    build_table,
    load_arm_streams,
    load_uwave,
)

type Split = tuple[list[Recording], list[Recording]]

_FOLD_COUNT = 3
_MAX_WINDOW_COUNT = 4000  # tested per fold, and for training har_trees
_PEER_PEAK = 16000  # har_trees stores differences of readings as int16
_EVENT_WINDOW_LENGTH = 128
_REST_LENGTHS = 100, 200  # readings between uWave's gestures
_REST_NOISE = 0.015  # in g
_GESTURES_PER_CLASS = 20  # of each uWave subject


def benchmark_accuracy(directory: Path, names: tuple[str, ...]) -> Iterator[Row]:
    """Yield the accuracy of both classifiers, on the same folds and test windows."""
    compute_triple = runpy.run_path(str(directory / "har_trees" / "timebased.py"))[
        "calculate_features_xyz"
    ]
    yield "Data", "Channels x window", "Groups", "har_trees, %", "knnlet, %", "Bytes"
    scores: dict[bool, list[NDArray]] = {True: [], False: []}
    for name in names or RECORDING_SETS:
        length, load, is_development = RECORDING_SETS[name]
        recordings = list(load(directory))
        gain = _PEER_PEAK / max(np.abs(item.readings.astype(float)).max() for item in recordings)
        results, sizes = [], []
        for train, test in _split_groups(recordings):
            model = build_window_model(build_table(train), Options(window=length)).model
            (X_train, y_train), (X, y) = _cut_windows(train, length), _cut_windows(test, length)
            forest = RandomForestClassifier(
                10, max_features=0.3, class_weight="balanced", random_state=0
            ).fit(_compute_peer_features(X_train * gain, compute_triple), y_train)
            peer_y = forest.predict(_compute_peer_features(X * gain, compute_triple))
            results.append(np.column_stack([peer_y == y, model.predict(X) == y]))
            sizes.append(len(model.to_bytes()))
        scores[is_development].append(score := 100 * np.concatenate(results).mean(axis=0))
        shape = f"{recordings[0].readings.shape[1]} x {length}"
        group_count = len({item.group for item in recordings})
        yield name, shape, group_count, *(f"{value:.1f}" for value in score), max(sizes)
    for is_development, title in (True, "Mean, development"), (False, "Mean, set aside"):
        if values := scores[is_development]:
            yield title, "", "", *(f"{value:.1f}" for value in np.mean(values, axis=0)), ""


def _split_groups(recordings: list[Recording]) -> Iterator[Split]:
    labels, groups = [item.labels for item in recordings], [item.group for item in recordings]
    splitter = StratifiedGroupKFold(min(_FOLD_COUNT, len({*groups})), shuffle=True, random_state=0)
    for train, test in splitter.split(labels, labels, groups):
        yield [recordings[index] for index in train], [recordings[index] for index in test]


def _cut_windows(recordings: list[Recording], length: int) -> tuple[NDArray, NDArray]:
    """Return a sample of the windows at a hop of half `length`, and their labels."""
    pairs = [
        (window.T, label)
        for readings, label, _ in recordings
        if len(readings) >= length
        for window in sliding_window_view(readings, length, axis=0)[:: length // 2]
    ]
    indices = np.random.default_rng(0).permutation(len(pairs))[:_MAX_WINDOW_COUNT]
    windows, labels = zip(*(pairs[index] for index in indices), strict=True)
    return np.array(windows, float), np.array(labels)


def _compute_peer_features(windows: NDArray, compute_triple: Callable) -> NDArray:
    """Apply har_trees' three-channel features to each three channels, repeating any remainder."""
    channel_count = windows.shape[2]
    triples = np.resize(np.arange(channel_count), (-(-channel_count // 3), 3))
    return np.array(
        [
            np.concatenate([compute_triple(window.T[triple].tolist()) for triple in triples])
            for window in windows.astype(int)
        ]
    )


def benchmark_events(directory: Path, _: tuple[str, ...]) -> Iterator[Row]:
    """Yield event F1 scores, against the data's own annotations."""
    yield "Data", "Gestures", "Events", "Correct", "F1, %"
    for title, splits, idle_label in (
        ("uWave with generated rest, new subjects", _split_uwave(directory), "idle"),
        ("Arm gestures, same subject", _split_arm_streams(directory), "1"),
    ):
        counts = np.zeros(3, int)
        for train, test in splits:
            options = Options(window=_EVENT_WINDOW_LENGTH, events=True)
            model = build_window_model(build_table(train), options).model
            counts += sum(_count_events(model, stream, idle_label) for stream in test)
        yield title, *counts.tolist(), f"{200 * counts[2] / (counts[0] + counts[1]):.1f}"


def _count_events(model: Model, stream: Recording, idle_label: str) -> NDArray:
    """Return the gesture, event and match counts. A match is at most a window after its gesture."""
    labels = np.asarray(stream.labels)
    gestures = [(start, stop) for start, stop in find_runs(labels) if labels[start] != idle_label]
    positions, event_labels = model.predict_stream(stream.readings)
    is_unmatched = np.ones(len(positions), bool)
    for start, stop in gestures:
        is_match = (positions >= start) & (positions <= stop + _EVENT_WINDOW_LENGTH)
        is_match &= is_unmatched & (event_labels == labels[start])
        is_unmatched[np.flatnonzero(is_match)[:1]] = False
    return np.array([len(gestures), len(positions), np.count_nonzero(~is_unmatched)])


def _split_uwave(directory: Path) -> Iterator[Split]:
    """Train on one recording per subject and class, with one label; test on mixed streams."""
    rng, gestures = np.random.default_rng(0), list(load_uwave(directory))
    by_subject: dict[str, dict[str, list[Recording]]] = {}
    for index in rng.permutation(len(gestures)):
        gesture = gestures[index]
        repetitions = by_subject.setdefault(gesture.group, {}).setdefault(str(gesture.labels), [])
        repetitions += [gesture][: _GESTURES_PER_CLASS - len(repetitions)]
    for fold in range(_FOLD_COUNT):
        train, test = [], []
        for index, (_, classes) in enumerate(sorted(by_subject.items())):
            if index % _FOLD_COUNT == fold:
                mixed = [gesture for repetitions in classes.values() for gesture in repetitions]
                test.append(_insert_rest([mixed[i] for i in rng.permutation(len(mixed))], rng))
            else:
                train += [
                    _insert_rest(repetitions, rng)._replace(labels=label)
                    for label, repetitions in classes.items()
                ]
        yield train, test


def _insert_rest(gestures: list[Recording], rng: np.random.Generator) -> Recording:
    """Join `gestures` with rest that turns smoothly from one's last pose to the next's first."""
    parts, pose = [], gestures[0].readings[0]
    for readings, label, _ in [*gestures, Recording(gestures[-1].readings[-1:], "idle", "")]:
        progress = (1 - np.cos(np.linspace(0, np.pi, rng.integers(*_REST_LENGTHS))[:, None])) / 2
        rest = rng.normal(pose + progress * (readings[0] - pose), _REST_NOISE)
        parts += [(rest, "idle"), (readings, label)]
        pose = readings[-1]
    labels = np.concatenate([np.full(len(readings), label) for readings, label in parts])
    return Recording(np.concatenate([part[0] for part in parts]), labels, gestures[0].group)


def _split_arm_streams(directory: Path) -> Iterator[Split]:
    """Hold out each third of a subject's recording, which has a label on each reading."""
    for readings, labels, _ in load_arm_streams(directory):
        pauses = [run for run in find_runs(np.asarray(labels)) if labels[run[0]] == "1"]
        cuts = [
            sum(pauses[len(pauses) * part // _FOLD_COUNT]) // 2 for part in range(1, _FOLD_COUNT)
        ]
        parts = zip(np.split(readings, cuts), np.split(np.asarray(labels), cuts), strict=True)
        thirds = [Recording(*part, str(index)) for index, part in enumerate(parts)]
        for index, third in enumerate(thirds):
            yield thirds[:index] + thirds[index + 1 :], [third]


BENCHMARKS = {"accuracy": benchmark_accuracy, "events": benchmark_events}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--data",
    "directory",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory of the recordings and of the har_trees example.",
)
@click.option("--only", multiple=True, type=click.Choice(list(RECORDING_SETS)), help="A data set.")
def main(tables: tuple[str, ...], directory: Path, only: tuple[str, ...]) -> None:
    for name in tables or BENCHMARKS:
        rows = BENCHMARKS[name](directory, only)
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
