"""Time a model, and optionally emlearn's KNN, on one emulated Pico."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnlet.board.transport.repl import Repl
from knnlet.model import Model
from knnlet.model.time_bound import compute_max_predict_us
from tools.emulation.preloaded_pico import run_preloaded_pico

# The result of a function in on_board/timing.py, plus "mean_us" and "max_us" per prediction.
type Timing = dict[str, Any]

_SCRIPT_PATH = Path(__file__).parent / "on_board" / "timing.py"
_BENCHMARK_TIMEOUT_S = 900
_EMLEARN_MAX_VALUE = 255  # its 32-bit sums overflow if features span the int16 range
_EMLEARN_MAX_CLASSES = 10  # labels are reduced modulo this; they do not affect its search time
_EMLEARN_NEIGHBOR_COUNT = 5


class EmlearnSetup(NamedTuple):
    """emlearn's native module, and the training rows and class indices for its model."""

    module_path: Path
    X_train: NDArray
    y_train: NDArray


def time_predictions(
    model: Model, X: NDArray, emlearn: EmlearnSetup | None = None, times_all_calls: bool = False
) -> tuple[Timing, Timing]:
    """Return knnlet's and emlearn's timings for `X`, shape (sample_count, feature_count).

    knnlet receives raw readings; emlearn's input is scaled on the host. Without `emlearn`, the
    second timing is empty. Exit if one of knnlet's predictions differs from the host's, or takes
    longer than the bound that `knnlet info` prints.
    """
    sample_count, feature_count = X.shape
    files = _build_knnlet_files(model, X) | (_build_emlearn_files(emlearn, X) if emlearn else {})
    emlearn_timing = {}
    with run_preloaded_pico(files) as repl:
        knnlet_timing = _run_benchmark(
            repl, "time_knnlet", sample_count, feature_count, times_all_calls
        )
        if emlearn:
            row_count = len(emlearn.X_train)
            emlearn_timing = _run_benchmark(
                repl,
                "time_emlearn",
                sample_count,
                feature_count,
                row_count,
                _EMLEARN_NEIGHBOR_COUNT,
            )
    _check_predictions(knnlet_timing, model, X)
    return knnlet_timing, emlearn_timing


def time_learning(model: Model, X: NDArray, X_learn: NDArray, labels: list[str]) -> Timing:
    """Return the timing of learning `X_learn` with `labels` and then predicting `X`.

    `model` is modified: it learns the same rows, so that the predictions can be compared.
    """
    files = _build_knnlet_files(model, X) | {"learned_rows": _encode_readings(model, X_learn)}
    with run_preloaded_pico(files) as repl:
        timing = _run_benchmark(repl, "time_learning", len(X), model.n_features, labels)
    for row, label in zip(X_learn, labels, strict=True):
        model.learn(row, label)
    _check_predictions(timing, model, X)
    return timing


def time_forest(module_path: Path, forest: bytes, X: NDArray) -> Timing:
    """Return emlearn_trees' timing for the CSV `forest` and the int16 samples `X`."""
    files = {
        "timing.py": _SCRIPT_PATH.read_bytes(),
        "emlearn_trees.mpy": module_path.read_bytes(),
        "forest.csv": forest,
        "scaled": X.astype("<i2").tobytes(),
    }
    with run_preloaded_pico(files) as repl:
        return _run_benchmark(repl, "time_forest", *X.shape, forest.count(b"\nn,"))


def _run_benchmark(repl: Repl, function_name: str, *arguments: object) -> Timing:
    """Reset the board, then call `function_name` of on_board/timing.py with `arguments`."""
    repl.reset()
    repl.exec("import timing")
    result = repl.eval(f"timing.{function_name}(*{arguments!a})", _BENCHMARK_TIMEOUT_S)
    return dict(result, mean_us=np.mean(result["times"]), max_us=max(result["times"]))


def _encode_readings(model: Model, X: NDArray) -> bytes:
    return model.to_raw(X).astype("<i4").tobytes()


def _build_knnlet_files(model: Model, X: NDArray) -> dict[str, bytes]:
    return {
        "timing.py": _SCRIPT_PATH.read_bytes(),
        "model.knn": model.to_bytes(),
        "readings": _encode_readings(model, X),
    }


def _build_emlearn_files(emlearn: EmlearnSetup, X: NDArray) -> dict[str, bytes]:
    """Return emlearn's module and labels, and its rows and samples min-max scaled as int16."""
    minimums, ranges = emlearn.X_train.min(axis=0), np.ptp(emlearn.X_train, axis=0)
    gains = _EMLEARN_MAX_VALUE / np.where(ranges > 0, ranges, np.inf)
    files = {
        name: np.rint((values - minimums) * gains).astype("<i2").tobytes()
        for name, values in (("rows", emlearn.X_train), ("scaled", X))
    }
    files["classes"] = (emlearn.y_train % _EMLEARN_MAX_CLASSES).astype(np.uint8).tobytes()
    return files | {"emlearn_neighbors.mpy": emlearn.module_path.read_bytes()}


def _check_predictions(timing: Timing, model: Model, X: NDArray) -> None:
    """Exit if the board's predictions in `timing` differ from `model`'s, or were too slow."""
    actual, expected = timing["predictions"], model.answer(model.to_raw(X)).label.tolist()
    if actual != expected:
        raise SystemExit(f"For {model}, the board predicted {actual}; expected {expected}.")
    if timing["max_us"] > (bound_us := compute_max_predict_us(model)):
        raise SystemExit(f"For {model}, a prediction took {timing['max_us']} µs, over {bound_us}.")
