"""Load public sensor recordings from a directory. docs/windows.md lists their sources."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
from numpy.typing import NDArray

from knnlet.tables import Table
from knnlet.training.windows.stream import find_runs

SEGMENT_LENGTH = 128  # an annotated gesture is resampled to this many readings


class Recording(NamedTuple):
    readings: NDArray  # (readings, channels)
    labels: str | NDArray  # one for all readings, or one each
    group: str


class RecordingSet(NamedTuple):
    window_length: int
    load: Callable[[Path], Iterator[Recording]]
    is_development: bool  # whether it influenced the features or the defaults


def build_table(recordings: list[Recording]) -> Table:
    """Return the table that reading one file per recording, with a group column, would give."""
    X = np.concatenate([recording.readings for recording in recordings]).astype(np.float64)
    y = np.concatenate([np.broadcast_to(item.labels, len(item.readings)) for item in recordings])
    indices = np.repeat(np.arange(len(recordings)), [len(item.readings) for item in recordings])
    group_names, groups = np.unique([item.group for item in recordings], return_inverse=True)
    names = tuple(f"x{index}" for index in range(X.shape[1]))
    return Table(
        X, y, names, "label", np.arange(len(X)), [], groups[indices], tuple(group_names), indices
    )


def load_hapt(directory: Path) -> Iterator[Recording]:
    """Yield the six basic activities of the waist accelerometer."""
    annotations = np.loadtxt(directory / "hapt" / "labels.txt", int)
    for experiment, user in np.unique(annotations[:, :2], axis=0):
        readings = np.loadtxt(directory / "hapt" / f"acc_exp{experiment:02}_user{user:02}.txt")
        for _, _, activity, first, last in annotations[annotations[:, 0] == experiment]:
            if activity <= 6:
                yield Recording(readings[first - 1 : last], str(activity), str(user))


def load_shoulder_exercises(directory: Path) -> Iterator[Recording]:
    data = np.load(directory / "watch_dataset.npy", allow_pickle=True).item()
    for readings, label, subject in zip(data["X"], data["y"], data["subject"], strict=True):
        yield Recording(readings, str(label), str(subject))


def load_bearings(directory: Path, end: str = "DE") -> Iterator[Recording]:
    """Yield the faults of 7 to 21 mils that were recorded at all four motor loads."""
    paths = sorted((directory / "cwru" / f"12k_{end}").glob("*0[012][147]*_?.mat"))
    faults = [path.stem.split("_")[0] for path in paths]
    for path, fault in zip(paths, faults, strict=True):
        if faults.count(fault) == 4:
            variables = scipy.io.loadmat(path)
            name = next(name for name in variables if name.endswith(f"{end}_time"))
            yield Recording(variables[name], fault, path.stem[-1])


def load_uwave(directory: Path) -> Iterator[Recording]:
    """Yield each gesture at its recorded length, except the few that hold no motion."""
    for path in sorted((directory / "uwave").glob("U*/*Acceleration*-*.txt")):
        match, readings = re.search(r"(\d)-\d+$", path.stem), np.loadtxt(path, ndmin=2)
        if match and len(readings) >= 8:
            yield Recording(readings, match[1], path.parent.name[:2])


def load_arm_streams(
    directory: Path, kind: str = "gesture", sensor: int = 0
) -> Iterator[Recording]:
    """Yield each subject's whole recording of one accelerometer. The label "1" is no gesture."""
    for subject in ("subject1", "subject2"):
        variables = scipy.io.loadmat(directory / "arm" / f"{subject}_{kind}" / "data.mat")
        labels = variables["labels"].ravel().astype(int).astype(str)
        yield Recording(variables["data"][:, 5 * sensor : 5 * sensor + 3], labels, subject)


def load_exercises(directory: Path) -> Iterator[Recording]:
    """Yield the recordings of har_trees' example, with the labels that its authors corrected."""
    root = directory / "har_trees" / "data" / "raw" / "har_record_exercises_1"
    with next((root / "labels").glob("*.csv")).open() as file:
        for row in csv.DictReader(file):
            name = row["timeseriesUrl"].split("-", 1)[1].removesuffix(".csv")
            if row["trend_forecast"] in ("squat", "jumpingjack", "lunge", "other"):
                yield Recording(np.load(root / "data" / name), row["trend_forecast"], name)


def load_hand_gestures(directory: Path) -> Iterator[Recording]:
    """Yield the complete files of har_trees' second example."""
    paths = sorted((directory / "har_trees" / "data" / "raw" / "cgestures").glob("*/*.npy"))
    complete_size = max(path.stat().st_size for path in paths)
    for path in paths:
        if path.stat().st_size == complete_size:
            yield Recording(np.load(path), path.stem.split("_")[-1], path.name)


def load_uea(directory: Path, name: str) -> Iterator[Recording]:
    """Yield the cases of both files of a data set in the UEA archive's .ts format."""
    for path in sorted((directory / name).glob(f"{name}_T*.ts")):
        for index, line in enumerate(path.read_text().partition("@data")[2].split()):
            *channels, label = line.split(":")
            readings = np.array([channel.split(",") for channel in channels], float).T
            yield Recording(readings, label, f"{path.stem} {index}")


def _split_annotations(streams: Iterator[Recording]) -> Iterator[Recording]:
    for readings, labels, group in streams:
        for start, stop in find_runs(np.asarray(labels)):
            if labels[start] != "1":
                yield Recording(readings[start:stop], str(labels[start]), group)


def _resample(recordings: Iterator[Recording], length: int = SEGMENT_LENGTH) -> Iterator[Recording]:
    for readings, label, group in recordings:
        times, indices = np.linspace(0, len(readings) - 1, length), np.arange(len(readings))
        channels = [np.interp(times, indices, values) for values in readings.T]
        yield Recording(np.column_stack(channels), label, group)


RECORDING_SETS = {
    "hapt": RecordingSet(128, load_hapt, True),
    "shoulder": RecordingSet(128, load_shoulder_exercises, True),
    "bearings": RecordingSet(256, load_bearings, True),
    "uwave": RecordingSet(128, lambda path: _resample(load_uwave(path)), True),
    "arm": RecordingSet(
        128, lambda path: _resample(_split_annotations(load_arm_streams(path))), True
    ),
    "exercises": RecordingSet(128, load_exercises, True),
    "fan-bearings": RecordingSet(256, lambda path: load_bearings(path, "FE"), False),
    "forearm": RecordingSet(
        128, lambda path: _resample(_split_annotations(load_arm_streams(path, sensor=1))), False
    ),
    "locomotion": RecordingSet(
        64, lambda path: _split_annotations(load_arm_streams(path, "walk")), False
    ),
    "hand-gestures": RecordingSet(64, load_hand_gestures, False),
    "basic-motions": RecordingSet(32, lambda path: load_uea(path, "BasicMotions"), False),
    "wiimote": RecordingSet(
        128, lambda path: _resample(load_uea(path, "PickupGestureWiimoteZ")), False
    ),
    "vowels": RecordingSet(16, lambda path: _resample(load_uea(path, "JapaneseVowels"), 16), False),
}
