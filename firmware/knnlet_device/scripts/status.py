# Queries for a board's RAM and its stored models. Nothing here writes a file.

import gc
import os


def find_largest_block(max_bytes: int, reserved_bytes: int) -> int:
    # Return the largest allocation up to max_bytes once small objects hold reserved_bytes.
    # mem_free() sums separate regions, so only an allocation is conclusive. Sizes descend, as a
    # block that was granted may stay reachable from the stack.
    gc.collect()
    reserved = None
    try:
        for _ in range(reserved_bytes // 512):
            reserved = reserved, bytearray(480)
    except MemoryError:
        return 0
    size = min(max_bytes, gc.mem_free())
    while size > 0:
        try:
            return len(bytearray(size))
        except MemoryError:
            size -= size // 50 + 64
    return 0


def list_models(magic: bytes) -> list:
    # Return (name, size, last four bytes) for each file in the root that starts with magic.
    models = []
    for name in os.listdir():
        if os.stat(name)[0] & 0x8000:
            with open(name, "rb") as file:
                if file.read(4) == magic:
                    models.append((name, file.seek(-4, 2) + 4, file.read()))
    return models
