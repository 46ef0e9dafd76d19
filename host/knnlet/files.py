"""Atomic file writes: a failed write leaves the existing file unchanged."""

import os
import threading
from pathlib import Path

from knnlet.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` with `content` atomically, or raise InputError."""
    target = Path(path).resolve()
    temporary_path = target.parent / f".{target.name}.{os.getpid()}.{threading.get_ident()}.tmp"
    try:
        if target.is_char_device() or target.is_fifo():  # a rename would destroy /dev/null
            target.write_bytes(content)
            return
        try:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another path.") from None
