"""Fit the codebook of a projected model: cluster centers of the rows before the projection."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from knnlet.model import units
from knnlet.model.codebook import (
    BIAS_ZERO,
    COLUMN_DTYPE,
    COLUMN_GAIN_BITS,
    INPUT_ORIGIN,
    INPUT_STEP_COUNT,
    MAX_PENALTY,
    Codebook,
)
from knnlet.model.encoder import EncodedRows
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.clustering import allocate_centers, fit_centers
from knnlet.training.dataset import Dataset
from knnlet.training.outliers import find_inlier_bounds
from knnlet.training.quantization.constant_columns import compute_assumed_spans
from knnlet.training.quantization.scalers import get_effective_gains
from knnlet.training.splits import find_held_out_neighbors, make_dataset_folds, sample_capped

MAX_CODEBOOK_BYTES = 4096  # without the column records; bounds the time of a prediction

_BUDGET_FRACTION = 1 / 6
_MAX_ROW_COUNT = 2000  # a larger table is subsampled
_MIN_ROWS_PER_CENTER = 5
_FOLD_COUNT = 5
# The penalty at a typical neighbor distance, in within-class variances of the projected rows.
# Prototypes are trained to separate in their projection, so it gets more weight there.
_PROTOTYPE_PENALTY, _TABLE_PENALTY = 1.0, 16.0
_PROTOTYPE_NEIGHBOR_WEIGHT = 0.8  # of the neighbor distance in a bias; below 1 favors old classes
_PENALTY_HEADROOM = 8  # of MAX_PENALTY over the 99th percentile of the training rows' penalties


@dataclass(frozen=True)
class CodebookShape:
    feature_count: int
    center_count: int
    code_bits: int
    has_shared_column: bool

    @classmethod
    def choose(cls, dataset: Dataset, budget: int | None = None) -> CodebookShape:
        """Return the shape for a prototype model of `budget` bytes, or for a table if None."""
        (row_count, feature_count), class_count = dataset.X.shape, len(dataset.labels.names)
        byte_count, has_shared_column = MAX_CODEBOOK_BYTES, False
        if budget is not None:
            byte_count = min(byte_count, int(budget * _BUDGET_FRACTION))
            column_bytes = COLUMN_DTYPE.itemsize * feature_count
            has_shared_column = 4 * column_bytes > byte_count
            byte_count -= 0 if has_shared_column else column_bytes
        code_bits = 8 if byte_count // (feature_count + 4) >= 4 * class_count else 4
        center_count = min(
            byte_count // ((feature_count * code_bits + 7) // 8 + 4),
            max(min(row_count, _MAX_ROW_COUNT) // _MIN_ROWS_PER_CENTER, class_count),
        )
        return cls(feature_count, max(center_count, 1), code_bits, has_shared_column)

    def create_placeholder(self) -> Codebook:
        """Return an all-zero codebook of this shape."""
        columns = np.zeros(1 if self.has_shared_column else self.feature_count, COLUMN_DTYPE)
        codes = np.zeros((self.center_count, self.feature_count), np.int64)
        return Codebook(columns, codes, self.code_bits, codes[:, 0])


def subsample_rows(dataset: Dataset) -> Dataset:
    """Return the rows that fit a codebook and calibrate its rejection threshold."""
    return dataset.take(sample_capped(dataset.labels.class_indices, _MAX_ROW_COUNT))


def encode_rows(model_data: ModelData, dataset: Dataset) -> EncodedRows:
    return model_data.encoder.encode_rows(units.to_raw(dataset.X, model_data.decimals))


def add_codebook(
    model_data: ModelData, dataset: Dataset, shape: CodebookShape, has_prototypes: bool
) -> ModelData:
    """Return `model_data`, which has a projection, with a codebook of its training `dataset`."""
    dataset = subsample_rows(dataset)
    rows, class_indices = encode_rows(model_data, dataset), dataset.labels.class_indices
    columns = _fit_columns(model_data, dataset, rows.scaled, shape.has_shared_column)
    codebook = replace(shape.create_placeholder(), columns=columns)
    inputs = codebook.convert_inputs(rows.scaled)
    neighbor_distances = _measure_neighbor_distances(dataset, inputs, model_data.rule.k)
    weight = _PROTOTYPE_NEIGHBOR_WEIGHT if has_prototypes else 1
    codebook = _fit_clusters(codebook, inputs, class_indices, weight * neighbor_distances)

    exponent = 1 if model_data.rule.metric == "manhattan" else 2
    class_points = (rows.points[class_indices == index] for index in np.unique(class_indices))
    variance = np.mean([(points.std(axis=0) ** exponent).sum() for points in class_points])
    penalty = max(variance, 1) * (_PROTOTYPE_PENALTY if has_prototypes else _TABLE_PENALTY)
    large_distance = max(np.quantile(codebook.estimate_distances(inputs), 0.99), 1)
    slope = min(
        penalty / max(neighbor_distances.mean(), 1),
        MAX_PENALTY / _PENALTY_HEADROOM / large_distance,
    )
    return replace(model_data, codebook=codebook.with_slope(slope))


def estimate_held_out_penalties(model_data: ModelData, dataset: Dataset) -> NDArray:
    """Return each row's penalty under centers that were fitted without its fold of `dataset`."""
    codebook = model_data.codebook
    assert codebook is not None
    inputs = codebook.convert_inputs(encode_rows(model_data, dataset).scaled)
    neighbor_distances = _measure_neighbor_distances(dataset, inputs, model_data.rule.k)
    distances = codebook.estimate_distances(inputs)
    for train, test in make_dataset_folds(dataset, _FOLD_COUNT):
        if len(train):
            class_indices = dataset.labels.class_indices[train]
            trial = _fit_clusters(codebook, inputs[train], class_indices, neighbor_distances[train])
            distances[test] = trial.estimate_distances(inputs[test])
    return codebook.compute_penalties(distances)


def _fit_columns(
    model_data: ModelData, dataset: Dataset, scaled: NDArray, is_shared: bool
) -> NDArray:
    """Return the column records that map the range of `scaled` to the inputs' training range."""
    bounds = find_inlier_bounds(scaled.astype(np.float64), dataset.labels.class_indices)
    if bounds is not None:
        scaled = scaled.clip(*bounds).astype(np.int64)
    if is_shared:
        scaled = scaled.reshape(-1, 1)
    low, spans = scaled.min(axis=0), np.ptp(scaled, axis=0)
    if not is_shared:
        gains = get_effective_gains(model_data.encoder.scalers)
        spans += (compute_assumed_spans(dataset.X, model_data.decimals) * gains).astype(np.int64)
    columns = np.zeros(len(low), COLUMN_DTYPE)
    columns["gain"] = (INPUT_STEP_COUNT << COLUMN_GAIN_BITS) // np.maximum(spans, INPUT_ORIGIN)
    columns["offset"] = low * columns["gain"] >> COLUMN_GAIN_BITS
    return columns


def _measure_neighbor_distances(dataset: Dataset, inputs: NDArray, k: int) -> NDArray:
    """Return each row's squared distance to the neighbor that completes a majority of `k`."""
    queries = np.arange(len(inputs))
    distances = find_held_out_neighbors(dataset, inputs, queries, k // 2 + 1, "euclidean")[0]
    return np.where(distances[:, -1] < MAX_PENALTY, distances[:, -1], 0)  # 0 with no neighbor


def _fit_clusters(
    codebook: Codebook, inputs: NDArray, class_indices: NDArray, neighbor_distances: NDArray
) -> Codebook:
    """Return `codebook` with at most as many centers, fitted to `inputs`, (rows, features).

    A bias makes its cluster's mean estimate equal to the mean of its `neighbor_distances`.
    """
    center_count, rng = len(codebook.codes), np.random.default_rng(0)
    if center_count < len(np.unique(class_indices)):
        class_indices = np.zeros_like(class_indices)
    counts = allocate_centers(np.bincount(class_indices), center_count, 1, False)
    max_code = 2**codebook.code_bits - 1
    clusters = []
    with threadpool_limits(1):  # the float summation order must not depend on the core count
        for class_index in np.flatnonzero(counts):
            members = np.flatnonzero(class_indices == class_index)
            points = inputs[members].astype(np.float32)
            centers = fit_centers(points, counts[class_index], rng)
            assignments = find_nearest_neighbors(points, centers, 1, "euclidean")[1][:, 0]
            clusters += [members[assignments == index] for index in np.unique(assignments)]
    means = np.array([inputs[members].mean(axis=0) for members in clusters])
    codes = np.rint((means - INPUT_ORIGIN) * max_code / INPUT_STEP_COUNT).clip(0, max_code)
    codebook = replace(codebook, codes=codes.astype(np.int64))
    biases = [
        np.mean(neighbor_distances[members] - np.square(inputs[members] - center).sum(axis=1))
        for members, center in zip(clusters, codebook.centers, strict=True)
    ]
    return replace(codebook, biases=np.clip(biases, -BIAS_ZERO, BIAS_ZERO - 1).astype(np.int64))
