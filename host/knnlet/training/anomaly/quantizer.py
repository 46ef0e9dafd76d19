"""Scale and quantize normal rows, with as much headroom as the arithmetic allows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.model.encoder import Encoder
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks.anomaly import AnomalySettings
from knnlet.model.tasks.classification import VoteRule
from knnlet.model.units import INT32_MAX, INT32_MIN, choose_decimals, to_raw
from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import fit_scaling, measure_resolutions
from knnlet.training.outliers import find_inlier_bounds
from knnlet.training.quantization.scalers import (
    ROUNDING_MARGIN,
    ColumnRanges,
    get_effective_gains,
    make_scalers,
)
from knnlet.training.quantization.tolerance import build_metadata
from knnlet_device.anomaly_format import MAX_SQUARED_DISTANCE, NORMAL_LABEL

_MIN_HEADROOM = 8  # per side, in the median range of the columns
_MAX_BYTE_STEPS = 252  # leaves room for rounding
_MAX_WORD_STEPS = 1024
_MIN_ERROR_RATIO = 5  # of a typical neighbor's distance to a row's rounding error, for one byte
_MAX_ERROR_RATIO = 24
_SPACING_STEPS = 64  # enough for a typical neighbor's distance
_MAX_QUERY_COUNT = 200
_MAX_SPACING_ROWS = 4000


def fit_gains(dataset: Dataset, scaling: str | None, min_scales: NDArray | int = 0) -> NDArray:
    """Return each column's scaled units per table unit, ignoring gross outliers.

    The default scale is the geometric mean of the standard deviation and the range, and at least
    the last digit, so that a column that seldom varies cannot dominate.
    """
    X = dataset.X
    bounds = find_inlier_bounds(X, dataset.labels.class_indices)
    if scaling:
        return fit_scaling(X, scaling, bounds).gain
    inliers = X if bounds is None else X.clip(*bounds)
    scales = np.sqrt(inliers.std(axis=0) * np.ptp(inliers, axis=0))
    scales = np.maximum(scales, min_scales)
    resolutions = measure_resolutions(X)
    is_discrete = np.isclose(X / resolutions, np.rint(X / resolutions), rtol=0).all(axis=0)
    return 1 / np.where(is_discrete | (scales == 0), np.maximum(scales, resolutions), scales)


def measure_spacing(points: NDArray) -> float:
    """Return the median distance between nearest distinct `points`, or 0 if all are equal."""
    points = np.unique(points[:: len(points) // _MAX_SPACING_ROWS + 1], axis=0)
    if len(points) < 2:
        return 0.0
    queries = np.arange(0, len(points), len(points) // _MAX_QUERY_COUNT + 1)
    distances = find_nearest_neighbors(points[queries], points, 1, "euclidean", queries)[0]
    return float(np.sqrt(max(np.median(distances), 0)))


@dataclass(frozen=True, eq=False)
class Quantizer:
    gains: NDArray  # from `fit_gains`
    width: int
    k: int
    max_resolution: float = np.inf  # in steps per scaled unit; more would only cost headroom

    @classmethod
    def fit(cls, X: NDArray, gains: NDArray, k: int) -> Quantizer:
        """Choose the width and resolution that resolve the distances between the rows of `X`."""
        if not (spacing := measure_spacing(X * gains)):
            return cls(gains, 1, k)
        error_steps = np.sqrt(len(gains) / 12)  # the typical rounding error of a row
        byte_resolution = _MAX_BYTE_STEPS / (np.ptp(X, axis=0) * gains).max()
        width = 1 if spacing * byte_resolution >= _MIN_ERROR_RATIO * error_steps else 2
        return cls(gains, width, k, max(_SPACING_STEPS, _MAX_ERROR_RATIO * error_steps) / spacing)

    def quantize_rows(self, dataset: Dataset) -> ModelData:
        """Return a model that stores every row of `dataset`, with a threshold of 0."""
        X = dataset.X
        spans = np.ptp(X, axis=0) * self.gains
        typical_span = np.median(spans[spans > 0]) if spans.any() else 1.0
        max_diagonal = np.sqrt(MAX_SQUARED_DISTANCE) - ROUNDING_MARGIN * np.sqrt(len(spans))
        resolution = min(
            _MAX_BYTE_STEPS / max(spans.max(), typical_span)
            if self.width == 1
            else _MAX_WORD_STEPS / typical_span,
            max_diagonal / np.linalg.norm(spans + 2 * _MIN_HEADROOM * typical_span),
            self.max_resolution,
        )
        # The margin per side, in steps, at which the diagonal of all columns' bounds is the maximum
        steps, gains = spans * resolution, self.gains * resolution
        margin = (np.sqrt(max_diagonal**2 / len(steps) - steps.var()) - steps.mean()) / 2
        decimals = _choose_decimals(X, gains, margin)
        raw, gains = to_raw(X, decimals), gains / 10.0**decimals
        low, high = raw.min(axis=0).astype(np.int64), raw.max(axis=0).astype(np.int64)
        # A value that was clipped to int32 must saturate.
        lower = (low - margin // gains).clip(np.minimum(low, INT32_MIN + 1)).astype(np.int64)
        upper = (high + margin // gains).clip(max=np.maximum(high, INT32_MAX - 1)).astype(np.int64)
        ranges, origin = ColumnRanges(lower, upper), int(margin) + ROUNDING_MARGIN // 2
        effective_gains = get_effective_gains(make_scalers(ranges, gains, origin, 0))
        low_outputs = origin - (low - lower) * effective_gains
        encoder = Encoder(make_scalers(ranges, gains, low_outputs, 0))
        points = encoder.encode(raw)[0].astype(np.int32)
        return ModelData(
            feature_names=dataset.feature_names,
            decimals=decimals,
            encoder=encoder,
            rule=VoteRule(min(self.k, len(points)), weights="distance"),  # finds all k rows
            class_names=(NORMAL_LABEL,),
            points=points,
            classes=dataset.labels.class_indices,
            row_numbers=dataset.row_numbers,
            width=self.width,
            origin=int(points.min()),
            metadata=build_metadata(dataset, 1 / resolution),
            fill_values=dataset.fill_values,
            anomaly=AnomalySettings(),
        )


def _choose_decimals(X: NDArray, gains: NDArray, margin: float) -> NDArray:
    """Return the usual decimals, less those below a step that keep the headroom from fitting int32.

    `gains` are in steps per table unit, and `margin` is in steps.
    """
    fitting = np.floor(np.log10(INT32_MAX / (np.abs(X).max(axis=0) + margin / gains)))
    needed = np.ceil(np.log10(gains)) + 1
    return np.minimum(choose_decimals(X), np.maximum(np.maximum(fitting, needed), 0)).astype(
        np.int64
    )
