"""Regression test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import knnlet_device
from predict_on_board import get_full_prediction


def run_case(model_path, samples, changes):
    """Apply `changes`, and return the predictions and the checksum that a save would write."""
    model = knnlet_device.load(model_path)
    for name, first, second in changes:
        if name == "learn":
            model.learn(array("i", first), second)
        elif name == "forget":
            model.forget(row=first)
        else:
            model.room = first
    predictions = []
    for sample in samples:
        prediction = get_full_prediction(model, array("i", sample))
        predictions.append((list(prediction[0]),) + prediction[1:])
    return predictions, list(model.iterate_file_chunks())[-1]
