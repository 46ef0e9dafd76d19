"""Time `push` and emlearn's har_trees on the emulated Pico, for docs/windows.md."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from knnlet.firmware import compile_module
from knnlet.tables.motion import generate_motion
from knnlet.targets import PICO
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model
from tools.benchmarks.markdown import Row, print_table
from tools.emulation.preloaded_pico import run_preloaded_pico

SHAPES = (128, 3), (256, 1), (64, 8), (1024, 3)  # length, channels; har_trees runs on the first

_WINDOW_COUNT = 3
_BLOCK_LENGTH = 32
_SCALE = 1000  # raw units per g
_TIMEOUT_S = 900
_BOARD_PROGRAM = Path(__file__).parents[1] / "emulation" / "on_board" / "window_timing.py"


def benchmark_shapes(peer_files: dict[str, bytes]) -> Iterator[Row]:
    """Yield the times for each of SHAPES, with default options, on generated motion."""
    yield (
        "Window", "Slowest `push`, µs", "Other `push`, µs", "Hz with `push`",
        "Hz with `push_block`", "RAM, bytes", "Allocated per window, bytes",
    )  # fmt: skip
    for length, channel_count in SHAPES:
        tables = [generate_motion(seed) for seed in range(-(-channel_count // 3))]
        X = np.hstack([table.X for table in tables])[:, :channel_count]
        names = tuple(f"x{index}" for index in range(channel_count))
        table = replace(tables[0], X=np.rint(X * _SCALE), feature_names=names)
        model = build_window_model(table, Options(window=length)).model
        reading_count = (_WINDOW_COUNT + 1) * length // 2
        readings = table.X[table.y == "wave"][:reading_count]
        files = {
            "model.knn": model.to_bytes(),
            "readings": readings.astype("<i2").tobytes(),
            "window_timing.py": _BOARD_PROGRAM.read_bytes(),
        }
        with run_preloaded_pico(files | peer_files) as repl:
            repl.exec("import window_timing")
            call = f"window_timing.time_knnlet({channel_count}, {_BLOCK_LENGTH})"
            timing = repl.eval(call, _TIMEOUT_S)
            actual = [model.labels[index] for index in timing["predictions"]]
            if actual != (expected := model.predict_stream(readings)[1].tolist()):
                raise SystemExit(f"The board predicted {actual}; expected {expected}.")
            window_us = _WINDOW_COUNT * timing["max_us"]
            other_us = (timing["total_us"] - window_us) / (reading_count - _WINDOW_COUNT)
            # In a steady stream, each hop of readings pays for one window.
            hop_share = window_us / _WINDOW_COUNT / (length // 2)
            block_us = (timing["block_us"] - window_us) / reading_count
            rates = [
                int(round(1e6 / (hop_share + time_us), -2)) for time_us in (other_us, block_us)
            ]
            costs = timing["ram"], timing["allocated"] // _WINDOW_COUNT
            yield f"{length:,} x {channel_count}", timing["max_us"], round(other_us), *rates, *costs
            if (length, channel_count) == SHAPES[0]:
                repl.reset()
                repl.exec("import window_timing")
                peer = repl.eval(
                    f"window_timing.time_har_trees({length}, {_WINDOW_COUNT})", _TIMEOUT_S
                )
                time_text = f"{peer['mean_us']:,.0f} ({peer['mean_us'] / timing['max_us']:.1f}x)"
                yield "har_trees, the same", time_text, "", "", "", peer["ram"], peer["allocated"]


@click.command(help=__doc__)
@click.option(
    "--har-trees",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="emlearn-micropython's examples/har_trees directory.",
)
@click.option(
    "--emlearn-trees",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="emlearn_trees.mpy, built for armv6m.",
)
def main(har_trees: Path, emlearn_trees: Path) -> None:
    peer_files = {
        "timebased.mpy": compile_module(
            "timebased", (har_trees / "timebased.py").read_text(), str(PICO.architecture)
        ),
        "forest.csv": (har_trees / "uci_har.trees.csv").read_bytes(),
        "emlearn_trees.mpy": emlearn_trees.read_bytes(),
    }
    rows = benchmark_shapes(peer_files)
    print_table(next(rows), rows)


if __name__ == "__main__":
    main()
