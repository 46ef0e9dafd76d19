"""Power-fail-safe replacement of a model file: either the old or the new model survives.

The new model is written twice, to a backup file and then in place. Loading uses the backup if the
main file's checksum is invalid. A rename would be faster, but on FAT a power loss during one
leaves two directory entries cross-linked to the same clusters.
"""

import errno
import os

from .file_format import BACKUP_SUFFIX
from .persistence import read_valid_checksum, select_valid_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


def replace_file(path: str, make_chunks: "Callable[[], Iterator[Any]]") -> int:
    """Replace the file at `path` with the bytes of `make_chunks()`. Return the new checksum."""
    backup_path = path + BACKUP_SUFFIX
    if select_valid_file(path) == backup_path:
        # The last save was incomplete, so the backup is the only valid copy: do not overwrite it.
        checksum = _write_file(path, make_chunks())
    else:
        checksum = _write_file(backup_path, make_chunks())
        try:
            # Truncate first, or littlefs keeps the old blocks until the new ones are written.
            open(path, "wb").close()
            _write_file(path, make_chunks())
        except (OSError, MemoryError):  # the backup is complete, and loading will select it
            return checksum
    os.remove(backup_path)
    return checksum


def _write_file(path: str, chunks: "Iterator[Any]") -> int:
    """Write `chunks` to `path`, read the file back, and return its checksum."""
    file = open(path, "wb")  # noqa: SIM115
    try:
        with file:
            for chunk in chunks:
                file.write(chunk)
        checksum = read_valid_checksum(path)
        if checksum is None:  # a full FAT volume can truncate a write without an error
            raise OSError(errno.EIO, "checksum mismatch after writing %s" % path)
    except (OSError, MemoryError):
        os.remove(path)  # a partial file would keep the volume full
        raise
    return checksum
