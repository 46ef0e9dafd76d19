"""A window model's features and events equal the host's, and `push` allocates nothing."""

import ast
from array import array
from pathlib import Path

import numpy as np
import pytest

import knnlet_device
import predict_on_board
import push_on_board
from knnlet.board import streams
from knnlet.board.install.bundle import write_bundle
from knnlet.tables.motion import generate_motion
from random_models import write_files
from raw_repl import get_architecture, open_repl
from window_models import generate_window_model, get_motion_model, get_recording, to_raw_readings

TYPECODES = {"int16": "h", "int32": "i", "float32": "f"}


class StreamCases:
    """Model and stream files for a board, and the host's predictions for them."""

    def __init__(self, shapes, window_count):
        paths = [Path(module.__file__) for module in (predict_on_board, push_on_board)]
        self.files = {path.name: path.read_bytes() for path in paths}
        self.expected = {}
        for seed, shape in enumerate(shapes):
            model = generate_window_model(seed, *shape)
            self.add_model(seed, model, streams.create_probe_streams(model.window, window_count))

    def add_model(self, name, model, probes):
        self.files[f"{name}.knn"] = model.to_bytes()
        paths = [f"{name}-{i}.{TYPECODES[probe.dtype.name]}" for i, probe in enumerate(probes)]
        self.files |= {path: probe.tobytes() for path, probe in zip(paths, probes, strict=True)}
        self.expected[f"{name}.knn", tuple(paths)] = [
            [
                (item.label if item.is_reported else None, item.saturated, item.features)
                for item in streams.predict_windows(model, probe)
            ]
            for probe in probes
        ]

    def assert_parity(self, repl):
        repl.exec("from push_on_board import push_streams")
        # An ESP32's heap fragments, so load the largest model first, and accumulate no results.
        for arguments in sorted(self.expected, key=lambda item: -len(self.files[item[0]])):
            output = repl.exec(f"for result in push_streams(*{arguments}): print(result)", 300)
            assert list(map(ast.literal_eval, output.splitlines())) == self.expected[arguments]


def test_features_match_host_with_bounds_and_alignment_checks(tmp_path, monkeypatch):
    cases = StreamCases([(16, 1), (17, 2), (24, 3)], 12)
    write_files(cases.files, tmp_path)
    monkeypatch.chdir(tmp_path)
    for arguments, expected in cases.expected.items():
        assert list(push_on_board.push_streams(*arguments)) == expected


def test_features_match_host_on_64_bit_micropython(micropython, board, board_root):
    rng = np.random.default_rng(0)
    shapes = [(int(2 ** rng.uniform(4, 9)), int(rng.integers(1, 17))) for _ in range(8)]
    cases = StreamCases([*shapes, (1024, 16), (513, 1), (16, 16)], 40)
    with open_repl(board) as repl:
        model = generate_window_model(0, 16, 1)
        write_bundle(model, "0.knn", get_architecture(repl), board_root, serve=False)
        write_files(cases.files, board_root)
        cases.assert_parity(repl)


def test_features_match_host_on_32_bit_board(open_board, is_full_size):
    shapes = [(16, 3), (20, 2)] + [(16, 1), (16, 6), (45, 2), (128, 3), (200, 16)] * is_full_size
    cases = StreamCases(shapes, 28 if is_full_size else 16)
    # The longest window comes closest to overflowing, on the second probe's full-scale wave.
    model = generate_window_model(0, 1024, 1)
    cases.add_model("longest", model, streams.create_probe_streams(model.window, 5)[1:])
    with open_board(cases.files) as repl:
        cases.assert_parity(repl)


@pytest.fixture
def load_on_board(tmp_path):
    def load_model(model):
        model.save(tmp_path / "model.knn")
        return knnlet_device.load(str(tmp_path / "model.knn"))

    return load_model


def test_block_boundaries_do_not_change_the_windows(load_on_board):
    model = generate_window_model(0, 20, 2)
    raw = np.random.default_rng(0).integers(-32768, 32768, (20 + 2 * model.window.hop, 2))
    board_model, expected = load_on_board(model), streams.predict_windows(model, raw)[-1]
    results = [
        board_model.push_block(array("h", block.ravel().tolist()))
        for block in np.split(raw, [0, 7, 19])
    ]
    assert results == [None, None, None, expected.label]
    assert tuple(board_model.window) == expected.features


def test_reset_discards_the_partial_window(load_on_board):
    board_model = load_on_board(generate_window_model(0, 16, 1))
    for _ in range(15):
        board_model.push([1.0])
    board_model.reset()
    assert [board_model.push([1.0]) is None for _ in range(16)] == [True] * 15 + [False]


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda model: model.push([0.0, 1.0]), ValueError, "needs 3 values, got 2"),
        (lambda model: model.push([0, 0, 1]), TypeError, "list of integers is ambiguous"),
        (lambda model: model.push([0.0, None, 1.0]), ValueError, "value 2 is missing"),
        (lambda model: model.push_block(array("h", [1] * 4)), ValueError, "the 3 channels"),
        (lambda model: model.push_block(bytearray(6)), TypeError, r"array\('h'\)"),
        (lambda model: model.learn("wave"), ValueError, "no window is complete"),
    ],
)
def test_invalid_call_names_the_remedy(call, error_type, message, load_on_board):
    with pytest.raises(error_type, match=message):
        call(load_on_board(get_motion_model()))


def test_learn_stores_the_last_window_as_the_host_does(load_on_board, tmp_path):
    model = get_motion_model()
    board_model, window = load_on_board(model), get_recording(generate_motion(1), "wave")[:128]
    assert (board_model.feature_names, board_model.sample_rate) == (("ax", "ay", "az"), 100)
    board_model.push_block(array("h", to_raw_readings(model, window).ravel().tolist()))
    assert board_model.learn("salute") == model.learn(window, "salute")
    board_model.save()
    assert (tmp_path / "model.knn").read_bytes() == model.to_bytes()
