"""The board side of the benchmarks. One loop times both knnlet and emlearn."""

import gc
import time
from array import array


def _read_samples(path: str, typecode: str, sample_count: int, feature_count: int):  # noqa: ANN202
    with open(path, "rb") as file:
        for _ in range(sample_count):
            values = array(typecode, [0] * feature_count)
            file.readinto(values)
            yield values


def _measure_heap() -> int:
    """Return the allocated heap bytes after a garbage collection."""
    gc.collect()
    return gc.mem_alloc()


def _time_predictions(model, samples) -> tuple:  # noqa: ANN001
    """Return the predictions for `samples`, and the duration of each call in µs."""
    predictions, times_us = [], []
    ticks_us = time.ticks_us
    for sample in samples:
        start = ticks_us()
        prediction = model.predict(sample)
        end = ticks_us()
        predictions.append(prediction)
        times_us.append(time.ticks_diff(end, start))
    return predictions, times_us


def _time_calls(model, samples: list) -> dict:  # noqa: ANN001
    """Return the mean µs of each call, after a `predict` of the same sample."""
    ticks_us, out = time.ticks_us, samples[0][:]
    values = [1.0] * len(out)
    calls = {
        "": lambda _: model,
        "shares": lambda sample: model.shares(sample),
        "kneighbors": lambda sample: model.kneighbors(sample),
        "confidence": lambda _: model.confidence,
        "distance": lambda _: model.distance,
        "saturated": lambda _: model.saturated,
        "sample": lambda _: model.sample(values, out),
    }
    means_us = {}
    for name, call in calls.items():
        call(samples[0])  # imports any code that it needs
        gc.collect()
        total_us = 0
        for sample in samples:
            model.predict(sample)
            start = ticks_us()
            call(sample)
            total_us += ticks_us() - start
        means_us[name] = total_us / len(samples)
    return {name: mean_us - means_us[""] for name, mean_us in means_us.items()}


def time_knnlet(sample_count: int, feature_count: int, times_all_calls: bool) -> dict:
    """Measure the RAM and time to import, load and predict floats once, then time `predict`."""
    sample = [0.0] * feature_count
    baseline_bytes, start = _measure_heap(), time.ticks_ms()
    import knnlet_device

    model = knnlet_device.load("model.knn")
    model.predict(sample)
    start_ms = time.ticks_diff(time.ticks_ms(), start)
    costs = {"start_ms": start_ms, "total_ram": _measure_heap() - baseline_bytes}
    samples = list(_read_samples("readings", "i", sample_count, feature_count))
    predictions, times_us = _time_predictions(model, samples)
    calls = _time_calls(model, samples) if times_all_calls else {}
    return dict(costs, predictions=predictions, times=times_us, calls=calls)


def time_learning(sample_count: int, feature_count: int, labels: list) -> dict:
    """Time `learn` on one row per item of `labels`, then `predict`, `save` and `forget`."""
    import knnlet_device

    model, times_us = knnlet_device.load("model.knn"), []
    for sample, label in zip(
        _read_samples("learned_rows", "i", len(labels), feature_count), labels
    ):
        start = time.ticks_us()
        model.learn(sample, label)
        times_us.append(time.ticks_diff(time.ticks_us(), start))
    predictions, predict_times_us = _time_predictions(
        model, _read_samples("readings", "i", sample_count, feature_count)
    )
    start = time.ticks_us()
    model.save()
    save_us = time.ticks_diff(time.ticks_us(), start)
    start = time.ticks_us()
    model.forget(labels[0])
    return {
        "forget_us": time.ticks_diff(time.ticks_us(), start),
        "save_us": save_us,
        "learn_times": times_us,
        "predictions": predictions,
        "times": predict_times_us,
    }


def time_emlearn(sample_count: int, feature_count: int, row_count: int, k: int) -> dict:
    """Measure the RAM of an emlearn model with `row_count` rows, then time `predict`."""
    import emlearn_neighbors

    baseline_bytes = _measure_heap()
    model = emlearn_neighbors.new(row_count, feature_count, k)
    model_bytes = _measure_heap() - baseline_bytes
    with open("classes", "rb") as classes:
        for row in _read_samples("rows", "h", row_count, feature_count):
            model.additem(row, classes.read(1)[0])
    predictions, times_us = _time_predictions(
        model, _read_samples("scaled", "h", sample_count, feature_count)
    )
    return {"ram": model_bytes, "predictions": predictions, "times": times_us}


def time_forest(sample_count: int, feature_count: int, node_count: int) -> dict:
    """Time emlearn_trees up to the class index, which is the position of its largest output."""
    import emlearn_trees

    forest = emlearn_trees.new(10, node_count, 255)
    with open("forest.csv") as file:
        emlearn_trees.load_model(forest, file)
    outputs = array("f", [0] * forest.outputs())
    predictions, times_us, ticks_us = [], [], time.ticks_us
    for sample in _read_samples("scaled", "h", sample_count, feature_count):
        gc.collect()
        start = ticks_us()
        forest.predict(sample, outputs)
        shares = list(outputs)
        prediction = shares.index(max(shares))
        end = ticks_us()
        predictions.append(prediction)
        times_us.append(time.ticks_diff(end, start))
    return {"predictions": predictions, "times": times_us}
