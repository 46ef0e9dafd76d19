"""Time `knnlet flash` on eight virtual boards, sequentially and in parallel, over UART-like links.

Run `python -m tools.benchmarks.rig`.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from knnlet.simulators.virtual import run_virtual_board

BOARD_COUNT = 8
LATENCY_S = 0.001  # one USB frame, in each direction
BYTES_PER_S = 11_520  # 115200 baud


def relay_bytes(listener: socket.socket, board_path: str) -> None:
    """Relay one client to the board, with the latency and the throughput of a serial link."""
    with listener.accept()[0] as client, Path(board_path).open("r+b", buffering=0) as board:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        targets = {client.fileno(): board.fileno(), board.fileno(): client.fileno()}
        with contextlib.suppress(OSError):
            while chunk := os.read(source := select.select(targets, [], [])[0][0], 4096):
                time.sleep(LATENCY_S + len(chunk) / BYTES_PER_S)
                os.write(targets[source], chunk)


@contextlib.contextmanager
def run_delayed_board() -> Iterator[str]:
    with run_virtual_board() as path, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay_bytes, args=[listener, path], daemon=True).start()
        yield f"socket://127.0.0.1:{listener.getsockname()[1]}"


def time_command(*arguments: str) -> float:
    start_time = time.monotonic()
    subprocess.run([sys.executable, "-m", "knnlet", *arguments], check=True, capture_output=True)
    return time.monotonic() - start_time


def time_flash(model_path: str, board_count: int) -> float:
    """Return the seconds that one command takes to flash `board_count` blank boards."""
    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(run_delayed_board()) for _ in range(board_count)]
        return time_command("flash", model_path, *(f"--port={url}" for url in urls))


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        model_path = str(Path(directory, "iris.knn"))
        time_command("export", "iris", "-o", model_path)
        sequential_s = sum(time_flash(model_path, 1) for _ in range(BOARD_COUNT))
        parallel_s = time_flash(model_path, BOARD_COUNT)
    print(f"{BOARD_COUNT} boards: {sequential_s:.1f} s one by one, {parallel_s:.1f} s in parallel")


if __name__ == "__main__":
    main()
