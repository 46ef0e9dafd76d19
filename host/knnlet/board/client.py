"""The host's side of the serial protocol. A corrupted, lost or late line is never a reply."""

import posixpath
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from knnlet.board.transport.repl import ProgramError
from knnlet.board.transport.rpc import RpcClient
from knnlet.errors import BoardError
from knnlet.model import Predictions
from knnlet_device import protocol

_SERVER_FUNCTION = "serve_model"
_VERSION_MISMATCH = "the board has another version of the firmware. Run `knnlet flash`."


class RequestRejectedError(BoardError):
    """The board received a request and could not execute it."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(f"the board rejected a request ({reason}). Run `knnlet flash` again.")


class BoardMemoryError(BoardError):
    """An allocation failed on the board. It may succeed on an empty heap."""


@dataclass(frozen=True)
class Prediction:
    """The values that are compared for one sample. A PREDICT request leaves the tuples empty."""

    label: int | tuple[int, ...]  # or the raw output of each target of a regression model
    saturated: bool
    rows: tuple[int, ...] = ()
    distances: tuple[int, ...] = ()
    shares: tuple[int, ...] = ()

    @classmethod
    def from_batch(cls, batch: Predictions, index: int) -> Self:
        """Return the host's prediction at `index` of `batch`."""
        lists = (
            tuple(values[index].tolist()) for values in (batch.rows, batch.distances, batch.shares)
        )
        label = _pack_outputs(batch.outputs[index].ravel().tolist())
        return cls(label, bool(batch.saturated[index]), *lists)


class ProtocolClient:
    """Sends requests to the board's server for the model file `name`, which has `checksum`.

    The server is started when needed. With a `directory`, the model and the firmware load from it.
    """

    def __init__(self, rpc: RpcClient, name: str, checksum: int, directory: str = "") -> None:
        self._rpc = rpc
        self._name = name
        self._checksum = checksum
        self._directory = directory
        self._sequence = random.getrandbits(16)  # so that no reply to an earlier client matches
        self._has_session = False
        self.learning_revision = 0  # of the firmware, once the server has started

    def request_prediction(self, code: int, payload: bytes) -> tuple[Prediction, int]:
        """Send PREDICT or EXPLAIN. Return the prediction and the board's time in microseconds."""
        return parse_prediction(self.send_request(code, payload))

    def send_request(self, code: int, payload: bytes) -> bytes:
        """Return the reply to a `payload` of any length. A board reset raises LinkError."""
        self._ensure_session()
        while len(payload) > protocol.MAX_PAYLOAD_BYTES:
            self._exchange_frame(protocol.CONTINUATION, payload[: protocol.MAX_PAYLOAD_BYTES])
            payload = payload[protocol.MAX_PAYLOAD_BYTES :]
        return self._exchange_frame(code, payload)

    def start_server(self) -> None:
        self._load_model()
        self._rpc.start_function("loader", _SERVER_FUNCTION)
        version, *fields = self._exchange_frame(protocol.HELLO, b"").split(b" ")
        if version != b"%d" % protocol.VERSION:
            raise BoardError(_VERSION_MISMATCH)
        if fields[:1] != [b"%d" % self._checksum]:  # a reset has started main.py's server
            raise self._rpc.repl.make_link_error()
        self.learning_revision = int(fields[1]) if fields[1:] else 0
        self._has_session = True

    def accepts_floats(self) -> bool:
        """Return whether the firmware is newer than 0.1.0, which reads only raw readings."""
        self._ensure_session()
        return self.learning_revision > 0

    def _ensure_session(self) -> None:
        if not (self._has_session and self._rpc.running_function == _SERVER_FUNCTION):
            self.start_server()

    def _load_model(self) -> None:
        path = posixpath.join(self._directory, self._name)
        try:
            checksum = self._rpc.call(
                "loader", "load_model", path, self._checksum, self._directory, 0
            )
        except ProgramError as error:
            raise self._translate_load_error(error) from None
        if checksum != self._checksum:
            raise BoardError(
                f"the board holds another model: its {self._name} has checksum {checksum:08x}, "
                f"not {self._checksum:08x}. Run `knnlet flash` to replace it, or `knnlet pull`."
            )

    def _translate_load_error(self, error: ProgramError) -> BoardError:
        match error.reason.partition("(")[0]:
            case "NameError":  # the board has reset, so the loader is undefined
                return error
            case "MemoryError":
                return BoardMemoryError(
                    f"the board has too little RAM for {self._name}. "
                    "`knnlet flash` suggests a --budget that fits."
                )
            case "ImportError" | "ModuleNotFoundError":
                return BoardError("the board has no knnlet firmware. Run `knnlet flash` first.")
            case "OSError" | "FileNotFoundError":
                return BoardError(f"the board has no {self._name}. Run `knnlet flash` first.")
        return BoardError(
            f"the board cannot load {self._name}: {error.reason}. Run `knnlet flash` again."
        )

    def _exchange_frame(self, code: int, payload: bytes) -> bytes:
        """Retransmit one frame until its reply arrives. No other frame is in flight."""
        repl = self._rpc.repl
        self._sequence = (self._sequence + 1) & protocol.SEQUENCE_MASK
        frame = protocol.pack_frame(self._sequence, code, payload) + b"\n"
        extra_timeouts_s = repl.timeouts.save_s if code == protocol.SAVE else ()
        for timeout_s in repl.timeouts.frame_s + extra_timeouts_s:
            repl.write(frame)
            for line in repl.read_lines(timeout_s):
                reply = protocol.unpack_frame(line[line.rfind(protocol.FRAME_START) :])
                if reply is None or reply[0] != self._sequence:
                    continue
                _, status, text = reply
                if status == protocol.OK:
                    return text
                if status != protocol.REJECTED:  # out of sequence, or the friendly REPL's echo
                    raise repl.make_link_error()
                if text == b"out of memory":
                    raise BoardMemoryError(
                        f"the board ran out of memory with {self._name} loaded. "
                        "Export a smaller model with --budget."
                    )
                raise RequestRejectedError(text.decode(errors="replace"))
        raise repl.make_link_error()


def _pack_outputs(outputs: list[int]) -> int | tuple[int, ...]:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def format_readings(readings: Iterable[int]) -> bytes:
    return ",".join(map(str, readings)).encode()


def parse_prediction(
    payload: bytes, build: Callable[..., Prediction] = Prediction
) -> tuple[Prediction, int]:
    """Return the prediction in a reply's `payload`, and the board's time in microseconds."""
    try:
        (outputs, saturated, elapsed_us), *fields = map(bytes.split, payload.split(b";"))
        label = _pack_outputs([*map(int, outputs.split(b","))])
        lists = (tuple(map(int, field)) for field in fields)
        return build(label, bool(int(saturated)), *lists), int(elapsed_us)
    except ValueError, TypeError:
        raise BoardError(_VERSION_MISMATCH) from None
