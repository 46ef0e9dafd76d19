"""Regression parity with the host reference, on three runtimes that expose different defects."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import knnlet_device.model
import predict_on_board
import regression_on_board
from knnlet import InputError, KNNRegressor, Model, ModelFileError
from knnlet.board.install.bundle import write_bundle
from knnlet.model.tasks.regression import Weighting
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.options import METRICS
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.quantization import quantize_design
from knnlet.training.regression.selection import Design
from random_models import DISTRIBUTIONS, add_varied_index, generate_hard_samples, write_files
from raw_repl import get_architecture, open_repl

BOARD_SCRIPTS = {
    Path(module.__file__).name: Path(module.__file__).read_bytes()
    for module in (predict_on_board, regression_on_board)
}


def generate_model(seed):
    """Return a random model and its targets. Consecutive seeds cover each metric and power."""
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(2, 80)), int(rng.choice([1, 2, 3, 9]))
    generate_rows = DISTRIBUTIONS[rng.choice(list(DISTRIBUTIONS))]
    X = generate_rows(rng, np.arange(shape[0]) % 3, shape).astype(float)
    scales = 10.0 ** rng.integers(-8, 12, rng.integers(1, 4))
    y = (rng.choice([-1, 1], (len(X), len(scales))) + rng.choice([0, -3, 1e5])) * scales
    y += rng.normal(size=y.shape) * scales * rng.integers(2)
    transform = fit_scaling(X, "minmax")
    if rng.random() < 0.3:
        transform = replace(transform, matrix=rng.normal(size=(2, shape[1])))
    slopes = rng.normal(size=(shape[1], len(scales))) * transform.gain[:, None] * scales
    design = Design(
        transform,
        "minmax",
        int(min(len(X), rng.choice([1, 2, 3, 5, 5, 9, 63]))),
        METRICS[seed % 3],
        Weighting(seed % 5, int(rng.choice([0, 0, 16, 256]))),
        slopes if seed % 2 else None,
    )
    model_data = quantize_design(RegressionSet.from_arrays(X, y), design, int(rng.integers(1, 3)))
    if seed % 4:
        model_data = add_varied_index(model_data, seed)
    return Model.from_bytes(Model(model_data).to_bytes())


def make_case(seed):
    """Return a model file, the other arguments of `run_case`, and the expected result."""
    model = generate_model(seed)
    content, samples, changes = model.to_bytes(), generate_hard_samples(model, 8), []
    if seed % 7 < 3:
        model.room = 3
        changes.append(("room", 3, None))
        for index, sample in enumerate(samples[:5].tolist()):
            outputs = model.answer([sample]).outputs[0] + (-1) ** index * 30_001 * index
            targets = model.format_outputs(outputs)[0]
            model.learn_raw(sample, targets)
            changes.append(("learn", sample, targets))
        changes.append(("forget", model.learned_row_numbers[1], None))
        model.forget(row=changes[-1][1])
    batch = model.answer(samples)
    columns = batch.outputs, batch.saturated, batch.distances, batch.rows, batch.shares
    predictions = list(zip(*(column.tolist() for column in columns), strict=True))
    return content, samples.tolist(), changes, (predictions, model.to_bytes()[-4:])


def make_files(cases):
    files = {f"{seed}.knn": case[0] for seed, case in cases.items()}
    files |= {f"{seed}.json": json.dumps(case[1:3]).encode() for seed, case in cases.items()}
    return BOARD_SCRIPTS | files


def assert_parity(repl, cases):
    repl.exec("import json; from regression_on_board import run_case")
    for seed, (*_, expected) in cases.items():
        call = f"run_case('{seed}.knn', *json.load(open('{seed}.json')))"
        assert repl.eval(call, 300) == expected, seed


@pytest.mark.parametrize("seed", range(15))
def test_outputs_match_host_with_bounds_checks_before_and_after_reloading(seed, tmp_path):
    content, samples, changes, expected = make_case(seed)
    (path := tmp_path / "model.knn").write_bytes(content)
    assert regression_on_board.run_case(str(path), samples, changes) == expected
    if changes:
        knnlet_device.model.unsaved_models[str(path)].save()
    assert regression_on_board.run_case(str(path), samples, []) == expected
    outputs = Model.from_bytes(path.read_bytes()).answer(samples).outputs
    assert outputs.tolist() == [prediction[0] for prediction in expected[0]]


def test_outputs_match_host_on_64_bit_micropython(micropython, board, board_root):
    cases = {seed: make_case(seed) for seed in range(100, 115)}
    with open_repl(board) as repl:
        write_bundle(generate_model(0), "0.knn", get_architecture(repl), board_root, serve=False)
        write_files(make_files(cases), board_root)
        assert_parity(repl, cases)


def test_outputs_match_host_on_32_bit_board(open_board, is_long_run):
    cases = {seed: make_case(seed) for seed in range(201, 231 if is_long_run else 204)}
    with open_board(make_files(cases)) as repl:
        assert_parity(repl, cases)


def test_board_learns_numbers_and_rejects_invalid_targets(tmp_path):
    X = np.arange(10.0)[:, None]
    design = Design(
        fit_scaling(X, "minmax"), "minmax", 2, "euclidean", Weighting(1), np.ones((1, 1))
    )
    host = Model(quantize_design(RegressionSet.from_arrays(X, X**2), design))
    host.save(tmp_path / "model.knn")
    model = knnlet_device.load(str(tmp_path / "model.knn"))
    model.learn([2.5], -7.25)
    assert model.predict_values([2.5]) == pytest.approx([-7.25], abs=0.002)
    for targets, message in (1e6, "far outside"), (np.nan, "finite"), ([1, 2], "each target"):
        with pytest.raises(ValueError, match=message):
            model.learn([3.5], targets)
        with pytest.raises(InputError, match=message):
            host.learn([3.5], targets)
    with pytest.raises(ValueError, match="no classes"):
        model.forget("y")
    assert (model.n_learned, host.n_learned) == (1, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weighting": Weighting(5)}, "weight power"),
        ({"weighting": Weighting(1, 257)}, "softness"),
        ({"trend_shift": 31}, "trend shift"),
        ({"gains": 0}, "target gain"),
        ({"bases": 2**31 - 9}, "maximum output"),
    ],
)
def test_out_of_range_fields_are_reported_as_damage(change, message):
    model_data = generate_model(1).data
    regression = model_data.regression
    fields = {
        name: np.full_like(regression.gains, value) if name in ("gains", "bases") else value
        for name, value in change.items()
    }
    content = Model(replace(model_data, regression=replace(regression, **fields))).to_bytes()
    with pytest.raises(ModelFileError, match=message):
        Model.from_bytes(content)


def test_typed_line_is_answered_with_exact_numbers(micropython, board, board_root):
    regressor = KNNRegressor(1).fit([[0, 0], [9, 9]], [[47.123456, -0.5], [47.1235, 1200]])
    with open_repl(board) as repl:
        write_bundle(regressor.model_, "model.knn", get_architecture(repl), board_root, serve=False)
        repl.exec("from knnlet_device import load; from knnlet_device.server import Session")
        repl.exec("session = Session(load('model.knn'))")
        assert repl.eval("session.handle_line(b'1,1')") == b"47.123456,-0.5"
        assert repl.eval("session.handle_line(b'999,9')") == b"47.1235,1200 (out of range)"
