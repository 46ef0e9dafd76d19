"""Benchmark the serial link.

serve: the board's time per served sample, on the emulated Pico.
flash: `knnlet flash` against `mpremote cp`, on the emulated Pico.
connection: the lines and resets of a first flash, and `predict` against `verify`, on `virtual`.

Usage: python -m tools.benchmarks.serial_link [serve] [flash] [connection]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import knnlet
from knnlet.board.install.bundle import write_bundle
from knnlet.board.transport.filesystem import RemoteFilesystem
from knnlet.board.transport.repl import SOFT_REBOOT
from knnlet.board.transport.serial_port import SerialPort
from knnlet.simulators.emulator import run_pico_emulator
from knnlet.tables.datasets import load_table
from knnlet_device import protocol
from tools.emulation.preloaded_pico import run_preloaded_pico

_TIMER_SCRIPT = Path(__file__).parents[1] / "emulation" / "on_board" / "link_timer.py"


def time_module(module: str, *arguments: object) -> float:
    """Run `python -m module` and return its wall time in seconds."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True, stdout=2)
    return time.perf_counter() - start_time


def export_model(name: str, directory: Path) -> Path:
    path = directory / f"{name}.knn"
    time_module("knnlet", "export", name, "-o", path)
    return path


def time_serving(directory: Path) -> None:
    for name, line_count in ("iris", 600), ("breast_cancer", 100):  # enough to collect garbage
        time_serving_model(directory, name, line_count)


def time_serving_model(directory: Path, name: str, line_count: int) -> None:
    """Send all lines at once, so that the board's clock includes no idle time."""
    model = knnlet.load(export_model(name, directory))
    X = np.resize(load_table(name).X, (line_count, model.n_features))
    typed_lines = [",".join(map(str, row)).encode() for row in X.tolist()]
    frames = [
        protocol.pack_frame(sequence, protocol.PREDICT, ",".join(map(str, row)).encode())
        for sequence, row in enumerate(model.to_raw(X).tolist(), start=1)
    ]
    with run_preloaded_pico({"model.knn": model.to_bytes()}) as repl:
        for kind, lines in (("typed", typed_lines), ("framed", frames)):
            repl.reset()
            repl.exec(_TIMER_SCRIPT.read_text())
            repl.start(f"time_lines('model.knn', {len(lines)})")
            repl.write(protocol.pack_frame(0, protocol.HELLO, b"") + b"\n")
            next(repl.read_lines(60))
            repl.write(b"\n".join(lines) + b"\n")
            *replies, total_us = repl.finish().splitlines()
            assert len(replies) == len(lines) and "error" not in "".join(replies), replies
            print(f"{name}, {kind}: {int(total_us) / len(lines):,.0f} us per sample")


def time_flashing(directory: Path) -> None:
    """Give each command a blank board, and time it on the host from start to exit."""
    path = export_model("digits", directory)
    files = write_bundle(knnlet.load(path), path.name, "armv6m", directory / "bundle")
    with run_pico_emulator() as url:
        knnlet_s = time_module("knnlet", "flash", path, "-p", url)
    with run_pico_emulator() as url:
        sources = (directory / "bundle").iterdir()
        mpremote_s = time_module("mpremote", "connect", url, "cp", "-r", *sources, ":")
    size = sum(map(len, files.values()))
    print(f"digits, {size:,} bytes: knnlet flash {knnlet_s:.1f} s, mpremote cp {mpremote_s:.1f} s")


def count_flash_operations(path: Path, has_flow_control: bool) -> str:
    """Describe a first flash of `path` to `virtual`, with the line length of another board."""
    filesystem = partial(RemoteFilesystem, has_flow_control=has_flow_control)
    with (
        mock.patch(
            "knnlet.board.install.deployment.RemoteFilesystem", lambda rpc, **_: filesystem(rpc)
        ),
        mock.patch.object(
            SerialPort, "write", autospec=True, side_effect=SerialPort.write
        ) as write,
        mock.patch.object(
            SerialPort, "read_until", autospec=True, side_effect=SerialPort.read_until
        ) as read,
        knnlet.connect("virtual") as board,
    ):
        board.flash(path)
    reset_count = sum(call.args[1] == SOFT_REBOOT for call in read.call_args_list)
    return f"{write.call_count} writes to the port, {reset_count} resets"


def measure_connection(directory: Path) -> None:
    path = export_model("iris", directory)
    for chip, has_flow_control in ("a Pico", True), ("an ESP32", False):
        counts = count_flash_operations(path, has_flow_control)
        print(f"Iris, first flash with {chip}'s lines: {counts}")

    X = np.resize(load_table("iris").X, (1000, 4))
    with knnlet.connect("virtual") as board:
        board.flash(path)
        start_time = time.perf_counter()
        board.predict(X)
        middle_time = time.perf_counter()
        board.verify(X=X)
        ratio = (middle_time - start_time) / (time.perf_counter() - middle_time)
    print(f"Iris, {len(X):,} samples: predict takes {ratio:.2f} of verify's time")


if __name__ == "__main__":
    benchmarks = {"serve": time_serving, "flash": time_flashing, "connection": measure_connection}
    with tempfile.TemporaryDirectory() as scratch_directory:
        for benchmark_name in sys.argv[1:] or benchmarks:
            benchmarks[benchmark_name](Path(scratch_directory))
