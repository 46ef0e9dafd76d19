"""Floats, fractions and missing values give the host's results, on CPython, unix and the Pico."""

from array import array
from dataclasses import astuple, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import convert_on_board
import predict_on_board
from array_models import fit_model
from knnlet.board.install.bundle import write_bundle
from knnlet.board.samples import predict_rows
from knnlet.model import Model
from knnlet.model.probes import generate_float_probes
from knnlet.model.units import INT32_MAX, INT32_MIN, to_raw
from knnlet.training.options import Options
from random_models import generate_random_model, write_files
from raw_repl import get_architecture, open_repl

DECIMALS = np.array([-30, -7, -1, 0, 0, 1, 3, 4, 9, 13, 14, 30])
EDGE_READINGS = [0, -0.0, 0.5, -0.5, 1.5, 2**23 + 1, 2**30, 2**31 - 128, 2**31, -(2**31), -(2**32)]
INTEGERS = [0, 1, -1, 7, 2**20 - 1, 2**20, 2**24 - 1, -(2**24), 2**24 + 1, -(2**30) - 1, 2**40]


def generate_floats(row_count):
    """Return float32 rows for DECIMALS: any bit pattern, in-range values, and edge cases."""
    rng, shape = np.random.default_rng(0), (row_count, len(DECIMALS))
    patterns = rng.integers(2**32, size=shape).astype(np.uint32).view(np.float32)
    readings = [
        rng.normal(0, 2.0 ** rng.integers(-2, 33, shape)),
        np.outer(EDGE_READINGS, [1] * 12),
    ]
    with np.errstate(over="ignore"):
        X = np.vstack([patterns, (np.vstack(readings) / 10.0**DECIMALS).astype(np.float32)])
    return np.where(np.isfinite(X), X, np.float32(1e-45))


def build_model_file(decimals):
    """Return a model whose raw readings have `decimals`, and that keeps no fractions."""
    data = fit_model(np.eye(len(decimals)).repeat(2, 0), [0, 1] * len(decimals), Options(k=1)).data
    fraction_digits = np.zeros_like(decimals)
    return Model(
        replace(data, decimals=decimals, stored_fraction_digits=fraction_digits)
    ).to_bytes()


def build_cases(seeds, row_count):
    """Return the board's files, and {expression: expected value}."""
    X = generate_floats(row_count)
    scripts = map(Path, (convert_on_board.__file__, predict_on_board.__file__))
    files = {script.name: script.read_bytes() for script in scripts} | {"floats": X.tobytes()}
    files |= {"units.knn": build_model_file(DECIMALS), "mixed.knn": build_model_file(np.arange(2))}
    cases = {
        f"convert_floats('units.knn', 'floats', {len(DECIMALS)})": to_raw(X, DECIMALS).tolist(),
        f"convert_samples('mixed.knn', [[value, 0.25] for value in {INTEGERS}])": [
            [reading, 3] for reading in np.clip(INTEGERS, INT32_MIN, INT32_MAX).tolist()
        ],
    }
    for seed in seeds:
        model = generate_random_model(seed, 30, 10)
        if seed % 2:
            fill_values = np.nan_to_num(generate_float_probes(model, 1, seed)[0].astype(float))
            model = Model.from_bytes(Model(replace(model.data, fill_values=fill_values)).to_bytes())
        floats = generate_float_probes(model, 8)
        lines = [",".join(f"{value:.9g}" for value in row) for row in floats[:3].tolist()]
        files |= {f"{seed}.knn": model.to_bytes(), f"{seed}.floats": floats.tobytes()}
        for row in floats[:2]:
            model.learn(row, "new")
        rows = [*floats, *(np.array(line.split(","), float) for line in lines)]
        expected = [
            (label, saturated, list(distances), list(row_numbers), list(shares))
            for label, saturated, row_numbers, distances, shares in map(
                astuple, (prediction for _, prediction in predict_rows(model, rows))
            )
        ]
        arguments = f"'{seed}.knn', '{seed}.floats', {[line.encode() for line in lines]}"
        cases[f"predict_floats({arguments})"] = model.checksum, expected
    return files, cases


def assert_parity(repl, cases):
    repl.exec("from convert_on_board import *")
    for expression, expected in cases.items():
        assert repl.eval(expression, 300) == expected, expression


def test_host_rounds_floats_to_the_nearest_reading():
    X = generate_floats(100)
    for row, readings in zip(X.tolist(), to_raw(X, DECIMALS).tolist(), strict=True):
        for value, reading, decimals in zip(row, readings, DECIMALS.tolist(), strict=True):
            exact = min(max(Fraction(value) * Fraction(10) ** decimals, INT32_MIN), INT32_MAX)
            assert abs(reading - exact) <= 0.5 + abs(exact) / 2**23


@pytest.mark.parametrize("decimals", [0, 1, 3, 6])
def test_floats_of_up_to_six_digits_round_as_their_text(decimals):
    X = np.arange(-999_999, 10**6, 3)[:, None] / 10.0 ** (decimals + 1)
    assert np.array_equal(to_raw(X.astype(np.float32), np.array([decimals])), to_raw(X, decimals))


def test_parity_with_bounds_and_alignment_checks(tmp_path, monkeypatch):
    files, cases = build_cases(range(24), 20)
    write_files(files, tmp_path)
    monkeypatch.chdir(tmp_path)
    for expression, expected in cases.items():
        assert eval(expression, vars(convert_on_board)) == expected, expression


def test_parity_on_64_bit_micropython(micropython, board, board_root):
    files, cases = build_cases(range(100, 160), 200)
    with open_repl(board) as repl:
        model = generate_random_model(0)
        write_bundle(model, "0.knn", get_architecture(repl), board_root, serve=False)
        write_files(files, board_root)
        assert_parity(repl, cases)


def test_parity_on_32_bit_board(open_board, is_full_size):
    files, cases = build_cases(range(300, 306 if is_full_size else 303), 15 if is_full_size else 8)
    with open_board(files) as repl:
        assert_parity(repl, cases)


COMMON_SAMPLES = [
    "[90.5, 80.0]",
    "(90.5, 80)",
    "[90, 80]",
    "(-3, 1 << 29)",
    "[None, 80]",
    "[float('nan'), 3.0]",
    "array('f', [90.5, 80])",
    "array('h', [-90, 80])",
    "array('H', [40000, 80])",
    "memoryview(array('i', [0, 9, 8]))[1:]",
]
FIRST_PREDICTION_SCRIPT = """
import knnlet_device, micropython, sys
from array import array
def predict_first_sample(sample):
    model = knnlet_device.load('counts.knn')
    micropython.heap_lock()
    try:
        class_index = model.predict(sample)
    finally:
        micropython.heap_unlock()
    return class_index, model.kneighbors(sample)[0]
"""


def test_common_samples_need_no_import_and_no_allocation(open_board):
    data = fit_model(np.arange(100).reshape(-1, 2), [0] * 20 + [1] * 30, Options()).data
    model = Model(replace(data, fill_values=np.array([12.5, 7])))
    assert model.fraction_digits.all()
    with open_board({"counts.knn": model.to_bytes()}) as repl:
        repl.exec(FIRST_PREDICTION_SCRIPT)
        for sample in COMMON_SAMPLES:
            X = np.array([list(eval(sample, {"array": array}))], float)
            predictions = model.compute_predictions(X)
            expected = predictions.label[0], predictions.distances[0].tolist()
            assert repl.eval(f"predict_first_sample({sample})", 60) == expected, sample
        # A failed test of the objects' layout would hide the loss of the direct path.
        is_64_bit = repl.eval("sys.maxsize") > INT32_MAX  # --port virtual
        assert repl.eval("'knnlet_device.sample_items' in sys.modules") == is_64_bit
