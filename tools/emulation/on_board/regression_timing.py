"""The board side of the regression benchmark."""

from array import array
from time import ticks_diff, ticks_us

import knnlet_device


def time_outputs() -> tuple:
    """Return the flattened results of `predict` for the file "readings", and the total µs."""
    model = knnlet_device.load("model.knn")
    sample, outputs, total_us = array("i", range(model.n_features)), [], 0
    with open("readings", "rb") as file:
        while file.readinto(sample):
            start = ticks_us()
            result = model.predict(sample)
            end = ticks_us()
            total_us += ticks_diff(end, start)
            outputs.extend([result] if isinstance(result, int) else result)
    return outputs, total_us
