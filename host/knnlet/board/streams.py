"""Streams of readings for a window model on a board, each with the host's reference predictions.

A stream is (readings, channels), and starts with a reset. Its dtype gives its form: the board
passes int16 to `push_block`, and int32 raw readings or float32 values to `push`.
"""

from base64 import b64encode
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.board.client import Prediction, ProtocolClient, parse_prediction
from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model import Model, units
from knnlet.model.events import EventFilter
from knnlet.model.inputs import validate_samples
from knnlet.model.window import Window
from knnlet.model.window_probes import generate_probe_stream
from knnlet_device import protocol

_TYPECODES = {"int16": b"h", "int32": b"i", "float32": b"f"}
_MAX_FRAME_BYTES = (protocol.MAX_PAYLOAD_BYTES - 1) // 4 * 3  # before base64
_WINDOWS_PER_STREAM = 12  # a link failure repeats one stream
_WINDOWS_PER_PROBE = 4


@dataclass(frozen=True)
class WindowPrediction(Prediction):
    features: tuple[int, ...] = ()
    is_reported: bool = True  # whether `push` returned the class; for events, only at an event


def create_probe_streams(window: Window, window_count: int) -> list[NDArray]:
    """Return generated streams of `window_count` windows in all, in each form by turns."""
    streams = []
    for seed, start in enumerate(range(0, window_count, _WINDOWS_PER_PROBE)):
        hop_count = min(_WINDOWS_PER_PROBE, window_count - start) - 1
        raw = generate_probe_stream(window, window.length + hop_count * window.hop, seed)
        streams.append(units.from_raw(raw, window.decimals))
    return _assign_forms(window, streams)


def split_recording(window: Window, X: ArrayLike, window_count: int | None) -> list[NDArray]:
    """Return streams of the first `window_count` windows of `X`: readings, or 3-D windows."""
    if np.ndim(X) == 3:
        return _assign_forms(window, list(window.validate_windows(X)[:window_count]))
    readings = validate_samples(X, window.channel_names)
    if len(readings) < window.length:
        raise InputError(
            f"the recording has {format_count(len(readings), 'reading')}, but a window needs "
            f"{window.length:,}. Use a longer recording."
        )
    readings = readings[: window_count and window.length + (window_count - 1) * window.hop]
    stream_length = window.length + (_WINDOWS_PER_STREAM - 1) * window.hop
    starts = range(0, len(readings) - window.length + 1, _WINDOWS_PER_STREAM * window.hop)
    return _assign_forms(window, [readings[start : start + stream_length] for start in starts])


def _assign_forms(window: Window, streams: list[NDArray]) -> list[NDArray]:
    """Convert `streams`, in the table's units, to each form by turns, where it can hold them."""
    result = []
    for index, stream in enumerate(streams):
        raw = units.to_raw(stream, window.decimals)
        if index % 3 == 0 and np.abs(stream).max() < np.finfo(np.float32).max:
            result.append(stream.astype(np.float32))
        else:
            is_block = index % 3 == 1 and np.array_equal(raw.astype(np.int16), raw)
            result.append(raw.astype(np.int16) if is_block else raw)
    return result


def push_stream(
    client: ProtocolClient, window: Window, stream: NDArray
) -> list[tuple[Prediction, int]]:
    """Push `stream`. Return each window's prediction, and its last push's time in microseconds."""

    def push_readings(readings: NDArray) -> bytes:
        data = readings.astype(readings.dtype.newbyteorder("<")).tobytes()
        return client.send_request(protocol.PUSH, _TYPECODES[stream.dtype.name] + b64encode(data))

    client.send_request(protocol.PUSH, b"")
    replies: list[tuple[Prediction, int]] = []
    start, frame_length = 0, _MAX_FRAME_BYTES // stream[0].nbytes
    for last in range(window.length - 1, len(stream), window.hop):
        for offset in range(start, last, frame_length):
            push_readings(stream[offset : min(offset + frame_length, last)])
        start = last + 1
        replies.append(parse_prediction(push_readings(stream[last:start]), _build_prediction))
    return replies


def _build_prediction(label: int, saturated: bool, *lists: tuple[int, ...]) -> Prediction:
    rows, distances, shares, features, (is_reported,) = lists
    return WindowPrediction(label, saturated, rows, distances, shares, features, bool(is_reported))


def predict_windows(model: Model, stream: NDArray) -> list[WindowPrediction]:
    """Return the prediction that a board must make for each window of `stream`."""
    window = model.window
    assert window is not None
    raw = units.to_raw(stream, window.decimals) if stream.dtype.kind == "f" else stream
    features, is_clamped = window.compute_features(window.slide(raw))
    batch = model.answer(features)
    batch = replace(batch, saturated=batch.saturated | is_clamped)
    reported = EventFilter(window, len(model.class_sizes)).find_reported(batch.label)
    return [
        replace(
            WindowPrediction.from_batch(batch, index),
            features=tuple(values),
            is_reported=index in reported,
        )
        for index, values in enumerate(features.tolist())
    ]
