"""The serial server: replies to a typed sample with a label, and to a frame with a frame."""

from binascii import unhexlify
from time import ticks_diff, ticks_us

from micropython import const

from knnlet_device import protocol
from knnlet_device.console import Console
from knnlet_device.sample_parser import SampleParser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from knnlet_device.model import Model

_TYPED_BYTES_PER_VALUE = const(26)  # the default field width of numpy.savetxt
_MAX_TYPED_BYTES = const(8192)
_RAW_BYTES_PER_VALUE = const(12)  # "-2147483648,"
_MAX_LABEL_BYTES = const(2048)  # hex-encoded, as a label may contain any character


def serve(model: "Model") -> None:
    """Reply to each input line until Ctrl-C."""
    session = Session(model)
    console = Console(session.buffer_bytes)
    while True:
        console.write(protocol.terminate_reply(session.handle_line(console.read_line())))


class Session:
    """Protocol state: each frame is executed once and in order, even if it is retransmitted."""

    def __init__(self, model: "Model") -> None:
        sample_bytes = min(_TYPED_BYTES_PER_VALUE * model.n_features, _MAX_TYPED_BYTES)
        self.buffer_bytes = protocol.MAX_LINE_BYTES + sample_bytes  # a line and its terminator
        self._model, self._parser = model, SampleParser(model)
        self._max_payload_bytes = _MAX_LABEL_BYTES + _RAW_BYTES_PER_VALUE * model.n_features
        self._next_sequence = -1  # no session until HELLO
        self._last_line = b""
        self._last_reply = b""
        self._partial_payload = b""  # the CONTINUATION frames received so far
        self._handlers = {
            protocol.HELLO: self._handle_hello,
            protocol.PREDICT: self._handle_predict,
            protocol.EXPLAIN: self._handle_explain,
            protocol.LEARN: self._handle_learn,
            protocol.FORGET: self._handle_forget,
            protocol.ROOM: self._handle_room,
            protocol.SAVE: self._handle_save,
        }
        if model.stream:
            from knnlet_device.stream_server import push_payload

            self._handlers[protocol.PUSH] = lambda data: push_payload(model, data, self._explain)

    def handle_line(self, line: "bytes | None") -> bytes:
        """Return the reply to `line`, which is None for a line that overflowed the buffer."""
        model = self._model
        try:
            if line is None:
                message = "the line is too long: the limit is %d bytes. Send fewer digits."
                raise ValueError(message % (self.buffer_bytes - 1))
            if line[0] == protocol.FRAME_START:
                return self._handle_frame(line)
            classify = model.push if model.stream else model.predict
            class_index = classify(self._parser.parse_line(line))
            if class_index is None:  # no window is complete
                return b""
            text = model.regressor.format_outputs() if model.regressor else None
            label = (text or model.labels[class_index]).encode()
            return label + b" (out of range)" if model.saturated else label
        except ValueError as error:
            return b"error: " + str(error).encode()
        except MemoryError:
            return b"error: out of memory"

    def _handle_frame(self, line: bytes) -> bytes:
        if line == self._last_line:
            return self._last_reply
        frame = protocol.unpack_frame(line)
        if frame is None:
            raise ValueError("damaged frame: %d bytes with no valid CRC-32. Resend it." % len(line))
        sequence, code, payload = frame
        if code == protocol.HELLO:
            self._partial_payload = b""
        elif sequence != self._next_sequence:
            return protocol.pack_frame(sequence, protocol.OUT_OF_SEQUENCE, b"")
        try:
            reply = protocol.pack_frame(sequence, protocol.OK, self._execute_request(code, payload))
        except ValueError as error:
            reply = protocol.pack_frame(sequence, protocol.REJECTED, str(error).encode())
        except MemoryError:
            reply = protocol.pack_frame(sequence, protocol.REJECTED, b"out of memory")
        self._next_sequence = (sequence + 1) & protocol.SEQUENCE_MASK
        self._last_line = line
        self._last_reply = reply
        return reply

    def _execute_request(self, code: int, payload: bytes) -> bytes:
        payload = self._partial_payload + payload
        self._partial_payload = b""
        max_bytes = self._max_payload_bytes
        if len(payload) > max_bytes:
            raise ValueError("payload is %d bytes; the limit is %d" % (len(payload), max_bytes))
        if code == protocol.CONTINUATION:
            self._partial_payload = payload
            return b""
        if code not in self._handlers:
            raise ValueError("unknown request code 0x%02x. Update the firmware." % code)
        return self._handlers[code](payload)

    def _handle_hello(self, _: bytes) -> bytes:
        return b"%d %d %d" % (protocol.VERSION, self._model.checksum, protocol.LEARNING_REVISION)

    def _handle_predict(self, payload: bytes) -> bytes:
        return self._time_prediction(self._parse_sample(payload))

    def _handle_explain(self, payload: bytes) -> bytes:
        return self._explain(self._parse_sample(payload))

    def _parse_sample(self, payload: bytes) -> "Any":
        if self._model.stream:  # so that no earlier window counts as this sample's
            self._model.reset()
        return self._parser.parse_payload(payload)

    def _explain(self, sample: "Any", elapsed_us: "int | None" = None) -> bytes:
        prediction = self._time_prediction(sample, elapsed_us)
        distances, row_numbers = self._model.kneighbors(sample)
        model = self._model
        outputs = (model.score, model.threshold) if model.detector else model.shares(sample)
        fields = row_numbers, distances, outputs
        return b";".join([prediction] + [" ".join(map(str, field)).encode() for field in fields])

    def _handle_learn(self, payload: bytes) -> bytes:
        hex_label, _, readings = payload.partition(b";")
        sample = self._parser.parse_payload(readings)
        return b"%d" % self._model.learn(sample, unhexlify(hex_label).decode())

    def _handle_forget(self, payload: bytes) -> bytes:
        hex_label, _, row = payload.partition(b";")
        label = unhexlify(hex_label).decode() or None
        return b"%d" % self._model.forget(label, row=int(row) if row else None)

    def _handle_room(self, payload: bytes) -> bytes:
        self._model.room = int(payload) or None
        return b""

    def _handle_save(self, _: bytes) -> bytes:
        try:
            self._model.save()
        except OSError:
            raise ValueError("out of flash")
        return b"%d" % self._model.checksum

    def _time_prediction(self, sample: "Any", elapsed_us: "int | None" = None) -> bytes:
        """Return the class index, the saturated flag, and `elapsed_us` or the time of `predict`."""
        model = self._model
        start_us = ticks_us()
        class_index = model.predict(sample)
        predict_us = ticks_diff(ticks_us(), start_us)
        if model.regressor:
            class_index = ",".join(map(str, class_index))  # the raw outputs
        return ("%s %d %d" % (class_index, model.saturated, elapsed_us or predict_us)).encode()
