"""Recovery of raw training rows from a fitted pipeline, which stores only transformed rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.estimators.sklearn_steps import PipelineStep
from knnlet.model import units
from knnlet.training.feature_transform import FeatureTransform
from knnlet.training.quantization.quantizer import Readings

_ROUNDINGS_PER_STEP = 2
_MAX_RECOVERY_ERROR = 1e-4  # relative to a column's range
_MAX_POINT_ERROR = 1e-3  # relative to the largest transformed value


class TransformChain:
    """A pipeline's `steps` before its classifier, and their training output `points`."""

    def __init__(self, steps: list[PipelineStep], points: NDArray) -> None:
        feature_count = len(steps[0].transform.gain) if steps else points.shape[1]
        self._steps, self._points = steps, points
        self._identity = FeatureTransform(np.zeros(feature_count), np.ones(feature_count))
        self.transform = reduce(
            FeatureTransform.compose, (step.transform for step in steps), self._identity
        )
        raw_clip_bounds = self._collect_raw_bounds(lambda step: step.clip_bounds)
        if sum(step.clip_bounds is not None for step in steps) > len(raw_clip_bounds):
            raise InputError(
                "clip=True is not supported after a projection. "
                "Move the scaler before the projection, or set clip=False."
            )
        self._clip_bounds = _intersect_bounds(raw_clip_bounds)

    def validate_rows(self, X: NDArray) -> tuple[NDArray, Readings]:
        """Return `X` and its readings; raise `InputError` unless `X` is the training data."""
        rounding_error = units.estimate_rounding_error(X)
        rows = units.round_to_shortest_decimal(X, rounding_error)
        if self._clip_bounds is not None:
            rows = rows.clip(*self._clip_bounds)
        points = self._points
        tolerance = _MAX_POINT_ERROR * np.abs(points).max()
        if (
            len(X) != len(points)
            or np.abs(self.transform.transform(rows) - points).max() > tolerance
        ):
            raise InputError(
                f"X is not the {len(points)} rows that the pipeline was fitted on. "
                "Pass the training rows in their original order, or omit X."
            )
        return self._build_readings(rows, rounding_error)

    def recover_rows(self) -> tuple[NDArray, Readings]:
        """Return the training rows and their readings, or surrogates if a step has no inverse."""
        rows, error = self._points.astype(np.float64), units.estimate_rounding_error(self._points)
        stored_dtype = self._points.dtype if self._points.dtype.kind == "f" else rows.dtype
        for transform in (step.transform for step in reversed(self._steps)):
            if transform.matrix is not None:
                if np.linalg.matrix_rank(transform.matrix) < transform.matrix.shape[1]:
                    return self._build_surrogate_rows()
                inverse = np.linalg.inv(transform.matrix)
                rows, error = rows @ inverse.T, np.full(len(error), error.max()) @ np.abs(inverse.T)
            rows = transform.invert_scaling(rows)
            operands = np.vstack([rows, transform.center]).astype(stored_dtype)
            step_error = units.estimate_rounding_error(operands)
            error = _ROUNDINGS_PER_STEP * (error / transform.gain + step_error)
        max_error = _MAX_RECOVERY_ERROR * np.ptp(rows, axis=0)
        if self.transform.matrix is not None and (error > max_error).any():
            return self._build_surrogate_rows()
        return self._build_readings(rows, error)

    def _build_readings(self, rows: NDArray, error: NDArray) -> tuple[NDArray, Readings]:
        """Round `rows` to the shortest decimals within each column's `error`, and convert them."""
        if self._clip_bounds is None:
            rows = units.round_to_shortest_decimal(rows, error)
            return rows, Readings.from_arrays(rows)
        # A clipped sample takes a bound's value, so the units must also represent the bounds.
        extended = np.vstack([rows, self._clip_bounds])
        error = error + units.estimate_rounding_error(extended)
        extended = units.round_to_shortest_decimal(extended, error)
        rows, readings = extended[:-2], Readings.from_arrays(extended)
        return rows, replace(readings, raw=readings.raw[:-2], clip_bounds=readings.raw[-2:])

    def _build_surrogate_rows(self) -> tuple[NDArray, Readings]:
        """Return rows that have the same projection as the training rows, and their readings."""
        transform = self.transform
        bounds = _intersect_bounds(
            self._collect_raw_bounds(lambda step: step.bounds)
            or self._collect_raw_bounds(lambda step: step.estimated_bounds)
        )
        assert bounds is not None
        assert transform.matrix is not None
        # The minimum-norm solution around the center of the bounds, with columns scaled by span.
        center, spans = bounds.mean(axis=0), np.ptp(bounds, axis=0)
        inverse = np.linalg.pinv(transform.matrix * transform.gain * spans)
        rows = center + (self._points - transform.transform(center[None])) @ inverse.T * spans
        bounds = np.stack([np.minimum(bounds[0], rows.min(0)), np.maximum(bounds[1], rows.max(0))])
        decimals = np.array([units.get_max_decimals(column) for column in bounds.T])
        low, high = units.to_raw(bounds, decimals).astype(np.int64)
        clip_bounds = (
            None if self._clip_bounds is None else units.to_raw(self._clip_bounds, decimals)
        )
        raw = units.to_raw(rows, decimals)
        return rows, Readings(raw, decimals, low, high, np.zeros_like(low), clip_bounds)

    def _collect_raw_bounds(
        self, get_bounds: Callable[[PipelineStep], NDArray | None]
    ) -> list[NDArray]:
        """Return the bounds of each step through the first projection, in the table's units."""
        raw_bounds, preceding_transform = [], self._identity
        for step in self._steps:
            if preceding_transform.matrix is not None:
                break
            if (bounds := get_bounds(step)) is not None:
                raw_bounds.append(preceding_transform.invert_scaling(bounds))
            preceding_transform = preceding_transform.compose(step.transform)
        return raw_bounds


def _intersect_bounds(bounds_list: list[NDArray]) -> NDArray | None:
    """Return the intersection of (2, features) bounds, or None if `bounds_list` is empty."""
    if not bounds_list:
        return None
    stacked = np.array(bounds_list)
    return np.stack([stacked[:, 0].max(axis=0), stacked[:, 1].min(axis=0)])
