"""The floating-point transform from readings to the space where distances are measured."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from knnlet.model.units import count_exact_decimals
from knnlet.training.outliers import compute_clip_bounds

_CONSTANT_RANGE = 4  # the range assumed for a constant column, in units of its last digit
_DEVIATIONS_PER_RANGE = 4


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """`point = (x - center) * gain`, then `point @ matrix.T + offset` if there is a matrix."""

    center: NDArray  # (features,)
    gain: NDArray  # (features,)
    matrix: NDArray | None = None  # (dimensions, features)
    offset: NDArray | float = 0.0  # (dimensions,)
    clip_bounds: NDArray | None = None  # (2, features), applied to `x` first

    def transform(self, X: NDArray, metric: str = "euclidean") -> NDArray:
        """Map `X`, (rows, features), to (rows, dimensions); to unit length for cosine."""
        if self.clip_bounds is not None:
            X = X.clip(*self.clip_bounds)
        points = (X - self.center) * self.gain
        if self.matrix is not None:
            points = points @ self.matrix.T + self.offset
        if metric == "cosine":
            norms = np.linalg.norm(points, axis=1, keepdims=True)
            points /= np.where(norms > 0, norms, 1)
        return points

    def compose(self, outer: FeatureTransform) -> FeatureTransform:
        """Return the composition that applies this transform, then `outer`."""
        if self.matrix is None:
            return replace(
                outer, center=self.invert_scaling(outer.center), gain=self.gain * outer.gain
            )
        matrix = outer.gain[:, None] * self.matrix
        if outer.matrix is not None:
            matrix = outer.matrix @ matrix
        offset = outer.transform(np.zeros((1, len(self.matrix))) + self.offset)[0]
        return replace(self, matrix=matrix, offset=offset)

    def invert_scaling(self, points: NDArray) -> NDArray:
        """Invert `center` and `gain` for `points`, (rows, features), ignoring `matrix`."""
        return points / self.gain + self.center


def fit_scaling(X: NDArray, scaling: str, inlier_bounds: NDArray | None = None) -> FeatureTransform:
    """Fit "minmax", "standard" or "none" scaling to `X`, (rows, features).

    The first two ignore values beyond `inlier_bounds`, and assume a small range for a constant
    column, so that a sample that differs there is far from every row.
    """
    if scaling == "none":
        return FeatureTransform(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    clip_bounds = None
    if inlier_bounds is not None:
        clip_bounds, X = compute_clip_bounds(X, inlier_bounds), X.clip(*inlier_bounds)
    ranges = np.ptp(X, axis=0)
    center, scale = (X.min(axis=0), ranges) if scaling == "minmax" else (X.mean(0), X.std(0))
    is_constant = ranges == 0
    assumed_scale = _CONSTANT_RANGE / (1 if scaling == "minmax" else _DEVIATIONS_PER_RANGE)
    scale = scale.astype(np.float64)
    scale[is_constant] = assumed_scale * measure_resolutions(X[:1, is_constant])
    return FeatureTransform(center, 1 / scale, clip_bounds=clip_bounds)


def measure_resolutions(X: NDArray) -> NDArray:
    """Return the value of each column's last digit, or of its fourth if it has no exact decimal."""
    return np.array(
        [
            10.0 ** np.floor(np.log10(np.abs(column).max()) - 3)
            if (decimals := count_exact_decimals(column)) is None
            else 10.0**-decimals
            for column in X.T
        ]
    )
