"""A board simulated in CPython, for platforms that have no MicroPython with viper.

It serves a raw REPL on a loopback socket and runs the firmware's source on `viper_shim`. Ctrl-C
takes effect when the running program next reads stdin.
"""

import contextlib
import gc
import importlib
import io
import os
import select
import shutil
import socket
import sys
import time
import traceback
import types
import zlib
from pathlib import Path
from typing import Any

from knnlet.simulators import viper_shim
from knnlet.simulators.child_process import exit_with_parent

ENTER_RAW, EXIT_RAW, INTERRUPT, EXECUTE = b"\x01\x02\x03\x04"
HEAP_BYTES = 1 << 30
RAW_BANNER = b"raw REPL; CTRL-B to exit\r\n>"


class SocketConsole:
    """A socket that replaces sys.stdin, sys.stdout and the `select.poll` object.

    Like a serial port, it accepts a new client after the previous one disconnects.
    """

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._client: socket.socket | None = None
        self._input_buffer = bytearray()
        self.buffer = self

    def read_byte(self) -> int:
        """Return the next input byte, blocking until a client sends one."""
        while not self._input_buffer:
            if self._client is None:
                self._client = self._listener.accept()[0]
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(ConnectionError):
                self._input_buffer += self._client.recv(4096)
            if not self._input_buffer:
                self._client.close()
                self._client = None
        return self._input_buffer.pop(0)

    def readinto(self, buffer: bytearray) -> int:
        buffer[0] = self.read_byte()
        if buffer[0] == INTERRUPT:
            raise KeyboardInterrupt
        return 1

    def readline(self, max_length: int) -> bytes:
        line, byte = bytearray(), bytearray(1)
        while len(line) < max_length and not line.endswith(b"\n"):
            self.readinto(byte)
            line += byte
        return bytes(line)

    def write(self, data: str | bytes) -> None:
        if isinstance(data, str):
            data = data.replace("\n", "\r\n").encode()
        if self._client:
            with contextlib.suppress(ConnectionError):
                self._client.sendall(data)

    def register(self, *_: object) -> None:
        """Ignore the registration, as this console is the only pollable stream."""

    def poll(self, timeout_ms: int) -> bool:
        if self._input_buffer or self._client is None:
            return True
        return bool(select.select([self._client], [], [], timeout_ms / 1000)[0])


class CPythonBoard:
    """MicroPython's boot sequence and REPL protocol, served on `console`."""

    def __init__(self, console: SocketConsole) -> None:
        self._console = console
        self._globals: dict[str, Any] = {}
        self._root, self._import_paths = Path.cwd(), list(sys.path)

    def run(self) -> None:
        """Boot, then serve the REPL. The friendly REPL prints a prompt but executes no code."""
        self._boot("boot.py", "main.py")
        while True:
            self._console.write(b"\r\n>>> ")
            while (byte := self._console.read_byte()) not in (ENTER_RAW, EXECUTE):
                pass
            if byte == ENTER_RAW:
                self._serve_raw_repl()
            else:
                self._console.write(b"MPY: soft reboot\r\n")
                self._boot("boot.py", "main.py")

    def _serve_raw_repl(self) -> None:
        write = self._console.write
        write(RAW_BANNER)
        code = bytearray()
        while (byte := self._console.read_byte()) != EXIT_RAW:
            if byte not in (ENTER_RAW, INTERRUPT, EXECUTE):
                code.append(byte)
                continue
            if byte == ENTER_RAW:
                write(RAW_BANNER)
            elif byte == EXECUTE and code:
                write(b"OK")
                write(f"\x04{self._execute(bytes(code))}\x04>")
            elif byte == EXECUTE:
                write(b"OK\r\nMPY: soft reboot\r\n")
                self._boot("boot.py")
                write(RAW_BANNER)
            code.clear()

    def _boot(self, *script_names: str) -> None:
        """Reset the interpreter's state, and run those of `script_names` that exist."""
        os.chdir(self._root)
        sys.path[:] = self._import_paths
        self._globals = {"__name__": "__main__"}
        for name in [name for name in sys.modules if name.partition(".")[0] == "knnlet_device"]:
            del sys.modules[name]
        for script in map(Path, script_names):
            if script.exists():
                self._console.write(self._execute(script.read_bytes()))

    def _execute(self, code: bytes) -> str:
        """Execute `code` and return its traceback, or "" if it raised no exception."""
        importlib.invalidate_caches()  # MicroPython caches no directory listing
        try:
            exec(code, self._globals)
        except BaseException:
            return traceback.format_exc()
        return ""


def _install_micropython_api(console: SocketConsole) -> None:
    """Patch the standard library with the MicroPython functions that the firmware calls."""
    viper_shim.install()
    vars(time).update(ticks_us=lambda: time.perf_counter_ns() // 1000, ticks_diff=int.__sub__)
    vars(gc).update(mem_free=lambda: HEAP_BYTES, threshold=lambda *_: None)
    vars(os).update(rename=os.replace, ilistdir=_list_directory)
    vars(os).setdefault("statvfs", _get_filesystem_stats)  # missing on Windows
    _register_module("select", POLLIN=1, poll=lambda: console)
    _register_module("deflate", DeflateIO=lambda stream: io.BytesIO(zlib.decompress(stream.read())))
    vars(sys).update(stdin=console, stdout=console, dont_write_bytecode=True)


def _register_module(name: str, **attributes: object) -> None:
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(attributes)


def _list_directory(path: str) -> list[tuple[str, int]]:
    return [(entry.name, entry.stat().st_mode) for entry in os.scandir(path)]


def _get_filesystem_stats(path: str) -> tuple[int, ...]:
    usage = shutil.disk_usage(path)
    return 1, 1, usage.total, usage.free, usage.free


def main(root: str) -> None:
    """Serve a board whose filesystem is the directory `root` until the parent process exits."""
    exit_with_parent()
    os.chdir(root)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
        console = SocketConsole(listener)
        _install_micropython_api(console)
        sys.path[:0] = [root, str(Path(root, "lib"))]
        CPythonBoard(console).run()


if __name__ == "__main__":
    main(sys.argv[1])
