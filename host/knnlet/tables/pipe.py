"""Reading a pipe or a terminal in batches, each holding what has arrived so far."""

import codecs
import contextlib
import os
import queue
import re
import sys
import threading
import time

_CHUNK_BYTES = 1 << 16
_MAX_BATCH_BYTES = 1 << 22
_MAX_BATCH_DURATION_S = 0.1
_IDLE_TIMEOUT_S = 0.002  # a pause that ends a batch
_SERIAL_DEVICE_PATTERN = re.compile(r"/dev/(tty[A-Z.]|cu\.|rfcomm)")  # not a user's terminal


def is_serial_device(descriptor: int) -> bool:
    """Return whether `descriptor` is a serial port, which may have been opened within a line."""
    if sys.platform == "win32" or not os.isatty(descriptor):
        return False
    return bool(_SERIAL_DEVICE_PATTERN.match(os.ttyname(descriptor)))


class PipeReader:
    """Reads a file descriptor on a thread, as Windows cannot poll a pipe."""

    def __init__(self, descriptor: int) -> None:
        self.is_finished = False
        self.may_start_within_line = is_serial_device(descriptor)
        self._chunks: queue.Queue[bytes] = queue.Queue(_MAX_BATCH_BYTES // _CHUNK_BYTES)
        threading.Thread(target=self._read_chunks, args=(descriptor,), daemon=True).start()

    def read_batch(
        self, timeout_s: float | None = None, idle_timeout_s: float = _IDLE_TIMEOUT_S
    ) -> bytes:
        """Wait up to `timeout_s` for input, and return it once it pauses or fills a batch."""
        batch, deadline = bytearray(), float("inf")
        with contextlib.suppress(queue.Empty):
            while not self.is_finished and len(batch) < _MAX_BATCH_BYTES:
                chunk = self._chunks.get(timeout=idle_timeout_s if batch else timeout_s)
                batch += chunk
                self.is_finished = not chunk
                deadline = min(deadline, time.monotonic() + _MAX_BATCH_DURATION_S)
                if time.monotonic() >= deadline:
                    break
        return bytes(batch)

    def _read_chunks(self, descriptor: int) -> None:
        with contextlib.suppress(OSError):  # a disconnected terminal reports its end as EIO
            while chunk := os.read(descriptor, _CHUNK_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")


class LineDecoder:
    """Decodes batches of bytes to complete lines, without delaying one that ends in CR."""

    def __init__(self, codec: str) -> None:
        self._decoder = codecs.getincrementaldecoder(codec)(errors="replace")
        self._partial_line = ""
        self._follows_carriage_return = False

    def decode_lines(self, batch: bytes, is_final: bool) -> list[str]:
        text = self._decoder.decode(batch, is_final)
        if text:
            is_split_line_end = self._follows_carriage_return and text[0] == "\n"
            self._follows_carriage_return = text[-1] == "\r"
            text = text[is_split_line_end:]
        *lines, self._partial_line = re.sub(r"\r\n?", "\n", self._partial_line + text).split("\n")
        if is_final and self._partial_line:
            lines.append(self._partial_line)
            self._partial_line = ""
        return [line + "\n" for line in lines]
