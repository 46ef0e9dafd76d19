"""Anomaly test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import knnlet_device
from predict_on_board import lock_heap, unlock_heap


def run_steps(path, steps):
    """Run (action, sample, argument) `steps`. Return the results as `generate_scenario` does."""
    model = knnlet_device.load(path)
    results = []
    for action, sample, argument in steps:
        sample = array("i", sample)
        if action == "learn":
            try:
                model.learn(sample)
            except ValueError:
                results.append("saturated")
        elif action == "forget":
            results.append(model.forget(row=argument))
        elif action == "threshold":
            model.threshold = argument
        elif action == "room":
            model.room = argument
        elif action == "reload":
            model.save()
            results.append((model.checksum, model.threshold))
            model = None  # free the old model before loading the new one
            model = knnlet_device.load(path)
        else:
            lock_heap()
            try:
                index = model.predict(sample)
                score = model.score
            finally:
                unlock_heap()
            results.append((index, score, model.threshold, model.saturated))
            results.append(model.kneighbors(sample))
    return results
