"""The board side of benchmarks/sample_types.py."""

import gc
import time
from array import array

import knnlet_device


def _read_samples(path: str, typecode: str, feature_count: int) -> list:
    with open(path, "rb") as file:
        values = array(typecode, file.read())
    return [values[start : start + feature_count] for start in range(0, len(values), feature_count)]


def _time_samples(model, samples: list) -> tuple:  # noqa: ANN001
    """Return the predictions for `samples`, the mean µs per call, and the bytes allocated."""
    predictions, ticks_us, total_us, index = [0] * len(samples), time.ticks_us, 0, 0
    model.predict(samples[0])  # the first dict decodes the names
    gc.collect()
    baseline_bytes = gc.mem_alloc()
    for sample in samples:
        start = ticks_us()
        prediction = model.predict(sample)
        end = ticks_us()
        total_us += time.ticks_diff(end, start)
        predictions[index] = prediction
        index += 1
    allocated_bytes = gc.mem_alloc() - baseline_bytes
    return predictions, total_us / len(samples), allocated_bytes


def time_sample_types() -> list:
    """Return the results for raw arrays, float arrays, float lists and dicts."""
    model = knnlet_device.load("model.knn")
    floats = _read_samples("floats", "f", model.n_features)
    return [
        _time_samples(model, _read_samples("readings", "i", model.n_features)),
        _time_samples(model, floats),
        _time_samples(model, [list(row) for row in floats]),
        _time_samples(model, [dict(zip(model.feature_names, row)) for row in floats[:3]]),
    ]
