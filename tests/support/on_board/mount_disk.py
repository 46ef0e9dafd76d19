# A boot.py that mounts disk.img as the root. disk.py prepends VFS_CLASS and BLOCK_BYTES.
# ruff: noqa: F821, SIM115

import os
import struct
import sys  # noqa: F401

import vfs

_BLOCK_COUNT, _BLOCK_SIZE, _ERASE = 4, 5, 6


class BlockDevice:
    def __init__(self):
        self.image = open("disk.img", "r+b")
        self.log = open("disk.log", "ab")

    def readblocks(self, block, buffer, offset=0):
        self.image.seek(block * BLOCK_BYTES + offset)
        self.image.readinto(buffer)

    def writeblocks(self, block, buffer, offset=0):
        for start in range(0, len(buffer), BLOCK_BYTES):
            address = block * BLOCK_BYTES + offset + start
            chunk = buffer[start : start + BLOCK_BYTES]
            self.image.seek(address)
            self.image.write(chunk)
            self.log.write(struct.pack("<II", address, len(chunk)) + chunk)

    def ioctl(self, operation, block):
        if operation == _BLOCK_COUNT:
            return self.image.seek(0, 2) // BLOCK_BYTES
        if operation == _ERASE:
            self.writeblocks(block, b"\xff" * BLOCK_BYTES)
        return BLOCK_BYTES if operation == _BLOCK_SIZE else 0


_device = BlockDevice()
_options = {"progsize": 256} if VFS_CLASS == "VfsLfs2" else {}  # as on a Pico
if "FORMAT" in globals():
    getattr(vfs, VFS_CLASS).mkfs(_device, **_options)
_root = getattr(vfs, VFS_CLASS)(_device, **_options)
vfs.umount("/")
vfs.mount(_root, "/")
os.chdir("/")
