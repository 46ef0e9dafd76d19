"""Kernel parity with the host reference, on three runtimes that expose different defects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import knnlet_device
import predict_on_board
from array_models import fit_model
from knnlet.board.install.bundle import write_bundle
from knnlet.model import Model
from knnlet.model.encoder import Matrix
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.index.construction import add_index
from knnlet.training.options import METRICS, Options
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.quantization.tolerance import quantize_model
from random_models import (
    generate_hard_samples,
    generate_random_model,
    get_host_predictions,
    write_files,
)
from raw_repl import get_architecture, open_repl

BOARD_SCRIPTS = {"predict_on_board.py": Path(predict_on_board.__file__).read_bytes()}


class PredictionCases:
    """Model and sample files for a board, and the host's predictions for them."""

    def __init__(self, models, sample_count):
        self.files, self.expected = dict(BOARD_SCRIPTS), {}
        for name, model in models.items():
            raw = generate_hard_samples(model, sample_count)
            self.files[f"{name}.knn"] = model.to_bytes()
            self.files[f"{name}.raw"] = raw.astype("<i4").tobytes()
            self.expected[name] = get_host_predictions(model, raw)

    def assert_parity(self, repl):
        repl.exec("from predict_on_board import predict_samples")
        for name, expected in self.expected.items():
            assert repl.eval(f"predict_samples('{name}.knn', '{name}.raw')", 300) == expected, name


def build_extreme_models():
    """Return models at the limits: 1,024 features, 255 classes, k = 63 and 16-bit differences."""
    rng = np.random.default_rng(0)
    models = {
        "max_features": fit_model(255 * rng.integers(0, 2, (4, 1024)), [0, 1, 0, 1], Options(k=1)),
        "max_classes": fit_model(
            rng.integers(0, 256, (300, 2)), np.arange(300) % 255, Options(k=63)
        ),
    }
    X = np.array([[0] * 4, [1] * 4, [2, 1, 0, 0], [16_384] * 4, [30_000] * 4] * 3, float)
    dataset = Dataset.from_arrays(X, [0, 1, 2, 3, 4] * 3)
    feature_transform = fit_scaling(X, "none")
    for metric in METRICS:
        model_data = quantize_model(
            dataset, feature_transform, VoteRule(3, metric), 2, Readings.from_arrays(dataset.X)
        )
        models[metric] = Model(add_index(model_data))
    # Enough short rows to get no norms, and so many equal rows that the index omits most
    X = rng.integers(0, 3000, (450, 2))
    models["no_norms"] = fit_model(X, X.sum(axis=1) // 1500, Options())
    models["duplicates"] = fit_model(X // 1000, rng.integers(0, 3, len(X)), Options())
    return models


@pytest.fixture
def unix_repl(micropython, board, board_root):
    with open_repl(board) as repl:
        write_bundle(
            generate_random_model(0),
            "0.knn",
            get_architecture(repl),
            board_root,
            serve=False,
        )
        yield repl


@pytest.mark.parametrize("seed", range(72))
def test_predictions_match_host_with_bounds_and_alignment_checks(seed, tmp_path):
    cases = PredictionCases({"case": generate_random_model(seed, max_rows=40)}, 10)
    write_files(cases.files, tmp_path)
    actual = predict_on_board.predict_samples(str(tmp_path / "case.knn"), tmp_path / "case.raw")
    assert actual == cases.expected["case"]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("feature_count", [127, 129], ids=["expanded", "too large to expand"])
def test_projections_match_host_with_bounds_and_alignment_checks(feature_count, width, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (6, feature_count)).astype(float)
    transform = replace(fit_scaling(X, "minmax"), matrix=rng.normal(size=(8, feature_count)))
    dataset, readings = Dataset.from_arrays(X, np.arange(6) % 2), Readings.from_arrays(X)
    data = quantize_model(dataset, transform, VoteRule(3), 2, readings)
    if width == 1:
        weights, bias = data.encoder.projection.weights, data.encoder.projection.bias
        narrow_weights = np.rint(weights * 127 / np.abs(weights).max()).astype(np.int64)
        mean = 2 * data.encoder.encode_rows(X.astype(int)).scaled.mean(axis=0).astype(int) + 1
        projection = Matrix(narrow_weights, bias + (weights - narrow_weights) @ mean, 1)
        data = replace(data, encoder=replace(data.encoder, projection=projection))
    assert data.encoder.projection.width == width
    cases = PredictionCases({"case": Model(data)}, 5)
    write_files(cases.files, tmp_path)
    actual = predict_on_board.predict_samples(str(tmp_path / "case.knn"), tmp_path / "case.raw")
    assert actual == cases.expected["case"]


def test_unindexed_search_does_not_exit_after_the_first_rows(tmp_path):
    X = np.arange(20.0)[:, None]
    dataset, feature_transform = Dataset.from_arrays(X, X[:, 0] >= 10), fit_scaling(X, "minmax")
    model_data = quantize_model(dataset, feature_transform, VoteRule(), 1, Readings.from_arrays(X))
    Model(model_data).save(tmp_path / "model.knn")
    assert knnlet_device.load(str(tmp_path / "model.knn")).predict([19]) == 1


def test_predictions_match_host_on_64_bit_micropython(unix_repl, board_root, is_long_run):
    seeds = range(100, 280 if is_long_run else 172)
    models = {seed: generate_random_model(seed, 400, 70) for seed in seeds}
    cases = PredictionCases(models | build_extreme_models(), 60)
    write_files(cases.files, board_root)
    cases.assert_parity(unix_repl)


def test_predictions_match_host_on_32_bit_board(open_board, is_full_size):
    seeds = range(300, 336 if is_full_size else 312)
    models = {seed: generate_random_model(seed, 120, 40) for seed in seeds}
    cases = PredictionCases(models | build_extreme_models(), 10 if is_full_size else 3)
    with open_board(cases.files) as repl:
        cases.assert_parity(repl)
