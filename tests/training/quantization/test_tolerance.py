import numpy as np
import pytest

from knnlet import InputError, Model
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.quantization.agreement import FloatReference
from knnlet.training.quantization.tolerance import quantize_to_tolerance


def build_quantized_model(X, y, scaling="minmax", **rule_options):
    dataset, rule = Dataset.from_arrays(X, y), VoteRule(**rule_options)
    return Model(quantize_to_tolerance(dataset, fit_scaling(X, scaling), rule))


def test_agreement_accepts_different_neighbors_only_if_equidistant():
    rng = np.random.default_rng(0)
    grid, classes = rng.integers(0, 4, (400, 3)), rng.integers(0, 2, 400)
    reference = FloatReference(grid.astype(float), classes, VoteRule())
    assert reference.compute_agreement(grid * 1000 + rng.integers(0, 2, grid.shape)) == 1
    assert reference.compute_agreement(grid * [1, 1, 0]) < 0.8


def test_duplicate_rows_do_not_inflate_agreement():
    rng = np.random.default_rng(0)
    points, classes = rng.random((800, 2)), rng.integers(0, 2, 800)
    points, classes = np.repeat(points, 8, axis=0), np.repeat(classes, 8)
    reference = FloatReference(points, classes, VoteRule())
    assert reference.compute_agreement(np.rint(points * 255).astype(int)) < 0.995
    assert reference.compute_agreement(np.rint(points * 30000).astype(int)) >= 0.995


def test_mean_agreement_over_shifted_grids_is_exact_for_integers():
    rng = np.random.default_rng(0)
    grid = np.r_[0, 255, rng.integers(100, 140, 148)][:, None]
    X, y = grid + rng.uniform(-0.4, 0.4, grid.shape), np.arange(150) % 2
    reference = FloatReference(X, y, VoteRule())
    assert reference.compute_mean_agreement(1) < 0.995 <= reference.compute_mean_agreement(0.0001)
    assert FloatReference(grid * 1.0, y, VoteRule()).compute_mean_agreement(1) == 1


def test_width_is_two_bytes_only_if_agreement_requires_it():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = np.arange(1000) % 2
    assert build_quantized_model(X + 20 * y[:, None], y).width == 1
    assert build_quantized_model(X, y).width == 2


def test_outliers_are_clipped_only_if_agreement_is_below_the_minimum():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = np.arange(1000) % 2
    for outlier, expected_saturated in (20, []), (1e5, [0, 1]):
        X[:2, 0] = outlier, -outlier
        model = Model.from_bytes(build_quantized_model(X, y, "none").to_bytes())
        assert model.agreement >= 0.99
        is_saturated = model.answer(model.to_raw(X)).saturated
        assert np.flatnonzero(is_saturated).tolist() == expected_saturated


def test_agreement_below_the_minimum_raises_input_error():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[::2, 0] += 1e6
    with pytest.raises(InputError, match="below the minimum of 99%"):
        build_quantized_model(X, np.arange(400) // 2 % 2, "none")


@pytest.mark.parametrize(
    "generate_table",
    [
        lambda rng, shape: rng.normal(size=shape).round(2),
        lambda rng, shape: rng.integers(0, 2, shape),
        lambda rng, shape: rng.integers(1, 6, shape),
        lambda rng, shape: rng.integers(0, 4096, shape),
        lambda rng, shape: rng.poisson(np.arange(1, shape[1] + 1), shape),
        lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.3),
    ],
)
@pytest.mark.parametrize("feature_count", [1, 2, 5, 30])
def test_common_distributions_reach_the_minimum_agreement(generate_table, feature_count):
    rng = np.random.default_rng(0)
    X = generate_table(rng, (600, feature_count)).astype(float)
    y = X[:, 0] + X[:, 0].std() * rng.normal(size=600) > X[:, 0].mean()
    assert build_quantized_model(X, y).agreement >= 0.99
