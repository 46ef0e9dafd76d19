"""Prediction test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import micropython

import knnlet_device

lock_heap = getattr(micropython, "heap_lock", int)
unlock_heap = getattr(micropython, "heap_unlock", int)


def predict_samples(model_path, samples_path):
    """Return the full prediction for each int32 sample in the file `samples_path`."""
    model = knnlet_device.load(model_path)
    sample = array("i", range(model.n_features))
    predictions = []
    with open(samples_path, "rb") as file:
        while file.readinto(sample):
            predictions.append(get_full_prediction(model, sample))
    return predictions


def get_full_prediction(model, sample):
    """Return (class index, saturated, distances, rows, shares). `predict` must not allocate."""
    assert not hasattr(model, "absent")  # binds `distance` and `confidence`, with no prediction
    lock_heap()
    try:
        class_index = model.predict(sample)
        distance = model.distance
        confidence = None if model.detector or model.regressor else model.confidence
    finally:
        unlock_heap()
    saturated = model.saturated
    distances, row_numbers = model.kneighbors(sample)
    shares = model.shares(sample)
    assert distance == min(distances[0], (1 << 30) - 1) and confidence in (None, max(shares))
    return class_index, saturated, distances, row_numbers, shares
