"""Generated accelerometer recordings, for trying window models with no sensor."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from knnlet.tables.table import Table

SAMPLE_RATE = 100  # Hz

_RECORDINGS_PER_CLASS = 5
_READING_COUNT = 1500
_NOISE = 0.03  # in g
# Each movement's frequency in Hz, and its amplitude in g and phase in turns on each axis
_MOVEMENTS = {
    "idle": (0.4, (0.03, 0.03, 0.02), (0, 0.3, 0.6)),
    "wave": (1.6, (0.7, 0.1, 0.15), (0, 0, 0.5)),
    "circle": (1.4, (0.5, 0.5, 0.05), (0, 0.25, 0)),
    "shake": (4.5, (0.3, 0.2, 1.0), (0, 0, 0)),
}
_GESTURE_CYCLES = 1.5
_PAUSE_SECONDS = 1.2, 2.0


def generate_motion(seed: int = 0, has_pauses: bool = False) -> Table:
    """Return recordings of each movement, in g, that vary in speed, strength and orientation.

    With `has_pauses`, each movement but "idle" is a one-off gesture that is repeated after a rest.
    """
    rng = np.random.default_rng(seed)
    labels = [label for _ in range(_RECORDINGS_PER_CLASS) for label in _MOVEMENTS]
    X = np.concatenate([_generate_recording(label, has_pauses, rng) for label in labels])
    recordings, ticks = np.divmod(np.arange(len(X)), _READING_COUNT)
    return Table(
        X,
        np.array(labels)[recordings],
        ("ax", "ay", "az"),
        "label",
        np.arange(len(X)),
        ["This motion is generated; no sensor recorded it."],
        groups=recordings,
        group_names=tuple(f"recording {index + 1}" for index in range(len(labels))),
        recordings=recordings,
        clock=ticks / SAMPLE_RATE,
    )


def _generate_recording(label: str, has_pauses: bool, rng: np.random.Generator) -> NDArray:
    frequency, amplitudes, phases = _MOVEMENTS[label]
    step = frequency * rng.lognormal(0, 0.15) / SAMPLE_RATE  # turns per reading
    turns = np.cumsum(step * rng.normal(1, 0.3, _READING_COUNT))
    strengths = np.ones(_READING_COUNT)
    if has_pauses and label != "idle":
        start, length = 0, round(_GESTURE_CYCLES / step)
        strengths[:] = 0
        for pause in rng.uniform(*_PAUSE_SECONDS, _READING_COUNT // SAMPLE_RATE):
            start += round(pause * SAMPLE_RATE)
            if start + 2 * length > _READING_COUNT:
                break
            turns[start:] -= turns[start]
            strengths[start : start + length] = np.sqrt(np.hanning(length))
            start += length
    angles = 2 * np.pi * (turns[:, None] + phases)
    motion = (np.sin(angles) + 0.2 * np.sin(2 * angles)) * amplitudes * rng.lognormal(0, 0.25, 3)
    orientation = Rotation.from_rotvec(rng.normal(0, 0.25, 3))
    readings = orientation.apply(strengths[:, None] * motion + (0, 0, 1))
    return (readings + rng.normal(0, _NOISE, readings.shape)).round(3)
