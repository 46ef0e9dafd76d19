"""Seeded random models and samples that cover edge cases."""

from dataclasses import replace

import numpy as np

from knnlet.model import Model
from knnlet.model.probes import generate_probe_samples
from knnlet.model.tasks.classification import VoteRule
from knnlet.model.units import INT32_MAX, INT32_MIN
from knnlet.training.codebook import CodebookShape, add_codebook
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling
from knnlet.training.index.construction import add_index
from knnlet.training.options import METRICS, SCALINGS, WEIGHTS
from knnlet.training.quantization.quantizer import Readings
from knnlet.training.quantization.tolerance import quantize_model
from knnlet.training.rejection import add_rejection_threshold
from knnlet_device.file_format import SKETCHES


def _generate_blobs(rng, classes, shape):
    centers = rng.normal(0, 3, (classes.max() + 1, shape[1]))
    return centers[classes] + rng.normal(0, 1, shape)


# Each takes (rng, class indices, (rows, features)) and returns the feature matrix.
DISTRIBUTIONS = {
    "blobs": _generate_blobs,
    "uniform": lambda rng, y, shape: rng.uniform(-5, 5, shape).round(2),
    "ternary": lambda rng, y, shape: rng.integers(-1, 2, shape),
    "lognormal": lambda rng, y, shape: np.exp(_generate_blobs(rng, y, shape)),
    "full int32 range": lambda rng, y, shape: rng.integers(INT32_MIN, INT32_MAX, shape),
    "large offset": lambda rng, y, shape: np.rint(20 * _generate_blobs(rng, y, shape)) - 2e9,
    "constant": lambda rng, y, shape: np.full(shape, 7),
}


def add_varied_index(model_data, seed):
    """Add an index. Some seeds select the variants that only larger models get by default."""
    model_data = add_index(model_data)
    if index := model_data.index:
        if seed % 5 == 2:
            sections = index.sections | {SKETCHES: index.order.astype("<u2").tobytes()}
            index = replace(index, sections=sections)
        return replace(model_data, index=replace(index, stores_norms=seed % 4 == 1))
    return model_data


def generate_random_model(seed, max_rows=60, max_features=24, with_codebook=False):
    """Return a random model. Any 18 consecutive seeds cover every metric, weights and width."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(2, max_rows + 1))
    feature_count = int(rng.choice([1, 2, 3, 8, 9, rng.integers(1, max_features + 1)]))
    classes = rng.permutation(np.arange(row_count) % rng.integers(2, 7))
    distribution = rng.choice(list(DISTRIBUTIONS), p=[0.35, 0.15, 0.2, 0.1, 0.08, 0.08, 0.04])
    X = DISTRIBUTIONS[distribution](rng, classes, (row_count, feature_count)).astype(float)
    if rng.random() < 0.3:
        duplicates = X[rng.integers(row_count, size=row_count // 2)]
        X[rng.integers(row_count, size=row_count // 2)] = duplicates
    if rng.random() < 0.3:
        X[:, rng.integers(feature_count)] = -3

    row_numbers = np.cumsum(rng.integers(1, 3, row_count)) if rng.random() < 0.2 else None
    dataset = Dataset.from_arrays(X, classes, row_numbers=row_numbers)
    feature_transform = fit_scaling(X, rng.choice(SCALINGS))
    if rng.random() < 0.25 or with_codebook:
        matrix = rng.normal(0, 1, (rng.integers(1, 12), feature_count))
        feature_transform = replace(feature_transform, matrix=matrix)
    k = int(min(row_count, rng.choice([1, 2, 3, 4, 5, 5, 6, 9, 63])))
    rule = VoteRule(k, METRICS[seed % 3], WEIGHTS[seed // 3 % 3], rng.random() < 0.2)
    model_data = quantize_model(
        dataset, feature_transform, rule, 1 + seed // 9 % 2, Readings.from_arrays(X)
    )
    if with_codebook:
        shape = CodebookShape(feature_count, 1 + seed % 7, (4, 8)[seed // 2 % 2], seed % 5 == 0)
        model_data = add_codebook(model_data, dataset, shape, has_prototypes=seed % 2)
    if rng.random() < (0.6 if with_codebook else 0.25):
        model_data = add_rejection_threshold(model_data, dataset)
    if rng.random() < 0.85:
        model_data = add_varied_index(model_data, seed)
    return Model.from_bytes(Model(model_data).to_bytes())


def generate_hard_samples(model, sample_count):
    """Return int32 samples, (sample_count, features): probes, the int32 limits and zero."""
    extremes = np.repeat([[INT32_MIN], [INT32_MAX], [0]], model.n_features, axis=1)
    probes = generate_probe_samples(model, sample_count - len(extremes))
    return np.concatenate([probes, extremes]).astype(np.int32)


def get_host_predictions(model, raw):
    """Return the host's predictions for `raw` samples, in the format of predict_on_board.py."""
    predictions = model.answer(raw)
    columns = (
        predictions.label,
        predictions.saturated,
        predictions.distances,
        predictions.rows,
        predictions.shares,
    )
    return list(zip(*(column.tolist() for column in columns), strict=True))


def write_files(files, directory):
    for name, content in files.items():
        (directory / name).write_bytes(content)
