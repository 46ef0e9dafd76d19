"""Sketches: each row's coarsely rounded coordinates on a few principal axes.

A sketch distance gives a lower bound on the exact distance. docs/search.md derives the constants.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import Matrix
from knnlet.model.model_data import ModelData
from knnlet.model.units import INT32_MAX
from knnlet_device.file_format import HEAD_WORDS, MAX_DISTANCE, MAX_SKETCH_RADIUS

HEAD_LENGTH = 2 * HEAD_WORDS  # coordinates

_MAX_SKETCH_LENGTH = 2 * HEAD_LENGTH
_MAX_WEIGHT = 127
_BOUND_GAIN_BITS = 14
_MAX_SKETCH_BOUND = 2**15 - 8  # below the sign bit, with a margin for carries
_MAX_CARRY = 2  # borrowed from the high half by the low halves of products and of a row's rank


def compute_principal_axes(points: NDArray) -> NDArray:
    """Return unit vectors, (axes, dimensions), in descending order of the variance of `points`."""
    covariance = np.atleast_2d(np.cov(points.T, bias=True))
    axes = np.linalg.eigh(covariance)[1].T[::-1][:_MAX_SKETCH_LENGTH]
    # An eigenvector's sign is arbitrary, so make its largest component positive.
    largest_indices = np.abs(axes).round(9).argmax(axis=1)
    return axes * np.sign(axes[np.arange(len(axes)), largest_indices])[:, None]


def fit_manhattan_axes(points: NDArray, directions: NDArray) -> NDArray:
    """Return axes like `directions` on which a sketch distance is near the Manhattan distance.

    The bound divides by the longest column, so every column gets the same length. One step of
    power iteration first concentrates the columns on the axes with the most variance.
    """
    axes = directions @ np.atleast_2d(np.cov(points.T, bias=True)) + 1e-9
    axes /= np.linalg.norm(axes, axis=0)
    return axes / np.linalg.norm(axes, 2)


def round_sketches(coordinates: NDArray) -> NDArray:
    """Round to the nearest storable sketch: half-integers at even indices, integers at odd ones."""
    offsets = np.resize([0.5, 0], coordinates.shape[-1])
    return np.rint(coordinates - offsets) + offsets


@dataclass(frozen=True, eq=False)
class SketchBound:
    """The fixed-point map from a distance bound to a bound on the squared sketch distance.

    sketch_bound = (((distance_bound >> shift) + 1) ** power * gain >> 14) + slack
    """

    power: int
    shift: int
    gain: int
    slack: int
    pruning_limit: int  # the map is valid only for a distance bound below this

    def evaluate(self, distance_bounds: NDArray) -> NDArray:
        """Return the sketch bounds for `distance_bounds`; infinity where no row can be pruned."""
        scaled = (np.floor(distance_bounds / 2**self.shift) + 1) ** self.power
        sketch_bounds = np.floor(scaled * self.gain / 2**_BOUND_GAIN_BITS) + self.slack
        return np.where(distance_bounds < self.pruning_limit, sketch_bounds, np.inf)


@dataclass(frozen=True, eq=False)
class Sketcher:
    """The integer projection from points to sketches, and the sketches of a model's rows."""

    axes: Matrix  # a sample's coordinates are axes.apply(point) >> shift
    shift: int
    sketches: NDArray  # (rows, coordinates)
    max_rounding_error: float  # in a sketch distance

    @property
    def heads(self) -> NDArray:
        return self.sketches[:, :HEAD_LENGTH]

    @classmethod
    def fit(cls, model_data: ModelData, directions: NDArray) -> Sketcher:
        """Quantize `directions`, (axes, dimensions), and sketch the rows of `model_data`."""
        if len(directions) % 2:
            directions = np.vstack([directions, np.zeros(directions.shape[1])])
        mean = model_data.points.mean(axis=0)
        low, high = model_data.encoder.get_bounds(len(mean))
        radius = np.linalg.norm((model_data.points - mean) @ directions.T, axis=1).max()
        # Sketch units per step. The second term keeps any sample's squared norm within 30 bits.
        gain = min(
            (MAX_SKETCH_RADIUS - 4) / max(radius, 1), 2**14 / (np.linalg.norm(high - low) + 1)
        )
        shift = int(np.log2(2 * _MAX_WEIGHT / (gain * np.abs(directions).max())))
        while True:
            shift = int(np.clip(shift, 1, 30))
            weights = np.rint(directions * gain * 2 ** (shift - 1)).astype(np.int64)
            weights = np.clip(weights, -_MAX_WEIGHT, _MAX_WEIGHT)
            rounding_bias = 1 << shift - 1  # makes the board's right shift round to nearest
            bias = rounding_bias - np.rint(weights @ (2 * mean + 1)).astype(np.int64)
            axes = Matrix(weights, bias, 1)
            coordinates = (axes.apply(model_data.points) - rounding_bias) / 2**shift
            sketches = round_sketches(coordinates)
            if max(axes.get_max_output(low, high), np.abs(bias).max()) > INT32_MAX:
                shift -= 1
            elif np.linalg.norm(sketches, axis=1).max() > MAX_SKETCH_RADIUS:
                gain *= 0.95
            else:
                row_error = np.linalg.norm(sketches - coordinates, axis=1).max()
                sample_error = np.sqrt(len(weights)) / 2
                return cls(axes, shift, sketches, float(row_error + sample_error))

    def compute_bound(self, metric: str, typical_distance: float) -> SketchBound:
        """Return the sketch bound for `metric` that is tightest at `typical_distance`."""
        weights = self.axes.weights * 2.0 ** (1 - self.shift)
        # The operator norm is the maximum sketch distance per unit of exact distance.
        if metric == "manhattan":
            power, operator_norm = 2, np.linalg.norm(weights, axis=0).max()
        else:
            power, operator_norm = 1, np.linalg.norm(weights, 2)
        operator_norm = max(operator_norm * (1 + 1e-9), 1e-6)
        # (a + b)² <= (1 + ε) a² + (1 + 1/ε) b² for any ε > 0, with equality at ε = b / a.
        typical_radius = operator_norm * max(typical_distance, 1) ** (power / 2)
        epsilon = np.clip(self.max_rounding_error / typical_radius, 1 / 64, 1)
        slack = int((1 + 1 / epsilon) * self.max_rounding_error**2) + 2 + _MAX_CARRY
        slope = (1 + epsilon) * operator_norm**2
        max_distance = ((_MAX_SKETCH_BOUND - slack) / slope) ** (1 / power)
        shift = int(np.clip(np.ceil(np.log2(max_distance) - 16 / power), 0, 30))
        gain = int(slope * 2 ** (shift * power + _BOUND_GAIN_BITS)) + 1
        max_scaled = int((((_MAX_SKETCH_BOUND - slack) << _BOUND_GAIN_BITS) // gain) ** (1 / power))
        return SketchBound(power, shift, gain, slack, min(max_scaled << shift, MAX_DISTANCE))


def pack_sketches(sketches: NDArray, word_count: int) -> NDArray:
    """Return records, (sketches, 1 + word_count): the squared norm << 16, then Horner ratios.

    A word's high half is an odd-indexed coordinate. Its low half is twice the preceding
    coordinate, so the word is odd and has an inverse modulo 2**32.
    """
    words = np.ones((len(sketches), word_count), np.uint32)
    pairs = (2 * sketches[:, ::2] + 65536 * sketches[:, 1::2]).astype(np.int64)
    words[:, : pairs.shape[1]] = pairs.astype(np.uint32)
    inverses = words.copy()
    for _ in range(4):  # Newton iterations, from 3 correct bits to 48
        inverses *= 2 - words * inverses
    words[:, 1:] *= inverses[:, :-1]
    norms = np.square(sketches).sum(axis=1).astype(np.uint32) << 16
    return np.column_stack([norms, words]).astype("<u4")
