"""The board side of the window benchmark."""

import gc
import time
from array import array

_READINGS_PER_COLLECTION = 512


def _read_readings(channel_count: int) -> list:
    with open("readings", "rb") as file:
        values = array("h", file.read())
    return [values[start : start + channel_count] for start in range(0, len(values), channel_count)]


def _measure_heap() -> int:
    gc.collect()
    return gc.mem_alloc()


def time_knnlet(channel_count: int, block_length: int) -> dict:
    """Time each `push` of a list of floats, then `push_block` on the same raw readings."""
    baseline_bytes = _measure_heap()
    import knnlet_device

    model = knnlet_device.load("model.knn")
    ram_bytes, ticks_us, ticks_diff = (
        _measure_heap() - baseline_bytes,
        time.ticks_us,
        time.ticks_diff,
    )
    raw, block = array("h", [0] * channel_count), array("h", [0] * channel_count * block_length)
    predictions, total_us, max_us, block_us, reading_count = [], 0, 0, 0, 0
    with open("readings", "rb") as file:
        while file.readinto(raw):
            if reading_count % _READINGS_PER_COLLECTION == 0:
                gc.collect()  # of this loop's floats
            reading = [float(value) for value in raw]
            start = ticks_us()
            index = model.push(reading)
            elapsed_us = ticks_diff(ticks_us(), start)
            total_us, max_us = total_us + elapsed_us, max(max_us, elapsed_us)
            reading_count += 1
            if index is not None:
                predictions.append(index)
        file.seek(0)
        model.reset()
        previous_bytes = _measure_heap()
        while file.readinto(block):
            start = ticks_us()
            model.push_block(block)
            block_us += ticks_diff(ticks_us(), start)
        allocated_bytes = gc.mem_alloc() - previous_bytes
    times = {"total_us": total_us, "max_us": max_us, "block_us": block_us}
    return dict(times, predictions=predictions, ram=ram_bytes, allocated=allocated_bytes)


def time_har_trees(length: int, window_count: int) -> dict:
    """Time har_trees' features and forest on each window, as its example program runs them."""
    baseline_bytes = _measure_heap()
    import emlearn_trees
    import timebased

    forest = emlearn_trees.new(10, 1000, 10)
    with open("forest.csv") as file:
        emlearn_trees.load_model(forest, file)
    features, shares = array("h", [0] * timebased.N_FEATURES), array("f", [0] * forest.outputs())
    ram_bytes, readings, times_us = _measure_heap() - baseline_bytes, _read_readings(3), []
    for first in range(0, window_count * length // 2, length // 2):
        window = readings[first : first + length]
        channels = [array("h", [reading[axis] for reading in window]) for axis in range(3)]
        previous_bytes, start = _measure_heap(), time.ticks_us()
        for index, value in enumerate(timebased.calculate_features_xyz(channels)):
            features[index] = int(value)
        forest.predict(features, shares)
        times_us.append(time.ticks_diff(time.ticks_us(), start))
        allocated_bytes = gc.mem_alloc() - previous_bytes
    return {
        "mean_us": sum(times_us) / len(times_us),
        "ram": ram_bytes,
        "allocated": allocated_bytes,
    }
