"""Learning test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import knnlet_device
from predict_on_board import get_full_prediction


def run_steps(path, steps):
    """Run (action, sample, argument) `steps`. Return the results as `generate_scenario` does."""
    model = knnlet_device.load(path)
    results = []
    for action, sample, argument in steps:
        sample = array("i", sample)
        if action == "learn":
            results.append(model.learn(sample, argument))
        elif action == "forget":
            is_row = isinstance(argument, int)
            results.append(model.forget(row=argument) if is_row else model.forget(argument))
        elif action == "room":
            model.room = argument
        elif action == "save":
            model.save()
            results.append(model.checksum)
        elif action == "reload":
            model = None  # free the old model before loading the new one
            model = knnlet_device.load(path)
        results.append(list(model.labels))
        results.append(get_full_prediction(model, sample))
    return results
