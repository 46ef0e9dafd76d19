"""Edge-case samples for verifying a board, generated from the model alone."""

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import GAIN_BITS, UNIT_LENGTH_BITS, get_scaled_bounds
from knnlet.model.model import Model
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.units import INT32_MAX, INT32_MIN, from_raw
from knnlet_device.file_format import COSINE_ZERO


def generate_probe_samples(model: Model, sample_count: int, seed: int = 0) -> NDArray:
    """Return raw readings, (sample_count, features): stored rows, boundaries, ties and outliers.

    Up to half are distinct stored rows. The order is random, so any prefix is representative.
    """
    rng = np.random.default_rng(seed)
    stored_indices = rng.permutation(model.n_rows)[: (sample_count + 1) // 2]
    synthetic_count = sample_count - len(stored_indices)
    base_indices = rng.integers(model.n_rows, size=synthetic_count)
    stored_rows, base_rows, other_class_rows = (
        decode_points(model, model.data.points[indices])
        for indices in (stored_indices, base_indices, _find_other_class_rows(model, base_indices))
    )
    shape = base_rows.shape
    ranges = np.ptp(stored_rows, axis=0) + 1 if sample_count else 0
    outlier_mask = rng.random(shape) < max(0.2, 1 / model.n_features)
    variants = [
        (base_rows + other_class_rows) / 2,  # equidistant from two classes
        base_rows + (other_class_rows - base_rows) * rng.uniform(0.3, 0.7, (synthetic_count, 1)),
        base_rows + ranges * rng.normal(0, 0.05, shape),
        base_rows + ranges * rng.normal(0, 0.3, shape),
        base_rows + ranges * rng.normal(0, 3, shape) * outlier_mask,
        np.where(outlier_mask, rng.choice([INT32_MIN, INT32_MAX], shape), base_rows),
    ]
    sample_indices = np.arange(synthetic_count)
    synthetic_rows = np.stack(variants)[sample_indices % len(variants), sample_indices]
    samples = np.clip(np.rint(np.concatenate([stored_rows, synthetic_rows])), INT32_MIN, INT32_MAX)
    return rng.permutation(samples).astype(np.int32)


def generate_float_probes(model: Model, sample_count: int, seed: int = 1) -> NDArray:
    """Return float32 probes in the table's units, with fractions of a unit and any allowed gaps."""
    rng = np.random.default_rng(seed)
    raw = generate_probe_samples(model, sample_count, seed)
    fractions = rng.uniform(-1, 1, raw.shape) * rng.integers(2, size=(sample_count, 1))
    values = from_raw(raw + fractions, model.decimals)
    if model.fill_values is not None:
        values[rng.random(raw.shape) < 0.2] = np.nan
    max_value = np.finfo(np.float32).max
    return values.clip(-max_value, max_value).astype(np.float32)


def _find_other_class_rows(model: Model, row_indices: NDArray) -> NDArray:
    """Return the index of the nearest row of a different class for each of `row_indices`."""
    points, classes = model.data.points, model.data.classes
    nearest_indices = row_indices.copy()
    for class_index in np.unique(classes[row_indices]):
        is_in_class = classes[row_indices] == class_index
        candidates = np.flatnonzero(classes != class_index)
        if len(candidates):
            queries = points[row_indices[is_in_class]]
            _, indices = find_nearest_neighbors(queries, points[candidates], 1, model.metric)
            nearest_indices[is_in_class] = candidates[indices[:, 0]]
    return nearest_indices


def _invert_scalers(scalers: NDArray, scaled: NDArray) -> NDArray:
    """Return the input at the midpoint of each quantization step of `scaled`."""
    gain = scalers["gain"] / 2.0 ** (GAIN_BITS + scalers["shift"].astype(np.int64))
    midpoints = scaled - scalers["offset"].astype(np.int64) + 0.5
    return np.where(gain > 0, scalers["low"] + midpoints / np.where(gain > 0, gain, 1), 0)


def decode_points(model: Model, points: NDArray) -> NDArray:
    """Return readings, (rows, features), that encode approximately to `points`."""
    encoder = model.data.encoder
    if encoder.rescalers is None:
        return _invert_scalers(encoder.scalers, points)
    transformed = _invert_scalers(encoder.rescalers, points)
    low, high = get_scaled_bounds(encoder.scalers, model.n_features)
    center, projection = (low + high) / 2, encoder.projection
    transformed_center = projection.apply(center[None]) if projection else center - COSINE_ZERO
    if encoder.normalizes:
        # Normalization discards the norm, so assume a typical one.
        spread = np.linalg.norm((high - low) * (projection.weights if projection else 0.5)) / 8
        typical_norm = np.hypot(np.linalg.norm(transformed_center), spread)
        transformed = transformed * typical_norm / 2**UNIT_LENGTH_BITS
    offsets = transformed - transformed_center
    if projection:
        offsets = offsets @ np.linalg.pinv(2.0 * projection.weights).T
    return _invert_scalers(encoder.scalers, center + offsets)
