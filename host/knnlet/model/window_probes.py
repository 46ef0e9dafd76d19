"""Edge-case signals for verifying a window model on a board, generated from the model alone."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.units import INT32_MAX, INT32_MIN
from knnlet.model.window import Window

_INT16_RANGE = np.array([[-32768], [32767]])
_INT32_RANGE = np.array([[INT32_MIN], [INT32_MAX]])


def generate_probe_stream(window: Window, reading_count: int, seed: int) -> NDArray:
    """Return int32 raw readings, (reading_count, channels).

    Successive seeds give motion of any strength, full-scale waves, constants, impulses and noise,
    within the model's range, a 16-bit sensor's, or all of int32.
    """
    rng = np.random.default_rng(seed)
    shape = reading_count, len(window.channel_names)
    times = np.arange(reading_count)[:, None]
    frequencies = 2.0 ** rng.uniform(-np.log2(window.length), -1, shape[1])
    waves = np.sin(2 * np.pi * (frequencies * times + rng.random(shape[1])))
    strength = 2.0 ** rng.uniform(-12, -2)
    signals = [  # from -1 to 1
        rng.uniform(-0.1, 0.1, shape[1]) + strength * (waves + rng.normal(0, 0.1, shape)),
        np.sign(waves),  # the most power that a spectrum can hold
        np.broadcast_to(rng.choice([-1, 0, 1], shape[1]), shape),
        np.where(rng.random(shape) < 2 / window.length, 1, -1),
        rng.uniform(-1, 1, shape),
        np.broadcast_to((-1.0) ** (times // rng.integers(1, 3)), shape),
        waves * strength * (rng.random(shape[1]) < 0.7),
    ]
    ranges = [window.raw_range, _INT16_RANGE, window.raw_range, _INT16_RANGE, _INT32_RANGE]
    low, high = ranges[seed % len(ranges)]
    readings = low + (signals[seed % len(signals)] + 1) / 2 * (high - low)
    return np.rint(readings).clip(INT32_MIN, INT32_MAX).astype(np.int32)
