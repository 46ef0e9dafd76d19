"""Tests on the board of `pytest --port`, confined to temporary directories on it."""

import contextlib
import secrets

from knnlet.board.ports import open_port
from knnlet.board.transport.repl import Repl
from knnlet.board.transport.timeouts import Timeouts
from knnlet.firmware import build_firmware_files
from raw_repl import get_architecture, open_filesystem

_CHUNK_BYTES = 56  # escaped, at most 224 of the 260 bytes that an ESP32's UART buffers
# An emulated ESP32 can take half a minute to compact a littlefs directory of many small files.
_RETRY_TIMEOUTS_S = 1, 2, 4, 8, 15, 30, 60, 120
_TIMEOUTS = Timeouts(chunk_s=_RETRY_TIMEOUTS_S, call_s=_RETRY_TIMEOUTS_S)
# boot.py may have imported the installed firmware.
_ENTER_DIRECTORY = """
import os, sys
_directory = os.getcwd().rstrip("/") + "/{}"
sys.path[:0] = _directory + "-files", _directory + "/lib"
os.chdir(sys.path[0])
[sys.modules.pop(name) for name in list(sys.modules) if name.startswith("knnlet_device")]
"""


class UserBoard(Repl):
    """A raw REPL that accepts code of any length, and runs it in a temporary directory."""

    def __init__(self, url):
        super().__init__(url, _TIMEOUTS)
        self.directory = f"knnlet-test-{secrets.token_hex(3)}"
        self._is_in_directory = False

    def reset(self):
        super().reset()
        if self._is_in_directory:
            self.exec(_ENTER_DIRECTORY.format(self.directory))

    def exec(self, code, timeout_s=60):
        """Send `code` in acknowledged chunks, as a UART has no flow control, and run it."""
        content = code.encode()
        if len(content) <= 4 * _CHUNK_BYTES:
            return super().exec(code, timeout_s)
        for offset in range(0, len(content), _CHUNK_BYTES):
            super().exec(f"_code{'+=' if offset else '='}{content[offset:][:_CHUNK_BYTES]!r}")
        return super().exec("exec(_code)", timeout_s)

    @contextlib.contextmanager
    def upload_files(self, directory, files):
        """Write `files` to `directory`, and delete that directory on exit."""
        try:
            self.reset()
            paths = {f"{directory}/{path}": content for path, content in files.items()}
            open_filesystem(self).write_files(paths)
            yield
        finally:
            self._is_in_directory = False
            self.reset()
            open_filesystem(self).remove_paths(directory)

    @contextlib.contextmanager
    def open_with_files(self, files):
        """Yield this REPL with an empty heap, in a working directory that contains `files`."""
        # The empty file creates the directory if `files` is empty. It is not a subdirectory, as
        # `write_files` verifies the whole top-level directory.
        with self.upload_files(f"{self.directory}-files", {"empty": b""} | files):
            self._is_in_directory = True
            self.reset()
            yield self


@contextlib.contextmanager
def open_user_board(port):
    """Yield the UserBoard on `port`, with the firmware in its temporary directory."""
    with open_port(port) as url, UserBoard(url) as board:
        firmware_files = build_firmware_files(get_architecture(board))
        with board.upload_files(board.directory, firmware_files):
            yield board
