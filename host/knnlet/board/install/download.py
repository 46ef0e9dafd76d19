"""Downloading a board's model, and backing up learned rows that a flash would overwrite."""

import io
from dataclasses import dataclass
from pathlib import Path

from knnlet.board.install.bundle import MAIN, MAX_MAIN_BYTES, generate_main
from knnlet.board.install.staging import get_staged_path, is_valid_model
from knnlet.board.transport.filesystem import Fingerprint, RemoteFilesystem
from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.errors import BoardError, InputError, ModelFileError
from knnlet.files import write_atomically
from knnlet.model import Model
from knnlet_device import file_format, validation

_CHUNK_BYTES = 3072


@dataclass(frozen=True)
class ValidCopy:
    path: str
    fingerprint: Fingerprint


class RemoteFile:
    """A seekable, read-only file on the board."""

    def __init__(self, filesystem: RemoteFilesystem, path: str) -> None:
        self._filesystem, self._path, self._offset = filesystem, path, 0
        self.size = filesystem.get_size(path)

    def seek(self, offset: int) -> int:
        self._offset = offset
        return offset

    def read(self, size: int) -> bytes:
        chunk = self._filesystem.read_file(self._path, self._offset, size) or b""
        self._offset += len(chunk)
        return chunk

    def read_all(self, progress: ProgressCallback) -> bytes:
        content = io.BytesIO()
        self.seek(0)
        while self._offset < self.size and content.write(self.read(_CHUNK_BYTES)):
            progress(self._offset, self.size)
        return content.getvalue()


def find_valid_copy(filesystem: RemoteFilesystem, name: str) -> ValidCopy | None:
    """Return the file that the board would load as `name`. After a power cut it may be a backup."""
    paths = name, name + file_format.BACKUP_SUFFIX, get_staged_path(name)
    copies = map(ValidCopy, paths, filesystem.get_fingerprints(*paths), strict=True)
    return next((copy for copy in copies if is_valid_model(copy.fingerprint)), None)


def choose_model_name(filesystem: RemoteFilesystem, names: list[str], name: str | None) -> str:
    """Return `name`, else the only one of the board's `names`, else the one that main.py serves."""
    if not names:
        raise BoardError("the board holds no model. Run `knnlet flash` first.")
    if name is None and len(names) == 1:
        return names[0]
    if name is None:
        main = (filesystem.read_file(MAIN, 0, MAX_MAIN_BYTES) or b"").rstrip()
        name = next((stored for stored in names if generate_main(stored).rstrip() == main), None)
    if name is None or name not in names:
        raise InputError(f"the board holds {', '.join(names)}. Choose one with --model.")
    return name


def download_model(
    filesystem: RemoteFilesystem, name: str, progress: ProgressCallback = discard_progress
) -> Model:
    if (copy := find_valid_copy(filesystem, name)) is None:
        raise BoardError(f"the board's {name} is damaged. Run `knnlet flash` again.")
    try:
        return Model.from_bytes(RemoteFile(filesystem, copy.path).read_all(progress))
    except ModelFileError as error:
        raise BoardError(f"the board's {name}: {error}") from None


def back_up_learned_rows(
    filesystem: RemoteFilesystem, name: str, progress: ProgressCallback
) -> Path | None:
    """Copy the board's `name` to the working directory if it has learned rows; return that path."""
    if (copy := find_valid_copy(filesystem, name)) is None:
        return None
    file = RemoteFile(filesystem, copy.path)
    return write_backup(name, file.read_all(progress)) if _may_have_learned_rows(file) else None


def write_backup(name: str, content: bytes) -> Path:
    """Write the model file `content` to the working directory, named by its checksum."""
    checksum = content[-file_format.CHECKSUM_SIZE :][::-1].hex()
    path = Path(f"{Path(name).stem}-learned-{checksum}.knn")
    try:
        write_atomically(path, content)
    except InputError:
        raise InputError(
            f"the board's {name} has learned rows, and their backup {path} cannot be written. "
            "Run the command from a writable directory."
        ) from None
    return path


def _may_have_learned_rows(file: RemoteFile) -> bool:
    try:
        return file_format.LEARNED in validation.read_layout(file, file.size).sections
    except ValueError:  # the checksum is valid, so the format is newer
        return True
