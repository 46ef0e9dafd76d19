"""Heap management that keeps the free space contiguous, for a model's large buffers."""

import gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PACKING_THRESHOLD_BYTES = 4096


def collect_garbage() -> None:
    if hasattr(gc, "threshold"):  # CPython's collector is slow, and its heap needs no packing
        gc.collect()


def call_with_packing(function: "Callable", *arguments: "Any") -> "Any":
    """Return `function(*arguments)`, packing what it allocates at the bottom of the heap.

    This collects frequently, which is slow, so a model that only predicts avoids it.
    """
    set_threshold = getattr(gc, "threshold", lambda *_: -1)
    previous_threshold = set_threshold()
    set_threshold(_PACKING_THRESHOLD_BYTES)
    try:
        return function(*arguments)
    finally:
        set_threshold(previous_threshold)
        collect_garbage()


def import_module(name: str) -> None:
    """Import the firmware module `name`, with packing."""
    call_with_packing(__import__, "knnlet_device." + name)
