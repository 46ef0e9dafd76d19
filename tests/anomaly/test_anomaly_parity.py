"""Anomaly parity of host and board: scores, thresholds and file bytes, with learning."""

from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import anomaly_on_board
import knnlet_device
import predict_on_board
from knnlet.board.install.bundle import write_bundle
from knnlet.errors import InputError
from knnlet.model import Model
from knnlet.model.tasks.anomaly import AnomalySettings
from knnlet.training.anomaly.builder import make_normal_dataset
from knnlet.training.anomaly.quantizer import Quantizer, fit_gains
from random_models import DISTRIBUTIONS, add_varied_index, generate_hard_samples, write_files
from raw_repl import get_architecture, open_repl

BOARD_SCRIPTS = {
    Path(module.__file__).name: Path(module.__file__).read_bytes()
    for module in (predict_on_board, anomaly_on_board)
}


def generate_model(seed, max_rows):
    """Return a random model. Any 14 consecutive seeds cover every distribution and width."""
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(2, max_rows)), int(rng.choice([1, 2, 3, 8, 9, 17]))
    generate_rows = list(DISTRIBUTIONS.values())[seed % len(DISTRIBUTIONS)]
    dataset = make_normal_dataset(generate_rows(rng, np.arange(shape[0]) % 3, shape).astype(float))
    gains = fit_gains(dataset, rng.choice([None, "none", "standard"]))
    k = int(rng.choice([1, 2, 3, 3, 63]))
    model_data = Quantizer(gains, 1 + seed % 2, k).quantize_rows(dataset)
    threshold, tail_steps = int(rng.choice([0, 50, 400, 5000])), int(rng.integers(1000))
    model_data = replace(model_data, anomaly=AnomalySettings(threshold, 0, tail_steps, seed % 3))
    if seed % 4:
        model_data = add_varied_index(model_data, seed)
    return Model.from_bytes(Model(model_data).to_bytes())


def generate_scenario(model, seed, has_changes=True):
    """Return steps that change `model` and predict, and the host's results for them."""
    rng, steps, expected = np.random.default_rng(seed), [], []
    samples = generate_hard_samples(model, 48).tolist()

    def add_predictions():
        for sample in samples[:1] + rng.choice(samples, 3).tolist() + samples[-3:-2]:
            steps.append(("predict", sample, None))
            result = model.answer([sample])
            score, saturated = int(result.anomaly_scores[0]), bool(result.saturated[0])
            expected.append((int(result.label[0]), score, model.threshold, saturated))
            expected.append((result.distances[0].tolist(), result.rows[0].tolist()))

    def add_reload():
        steps.append(("reload", [], None))
        expected.append((model.checksum, model.threshold))
        add_predictions()

    add_predictions()
    if not has_changes:
        return steps, expected
    if seed % 5:
        model.room = 18
        steps.append(("room", [], 18))
    for sample in samples[-30:]:
        steps.append(("learn", sample, None))
        try:
            model.learn_raw(sample, None)
        except InputError:
            expected.append("saturated")
    add_reload()
    steps.append(("forget", [], model.learned_row_numbers[0]))
    expected.append(model.forget(row=model.learned_row_numbers[0]))
    for threshold in int(rng.integers(300)), None:
        model.threshold = threshold
        steps.append(("threshold", [], threshold))
        add_reload()
    return steps, expected


def assert_parity(seeds, max_rows, open_board, has_changes=True):
    """`open_board(files)` is a context manager that gives the REPL of a board with `files`."""
    files, expected = dict(BOARD_SCRIPTS), {}
    for seed in seeds:
        model = generate_model(seed, max_rows)
        files[f"{seed}.knn"] = model.to_bytes()
        steps, expected[seed] = generate_scenario(model, seed, has_changes)
        files[f"{seed}.steps"] = repr(steps).encode()
    with open_board(files) as repl:
        repl.exec("from anomaly_on_board import run_steps")
        for seed in seeds:
            expression = f"run_steps('{seed}.knn', eval(open('{seed}.steps').read()))"
            assert repl.eval(expression, 300) == expected[seed], seed


@pytest.mark.parametrize("seed", range(7))
def test_anomalies_match_host_with_bounds_and_alignment_checks(seed, tmp_path):
    model, path = generate_model(seed, 12), tmp_path / "model.knn"
    model.save(path)
    steps, expected = generate_scenario(model, seed)
    assert anomaly_on_board.run_steps(str(path), steps) == expected
    assert path.read_bytes() == model.to_bytes()


def test_calibration_preserves_the_last_sample(tmp_path):
    path = tmp_path / "model.knn"
    host_model = generate_model(1, 12)
    host_model.save(path)
    model = knnlet_device.load(str(path))
    readings = generate_hard_samples(host_model, 48)
    is_saturated = host_model.answer(readings).saturated
    *samples, last_sample = (array("i", row) for row in readings[~is_saturated][-21:].tolist())

    def read_results():
        return model.distance, model.score, model.saturated

    for sample in samples:
        model.predict(sample)
        expected = read_results()
        model.learn(sample)
        assert read_results() == expected
    for sample in last_sample, array("i", readings[is_saturated][0].tolist()):
        model.learn(samples[0])  # so that `save` calibrates
        model.predict(sample)
        expected = read_results()
        model.save()
        assert read_results() == expected
        model.forget(row=host_model.n_rows)
        assert read_results() == expected


def test_anomalies_match_host_on_64_bit_micropython(micropython, board, board_root):
    def open_board(files):
        with open_repl(board) as repl:
            architecture = get_architecture(repl)
        write_bundle(generate_model(0, 9), "0.knn", architecture, board_root, serve=False)
        write_files(files, board_root)
        return open_repl(board)

    assert_parity(range(100, 128), 150, open_board)


def test_anomalies_match_host_on_32_bit_board(open_board):
    assert_parity((200, 203), 40, open_board, has_changes=False)


@pytest.mark.long
def test_learned_thresholds_match_host_on_32_bit_board(open_board):
    assert_parity((201, 204, 206), 30, open_board)
