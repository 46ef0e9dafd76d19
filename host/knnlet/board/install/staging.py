"""The staging directory, the renames that install staged files, and recovery from a power cut."""

import posixpath
import secrets
import struct

from knnlet.board.transport.filesystem import Fingerprint, RemoteFilesystem
from knnlet.board.transport.repl import ProgramError
from knnlet.firmware import FIRMWARE_DIR
from knnlet_device.startup import STAGING_DIRECTORY

# The root precedes /lib on sys.path, so firmware here shadows /lib's while that is replaced.
SHADOW_DIRECTORY = posixpath.basename(FIRMWARE_DIR)
# After a power cut inside a rename, littlefs hides the entry that follows the old name until the
# next write. That would be /lib, so this empty file, whose name sorts next, is hidden instead.
SENTINEL_FILE = "knnlet_devicf.tmp"
QUARANTINE_PREFIX = ".knnlet-damaged"


def get_staged_path(path: str) -> str:
    return f"{STAGING_DIRECTORY}/{path.replace(FIRMWARE_DIR, SHADOW_DIRECTORY, 1)}"


def install_firmware(filesystem: RemoteFilesystem) -> None:
    """Install the staged firmware. One complete firmware is importable at every step."""
    filesystem.move_path(get_staged_path(SHADOW_DIRECTORY), SHADOW_DIRECTORY)
    _move_shadow_to_lib(filesystem)


def recover_deployment(filesystem: RemoteFilesystem) -> None:
    """Complete or roll back an interrupted deployment."""
    if not filesystem.has_any_path(STAGING_DIRECTORY, SHADOW_DIRECTORY, SENTINEL_FILE):
        return
    is_fat = filesystem.has_any_path(STAGING_DIRECTORY.upper())  # littlefs is case-sensitive
    for name, staged in _list_staged_files(filesystem).items():
        (installed,) = filesystem.get_fingerprints(name)
        if is_fat and installed == staged:
            _remove_cross_linked_entries(filesystem, get_staged_path(name), name)
        elif installed is None and is_valid_model(staged):  # FAT had deleted the old file
            filesystem.move_path(get_staged_path(name), name)
    (shadow,) = filesystem.get_fingerprints(SHADOW_DIRECTORY)
    if shadow is not None:
        if is_fat and [shadow] == filesystem.get_fingerprints(FIRMWARE_DIR):
            _remove_cross_linked_entries(filesystem, SHADOW_DIRECTORY, FIRMWARE_DIR)
        _move_shadow_to_lib(filesystem)
    filesystem.remove_paths(STAGING_DIRECTORY, SENTINEL_FILE)


def is_valid_model(fingerprint: Fingerprint) -> bool:
    """Return whether the file with this `fingerprint` ends in its own CRC-32."""
    return isinstance(fingerprint, tuple) and struct.pack("<I", fingerprint[0]) == fingerprint[1]


def _move_shadow_to_lib(filesystem: RemoteFilesystem) -> None:
    filesystem.create_empty_file(SENTINEL_FILE)
    filesystem.move_path(SHADOW_DIRECTORY, FIRMWARE_DIR)
    filesystem.remove_paths(SENTINEL_FILE)


def _list_staged_files(filesystem: RemoteFilesystem) -> dict[str, Fingerprint]:
    try:
        (entries,) = filesystem.get_fingerprints(STAGING_DIRECTORY)
    except ProgramError as error:
        if not error.reason.startswith(("UnicodeError", "OSError")):
            raise
        # A power cut while FAT extends a directory leaves corrupt entries, unsafe to delete.
        _quarantine_path(filesystem, STAGING_DIRECTORY)
        return {}
    return entries if isinstance(entries, dict) else {}


def _quarantine_path(filesystem: RemoteFilesystem, path: str) -> None:
    filesystem.move_path(path, f"{QUARANTINE_PREFIX}-{secrets.token_hex(3)}")


def _remove_cross_linked_entries(filesystem: RemoteFilesystem, source: str, target: str) -> None:
    """Remove two names that share their clusters, as after a power cut inside a FAT rename.

    Only changed files are staged, so equal content identifies this state. Deleting just one name
    would silently corrupt the other.
    """
    (entries,) = filesystem.get_fingerprints(target)
    if not isinstance(entries, dict):
        filesystem.remove_paths(target, source)
        return
    # Deleting one directory would make the other unreadable, and so impossible to delete.
    filesystem.remove_paths(*(f"{target}/{name}" for name in entries))
    _quarantine_path(filesystem, target)
    _quarantine_path(filesystem, source)
