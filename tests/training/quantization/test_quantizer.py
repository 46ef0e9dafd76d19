import numpy as np
import pytest

from knnlet.model import units
from knnlet.model.encoder import apply_scalers
from knnlet.model.tasks.classification import VoteRule
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import FeatureTransform, fit_scaling
from knnlet.training.quantization.quantizer import Readings, quantize_rows
from knnlet.training.quantization.tolerance import quantize_model
from knnlet_device.file_format import COSINE_ZERO


def generate_irregular_table(rng):
    """Return columns of random scale and offset: heavy-tailed, sparse, integer or constant."""
    shape = 40, rng.choice([1, 2, 7, 60])
    X = rng.standard_t(2, shape) * (rng.random(shape) < rng.choice([0, 0.1, 1, 1], shape[1]))
    X = (X + rng.choice([0, 0, -50], shape[1])) * 10.0 ** rng.integers(-4, 6, shape[1])
    return np.where(rng.random(shape[1]) < 0.3, X.round(), X)


@pytest.mark.parametrize("seed", range(60))
def test_no_overflow_or_saturation_within_one_range_of_headroom(seed):
    rng = np.random.default_rng(seed)
    X = generate_irregular_table(rng)
    transform = fit_scaling(X, rng.choice(["minmax", "standard", "none"]))
    if seed % 4 == 0:
        matrix = rng.normal(size=(3, X.shape[1]))
        transform = FeatureTransform(transform.center, transform.gain, matrix, rng.normal(size=3))
    dataset, readings = Dataset.from_arrays(X, np.arange(len(X)) % 2), Readings.from_arrays(X)
    low, high = readings.low, readings.high
    bounds = np.stack([2 * low - high, 2 * high - low]).clip(units.INT32_MIN, units.INT32_MAX)
    for metric in ("euclidean", "manhattan", "cosine"):
        rule = VoteRule(metric=metric)
        for width in (1, 2):
            model_data = quantize_model(dataset, transform, rule, width, readings)
            assert not apply_scalers(model_data.encoder.scalers, bounds)[1].any()
            assert not model_data.encoder.encode(readings.raw)[1].any()
            stored_values = model_data.points - model_data.origin
            assert 0 <= stored_values.min() <= np.ptp(stored_values) < 256**width
        clipped = quantize_model(dataset, transform, rule, 2, readings, outlier_fraction=0.05)
        assert (clipped.points == clipped.encoder.encode(readings.raw)[0]).all()


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_integer_columns_are_quantized_exactly(metric, width):
    X = np.random.default_rng(0).integers(0, [17, 17, 5, 100, 1], (200, 5)).astype(float)
    quantized = quantize_rows(fit_scaling(X, "none"), Readings.from_arrays(X), metric, width)
    expected = (X - X[0]) * round(1 / quantized.step)
    assert (quantized.points - quantized.points[0] == expected).all()


@pytest.mark.parametrize("scaling", ["minmax", "standard", "none"])
def test_cosine_scalers_map_the_center_to_cosine_zero(scaling):
    X = np.random.default_rng(0).normal(size=(100, 30))
    transform, readings = fit_scaling(X, scaling), Readings.from_arrays(X)
    scalers = quantize_rows(transform, readings, "cosine", 2).encoder.scalers
    raw_center = units.to_raw(transform.center[None], readings.decimals)
    assert (apply_scalers(scalers, raw_center)[0] == COSINE_ZERO).all()


def test_evenly_spaced_decimals_are_exact_in_one_byte():
    tenths = np.random.default_rng(0).integers(0, [80, 45, 60], (200, 3))
    readings = Readings.from_arrays(tenths / 10)
    points = quantize_rows(fit_scaling(tenths, "none"), readings, "euclidean", 1).points
    assert (points - points[0] == 3 * (tenths - tenths[0])).all()


def test_projection_error_is_below_one_step():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20)) * 10.0 ** rng.integers(-2, 3, 20)
    transform = FeatureTransform(X.mean(axis=0), 1 / X.std(axis=0), rng.normal(size=(4, 20)))
    quantized = quantize_rows(transform, Readings.from_arrays(X), "euclidean", 2)
    errors = quantized.points - transform.transform(X) / quantized.step
    assert errors.std(axis=0).max() < 1


def test_float32_values_are_rounded_to_their_shortest_decimals():
    X = np.array([[5.1, 3], [4.9, 70000], [6.3, 5]])
    assert (Dataset.from_arrays(X.astype(np.float32), [0, 1, 1]).X == X).all()
