"""Simulators that run as a Python child process and serve their console on a loopback socket."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from knnlet.errors import BoardError

STARTUP_TIMEOUT_S = 120  # the emulator may need to download its image
_POLL_INTERVAL_S = 0.02


class ChildStartError(BoardError):
    """The child process exited or timed out before it printed its address."""


@contextlib.contextmanager
def run_child_process(display_name: str, module: str, *arguments: str) -> Iterator[str]:
    """Run `python -m module arguments` and yield the socket URL that it listens on.

    The process is killed on exit. `display_name` identifies it in a ChildStartError.
    """
    with tempfile.TemporaryDirectory(prefix="knnlet-", ignore_cleanup_errors=True) as directory:
        log_path = Path(directory, "log")
        with log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=directory,
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,  # SIGINT must reach only the parent, which cleans up
            )
        with process:
            try:
                yield _wait_for_url(display_name, process, log_path)
            finally:
                process.kill()


def exit_with_parent() -> None:
    """Exit this child process at EOF on stdin, which occurs even if the parent is killed."""

    def exit_at_eof() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=exit_at_eof, daemon=True).start()


def _wait_for_url(display_name: str, process: subprocess.Popen[bytes], log_path: Path) -> str:
    """Poll `log_path` until `process` prints its address, and return that as a pyserial URL."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        if match := re.search(rb"listening on (127\.0\.0\.1:\d+)\s", log_path.read_bytes()):
            return f"socket://{match[1].decode()}"
        time.sleep(_POLL_INTERVAL_S)
    if process.returncode is None:
        status = f"timeout after {STARTUP_TIMEOUT_S} s"
    else:
        status = f"exit code {process.returncode}"
    last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2].rstrip(".")
    raise ChildStartError(f"{display_name} did not start ({status}): {last_line or 'no output'}.")
