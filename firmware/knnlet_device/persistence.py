"""Selection of a model file's valid copy. saving.py explains why there can be two."""

import struct
from binascii import crc32

from micropython import const

from .file_format import BACKUP_SUFFIX, CHECKSUM_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHUNK_SIZE = const(1024)


def finish_checksum(file: "Any", start: int, checksum: int) -> "int | None":
    """Return the trailing CRC-32 of `file`, or None if it is invalid.

    `checksum` is the CRC-32 of the first `start` bytes, which are not read again.
    """
    end = file.seek(0, 2) - CHECKSUM_SIZE
    for offset in range(file.seek(start), end, _CHUNK_SIZE):
        checksum = crc32(file.read(min(_CHUNK_SIZE, end - offset)), checksum)
    return checksum if end > 0 and file.read() == struct.pack("<I", checksum) else None


def read_valid_checksum(path: str) -> "int | None":
    """Return the file's trailing CRC-32, or None if it is invalid or the file is unreadable."""
    try:
        with open(path, "rb") as file:
            return finish_checksum(file, 0, 0)
    except OSError:
        return None


def select_valid_file(path: str) -> str:
    """Return the backup's path if only the backup is valid, else `path`."""
    backup_path = path + BACKUP_SUFFIX
    if read_valid_checksum(backup_path) is not None and read_valid_checksum(path) is None:
        return backup_path
    return path
