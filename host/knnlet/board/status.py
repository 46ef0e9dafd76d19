"""A board's identity, free memory and stored models. The fields are the keys of `boards --json`."""

from dataclasses import dataclass, field

from knnlet.board.transport.identity import Identity
from knnlet.board.transport.rpc import RpcClient
from knnlet_device.file_format import MAGIC


@dataclass(frozen=True)
class StoredModel:
    name: str
    size: int
    checksum: str  # eight hexadecimal digits


@dataclass(frozen=True)
class BoardStatus:
    port: str
    description: str
    board: Identity | None = None  # None if the port was not opened, or could not be read
    free_ram: int | None = None
    free_flash: int | None = None
    models: list[StoredModel] = field(default_factory=list)
    error: str | None = None


def list_models(rpc: RpcClient) -> list[StoredModel]:
    """Return the model files in the board's root directory, sorted by name."""
    return [
        StoredModel(name, size, checksum[::-1].hex())
        for name, size, checksum in sorted(rpc.call("status", "list_models", MAGIC))
    ]
