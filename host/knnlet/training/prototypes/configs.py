"""Prototype model configurations, with their file sizes and their cycle counts on the board."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import SCALER_DTYPE, Encoder, Matrix
from knnlet.model.model_data import ModelData
from knnlet.model.serialization import serialize_model
from knnlet.model.tasks.classification import VoteRule
from knnlet.targets import PICO_CYCLES
from knnlet.training.codebook import CodebookShape
from knnlet.training.dataset import Dataset
from knnlet.training.index.construction import estimate_index_bytes
from knnlet.training.prototypes.inputs import SCALINGS, fit_input_scalers
from knnlet.training.quantization.tolerance import build_metadata
from knnlet_device.file_format import HEAD_WORDS
from knnlet_device.memory_map import count_padding

_DIMENSION_COUNTS = (1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64)
_MAX_PROTOTYPE_COUNT = 4096  # bounds the training time
_MIN_ROWS_PER_PROTOTYPE = 2
_INDEXED_DISTANCE_COUNT = 3  # per neighbor


@dataclass(frozen=True)
class PrototypeConfig:
    """The hyperparameters of a prototype model."""

    scaling: str
    dimension_count: int
    prototype_count: int
    k: int
    noise_factor: float = 1.0  # multiplies the default augmentation noise
    shrinkage: float | None = None  # if set, training uses whitened rows; see `fit_whitening`

    def estimate_cycles(self, feature_count: int, has_index: bool = False) -> int:
        """Return the approximate CPU cycles per prediction on a Pico."""
        costs, dimension_count = PICO_CYCLES, self.dimension_count
        projection_terms = dimension_count * (feature_count + count_padding(feature_count))
        product_cycles = costs.product_term * (dimension_count + count_padding(dimension_count))
        search_cycles = self.prototype_count * (costs.prototype_row + product_cycles)
        if has_index:  # a sketch, a test of about half the rows, and a few exact distances
            search_cycles = (
                min(dimension_count, 2 * HEAD_WORDS) * (costs.sketch_axis + product_cycles)
                + self.prototype_count * costs.head_test // 2
                + self.k * _INDEXED_DISTANCE_COUNT * (costs.prototype_row + product_cycles)
            )
        return (
            costs.projected_call
            + costs.projected_column * (feature_count + dimension_count)
            + costs.product_term * projection_terms
            + search_cycles
        )


def count_majority_votes(k: int) -> int:
    """Return the number of prototypes that a class needs for a majority of `k` neighbors."""
    return k // 2 + 1


def build_prototype_data(
    dataset: Dataset, decimals: NDArray, encoder: Encoder, points: NDArray, classes: NDArray
) -> ModelData:
    """Return k=1 model data for the prototypes `points`, (prototypes, dimensions).

    The learned space has no physical unit, so its step is 1.
    """
    return ModelData(
        feature_names=dataset.feature_names,
        decimals=decimals,
        encoder=encoder,
        rule=VoteRule(1),
        class_names=dataset.labels.names,
        points=points,
        classes=classes,
        row_numbers=np.arange(len(points)),
        width=1,
        origin=int(points.min()),
        metadata=build_metadata(dataset, step=1.0),
        fill_values=dataset.fill_values,
    )


class BudgetConstraint:
    """The constraint that a model file of `dataset` takes at most `budget` bytes.

    `min_file_size` is the smallest budget at which every class can win a vote of `k`.
    """

    def __init__(self, dataset: Dataset, budget: int, k: int = 1) -> None:
        self._dataset, self._budget = dataset, budget
        self._scalers = {scaling: fit_input_scalers(dataset.X, scaling) for scaling in SCALINGS}
        varying_column_count = max(int(np.count_nonzero(np.ptp(dataset.X, axis=0))), 1)
        self.dimension_counts = sorted(
            {min(count, varying_column_count) for count in _DIMENSION_COUNTS}
        )
        self.codebook_shape = min_shape = CodebookShape.choose(dataset, 0)
        self.min_file_size = self._compute_min_file_size(k)
        self.codebook_shape = CodebookShape.choose(dataset, budget)
        if self._compute_min_file_size(k) > budget:
            self.codebook_shape = min_shape

    def compute_file_size(self, config: PrototypeConfig) -> int:
        """Return the exact file size of `config` in bytes, by serializing an all-zero model."""
        decimals, scalers = self._scalers[config.scaling]
        weights = np.zeros((config.dimension_count, len(decimals)), np.int64)
        encoder = Encoder(
            scalers, Matrix(weights, weights[:, 0], 1), False, np.zeros(1, SCALER_DTYPE)
        )
        points = np.zeros((config.prototype_count, config.dimension_count), np.uint8)
        model_data = build_prototype_data(self._dataset, decimals, encoder, points, points[:, 0])
        codebook = self.codebook_shape.create_placeholder()
        return len(serialize_model(replace(model_data, codebook=codebook)))

    def has_room_for_index(self, config: PrototypeConfig) -> bool:
        """Return whether the budget holds `config` and an index with one cluster per class."""
        dimension_count, class_count = config.dimension_count, len(self._dataset.labels.names)
        sketch_length = min(dimension_count + dimension_count % 2, 2 * HEAD_WORDS)
        index_bytes = estimate_index_bytes(
            (sketch_length, dimension_count), config.prototype_count, class_count
        )
        return self.compute_file_size(config) + index_bytes <= self._budget

    def clamp_prototype_count(self, config: PrototypeConfig) -> PrototypeConfig | None:
        """Return `config` with the nearest feasible prototype count, or None if none fits."""
        min_count = self._count_min_prototypes(config.k)
        max_count = min(
            config.prototype_count,
            len(self._dataset.X) // _MIN_ROWS_PER_PROTOTYPE,
            _MAX_PROTOTYPE_COUNT,
        )
        counts = range(min_count, max(max_count, min_count) + 1)
        end_index = bisect_right(
            counts,
            self._budget,
            key=lambda count: self.compute_file_size(replace(config, prototype_count=count)),
        )
        return replace(config, prototype_count=counts[end_index - 1]) if end_index else None

    def maximize_prototype_count(self, config: PrototypeConfig) -> PrototypeConfig | None:
        """Return `config` with the largest feasible prototype count, or None if none fits."""
        return self.clamp_prototype_count(replace(config, prototype_count=_MAX_PROTOTYPE_COUNT))

    def _compute_min_file_size(self, k: int) -> int:
        prototype_count = self._count_min_prototypes(k)
        configs = (PrototypeConfig(scaling, 1, prototype_count, k) for scaling in SCALINGS)
        return min(map(self.compute_file_size, configs))

    def _count_min_prototypes(self, k: int) -> int:
        return len(self._dataset.labels.names) * count_majority_votes(k)
