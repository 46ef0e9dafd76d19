"""A relay that injects faults between knnlet and a virtual board."""

import contextlib
import os
import random
import select
import threading
import time
from collections import Counter

import pytest

tty = pytest.importorskip("tty", reason="needs a pseudo-terminal")

FAULTS = ("dropped", "corrupted", "duplicated", "delayed", "boot text")
BOOT_TEXT = b"ets Jun  8 2016 00:22:57\r\n\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n\xff\x00@\xe0"


class FaultyLink:
    """`url` is a port that relays to `board_url`. A line is whatever one end sends at once.

    fault_rate: the fraction of lines, in each direction, that get one of FAULTS.
    buffer_bytes: what the board can receive before it next sends or idles; the excess is lost.
    events: {n: action}; action(link) runs instead of forwarding the host's nth line.
    delay_s: the delay of a delayed line, which also delays the later ones.
    """

    def __init__(
        self, board_url, fault_rate=0.0, buffer_bytes=None, events=(), delay_s=0.03, seed=0
    ):
        self.fault_rate = fault_rate
        self.faults = Counter()
        self.host_line_count = 0
        self.overflowed_bytes = 0
        self._board_url = board_url
        self._buffer_bytes = buffer_bytes
        self._events = dict(events)
        self._delay_s = delay_s
        self._random = random.Random(seed)
        self._is_connected = True
        self._drop_input_until = self._drop_output_until = 0

    def __enter__(self):
        self._host, self._port = os.openpty()
        tty.setraw(self._port)
        os.set_blocking(self._host, False)
        self.url = os.ttyname(self._port)
        self._board = os.open(self._board_url, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        self._thread = threading.Thread(target=self._relay_lines, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.disconnect()
        self._thread.join()
        os.close(self._port)

    def disconnect(self):
        self._is_connected = False

    def simulate_boot(self, duration_s):
        """Print the ROM's text and drop input for `duration_s`, as an ESP32 does after a reset."""
        os.write(self._host, BOOT_TEXT)
        self._drop_input_until = time.monotonic() + duration_s

    def drop_output(self, duration_s):
        """Drop the board's output, as its USB port does when the host stops reading."""
        self._drop_output_until = time.monotonic() + duration_s

    def reset_board(self):
        """Restart the board into its main.py, as its reset button would."""
        for keys, expected in ((b"\x03", b">"), (b"\r\x02", b">>> "), (b"\x04", b"soft reboot")):
            os.write(self._board, keys)
            received = b""
            while expected not in received and select.select([self._board], [], [], 1)[0]:
                received += os.read(self._board, 4096)
        os.write(self._host, BOOT_TEXT)
        self.faults["reset"] += 1

    def _relay_lines(self):
        buffered_bytes = 0
        while self._is_connected:
            readable = select.select([self._host, self._board], [], [], 0.015)[0]
            if self._host not in readable:
                buffered_bytes = 0
            if self._board in readable:
                self._forward_line(os.read(self._board, 4096), self._host)
            elif readable:
                line = os.read(self._host, 4096)
                self.host_line_count += 1
                if self._buffer_bytes:
                    accepted = line[: self._buffer_bytes - buffered_bytes]
                    self.overflowed_bytes += len(line) - len(accepted)
                    buffered_bytes += len(accepted)
                    line = accepted
                if action := self._events.get(self.host_line_count):
                    action(self)
                else:
                    self._forward_line(line, self._board)
        os.close(self._host)
        os.close(self._board)

    def _forward_line(self, line, target):
        is_output = target == self._host
        if time.monotonic() < (self._drop_output_until if is_output else self._drop_input_until):
            self.faults["dropped output" if is_output else "dropped input"] += 1
            return
        if line and self._random.random() < self.fault_rate:
            fault = self._random.choice(FAULTS if is_output else FAULTS[:-1])
            self.faults[fault] += 1
            if fault == "delayed":
                time.sleep(self._delay_s)
            index = self._random.randrange(len(line))
            replacement = self._random.choice([b"", self._random.randbytes(1)])
            line = {
                "dropped": b"",
                "corrupted": line[:index] + replacement + line[index + 1 :],
                "duplicated": line * 2,
                "delayed": line,
                "boot text": BOOT_TEXT + line,
            }[fault]
        with contextlib.suppress(BlockingIOError):  # the other end is not reading
            os.write(target, line)
