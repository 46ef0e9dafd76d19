"""Samples in the forms that a board receives, each with the host's reference prediction.

A row's dtype gives its form: int32 is raw readings, float32 is the board's floats, and float64 is
values that the host converts to fixed-point readings. NaN is a missing value. For a window model, a
row can also be a stream of streams.py, which has one prediction per window.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.board import streams
from knnlet.board.client import Prediction
from knnlet.model import Model, units
from knnlet.model.probes import generate_float_probes, generate_probe_samples

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_PROBES_PER_WINDOW = 5  # the others are features, which reach every prototype


def convert_rows(model: Model, X: ArrayLike) -> list[NDArray]:
    """Return the rows of `X`, which is in the table's units, in the fastest form to send."""
    if model.window and model.expects_windows(X):
        return list(units.to_raw(model.window.validate_windows(X), model.window.decimals))
    samples = model.validate_samples(X)
    is_raw_exact = model.fill_values is None and not model.fraction_digits.any()
    if is_raw_exact and samples.dtype != np.float32:
        return list(model.to_raw(samples))
    return _to_float_rows(samples)


def _to_float_rows(samples: NDArray) -> list[NDArray]:
    """Return the rows of `samples` as float64, unless they are float32."""
    return list(samples if samples.dtype == np.float32 else samples.astype(np.float64))


def create_verification_rows(model: Model, X: ArrayLike | None, count: int | None) -> list[NDArray]:
    """Return the first `count` rows of `X`, or `count` probes. Every other one is float32."""
    if X is None:
        assert count is not None
        window_count = -(-count // _PROBES_PER_WINDOW) if model.window else 0
        rows = list(generate_probe_samples(model, count - window_count))
        rows[1::2] = generate_float_probes(model, len(rows) // 2)
        if model.window:
            rows += streams.create_probe_streams(model.window, window_count)
    elif model.window:
        rows = streams.split_recording(model.window, X, count)
    else:
        rows = _to_float_rows(model.validate_samples(X)[:count])
        rows[1::2] = [row.clip(-_MAX_FLOAT32, _MAX_FLOAT32).astype("f4") for row in rows[1::2]]
    return rows


def format_payload(model: Model, row: NDArray) -> bytes:
    """Return `row` as the payload that the board's `parse_payload` reads."""
    if row.dtype == np.float32:
        return b"f" + row.astype("<f4").tobytes().hex().encode()
    if row.dtype.kind == "f":
        prefix, readings = "", model.to_fixed_point([row])[0].astype(str)
        readings[np.isnan(row)] = "nan"
    else:
        prefix, readings = "r" * bool(model.fraction_digits.any()), row.astype(str)
    return (prefix + ",".join(readings)).encode()


def get_readings(model: Model, row: NDArray) -> list[int | float]:
    """Return `row` in raw units, with any fraction that a column of unit 1 keeps."""
    if row.dtype.kind != "f":
        return row.tolist()
    values = model.to_fixed_point([row])[0] / 10**model.fraction_digits
    return [int(value) if value.is_integer() else value for value in values.tolist()]


def predict_rows(model: Model, rows: Sequence[NDArray]) -> list[tuple[NDArray, Prediction]]:
    """Return the predictions that a board must make for `rows`, each after its sample."""
    results: dict[int, list[tuple[NDArray, Prediction]]] = {
        index: [(np.array(item.features), item) for item in streams.predict_windows(model, row)]
        for index, row in enumerate(rows)
        if row.ndim == 2
    }
    for dtype in {row.dtype for row in rows if row.ndim == 1}:
        indices = [index for index, row in enumerate(rows) if (row.ndim, row.dtype) == (1, dtype)]
        predict = model.compute_predictions if dtype.kind == "f" else model.answer
        batch = predict(np.stack([rows[index] for index in indices]))
        for position, index in enumerate(indices):
            results[index] = [(rows[index], Prediction.from_batch(batch, position))]
    return [result for index in range(len(rows)) for result in results[index]]
