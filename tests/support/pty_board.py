"""A mock board that prints readings to a pseudo-terminal."""

import os
import select

import pytest

TRUNCATED_LINE = b"9,9\r\n"
DATA_LINES = b"10,20\r\n11,23\r\n12,21\r\n"
BOOT_LOG = (
    b"ets Jul 29 2019 12:21:46\r\n\xff\x00\xfe\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n"
    b"115200\r\nconfigsip: 0, SPIWP:0xee\r\n3\r\nload:0x3fff0030,len:4892\r\n\r\n240\r\n"
)


class PtyBoard:
    """The board's side of a pseudo-terminal. The host opens `port`."""

    def __init__(self):
        tty = pytest.importorskip("tty", reason="this platform has no pseudo-terminals")
        self.board_fd, self._host_fd = os.openpty()
        tty.setraw(self._host_fd)
        self.port = os.ttyname(self._host_fd)

    def write_output(self, content):
        os.write(self.board_fd, content)

    def has_input(self):
        return bool(select.select([self.board_fd], [], [], 0)[0])

    def close(self):
        """Close both descriptors, which the host sees as a disconnection."""
        if self._host_fd is not None:
            os.close(self.board_fd)
            os.close(self._host_fd)
            self._host_fd = None


def get_error_message(result, expected_exit_code):
    """Assert that `result` failed with an empty stdout, and return its single stderr line."""
    assert (result.exit_code, result.stdout) == (expected_exit_code, ""), result.output
    (line,) = result.stderr.splitlines()
    return line


def read_without_timing(csv_path):
    """Return the text of a capture file without its last columns, the recording and the time."""
    return "".join(line.rsplit(",", 2)[0] + "\n" for line in csv_path.read_text().splitlines())
