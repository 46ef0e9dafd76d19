"""The serial server as an asyncio task, for programs that do other work too."""

import asyncio
import sys

from micropython import const

from knnlet_device.console import ECHO_DELAY_MS, Console
from knnlet_device.protocol import terminate_reply
from knnlet_device.server import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from knnlet_device.model import Model

_BYTES_PER_STEP = const(256)  # so that continuous input cannot starve the other tasks


async def serve_async(model: "Model") -> None:
    """Reply to each input line until the task is cancelled."""
    session = Session(model)
    console = Console(session.buffer_bytes)
    stream: Any = asyncio.StreamReader(sys.stdin.buffer)
    empty_buffer = bytearray()  # a read into it waits for input, and consumes none
    while True:
        await stream.readinto(empty_buffer)
        line = console.read_line(_BYTES_PER_STEP)
        if line != b"":
            console.write(terminate_reply(session.handle_line(line)))
            continue
        try:
            await asyncio.wait_for_ms(stream.readinto(empty_buffer), ECHO_DELAY_MS)
        except asyncio.TimeoutError:
            console.echo_partial_line()
