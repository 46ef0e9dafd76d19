"""Time `predict` and emlearn's KNN on the emulated Pico, and print the tables of docs/speed.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any, Self

import click
import numpy as np
from numpy.typing import NDArray

from knnlet.model import Model
from knnlet.model.time_bound import compute_max_predict_us
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import split_train_test
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import SKLEARN_DATASETS, load_dataset
from tools.emulation.pico_timing import EmlearnSetup, Timing, time_learning, time_predictions

DEFAULT_DATASETS = (*SKLEARN_DATASETS, "banana", "segment", "letter:5000")
RAM_LIMITED_DATASETS = "pima", "vehicle", "vowel", "bands"
AMPLE_BUDGET_BYTES = 100 * 1024
LEARNING_DATASETS = "iris", "breast_cancer", "digits"
LEARNED_ROW_COUNT = 32
CALL_NAMES = "shares", "kneighbors", "confidence", "distance", "saturated", "sample"


@dataclass(frozen=True)
class DataSplit:
    """A named train/test split. The test rows are shuffled."""

    name: str
    X_train: NDArray
    y_train: NDArray
    X_test: NDArray
    y_test: NDArray

    @classmethod
    def from_arrays(cls, name: str, X: NDArray, y: NDArray) -> Self:
        train_indices, test_indices = split_train_test(y)
        test_indices = np.random.default_rng(0).permutation(test_indices)
        return cls(name, X[train_indices], y[train_indices], X[test_indices], y[test_indices])

    def fit_model(self, **options: Any) -> Model:
        """Build a model from the training rows; `options` are fields of Options."""
        dataset = Dataset.from_arrays(self.X_train, self.y_train)
        return build_model(dataset, Options(**options)).model


@dataclass(frozen=True)
class BenchmarkConfig:
    """The command-line options."""

    emlearn_module: Path
    dataset_names: tuple[str, ...]
    sample_count: int


def _load_split(dataset_name: str) -> DataSplit:
    return DataSplit.from_arrays(dataset_name, *load_dataset(dataset_name))


def _time_both_models(
    split: DataSplit, config: BenchmarkConfig, times_all_calls: bool = False
) -> tuple[Model, Timing, Timing]:
    """Return the default model for `split`, its timing, and emlearn's timing on the same rows."""
    model = split.fit_model()
    emlearn = EmlearnSetup(config.emlearn_module, split.X_train, split.y_train)
    return model, *time_predictions(
        model, split.X_test[: config.sample_count], emlearn, times_all_calls
    )


def _format_times(timing: Timing) -> tuple[str, str]:
    return f"{timing['mean_us']:,.0f}", f"{timing['max_us']:,}"


def benchmark_against_emlearn(config: BenchmarkConfig) -> Iterator[Row]:
    """Yield a header, the time and RAM of both libraries per data set, and the mean speedups."""
    yield (
        *("Data", "Rows", "Features", "Classes", "Bytes per value"),
        *("Mean µs", "Worst µs", "emlearn mean", "emlearn worst", "Ratio"),
        *("Block", "Other RAM", "emlearn RAM", "Start ms"),
        *CALL_NAMES,
    )
    speedups = {}
    for split in map(_load_split, config.dataset_names):
        model, knnlet_timing, emlearn_timing = _time_both_models(split, config, True)
        speedups[split.name] = emlearn_timing["mean_us"] / knnlet_timing["mean_us"]
        yield (
            *(split.name, *split.X_train.shape, len(model.labels), model.width),
            *_format_times(knnlet_timing),
            *_format_times(emlearn_timing),
            f"{speedups[split.name]:.1f}",
            *(model.ram_bytes, knnlet_timing["total_ram"] - model.ram_bytes, emlearn_timing["ram"]),
            knnlet_timing["start_ms"],
            *(round(knnlet_timing["calls"][name]) for name in CALL_NAMES),
        )
    sklearn_speedups = tuple(speedups[name] for name in SKLEARN_DATASETS if name in speedups)
    for group in filter(None, dict.fromkeys([sklearn_speedups, tuple(speedups.values())])):
        yield f"Geometric mean of {len(group)}", *[""] * 8, f"{geometric_mean(group):.1f}"


def benchmark_worst_cases(config: BenchmarkConfig) -> Iterator[Row]:
    """Yield a header and the times for data on which the search index can prune few rows."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 256, (700, 16)), rng.integers(0, 4, 700)
    noise = DataSplit.from_arrays("uniform noise", X, y)
    identical = replace(noise, name="identical rows", X_train=np.full(noise.X_train.shape, 128))
    cancer = _load_split("breast_cancer")
    offsets = np.ptp(cancer.X_train, axis=0) * rng.random(cancer.X_test.shape)
    X_outliers = cancer.X_train.max(axis=0) + offsets
    outliers = replace(cancer, name="breast_cancer, out-of-range samples", X_test=X_outliers)
    yield "Data", "Rows", "Features", "Mean µs", "Worst µs", "Bound µs", "emlearn mean", "Ratio"
    for split in noise, identical, outliers:
        model, knnlet_timing, emlearn_timing = _time_both_models(split, config)
        speedup = emlearn_timing["mean_us"] / knnlet_timing["mean_us"]
        bound_us = compute_max_predict_us(model)
        times = *_format_times(knnlet_timing), bound_us, _format_times(emlearn_timing)[0]
        yield split.name, *split.X_train.shape, *times, f"{speedup:.1f}"


def benchmark_options(config: BenchmarkConfig) -> Iterator[Row]:
    """Yield a header and the times for breast_cancer, with one export option changed per row."""
    split = _load_split("breast_cancer")
    values_by_option: dict[str, tuple[object, ...]] = {
        "metric": ("euclidean", "manhattan", "cosine"),
        "weights": ("distance", "balanced"),
        "scaling": ("standard", "none"),  # unscaled data needs two bytes per value
        "k": (1, 4, 15),
        "unknown": (True,),
    }
    yield "Option", "Bytes per value", "Mean µs", "Worst µs", "Bound µs"
    for option, values in values_by_option.items():
        for value in values:
            model = split.fit_model(**{option: value})
            timing, _ = time_predictions(model, split.X_test[: config.sample_count])
            yield (
                f"{option}={value}",
                model.width,
                *_format_times(timing),
                compute_max_predict_us(model),
            )


def benchmark_ram_limit(config: BenchmarkConfig) -> Iterator[Row]:
    """Yield a header, and the RAM and time with the default index and with an ample budget."""
    yield "Data", "Rows", "Features", "Block", "Mean µs", "Budget block", "Budget µs", "emlearn µs"
    for split in map(_load_split, RAM_LIMITED_DATASETS):
        model, timing, emlearn_timing = _time_both_models(split, config)
        budget_model = split.fit_model(budget=AMPLE_BUDGET_BYTES)
        budget_timing, _ = time_predictions(budget_model, split.X_test[: config.sample_count])
        yield (
            *(split.name, *split.X_train.shape, model.ram_bytes, round(timing["mean_us"])),
            *(budget_model.ram_bytes, round(budget_timing["mean_us"])),
            round(emlearn_timing["mean_us"]),
        )


def benchmark_learning(config: BenchmarkConfig) -> Iterator[Row]:
    """Yield a header, and the times of the learning calls and of `predict` per data set."""
    yield (
        *("Data", "First learn µs", "Later learn", "Worst", "save", "forget"),
        *("predict", f"With {LEARNED_ROW_COUNT} rows"),
    )
    for split in map(_load_split, LEARNING_DATASETS):
        model, samples = split.fit_model(), split.X_test[: config.sample_count]
        X_learn, y_learn = split.X_test[-LEARNED_ROW_COUNT:], split.y_test[-LEARNED_ROW_COUNT:]
        timing_before, _ = time_predictions(model, samples)
        timing = time_learning(model, samples, X_learn, y_learn.astype(str).tolist())
        first_us, *later_us = timing["learn_times"]
        times_us = (
            *(first_us, np.mean(later_us), max(later_us), timing["save_us"], timing["forget_us"]),
            *(timing_before["mean_us"], timing["mean_us"]),
        )
        yield split.name, *map(round, times_us)


BENCHMARKS: dict[str, Callable[[BenchmarkConfig], Iterator[Row]]] = {
    "peer": benchmark_against_emlearn,
    "worst": benchmark_worst_cases,
    "options": benchmark_options,
    "ram": benchmark_ram_limit,
    "learning": benchmark_learning,
}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--emlearn",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="emlearn_neighbors.mpy, built for armv6m.",
)
@click.option(
    "--data", multiple=True, default=DEFAULT_DATASETS, help="A data set for the peer table."
)
@click.option("--samples", default=40, show_default=True, help="The number of samples to time.")
def main(tables: tuple[str, ...], emlearn: Path, data: tuple[str, ...], samples: int) -> None:
    config = BenchmarkConfig(emlearn, data, samples)
    for name in tables or BENCHMARKS:
        rows = BENCHMARKS[name](config)
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
