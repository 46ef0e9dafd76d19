"""Joint training of a projection and prototypes, with a softmax over negative squared distances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.model.reference import find_nearest_neighbors
from knnlet.training.clustering import allocate_centers
from knnlet.training.options import Options
from knnlet.training.prototypes.configs import PrototypeConfig, count_majority_votes
from knnlet.training.prototypes.initialization import initialize_parameters
from knnlet.training.prototypes.inputs import MAX_WEIGHT

_MAX_STORED_VALUE = 255

_BATCH_SIZE = 256
_INITIAL_DISTANCE = 2.0  # mean squared distance to a prototype; sets the softmax temperature
_WEIGHT_LEARNING_RATE = 0.03  # relative to the initial RMS weight
_PROTOTYPE_LEARNING_RATE = 0.2  # relative to the initial distance per dimension
_WARMUP_STEPS = 30
_WEIGHT_DECAY = 2.0  # summed over all steps; keeps the softmax from saturating
_OTHER_CLASS_WEIGHT = 3.0  # multiplies the other classes' odds, which enforces a margin
_GCE_EXPONENT = 0.2  # generalized cross-entropy, which down-weights mislabeled rows
_MIN_LOGIT = -40.0  # keeps exponentials above the subnormal range, which is slow
_DROPOUT_PENALTY = 1000.0  # subtracted from the logit of a dropped prototype
# Unregularized prototypes diverge from the rows. A row learned on a board would then be the nearest
# neighbor of most samples, and the distance to a prototype could not detect "unknown".
_ATTRACTION_WEIGHT = 0.03  # of the distance from a row to its own class's prototypes

_NOISE_SCALE = 0.35  # relative to the RMS distance to a prototype
_NOISE_POOL_SIZE = 1 << 18
_INTERPOLATION_STD = 0.6  # as a fraction of the vector from a row to its neighbor
_NEIGHBOR_COUNT = 5
_MAX_NEIGHBOR_CANDIDATES = 8000


@dataclass(frozen=True, eq=False)
class PrototypeParameters:
    """A trained projection and prototypes, in floating point."""

    weights: NDArray  # (columns, dimensions)
    prototypes: NDArray  # (prototypes, dimensions)
    classes: NDArray  # each prototype's class index


def quantize_weights(weights: NDArray) -> tuple[NDArray, float]:
    """Return `weights` rounded to signed 8-bit values, and the step size."""
    step = float(np.abs(weights).max()) / MAX_WEIGHT or 1.0
    return np.rint(weights / step), step


def compute_prototype_grid(prototypes: NDArray) -> tuple[NDArray, float]:
    """Return the origin and the step size of the grid that stores `prototypes` as bytes."""
    grid_origin = prototypes.min(axis=0)
    return grid_origin, float((prototypes - grid_origin).max()) / _MAX_STORED_VALUE or 1.0


def optimize_parameters(
    rows: NDArray,
    class_indices: NDArray,
    config: PrototypeConfig,
    options: Options,
    step_count: int,
) -> PrototypeParameters:
    """Train on `rows`, (rows, columns), for `step_count` minibatches.

    Training is quantization-aware: gradients at the rounded values update the float parameters.
    """
    rng, class_sizes = np.random.default_rng(options.seed), np.bincount(class_indices)
    is_balanced, votes_needed = options.weights == "balanced", count_majority_votes(config.k)
    counts = allocate_centers(class_sizes, config.prototype_count, votes_needed, is_balanced)
    prototype_classes = np.repeat(np.arange(len(class_sizes)), counts)
    class_masks = (prototype_classes == np.arange(len(class_sizes))[:, None]).astype(np.float32)

    weights, prototypes, mean_distance = initialize_parameters(
        rows, class_indices, config.dimension_count, counts, rng, options.prefers_speed
    )
    noise_std = config.noise_factor * _NOISE_SCALE * (mean_distance / config.dimension_count) ** 0.5
    sampler = _BatchSampler(rows, class_indices, rows @ weights, is_balanced, noise_std, rng)
    weights *= (_INITIAL_DISTANCE / mean_distance) ** 0.5
    prototypes *= (_INITIAL_DISTANCE / mean_distance) ** 0.5
    weight_rate = _WEIGHT_LEARNING_RATE * float(np.sqrt(np.mean(weights**2)))
    prototype_rate = _PROTOTYPE_LEARNING_RATE * (_INITIAL_DISTANCE / config.dimension_count) ** 0.5
    optimizers = _Adam(weights, weight_rate, axis=None), _Adam(prototypes, prototype_rate, axis=1)
    for step_number in range(1, step_count + 1):
        samples, y_true = sampler.draw_batch()
        integer_weights, weight_step = quantize_weights(weights)
        grid_origin, grid_step = compute_prototype_grid(prototypes)
        rounded = grid_origin + np.rint((prototypes - grid_origin) / grid_step) * grid_step
        points = samples @ (integer_weights * weight_step)
        # The nearest prototype of a random subset approximates a vote of k among all of them.
        is_dropped = rng.random(len(prototype_classes)) * votes_needed > 1
        logit_gradients, responsibilities = _compute_logit_gradients(
            points, rounded, class_masks[y_true], is_dropped
        )
        weight_gradient = samples.T @ (logit_gradients @ rounded)
        logit_gradients -= np.multiply(responsibilities, _ATTRACTION_WEIGHT, out=responsibilities)
        prototype_gradient = logit_gradients.T @ points - logit_gradients.sum(0)[:, None] * rounded
        cosine_decay = float(1 + np.cos(np.pi * step_number / step_count)) / 2
        rate_factor = min(1, step_number / _WARMUP_STEPS) * cosine_decay
        gradients = weight_gradient, prototype_gradient
        for optimizer, gradient in zip(optimizers, gradients, strict=True):
            optimizer.apply_gradient(gradient, step_number, rate_factor)
            optimizer.values *= 1 - _WEIGHT_DECAY / step_count * rate_factor
    return PrototypeParameters(weights, prototypes, prototype_classes)


def _compute_logit_gradients(
    points: NDArray, prototypes: NDArray, true_class_mask: NDArray, is_dropped: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the loss gradient for each logit, and the softmax within each sample's true class.

    Both are (samples, prototypes), as is `true_class_mask`, which is overwritten.
    """
    logits = points @ (2 * prototypes.T)
    squared_norms = np.einsum("ij,ij->i", prototypes, prototypes)
    logits -= squared_norms + is_dropped * np.float32(_DROPOUT_PENALTY)
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logits, _MIN_LOGIT, out=logits), out=logits)
    true_odds = np.multiply(true_class_mask, odds, out=true_class_mask)
    other_odds = np.subtract(odds, true_odds, out=odds)
    true_sum = true_odds.sum(axis=1, keepdims=True)
    other_sum = _OTHER_CLASS_WEIGHT * other_odds.sum(axis=1, keepdims=True)
    sample_weight = (true_sum / (true_sum + other_sum)) ** _GCE_EXPONENT / (true_sum + other_sum)
    responsibilities = np.divide(true_odds, true_sum, out=true_odds)
    gradients = np.multiply(other_odds, sample_weight * _OTHER_CLASS_WEIGHT, out=other_odds)
    gradients -= responsibilities * (sample_weight * other_sum)
    return gradients, responsibilities


class _BatchSampler:
    """Minibatches, augmented against overfitting by neighbor interpolation and Gaussian noise."""

    def __init__(
        self,
        rows: NDArray,
        class_indices: NDArray,
        points: NDArray,
        is_balanced: bool,
        noise_std: float,
        rng: np.random.Generator,
    ) -> None:
        """Find each row's same-class neighbors among `points`, the projected `rows`."""
        self._rows, self._class_indices, self._rng = rows, class_indices, rng
        sample_weight = (
            1 / np.bincount(class_indices)[class_indices] if is_balanced else np.ones(len(rows))
        )
        cumulative_weight = np.cumsum(sample_weight)
        self._cdf = cumulative_weight / cumulative_weight[-1]
        # For wide rows, generating noise per batch would take longer than the rest of the step.
        self._noise_pool = noise_std * rng.standard_normal(
            _NOISE_POOL_SIZE + _BATCH_SIZE * rows.shape[1], np.float32
        )
        self._neighbor_indices = np.empty((len(rows), _NEIGHBOR_COUNT), np.int64)
        for class_index in np.unique(class_indices):
            members = np.flatnonzero(class_indices == class_index)
            candidates = rng.permutation(members)[:_MAX_NEIGHBOR_CANDIDATES]
            k = min(_NEIGHBOR_COUNT + 1, len(candidates))  # the nearest is the row itself
            nearest = candidates[
                find_nearest_neighbors(points[members], points[candidates], k, "euclidean")[1]
            ]
            self._neighbor_indices[members] = nearest[:, np.arange(1, _NEIGHBOR_COUNT + 1) % k]

    def draw_batch(self) -> tuple[NDArray, NDArray]:
        """Return augmented samples, (batch size, columns), and their class indices."""
        rng = self._rng
        row_indices = np.searchsorted(self._cdf, rng.random(_BATCH_SIZE))
        samples = self._rows[row_indices]
        neighbor_ranks = rng.integers(_NEIGHBOR_COUNT, size=_BATCH_SIZE)
        displacements = self._rows[self._neighbor_indices[row_indices, neighbor_ranks]]
        displacements -= samples
        displacements *= _INTERPOLATION_STD * rng.standard_normal((_BATCH_SIZE, 1), np.float32)
        samples += displacements
        noise_offset = rng.integers(_NOISE_POOL_SIZE)
        samples += self._noise_pool[noise_offset:][: samples.size].reshape(_BATCH_SIZE, -1)
        return samples, self._class_indices[row_indices]


class _Adam:
    """Adam with its second moment shared along `axis`, so uninformative columns change little."""

    _BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-4

    def __init__(self, values: NDArray, learning_rate: float, axis: int | None) -> None:
        self.values, self._learning_rate, self._axis = values, learning_rate, axis
        self._first_moment = np.zeros_like(values)
        self._second_moment = np.zeros((1, 1), np.float32)

    def apply_gradient(self, gradient: NDArray, step_number: int, rate_factor: float) -> None:
        """Update `values` in place. `step_number` starts at 1."""
        mean_square = np.square(gradient).mean(axis=self._axis, keepdims=True)
        self._first_moment += (1 - self._BETA1) * (gradient - self._first_moment)
        second_moment_change = (1 - self._BETA2) * (mean_square - self._second_moment)
        self._second_moment = self._second_moment + second_moment_change
        bias_correction = (1 - self._BETA2**step_number) ** 0.5 / (1 - self._BETA1**step_number)
        scale = np.sqrt(self._second_moment) + self._EPSILON
        step_size = self._learning_rate * rate_factor * bias_correction / scale
        self.values -= self._first_moment * step_size
