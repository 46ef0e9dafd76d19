"""Measure the accuracy, size and fit time of `--budget`, and parity and speed on the emulated Pico.

    python -m tools.benchmarks.budget [--seeds N] [--verify] [--emlearn FILE] [DATASET=SIZE ...]

Each seed selects a 70/30 split and seeds the fit, which uses the training rows only.
"""

import argparse
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from joblib.externals.loky import get_reusable_executor
from numpy.typing import NDArray

from knnlet.board.connection import Board
from knnlet.model import Model
from knnlet.training.builder import build_full_model, build_model, evaluate_build
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options, parse_byte_size
from knnlet.training.splits import split_train_test
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import load_dataset
from tools.emulation.pico_timing import EmlearnSetup, time_predictions
from tools.emulation.preloaded_pico import run_preloaded_pico

# Prototype learning was tuned on the first group of cases, and not on the second.
DEVELOPMENT_CASES = ("digits=2KB", "mnist=16KB", "letter=16KB", "letter=32KB", "satimage=4KB")
HELD_OUT_CASES = ("penbased=4KB", "texture=4KB", "phoneme=4KB")
TEST_FRACTION = 0.3
TIMED_SAMPLE_COUNT = 40

# Emulated USB is slow, so each model is verified on about this many feature values in total.
VERIFIED_VALUE_COUNT = 4000
MIN_VERIFIED_SAMPLES, MAX_VERIFIED_SAMPLES = 12, 60

ACCURACY_HEADER = (
    *("Data", "Budget", "Largest file", "Prototypes", "Dimensions", "Accuracy", "Range"),
    *("Estimate", "Full KNN", "Longest fit", "CPU time"),
)


@dataclass(frozen=True)
class FitResult:
    """The model of one seed, its data, and its measurements."""

    model: Model
    X_train: NDArray
    y_train: NDArray
    X_test: NDArray
    accuracy: float
    estimated_accuracy: float  # as `export` prints it
    full_accuracy: float  # of a model that stores every training row
    wall_time_s: float
    cpu_time_s: float


def read_clocks() -> NDArray:
    """Return wall-clock and CPU time in seconds, including that of joblib's workers."""
    get_reusable_executor(reuse=True).shutdown()  # os.times omits children that are still running
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def fit_models(dataset_name: str, budget: str, seed_count: int) -> Iterator[FitResult]:
    """Yield one result per seed for a `budget` such as "2KB"."""
    X, y = load_dataset(dataset_name)
    for seed in range(seed_count):
        train_indices, test_indices = split_train_test(y, TEST_FRACTION, seed)
        X_train, y_train = X[train_indices], y[train_indices]
        X_test, y_test = X[test_indices], y[test_indices]
        options = Options(budget=parse_byte_size(budget), seed=seed)
        start_times = read_clocks()
        build = build_model(Dataset.from_arrays(X_train, y_train), options)
        evaluation = evaluate_build(build).evaluation
        estimated_accuracy = evaluation.accuracy if evaluation else np.nan
        wall_time_s, cpu_time_s = read_clocks() - start_times
        model = Model.from_bytes(build.model.to_bytes())
        full_model = build_full_model(build.dataset, options)
        yield FitResult(
            model,
            X_train,
            y_train,
            X_test,
            accuracy=float(np.mean(model.predict(X_test) == y_test)),
            estimated_accuracy=estimated_accuracy,
            full_accuracy=float(np.mean(full_model.predict(X_test) == y_test)),
            wall_time_s=wall_time_s,
            cpu_time_s=cpu_time_s,
        )


def format_range(values: list[int]) -> str:
    """Return "MIN to MAX" for `values`, or one number if they are all equal."""
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)}))


def summarize_fits(fits: list[FitResult]) -> Row:
    """Return the cells of `ACCURACY_HEADER` that follow the data set and the budget."""
    accuracies = [fit.accuracy for fit in fits]
    return (
        max(len(fit.model.to_bytes()) for fit in fits),
        format_range([fit.model.n_rows for fit in fits]),
        format_range([fit.model.data.points.shape[1] for fit in fits]),
        f"{fmean(accuracies):.2%}",
        f"{min(accuracies):.1%} to {max(accuracies):.1%}",
        f"{fmean(fit.estimated_accuracy for fit in fits):.1%}",
        f"{fmean(fit.full_accuracy for fit in fits):.2%}",
        f"{max(fit.wall_time_s for fit in fits):.0f} s",
        f"{max(fit.cpu_time_s for fit in fits):.0f} s",
    )


def verify_fits(dataset_name: str, budget: str, fits: list[FitResult]) -> Row:
    """Compare board and host as `knnlet verify` does, on test rows and on probe samples.

    Exit if any prediction differs.
    """
    sample_count = VERIFIED_VALUE_COUNT // fits[0].model.n_features
    batch_size = int(np.clip(sample_count, MIN_VERIFIED_SAMPLES, MAX_VERIFIED_SAMPLES)) // 2
    files = {f"{seed}.knn": fit.model.to_bytes() for seed, fit in enumerate(fits)}
    match_count, median_times_us = 0, []
    with run_preloaded_pico(files) as repl:
        for file_name, fit in zip(files, fits, strict=True):
            board = Board(repl, repl.port.url)
            board.select_model(fit.model, file_name)
            test_result = board.verify(X=sample_evenly(fit.X_test, batch_size))
            match_count += test_result.matching + board.verify(count=batch_size).matching
            median_times_us.append(test_result.median_us)
    total_count = 2 * batch_size * len(fits)
    matches = f"{match_count} of {total_count}"
    if match_count < total_count:
        raise SystemExit(f"{dataset_name}={budget}: only {matches} predictions match the host's.")
    return dataset_name, budget, matches, f"{np.mean(median_times_us) / 1000:.2f} ms"


def sample_evenly(X: NDArray, row_count: int) -> NDArray:
    """Return `row_count` evenly spaced rows of `X`."""
    return X[np.linspace(0, len(X) - 1, row_count, dtype=int)]


def benchmark_against_emlearn(fits: list[FitResult], emlearn_module: Path) -> Iterator[Row]:
    """Yield the mean prediction times per seed, then overall. emlearn stores every row."""
    knnlet_times_us, emlearn_times_us = [], []
    for seed, fit in enumerate(fits):
        emlearn = EmlearnSetup(emlearn_module, fit.X_train, fit.y_train)
        samples = sample_evenly(fit.X_test, TIMED_SAMPLE_COUNT)
        knnlet_timing, emlearn_timing = time_predictions(fit.model, samples, emlearn)
        knnlet_times_us.append(knnlet_timing["mean_us"])
        emlearn_times_us.append(emlearn_timing["mean_us"])
        yield seed, *_format_comparison(knnlet_times_us[-1], emlearn_times_us[-1])
    yield "Mean", *_format_comparison(fmean(knnlet_times_us), fmean(emlearn_times_us))


def _format_comparison(knnlet_us: float, emlearn_us: float) -> Row:
    return f"{knnlet_us:,.0f} µs", f"{emlearn_us:,.0f} µs", f"{emlearn_us / knnlet_us:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default_cases = DEVELOPMENT_CASES + HELD_OUT_CASES
    parser.add_argument("cases", nargs="*", metavar="DATASET=SIZE", default=default_cases)
    parser.add_argument("--seeds", type=int, default=5, help="the number of fits per case")
    parser.add_argument("--verify", action="store_true", help="verify every model on the Pico")
    parser.add_argument("--emlearn", type=Path, help="time the first case against this .mpy")
    arguments = parser.parse_args()
    results: list[tuple[str, str, list[FitResult]]] = []

    def generate_accuracy_rows() -> Iterator[Row]:
        for dataset_name, _, budget in (case.partition("=") for case in arguments.cases):
            fits = list(fit_models(dataset_name, budget, arguments.seeds))
            results.append((dataset_name, budget, fits))
            yield dataset_name, budget, *summarize_fits(fits)

    print_table(ACCURACY_HEADER, generate_accuracy_rows())
    if arguments.verify:
        header = "Data", "Budget", "Matches", "Time per sample"
        print_table(header, (verify_fits(*result) for result in results))
    if arguments.emlearn:
        _, _, first_fits = results[0]
        header = "Seed", "knnlet", "emlearn, full table", "Ratio"
        print_table(header, benchmark_against_emlearn(first_fits, arguments.emlearn))


if __name__ == "__main__":
    main()
