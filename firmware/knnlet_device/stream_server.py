"""The PUSH request of the serial protocol, which only a window model accepts."""

from array import array
from binascii import a2b_base64
from time import ticks_diff, ticks_us

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from knnlet_device.model import Model


def push_payload(model: "Model", payload: bytes, explain: "Callable[[array, int], bytes]") -> bytes:
    """Push the readings in `payload`, an array typecode and base64. An empty one resets the stream.

    If they complete a window, reply with `explain(features, elapsed_us)`, the features, and whether
    the push returned a class. Otherwise the reply is empty.
    """
    stream = model.stream
    assert stream
    if not payload:
        stream.reset()
        return b""
    typecode, channel_count = chr(payload[0]), len(stream.sample_reader.units)
    if typecode not in "hif":
        raise ValueError("the typecode is %s; expected h, i or f" % repr(typecode))
    data = a2b_base64(payload[1:])
    if not data or len(data) % (channel_count * (2 if typecode == "h" else 4)):
        raise ValueError("%d bytes are not readings of %d channels" % (len(data), channel_count))
    values, window_count = array(typecode, data), stream.window_count
    push, step = (
        (stream.push_block, len(values)) if typecode == "h" else (stream.push, channel_count)
    )
    for start in range(0, len(values), step):
        reading = values[start : start + step]
        sample = list(reading) if typecode == "f" else reading
        start_us = ticks_us()
        result = push(sample)
        elapsed_us = ticks_diff(ticks_us(), start_us)
    if stream.window_count == window_count:
        return b""
    features = stream.get_features()
    fields = " ".join(map(str, features)), "%d" % (result is not None)
    return b";".join([explain(features, elapsed_us)] + [field.encode() for field in fields])
