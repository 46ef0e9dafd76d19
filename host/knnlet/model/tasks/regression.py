"""Regression: a weighted mean of the neighbors' residuals, plus an optional linear trend."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import Matrix, compute_bit_length, isqrt
from knnlet.model.tasks import SearchResult, Task
from knnlet.model.units import from_raw
from knnlet_device import regression_format
from knnlet_device.file_format import SHARE_TOTAL
from knnlet_device.regression_format import CODE_ZERO, SOFTNESS_BITS, VALUE_BITS

_WEIGHT_BITS = 14  # the nearest neighbor's weight is 1 << 14
_DISTANCE_BITS = 30


@dataclass(frozen=True, eq=False)
class RegressionPredictions(SearchResult):
    """A regression model's outputs, which the board must reproduce bit for bit."""

    outputs: NDArray  # (samples, targets) raw
    weights: NDArray  # (samples, k)

    @property
    def shares(self) -> NDArray:
        """Each neighbor's share of the mean, (samples, k), out of `SHARE_TOTAL`."""
        return self.weights * SHARE_TOTAL // self.weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Weighting:
    """A neighbor's weight is `(distance + offset) ** (-power / 2)`, for the search's distance.

    The offset is `softness / 256` of the distance of the k-th neighbor.
    """

    power: int = 0
    softness: int = 0

    @classmethod
    def from_name(cls, weights: str, metric: str) -> Weighting:
        """Return scikit-learn's "uniform" or "distance" weighting."""
        if weights != "distance":
            return cls()
        return cls(1 if metric == "euclidean" else 2)  # the search squares Euclidean distances

    def get_name(self, metric: str) -> str:
        if not self.power:
            return "uniform"
        return "distance" if self == Weighting.from_name("distance", metric) else "softened"

    def compute_shares(self, distances: NDArray) -> NDArray:
        """Return floating-point weights that sum to 1 for `distances`, (samples, k), ascending."""
        distances = np.maximum(distances, 0)
        distances = distances + distances[:, -1:] * (self.softness / 2**SOFTNESS_BITS)
        ratios = np.divide(
            distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0
        )
        weights = ratios ** (self.power / 2)
        return weights / weights.sum(axis=1, keepdims=True)

    def compute_weights(self, distances: NDArray) -> NDArray:
        """Return the board's integer weights for `distances`, (samples, k), ascending."""
        distances = distances << _DISTANCE_BITS >> compute_bit_length(distances[:, -1:])
        roots = isqrt(distances + (distances[:, -1:] >> SOFTNESS_BITS) * self.softness)
        ratios = (roots[:, :1] << _WEIGHT_BITS) // np.maximum(roots, 1)
        ratios[roots == 0] = 1 << _WEIGHT_BITS
        weights = np.full(distances.shape, 1 << _WEIGHT_BITS)
        for _ in range(self.power):
            weights = weights * ratios >> _WEIGHT_BITS
        return weights


@dataclass(frozen=True, eq=False)
class Regression(Task[RegressionPredictions]):
    """A raw output is `bases + trend + gains * mean`, in units of 10**-`decimals`."""

    weighting: Weighting
    decimals: NDArray  # (targets,)
    bases: NDArray  # (targets,)
    gains: NDArray  # (targets,)
    values: NDArray  # (rows, targets) below 2**VALUE_BITS
    trend: Matrix | None = None  # of the scaled features
    trend_shift: int = 0

    def compute_offsets(self, scaled: NDArray) -> NDArray:
        """Return base plus trend, (samples, targets), for the `scaled` features of samples."""
        if self.trend is None:
            return np.tile(self.bases, (len(scaled), 1))
        return self.bases + (self.trend.apply(scaled) >> self.trend_shift)

    def convert_residuals(self, residuals: NDArray) -> NDArray:
        """Return the row values, (rows, targets), for the raw `residuals` of learned rows."""
        return (residuals.astype(np.int64) % 2**30 + self.gains // 2) // self.gains % 2**VALUE_BITS

    def aggregate_neighbors(self, neighbors: SearchResult) -> RegressionPredictions:
        """Return outputs without the offsets of `compute_offsets`, which the caller adds."""
        weights = self.weighting.compute_weights(neighbors.distances)
        totals = weights.sum(axis=1, keepdims=True)
        sums = np.einsum("sk,skt->st", weights, self.values[neighbors.row_indices])
        outputs = (sums + totals // 2) // totals * self.gains
        return RegressionPredictions(**vars(neighbors), outputs=outputs, weights=weights)

    def decode_outputs(self, outputs: NDArray) -> NDArray:
        """Return raw `outputs` in the table's units: (samples, targets), or (samples,) for one."""
        values = from_raw(np.reshape(outputs, (-1, len(self.decimals))), self.decimals)
        return values[:, 0] if len(self.decimals) == 1 else values

    def score_predictions(
        self,
        predictions: RegressionPredictions,
        y_true: NDArray,
        sample_weight: NDArray | None = None,
    ) -> float:
        """Return the mean R² of the targets `y_true`, which are in the table's units."""
        from sklearn.metrics import r2_score

        y_pred = self.decode_outputs(predictions.outputs)
        return float(r2_score(y_true, y_pred, sample_weight=sample_weight))

    def to_bytes(self) -> bytes:
        """Return the TARGETS section. Every value must be that of a 16-bit code."""
        header = self.weighting.power, self.trend_shift, self.weighting.softness
        records = np.column_stack([self.bases, self.gains, self.decimals]).tolist()
        return (
            struct.pack(regression_format.HEADER_FORMAT, *header)
            + b"".join(struct.pack(regression_format.RECORD_FORMAT, *row) for row in records)
            + (self.values - CODE_ZERO).astype("<u2").tobytes()
        )

    @classmethod
    def from_section(cls, section: tuple, trend: Matrix | None) -> Regression:
        """Return the task for a result of `regression_format.read_section`."""
        (power, trend_shift, softness), records, codes = section
        bases, gains, decimals = np.array(records, np.int64).T
        values = np.frombuffer(codes, "<u2").reshape(-1, len(records)).astype(np.int64) + CODE_ZERO
        return cls(Weighting(power, softness), decimals, bases, gains, values, trend, trend_shift)

    def get_max_output(self, low: NDArray, high: NDArray) -> int:
        """Return a bound on every partial sum of an output, for scaled inputs within the bounds."""
        max_trend = self.trend.get_max_output(low, high) if self.trend else 0
        max_sum = np.abs(self.bases) + (self.gains << VALUE_BITS) + (max_trend >> self.trend_shift)
        return max(max_trend, int(max_sum.max()) + 1)
