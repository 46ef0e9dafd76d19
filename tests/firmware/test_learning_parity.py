"""Learning parity of host and board: equal predictions after every step, and equal file bytes."""

import ast
from pathlib import Path

import numpy as np
import pytest

import learn_on_board
import predict_on_board
from array_models import fit_model
from knnlet.board.install.bundle import write_bundle
from knnlet.model import Model
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options
from random_models import (
    generate_hard_samples,
    generate_random_model,
    get_host_predictions,
    write_files,
)
from raw_repl import get_architecture, open_repl

BOARD_SCRIPTS = {
    Path(module.__file__).name: Path(module.__file__).read_bytes()
    for module in (predict_on_board, learn_on_board)
}
ACTION_PROBABILITIES = {
    "learn": 0.55,
    "predict": 0.2,
    "forget": 0.06,
    "room": 0.05,
    "save": 0.09,
    "reload": 0.05,
}
LABELS = ["0", "1", "new", " NEW", "Café 類", "a", "A"]


def generate_scenario(model, seed, step_count):
    """Return `step_count` random steps, the host's results for them, and the last saved bytes."""
    rng, saved_bytes = np.random.default_rng(seed), model.to_bytes()
    samples, steps, expected = generate_hard_samples(model, 24), [], []
    actions, probabilities = zip(*ACTION_PROBABILITIES.items(), strict=True)
    for step_index in range(step_count):
        action = str(rng.choice(actions, p=probabilities)) if step_index else "room"
        sample, argument = rng.choice(samples).tolist(), str(rng.choice(LABELS))
        if action == "learn":
            expected.append(model.learn_raw(sample, argument))
        elif action == "forget":
            if model.n_learned and rng.random() < 0.5:
                argument = int(rng.choice(model.learned_row_numbers))
            is_row = isinstance(argument, int)
            expected.append(model.forget(row=argument) if is_row else model.forget(argument))
        elif action == "room":
            room = int(rng.choice([0, 1, 3, 8, 64]))
            model.room = argument = max(model.n_learned, room) if room else None
        elif action == "save":
            saved_bytes = model.to_bytes()
            expected.append(model.checksum)
        elif action == "reload":
            model = Model.from_bytes(saved_bytes)
        steps.append((action, sample, argument))
        expected += [list(model.labels), *get_host_predictions(model, np.array([sample]))]
    return steps, expected, saved_bytes


class LearningScenarios:
    """Model and step files for a board, one pair per seed, and the host's results for them."""

    def __init__(self, seeds, step_count, codebook_seeds=()):
        self.files, self.expected, self.saved_bytes = dict(BOARD_SCRIPTS), {}, {}
        for seed in seeds:
            model = generate_random_model(seed, 60, 12, seed in codebook_seeds)
            self.files[f"{seed}.knn"] = model.to_bytes()
            steps, self.expected[seed], self.saved_bytes[seed] = generate_scenario(
                model, seed, step_count
            )
            self.files[f"{seed}.steps"] = repr(steps).encode()

    def assert_parity(self, repl):
        repl.exec("from learn_on_board import run_steps")
        for seed, expected in self.expected.items():
            expression = f"run_steps('{seed}.knn', eval(open('{seed}.steps').read()))"
            assert repl.eval(expression, 300) == expected, seed


@pytest.mark.parametrize("with_codebook", [False, True])
@pytest.mark.parametrize("seed", range(18))
def test_learning_matches_host_with_bounds_and_alignment_checks(seed, with_codebook, tmp_path):
    scenarios, path = (
        LearningScenarios([seed], 30, [seed] * with_codebook),
        tmp_path / f"{seed}.knn",
    )
    write_files(scenarios.files, tmp_path)
    steps = ast.literal_eval(scenarios.files[f"{seed}.steps"].decode())
    assert learn_on_board.run_steps(str(path), steps) == scenarios.expected[seed]
    assert path.read_bytes() == scenarios.saved_bytes[seed]


def test_learning_matches_host_on_64_bit_micropython(micropython, board, board_root, is_long_run):
    seeds = range(100 if is_long_run else 150, 190)
    scenarios = LearningScenarios(seeds, 120, codebook_seeds=range(172, 190))
    write_files(scenarios.files, board_root)
    with open_repl(board) as repl:
        write_bundle(
            generate_random_model(0),
            "0.knn",
            get_architecture(repl),
            board_root,
            serve=False,
        )
        scenarios.assert_parity(repl)
    for seed, saved_bytes in scenarios.saved_bytes.items():
        assert (board_root / f"{seed}.knn").read_bytes() == saved_bytes, seed
    assert not list(board_root.glob("*.spare"))


def test_learning_matches_host_on_32_bit_board(open_board, is_full_size):
    seeds = range(200 if is_full_size else 212, 228 if is_full_size else 224, 4)
    scenarios = LearningScenarios(seeds, 20 if is_full_size else 14, codebook_seeds=(220, 224))
    with open_board(scenarios.files) as repl:
        scenarios.assert_parity(repl)


@pytest.mark.long
def test_board_learns_a_third_wine_class_and_keeps_it_after_reset(open_board):
    wine = load_table("wine")
    is_third = wine.y == wine.y[-1]
    model = fit_model(wine.X[~is_third], wine.y[~is_third], Options())
    rows = np.random.default_rng(0).permutation(wine.X[is_third]).tolist()
    files = {"wine.knn": model.to_bytes(), "third.py": f"rows = {rows}".encode()}
    load_code = (
        "import knnlet_device\nfrom third import rows\nmodel = knnlet_device.load('wine.knn')"
    )
    with open_board(files) as repl:
        repl.exec(load_code)
        rows_needed = repl.eval("[model.learn(row, 'third') for row in rows[:24]]", 300)
        repl.exec("model.save()")
        repl.reset()
        repl.exec(load_code)
        labels = repl.eval("[model.labels[model.predict(row)] for row in rows[24:]]")
    assert rows_needed == [2, 1] + [0] * 22
    assert len(labels) == 24
    assert labels.count("third") >= 22
