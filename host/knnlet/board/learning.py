"""Changing a board's learned rows as a transaction: every change applies once, or none does."""

from binascii import hexlify
from collections.abc import Sequence

from knnlet.board.client import (
    BoardMemoryError,
    ProtocolClient,
    RequestRejectedError,
    format_readings,
)
from knnlet.board.install.download import find_valid_copy
from knnlet.board.transport.filesystem import RemoteFilesystem, compute_fingerprint
from knnlet.board.transport.rpc import RpcClient
from knnlet.callbacks import ProgressCallback
from knnlet.errors import BoardError, InputError
from knnlet.messages import format_count, quote_text
from knnlet.model import Model
from knnlet.model.saturation import find_merged_classes
from knnlet_device import protocol

_FLASH_HINT = "Delete files from it: saving needs space for another copy of the model."
_FIRMWARE_HINT = "Run `knnlet pull`, then `knnlet flash` with that file, to update the firmware."
_RAM_HINT = (
    "Nothing was changed. Teach fewer rows, remove some with `knnlet forget`, "
    "or export a smaller model with --budget."
)


class LearningTransaction:
    """Changes to the board's file `name`, of which `model` is a copy.

    Each change applies to `result` at once, so invalid input fails before the board has changed.
    """

    def __init__(self, name: str, model: Model) -> None:
        self.result = Model.from_bytes(model.to_bytes())
        self.name = name
        self._initial_model = model
        self._requests: list[tuple[int, bytes]] = []
        self._has_sent_save = False

    def set_room(self, room: int) -> None:
        self.result.room = room or None
        self._requests.append((protocol.ROOM, b"%d" % room))

    def learn_row(self, readings: Sequence[int], label: object) -> None:
        self.result.learn_fixed_point(list(readings), label)
        encoded_label = hexlify(str(self.result.format_label(label)).encode())
        self._requests.append((protocol.LEARN, encoded_label + b";" + format_readings(readings)))

    def forget_label(self, label: object) -> int:
        removed_count = self.result.forget(label)
        encoded_label = hexlify(self.result.format_label(label).encode())
        self._requests.append((protocol.FORGET, encoded_label + b";"))
        return removed_count

    def forget_row(self, row: int) -> int:
        removed_count = self.result.forget(row=row)
        self._requests.append((protocol.FORGET, b";%d" % row))
        return removed_count

    def reserve_ram(self, available_bytes: int | None) -> int | None:
        """Return what the changes leave of the program's `available_bytes`, if that is known."""
        if available_bytes is None:
            return None
        added_bytes = self.result.learned_ram_bytes - self._initial_model.learned_ram_bytes
        if added_bytes > max(available_bytes, 0):
            raise BoardError(
                f"the rows need {added_bytes:,} bytes of RAM, and the board's program can spare "
                f"{max(available_bytes, 0):,}, so it would fail at power-up. {_RAM_HINT}"
            )
        return available_bytes - added_bytes

    def commit(self, rpc: RpcClient, progress: ProgressCallback) -> None:
        """Send the changes and save them. After a reset, which discards them, call this again."""
        if self._has_sent_save and self._is_saved(rpc):
            return
        self._require_distinct_classes()
        client = ProtocolClient(rpc, self.name, self._initial_model.checksum)
        client.start_server()
        if client.learning_revision < protocol.LEARNING_REVISION:
            raise BoardError(f"the board's firmware is too old to keep every row. {_FIRMWARE_HINT}")
        sent_count = 0
        try:
            for code, payload in self._requests:
                progress(sent_count, len(self._requests))
                client.send_request(code, payload)
                sent_count += 1
            self._has_sent_save = True
            saved_checksum = client.send_request(protocol.SAVE, b"")
        except BoardMemoryError:
            raise BoardMemoryError(
                f"the board ran out of memory after {sent_count:,} of "
                f"{format_count(len(self._requests), 'change')} to {self.name}. {_RAM_HINT}"
            ) from None
        except RequestRejectedError as error:
            hint = _FLASH_HINT if error.reason == "out of flash" else _FIRMWARE_HINT
            raise BoardError(
                f"the board could not change {self.name}: {error.reason}. {hint}"
            ) from None
        if saved_checksum != b"%d" % self.result.checksum:
            raise BoardError(
                f"the board's saved {self.name} differs from the host's. {_FIRMWARE_HINT}"
            )

    def _require_distinct_classes(self) -> None:
        """Raise InputError if saturation would make the new rows' classes indistinguishable."""
        if self.result.data.regression or all(code != protocol.LEARN for code, _ in self._requests):
            return
        if merged := find_merged_classes(self.result) - find_merged_classes(self._initial_model):
            label, predicted_label = map(quote_text, min(merged))
            raise InputError(
                f"{label} would be predicted as {predicted_label}: their rows differ only beyond "
                "the range where readings saturate. Nothing was changed. Check the units, or add "
                "the rows to the table and export again."
            )

    def _is_saved(self, rpc: RpcClient) -> bool:
        copy = find_valid_copy(RemoteFilesystem(rpc), self.name)
        return copy is not None and copy.fingerprint == compute_fingerprint(self.result.to_bytes())
