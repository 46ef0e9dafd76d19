"""`virtual`: MicroPython's unix port, or the firmware under CPython if that is unavailable."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import platformdirs
lazy import rattler

from knnlet.callbacks import MessageCallback, discard_message
from knnlet.simulators.child_process import run_child_process
lazy from knnlet.simulators.unix_port import UnixBoard  # imports termios, which Windows lacks

CONDA_PACKAGE = "micropython 1.29.*"  # the first version with a raw REPL on unix
INSTALL_TIMEOUT_S = 60
_CHECK_TIMEOUT_S = 10
_INSTALL_LOCK = threading.Lock()  # boards that start in parallel share one installation
_CAPABILITY_CHECK = (
    "import sys; i = sys.implementation; assert i.version >= (1, 29) and i._mpy >> 10"
)


@contextlib.contextmanager
def run_virtual_board(
    on_message: MessageCallback = discard_message, root: Path | None = None
) -> Iterator[str]:
    """Run a virtual board and yield its pyserial URL.

    `root` is the directory that holds its filesystem; by default an empty, temporary one.
    """
    with tempfile.TemporaryDirectory(prefix="knnlet-", ignore_cleanup_errors=True) as directory:
        root = root or Path(directory)
        with _INSTALL_LOCK:
            micropython = find_micropython(on_message)
        if micropython:
            with UnixBoard(micropython, root) as board:
                yield board.url
        else:
            on_message(
                "No MicroPython with viper is available, so the firmware runs under CPython."
            )
            with run_cpython_board(root) as url:
                yield url


def run_cpython_board(root: Path) -> contextlib.AbstractContextManager[str]:
    """Run the CPython fallback with `root` as its filesystem; the context yields its URL."""
    return run_child_process(
        "the virtual board", "knnlet.simulators.cpython_board", str(root.resolve())
    )


def find_micropython(on_message: MessageCallback = discard_message) -> Path | None:
    """Return the path of a MicroPython with a raw REPL and viper, or None.

    Search PATH, then the user's cache directory, installing from conda-forge if it is not cached.
    """
    if os.name != "posix":
        return None
    executable = shutil.which("micropython")
    if executable and _has_raw_repl_and_viper(Path(executable)):
        return Path(executable).resolve()
    prefix = platformdirs.user_cache_path("knnlet") / "micropython-1.29"
    cached_executable = prefix / "bin" / "micropython"
    if not cached_executable.exists():
        on_message(f"Installing MicroPython from conda-forge into {prefix}")
        try:
            asyncio.run(asyncio.wait_for(_install_micropython(prefix), INSTALL_TIMEOUT_S))
        except Exception as error:  # py-rattler's errors share no base class
            reason = str(error).partition("\n")[0] or f"timeout after {INSTALL_TIMEOUT_S} s"
            on_message(f"The installation failed: {reason}")
    return cached_executable if _has_raw_repl_and_viper(cached_executable) else None


async def _install_micropython(prefix: Path) -> None:
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], [CONDA_PACKAGE], virtual_packages=virtual_packages
    )
    await rattler.install(records, prefix, show_progress=False)


def _has_raw_repl_and_viper(micropython: Path) -> bool:
    try:
        command = [str(micropython), "-c", _CAPABILITY_CHECK]
        subprocess.run(command, capture_output=True, timeout=_CHECK_TIMEOUT_S, check=True)
    except OSError, subprocess.SubprocessError:
        return False
    return True
