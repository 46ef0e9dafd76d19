"""Line input from the serial port into a fixed-size buffer, with echo for interactive terminals."""
# ruff: noqa: SIM109 (in viper, `in` is slow)

import select
import sys

import micropython
from micropython import const

from knnlet_device.protocol import FRAME_START

_BACKSPACE = const(8)
_NEWLINE = const(10)
_RETURN = const(13)
_DELETE = const(127)

# Echo starts when input pauses for this long within a line, as it does between keystrokes.
# A program sends its line without a pause, so it reads only the reply.
ECHO_DELAY_MS = const(25)


class Console:
    def __init__(self, size: int) -> None:
        self._buffer = bytearray(size)
        self._view = memoryview(self._buffer)
        self._byte = bytearray(1)
        self._read_into = sys.stdin.buffer.readinto
        poller = select.poll()
        poller.register(sys.stdin, select.POLLIN)
        self._poll = poller.poll
        self._length = self._echoed_length = 0
        self.write = sys.stdout.buffer.write

    def read_line(self, max_bytes: int = -1) -> "bytes | None":
        """Return the next non-empty line, or None if it overflows the buffer.

        With `max_bytes`, read at most so many and never block. Return b"" until a line is complete.
        """
        length = self._fill_buffer(max_bytes)
        if not length:
            return b""
        if self._echoed_length:
            self._echo_input(length)
            self.write(b"\r\n")
        self._length = self._echoed_length = 0
        return bytes(self._view[:length]) if length < len(self._buffer) else None

    def echo_partial_line(self) -> None:
        """Echo a typed line. Call this when input has paused for ECHO_DELAY_MS."""
        if self._length and self._buffer[0] != FRAME_START and not self._poll(0):
            self._echo_input(self._length)

    @micropython.viper
    def _fill_buffer(self, max_bytes: int) -> int:
        """Read up to a line terminator, and return the line's length, or 0 if it is incomplete.

        Ctrl-C still works: the port raises KeyboardInterrupt while it waits for a byte.
        """
        length = int(self._length)
        line = ptr8(self._buffer)
        capacity = int(len(self._buffer))
        byte = self._byte
        read_into = self._read_into
        poll = self._poll
        while True:
            if max_bytes >= 0:
                if max_bytes == 0 or not poll(0):
                    self._length = length
                    return 0
                max_bytes -= 1
            elif length > 0 and line[0] != int(FRAME_START) and not poll(ECHO_DELAY_MS):
                self._echo_input(length)
            if not read_into(byte):
                raise EOFError
            char = ptr8(byte)[0]
            if char == _NEWLINE or char == _RETURN:
                if length > 0:
                    return length
            elif char == int(FRAME_START):  # resynchronize: discard the partial line
                line[0] = char
                length = 1
            elif length == capacity:  # discard the overflow, so no store is out of bounds
                pass
            elif char != _BACKSPACE and char != _DELETE:
                line[length] = char
                length += 1
            elif length > 0:
                length -= 1
                self._erase_char(length)

    def _echo_input(self, length: int) -> None:
        self.write(self._view[self._echoed_length : length])
        self._echoed_length = length

    def _erase_char(self, length: int) -> None:
        if self._echoed_length > length:
            self.write(b"\b \b")
            self._echoed_length = length
