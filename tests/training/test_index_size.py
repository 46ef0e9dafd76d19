"""The search index against a board's RAM."""

import numpy as np
import pytest

from array_models import fit_model
from knnlet.targets import PICO, get_max_indexed_ram_bytes
from knnlet.training.options import Options


def test_index_never_pushes_a_model_out_of_a_pico():
    X = np.random.default_rng(0).integers(0, 256, (1480, 100))
    model = fit_model(X, np.arange(len(X)) % 2, Options(k=1))
    assert get_max_indexed_ram_bytes(100) < model.ram_bytes <= PICO.max_block_bytes


def fit_two_byte_model(row_count, feature_count, **options):
    """Return a model whose rows take as much RAM as a brute-force search's."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % 6
    X = rng.normal(0, 2, (6, feature_count))[y] + rng.normal(size=(row_count, feature_count))
    X[:, 0] *= 1000
    model = fit_model(X, y, Options(scaling="none", **options))
    assert model.width == 2
    return model


@pytest.mark.parametrize(("row_count", "feature_count"), [(260, 19), (500, 13), (700, 5)])
def test_index_takes_at_most_a_quarter_more_ram_than_brute_force(row_count, feature_count):
    model = fit_two_byte_model(row_count, feature_count)
    brute_force_bytes, object_bytes = row_count * (2 * feature_count + 10), 2200
    assert model.data.index
    assert model.ram_bytes + object_bytes <= 1.25 * brute_force_bytes


def test_budget_replaces_the_ram_limit():
    default, within_budget = (fit_two_byte_model(260, 19, budget=size) for size in (None, 14_000))
    assert not default.data.index.has_row_sketches and within_budget.data.index.has_row_sketches
    assert len(default.to_bytes()) < len(within_budget.to_bytes()) <= 14_000
