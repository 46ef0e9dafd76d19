# The board's half of knnlet.board.transport.filesystem. The host sends this source to the raw
# REPL, so it needs no installed firmware and leaves no file. Every function is idempotent.

import binascii
import io
import os
import struct
import sys

import deflate


def is_directory(path: str) -> bool:
    return bool(os.stat(path)[0] & 0x4000)


def exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def has_any_path(*paths: str) -> bool:
    return any(map(exists, paths))


def read_file(path: str, offset: int, size: int) -> "bytes | None":
    # Return base64 text. A missing file gives None, and a directory reads as empty.
    if not exists(path):
        return None
    if is_directory(path):
        return b""
    with open(path, "rb") as file:
        file.seek(offset)
        return binascii.b2a_base64(file.read(size))


def get_fingerprints(*paths: str) -> list:
    return [hash_entry(path, os.stat(path)[0]) if exists(path) else None for path in paths]


def hash_entry(path: str, mode: int) -> object:
    # For a file, return the CRC-32 of all but its last four bytes, and those bytes: a model ends
    # in its own CRC-32, which makes that of the entire file a constant. For a directory, return a
    # dict of its entries. A path lookup is slow on littlefs, so the caller supplies the mode.
    if mode & 0x4000:
        entries = list(os.ilistdir(path))
        return {entry[0]: hash_entry(path + "/" + entry[0], entry[1]) for entry in entries}
    crc = 0
    with open(path, "rb") as file:
        remaining = file.seek(0, 2) - 4
        file.seek(0)
        while remaining > 0:
            crc = binascii.crc32(file.read(min(remaining, 1024)), crc)
            remaining -= 1024
        return crc, file.read()


def remove_paths(*paths: str) -> None:
    for path in filter(exists, paths):
        if is_directory(path):
            for name in os.listdir(path):
                remove_paths(path + "/" + name)
            os.rmdir(path)
        else:
            os.remove(path)


def make_parents(path: str) -> None:
    parent = path.rpartition("/")[0]
    if parent and not exists(parent):
        make_parents(parent)
        os.mkdir(parent)


def move_path(source: str, target: str) -> None:
    # On littlefs a file replaces a file atomically. A target directory must be deleted first.
    if exists(source):
        if is_directory(source):
            remove_paths(target)
        make_parents(target)
        os.rename(source, target)


def copy_file(source: str, target: str) -> None:
    with open(source, "rb") as reader, open(target, "wb") as writer:
        while writer.write(reader.read(1024)):
            pass


def overwrite_script(path: str, text: bytes) -> None:
    # Replace a script of under one sector in place, as a rename on FAT briefly removes it.
    # Padding both versions to one length with newlines lets a single write replace it.
    with open(path, "r+b") as file:
        file.write(b"\n" * (len(text) - file.seek(0, 2)))
        size = file.tell()
        file.flush()
        file.seek(0)
        file.write(text + b"\n" * (size - len(text)))


def receive_files() -> None:
    # Run until Ctrl-C. A line is base64 of a CRC-32, a sequence number, an end-of-block flag and
    # a chunk, and is acknowledged with its CRC-32. A block inflates to a path, a newline and
    # content to append. A new path closes the previous file; an empty path opens none.
    expected = 0
    block, open_path = b"", ""
    file = io.BytesIO()
    try:
        while True:
            try:
                packet = binascii.a2b_base64(sys.stdin.buffer.readline(2048))
            except ValueError:
                continue
            if len(packet) < 9:
                continue
            crc, sequence, is_last = struct.unpack_from("<IIB", packet)
            if crc != binascii.crc32(packet[4:]) or sequence > expected:
                continue
            if sequence == expected:
                expected += 1
                block += packet[9:]
                if is_last:
                    stream = deflate.DeflateIO(io.BytesIO(block))
                    path = stream.readline()[:-1].decode()
                    if path != open_path:
                        file.close()
                        make_parents(path)
                        file = open(path, "wb") if path else io.BytesIO()  # noqa: SIM115
                    file.write(stream.read())
                    block, open_path = b"", path
            sys.stdout.buffer.write(b"%x\n" % crc)  # one USB packet, where text mode sends two
    finally:
        file.close()
