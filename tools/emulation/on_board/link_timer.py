"""Runs on the board for the serial link benchmark."""

import time

import knnlet_device
from knnlet_device.server import Console


def time_lines(path: str, line_count: int) -> None:
    """Serve one untimed line, then print the microseconds that the next `line_count` take."""
    read_line = Console.read_line
    ticks = [0] * (line_count + 1)
    index = 0

    def read_timed_line(console: Console) -> bytes:
        nonlocal index
        if index > line_count:
            print(time.ticks_diff(time.ticks_us(), ticks[1]))
            raise EOFError
        ticks[index] = time.ticks_us()
        index += 1
        return read_line(console)

    Console.read_line = read_timed_line
    try:
        knnlet_device.serve(knnlet_device.load(path))
    except EOFError:
        pass
