"""Window model test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import knnlet_device
from predict_on_board import lock_heap, unlock_heap


def push_streams(model_path, stream_paths):
    """Yield each stream's window predictions. A path's last character is its array typecode."""
    model = knnlet_device.load(model_path)
    channel_count = len(model.feature_names)
    for path in stream_paths:
        typecode, predictions = path[-1], []
        push = model.push_block if typecode == "h" else model.push
        reading = array(typecode, [0] * channel_count)
        model.reset()
        with open(path, "rb") as file:
            while file.readinto(reading):
                sample = list(reading) if typecode == "f" else reading
                window_count = model.stream.window_count
                result = push_without_allocation(push, sample)
                if model.stream.window_count != window_count:
                    predictions.append((result, model.saturated, tuple(model.window)))
                elif result is not None:
                    predictions.append("a class with no window")
        yield predictions


def push_without_allocation(push, sample):
    if any(isinstance(value, int) and abs(value) >> 30 for value in sample):
        return push(sample)  # MicroPython allocates an integer of this size
    lock_heap()
    try:
        return push(sample)
    finally:
        unlock_heap()
