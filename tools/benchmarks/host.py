"""Time the command line and the host API, and print a table for docs/speed.md."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from knnlet.messages import format_count
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import load_dataset

REPEAT_COUNT = 5
LARGE_BATCH_SIZE = 1_000_000
LARGE_TABLE_CASES = (  # (command, row_count, feature_count)
    ("export", 2_000, 20),
    ("export", 20_000, 20),
    ("export", 200_000, 20),
    ("report", 20_000, 16),
)


def _measure_min_time(function: Callable[..., object], *arguments: object) -> float:
    """Return the fewest CPU seconds of `REPEAT_COUNT` calls of `function(*arguments)`."""
    timer = timeit.Timer(lambda: function(*arguments), timer=time.process_time)
    return min(timer.repeat(REPEAT_COUNT, number=1))


def _run_command(command_line: str) -> tuple[float, float]:
    """Run `knnlet command_line`. Return its CPU seconds and its peak resident size in megabytes."""
    command = [sys.executable, "-m", "knnlet", *command_line.split()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if exit_code := os.waitstatus_to_exitcode(wait_status):
        raise SystemExit(f"`knnlet {command_line}` failed with exit code {exit_code}.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def benchmark_commands() -> Iterator[Row]:
    """Yield the CPU time of each command on Iris and on digits, including interpreter startup."""
    for command_line in "--help", "demo":
        yield f"`{command_line}`", f"{_run_command(command_line)[0]:.2f} s"
    names = "iris", "digits"
    for name in names:
        np.savetxt(f"{name}.csv", load_dataset(name)[0][:3], "%g", ",")
    for template in (
        "export {0} -o {0}.knn",
        "info {0}.knn",
        "predict {0}.knn {0}.csv",
        "report {0} -o {0}.html",
        "bundle {0}.knn --board pico -o {0}-bundle",
        "flash {0}.knn -p virtual:{0}-board",
        "verify {0}.knn -p virtual:{0}-board",
        "teach {0}.csv --as new -p virtual:{0}-board",
        "pull -o {0}-pulled.knn -p virtual:{0}-board",
        "forget new -p virtual:{0}-board",
        "boards -p virtual:{0}-board",
    ):
        times = (f"{_run_command(template.format(name))[0]:.2f} s" for name in names)
        yield f"`{template.split()[0]}`: Iris; digits", "; ".join(times)


def benchmark_large_tables() -> Iterator[Row]:
    """Yield the time, peak RAM and output size of commands on generated CSV files."""
    for command, row_count, feature_count in LARGE_TABLE_CASES:
        X, y = make_classification(
            row_count, feature_count, n_informative=10, n_classes=5, random_state=0
        )
        header = ",".join([f"x{column}" for column in range(feature_count)] + ["label"])
        cells, formats = np.column_stack([X, y]), ["%.3f"] * feature_count + ["%d"]
        np.savetxt("table.csv", cells, formats, ",", header=header, comments="")
        cpu_s, peak_mb = _run_command(f"{command} table.csv -o {command}-output")
        output_mb = Path(f"{command}-output").stat().st_size / 1e6
        yield (
            f"`knnlet {command}`, {row_count:,} rows, {feature_count} features",
            f"{cpu_s:.1f} s, {peak_mb:.0f} MB of RAM; writes {output_mb:.2f} MB",
        )


def benchmark_predict() -> Iterator[Row]:
    """Yield the time of `Model.predict` and of scikit-learn, then the peak allocation."""
    X, y = load_dataset("digits")
    model = build_model(Dataset.from_arrays(X, y), Options()).model
    pipeline = make_pipeline(MinMaxScaler(), KNeighborsClassifier(algorithm="brute")).fit(X, y)
    large_batch = X[np.random.default_rng(0).integers(len(X), size=LARGE_BATCH_SIZE)]
    for batch in large_batch[:1], large_batch[:10_000]:
        knnlet_ms = 1000 * _measure_min_time(model.predict, batch)
        sklearn_ms = 1000 * _measure_min_time(pipeline.predict, batch)
        yield (
            f"`predict`, digits, {format_count(len(batch), 'sample')}",
            f"{knnlet_ms:.1f} ms; scikit-learn's brute force {sklearn_ms:.1f} ms",
        )
    tracemalloc.start()
    model.predict(large_batch)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    yield (
        f"`predict`, digits, {LARGE_BATCH_SIZE:,} samples",
        f"{peak_bytes / 1e6:.0f} MB, excluding the samples",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        rows = chain(benchmark_commands(), benchmark_large_tables(), benchmark_predict())
        print_table(("Operation", "Cost"), rows)


if __name__ == "__main__":
    main()
