"""Find gross outliers, such as a sensor's error code, so that they do not set a column's scale."""

import numpy as np
from numpy.typing import NDArray

from knnlet.messages import format_count, quote_text
from knnlet.training.dataset import Dataset

_MAX_OUTLIER_FRACTION = 0.15  # of a column's values, per side
_MAX_CODE_FRACTION = 0.4  # the same, for a single repeated value
_MIN_ROW_COUNT = 8
# An outlier lies beyond a gap this many times as wide as the range of the other values. In a
# column that mostly holds one value, that range says little.
_MIN_GAP_RATIO, _MIN_SPARSE_GAP_RATIO = 3, 50
_MIN_DISTINCT_COUNT = 5  # of the other values, for _MIN_GAP_RATIO
_MIN_VARYING_FRACTION = 0.02  # of a column; fewer inliers than that do not define a range
_MAX_NOTES = 3


def find_inlier_bounds(X: NDArray, class_indices: NDArray) -> NDArray | None:
    """Return each column's extreme inliers, (2, features), or None if `X` has no gross outlier.

    A bound is infinite on a side with no outlier. A value that is typical of a class is an inlier.
    """
    if len(X) < _MIN_ROW_COUNT:
        return None
    bounds = np.array([_find_column_bounds(column, class_indices) for column in X.T]).T
    return bounds if np.isfinite(bounds).any() else None


def _find_column_bounds(column: NDArray, class_indices: NDArray) -> tuple[float, float]:
    values = np.sort(column)
    low, high = _skip_tail(values), _skip_tail(values[::-1])
    if _find_inlier_range(values, low, high) == (values[0], values[-1]):
        return -np.inf, np.inf
    medians = [
        np.quantile(column[class_indices == index], 0.5, method="nearest")
        for index in np.unique(class_indices)
    ]
    low, high = _find_inlier_range(values, min(low, *medians), max(high, *medians))
    is_varying = (values >= low) & (values <= high) & (values != values[len(values) // 2])
    if is_varying.mean() < _MIN_VARYING_FRACTION:
        return -np.inf, np.inf
    return (low if low > values[0] else -np.inf), (high if high < values[-1] else np.inf)


def _skip_tail(values: NDArray) -> float:
    """Return the first of `values`, sorted in either direction, that cannot be an outlier."""
    tail_count = max(int(_MAX_OUTLIER_FRACTION * len(values)), 1)
    repeat_count = np.count_nonzero(values == values[0])
    is_varied = np.count_nonzero(np.diff(values)) >= _MIN_DISTINCT_COUNT
    if is_varied and repeat_count <= _MAX_CODE_FRACTION * len(values):
        tail_count = max(tail_count, repeat_count)
    return values[tail_count]


def _find_inlier_range(values: NDArray, low: float, high: float) -> tuple[float, float]:
    """Extend the range `low` to `high` over the sorted `values`, up to a wide gap on each side."""
    levels = values[np.append(True, values[1:] != values[:-1])]
    gaps, is_dense = np.diff(levels), high > low
    first, last = np.searchsorted(levels, [low, high])
    while True:  # a wider range bridges wider gaps
        is_varied = is_dense and last - first + 1 >= min(_MIN_DISTINCT_COUNT, len(values) // 2)
        ratio = _MIN_GAP_RATIO if is_varied else _MIN_SPARSE_GAP_RATIO
        span = levels[last] - levels[first]
        if not span:  # start from the nearest other value
            span = gaps[max(first - 1, 0) : first + 1].min(initial=np.inf) / ratio * (1 + 1e-9)
        wide_gaps = np.flatnonzero(gaps > ratio * span)
        new_first = wide_gaps[wide_gaps < first].max(initial=-1) + 1
        new_last = wide_gaps[wide_gaps >= last].min(initial=len(gaps))
        if (new_first, new_last) == (first, last):
            return levels[first], levels[last]
        first, last = new_first, new_last


def compute_clip_bounds(X: NDArray, inlier_bounds: NDArray) -> NDArray:
    """Return bounds one inlier range beyond `inlier_bounds`, so that outliers stay distinct."""
    spans = np.ptp(X.clip(*inlier_bounds), axis=0)
    return inlier_bounds + np.stack([-spans, spans])


def compute_medians(X: NDArray) -> NDArray:
    """Return each column's lower median, which keeps its precision. NaN is ignored, or gives 0."""
    counts, ordered = (~np.isnan(X)).sum(axis=0), np.sort(X, axis=0)  # NaN sorts last
    return np.nan_to_num(ordered[(counts - 1) // 2, np.arange(X.shape[1])])


def describe_outliers(dataset: Dataset) -> list[str]:
    """Return a note for each column of `dataset` that has a gross outlier."""
    X = dataset.fill_missing(compute_medians(dataset.X) if dataset.allows_missing else None).X
    bounds = find_inlier_bounds(X, dataset.labels.class_indices)
    if bounds is None:
        return []
    is_outlier = np.not_equal(X, X.clip(*bounds))
    columns, notes = np.flatnonzero(is_outlier.any(axis=0)), []
    for column in columns[:_MAX_NOTES]:
        first, *others = np.flatnonzero(is_outlier[:, column])
        inliers = X[:, column].clip(*bounds[:, column])
        notes.append(
            f"{quote_text(dataset.feature_names[column])} is {X[first, column]:.10g} in row "
            f"{dataset.row_numbers[first]} (the first row of data is 0), far outside its usual "
            f"range of {inliers.min():g} to {inliers.max():g}. The scale excludes that outlier"
            + (f" and {len(others):,} more." if others else ".")
        )
    if (omitted_count := len(columns) - _MAX_NOTES) > 0:
        notes[-1] += f" The same holds for {format_count(omitted_count, 'other column')}."
    return notes
