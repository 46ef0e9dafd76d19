"""Python implementations of viper's types, so that the firmware's source runs under CPython.

Pointer loads behave as on 64-bit MicroPython. Every access asserts what viper never checks:
bounds, alignment, and the range of a stored value.
"""

import builtins
import ctypes
import functools
import sys
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

_OFFSET_BITS = 32
_MAX_CACHED_BUFFERS = 64

# An address is `id(buffer) << _OFFSET_BITS | offset`. Viper code uses an address only during the
# call that obtained it, so an LRU cache of buffers, keyed by id, is enough to resolve it.
_buffers: OrderedDict[int, Any] = OrderedDict()


def _register_buffer(buffer: Any) -> int:
    """Add `buffer` to the cache and return its base address."""
    _buffers[id(buffer)] = buffer
    _buffers.move_to_end(id(buffer))
    if len(_buffers) > _MAX_CACHED_BUFFERS:
        _buffers.popitem(last=False)
    return id(buffer) << _OFFSET_BITS


class _Pointer:
    """A pointer to unsigned little-endian integers of `item_size` bytes."""

    __slots__ = ("_address",)
    item_size: ClassVar[int]

    def __init__(self, target: Any) -> None:
        is_address = isinstance(target, int | _Pointer)
        self._address = int(target) if is_address else _register_buffer(target)

    def __int__(self) -> int:
        return self._address

    def _get_item_view(self, index: int) -> memoryview:
        buffer_id, offset = divmod(self._address + index * self.item_size, 1 << _OFFSET_BITS)
        assert buffer_id in _buffers, f"index {index} is outside every cached buffer"
        assert offset % self.item_size == 0, (
            f"unaligned {self.item_size}-byte access at offset {offset}"
        )
        view = memoryview(_buffers[buffer_id]).cast("B")[offset : offset + self.item_size]
        assert len(view) == self.item_size, f"offset {offset} is past the end of the buffer"
        return view

    def __getitem__(self, index: int) -> int:
        return int.from_bytes(self._get_item_view(index), "little")

    def __setitem__(self, index: int, value: int) -> None:
        modulus = 1 << 8 * self.item_size
        assert -modulus // 2 <= value < modulus, f"{value} overflows {self.item_size} bytes"
        self._get_item_view(index)[:] = (value % modulus).to_bytes(self.item_size, "little")


class ptr8(_Pointer):
    item_size = 1


class ptr16(_Pointer):
    item_size = 2


class ptr32(_Pointer):
    item_size = 4


def uint(value: Any) -> int:
    """Cast `value` to an unsigned 64-bit word. Addresses, which are wider, are not truncated."""
    number = int(value)
    return number if number >= 0 else ctypes.c_uint64(number).value


def _return_unchanged(value: Any) -> Any:
    return value


def _wrap_viper_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` to cast each argument that is annotated as a pointer, as viper does."""
    parameter_names = function.__code__.co_varnames[: function.__code__.co_argcount]
    type_hints = [function.__annotations__.get(name) for name in parameter_names]
    casts = [hint if hint in (ptr8, ptr16, ptr32) else _return_unchanged for hint in type_hints]

    @functools.wraps(function)
    def call_with_casts(*arguments: Any) -> Any:
        return function(*(cast(value) for cast, value in zip(casts, arguments, strict=True)))

    return call_with_casts


def install() -> None:
    """Register a `micropython` module, and add viper's types to `builtins`."""
    module = sys.modules.setdefault("micropython", types.ModuleType("micropython"))
    vars(module).update(
        const=_return_unchanged, native=_return_unchanged, viper=_wrap_viper_function
    )
    vars(builtins).update(ptr8=ptr8, ptr16=ptr16, ptr32=ptr32, uint=uint)
