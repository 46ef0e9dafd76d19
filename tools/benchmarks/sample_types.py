"""Time `predict` for each type of sample on the emulated Pico, and print docs/speed.md's table."""

from pathlib import Path

import click

from tools import emulation
from tools.benchmarks.board_predict import DataSplit
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import SKLEARN_DATASETS, load_dataset
from tools.emulation.preloaded_pico import run_preloaded_pico

_SCRIPT_PATH = Path(emulation.__file__).parent / "on_board" / "sample_timing.py"
_SAMPLE_COUNT = 20
_TIMEOUT_S = 900


def benchmark_dataset(name: str) -> Row:
    """Return the table row for the data set `name`. Exit if a prediction is not the host's."""
    split = DataSplit.from_arrays(name, *load_dataset(name))
    model, X = split.fit_model(), split.X_test[:_SAMPLE_COUNT].astype("<f4")
    files = {
        _SCRIPT_PATH.name: _SCRIPT_PATH.read_bytes(),
        "model.knn": model.to_bytes(),
        "readings": model.to_raw(X).astype("<i4").tobytes(),
        "floats": X.tobytes(),
    }
    with run_preloaded_pico(files) as repl:
        repl.exec("import sample_timing", _TIMEOUT_S)
        results = repl.eval("sample_timing.time_sample_types()", _TIMEOUT_S)
    predictions, times_us, allocated_bytes = zip(*results, strict=True)
    expected = model.compute_predictions(X).label.tolist()
    if any(actual != expected[: len(actual)] for actual in predictions):
        raise SystemExit(f"For {name}, the board predicted {predictions}; expected {expected}.")
    return name, *map(round, times_us), f"{times_us[2] / times_us[0]:.2f}", sum(allocated_bytes)


@click.command(help=__doc__)
@click.argument("dataset_names", nargs=-1)
def main(dataset_names: tuple[str, ...]) -> None:
    header = "Data", '`array("i")`', '`array("f")`', "List", "Dict", "List / raw", "Bytes allocated"
    print_table(header, map(benchmark_dataset, dataset_names or SKLEARN_DATASETS))


if __name__ == "__main__":
    main()
