"""A board's files, through the installer script, which runs from RAM even on a blank board."""

import base64
import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from knnlet.board.transport.rpc import RpcClient
from knnlet.board.transport.serial_port import LinkError
from knnlet.callbacks import ProgressCallback, discard_progress

# Receiving a byte costs a board far more than inflating one, so files are sent compressed.
_WINDOW_BITS = 12
_BLOCK_BYTES = 1 << _WINDOW_BITS
_CHUNK_BYTES = 180  # with its header, a line of 253 bytes, which an ESP32's UART can buffer
_FLOW_CONTROLLED_CHUNK_BYTES = 1500

# A file's (CRC-32 of all but the last four bytes, those bytes), a directory's entries, or None
# for a missing path.
type Fingerprint = tuple[int, bytes] | dict[str, Fingerprint] | None


class RemoteFilesystem:
    """A typed method for each installer function. Paths are relative to the board's root.

    `has_flow_control` means that the board's port drops no input, so long lines are safe.
    """

    def __init__(self, rpc: RpcClient, has_flow_control: bool = False) -> None:
        self._rpc = rpc
        self._chunk_bytes = _FLOW_CONTROLLED_CHUNK_BYTES if has_flow_control else _CHUNK_BYTES

    def has_any_path(self, *paths: str) -> bool:
        return self._call_installer("has_any_path", *paths)

    def get_size(self, path: str) -> int:
        return self._rpc.eval(f"__import__('os').stat({path!a})[6]")

    def get_free_space(self) -> tuple[int, int]:
        """Return the size of a block, and of all free blocks, in bytes."""
        status = self._rpc.eval("tuple(__import__('os').statvfs('.'))")
        return status[1], status[1] * status[4]

    def get_fingerprints(self, *paths: str) -> list[Fingerprint]:
        return self._call_installer("get_fingerprints", *paths)

    def read_file(self, path: str, offset: int, size: int) -> bytes | None:
        """Return up to `size` bytes from `offset`, or None if `path` does not exist."""
        encoded = self._call_installer("read_file", path, offset, size)
        return None if encoded is None else base64.b64decode(encoded)

    def remove_paths(self, *paths: str) -> None:
        """Delete those of `paths` that exist, in order and recursively."""
        self._call_installer("remove_paths", *paths)

    def move_path(self, source: str, target: str) -> None:
        """Rename `source`, if it exists, to `target`, which it replaces."""
        self._call_installer("move_path", source, target)

    def copy_file(self, source: str, target: str) -> None:
        self._call_installer("copy_file", source, target)

    def create_empty_file(self, path: str) -> None:
        self._rpc.eval(f"open({path!a},'wb').close()")

    def overwrite_script(self, path: str, content: bytes) -> None:
        """Replace a Python file of under one sector in a single write, padded with newlines."""
        self._call_installer("overwrite_script", path, content)

    def write_files(
        self, files: dict[str, bytes], progress: ProgressCallback = discard_progress
    ) -> None:
        """Write `files`, with their directories, and verify them. This is not atomic."""
        self._rpc.start_function("installer", "receive_files")
        sequence = itertools.count()
        sent_bytes, total_bytes = 0, sum(map(len, files.values()))
        for path, content in files.items():
            for offset in range(0, len(content) or 1, _BLOCK_BYTES):
                block = content[offset : offset + _BLOCK_BYTES]
                self._send_block(path, block, sequence)
                sent_bytes += len(block)
                progress(sent_bytes, total_bytes)
        self._send_block("", b"", sequence)  # closes the last file
        self._verify_files(files)

    def _call_installer(self, function: str, *arguments: object) -> Any:
        return self._rpc.call("installer", function, *arguments)

    def _verify_files(self, files: dict[str, bytes]) -> None:
        roots = list({path.partition("/")[0] for path in files})
        tree = dict(zip(roots, self.get_fingerprints(*roots), strict=True))
        for path, content in files.items():
            entry: Fingerprint = tree
            for name in path.split("/"):
                entry = entry.get(name) if isinstance(entry, dict) else None
            if entry != compute_fingerprint(content):
                raise LinkError(f"{path} reads back corrupted. The board's flash may be worn out.")

    def _send_block(self, path: str, content: bytes, sequence: Iterator[int]) -> None:
        block = zlib.compress(path.encode() + b"\n" + content, 9, _WINDOW_BITS)
        for offset in range(0, len(block), self._chunk_bytes):
            end = offset + self._chunk_bytes
            header = struct.pack("<IB", next(sequence), end >= len(block))
            self._send_packet(header + block[offset:end])

    def _send_packet(self, packet: bytes) -> None:
        repl, crc = self._rpc.repl, zlib.crc32(packet)
        for timeout_s in repl.timeouts.chunk_s:
            repl.write(base64.b64encode(struct.pack("<I", crc) + packet) + b"\n")
            if any(line.endswith(b"%x" % crc) for line in repl.read_lines(timeout_s)):
                return
        self._chunk_bytes = _CHUNK_BYTES  # for the next attempt, as the REPL may be on a UART
        raise repl.make_link_error()


def compute_fingerprint(content: bytes) -> Fingerprint:
    """Return the fingerprint that a file with `content` has on a board."""
    return zlib.crc32(content[:-4]), content[-4:]
