"""Select and fit the values that replace missing readings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnlet.training.dataset import Dataset
from knnlet.training.feature_transform import measure_resolutions
from knnlet.training.options import Options
from knnlet.training.outliers import compute_medians, find_inlier_bounds
from knnlet.training.selection import compute_loss, make_selection_splits

_MAX_REFINED_COLUMNS = 4  # if more columns have gaps, all share one strategy
_MIN_ROWS_TO_SELECT = 10
_SWITCH_MARGIN = 0.002  # in Brier score, in favor of the median and of earlier strategies


class FillStrategy(IntEnum):
    """A way to derive a column's fill value. Where absence is a signal, a low value keeps it."""

    MEDIAN = 0
    JUST_BELOW_RANGE = 1
    BELOW_RANGE = 2
    FAR_BELOW_RANGE = 3
    BELOW_ALL_COLUMNS = 4  # a detection limit that the columns share


_RANGE_MARGINS = np.array([0.05, 0.3, 1.0])  # of the three BELOW_RANGE strategies


@dataclass(frozen=True, eq=False)
class Imputer:
    """How missing readings are filled. The default is for a model that takes none."""

    strategies: NDArray | None = None  # (features,) FillStrategy
    constant: float | None = None  # for every column
    description: str = ""  # for display
    scaling: str | None = None  # replaces the default scaling

    def adapt_options(self, options: Options) -> Options:
        """Return the options for a model that stores every filled row."""
        return replace(options.without_budget, scaling=self.scaling or options.scaling)

    def fill_dataset(self, dataset: Dataset, train_set: Dataset | None = None) -> Dataset:
        """Return `dataset` without NaN, using values fitted on `train_set` or else on itself."""
        column_indices = np.arange(dataset.X.shape[1])
        if self.constant is not None:
            return dataset.fill_missing(np.full(len(column_indices), self.constant))
        if self.strategies is None:
            return dataset
        candidates = _compute_candidates(train_set or dataset)
        return dataset.fill_missing(candidates[self.strategies, column_indices])


def select_imputer(dataset: Dataset, options: Options) -> Imputer:
    """Return `options.missing`, or else the strategies that cross-validate best on `dataset`."""
    if options.missing is not None:
        return Imputer(constant=options.missing, description=f"{options.missing:g}")
    if not dataset.allows_missing:
        return Imputer()
    has_gaps = np.isnan(dataset.X).any(axis=0)
    if len(dataset.X) < _MIN_ROWS_TO_SELECT or not has_gaps.any():
        return Imputer(np.zeros(len(has_gaps), np.int64), description="each column's median")

    subset, splits = make_selection_splits(dataset, options.seed)
    fold_candidates = [_compute_candidates(subset.take(train)) for train, _ in splits]

    def score(scaling: str | None, strategies: NDArray) -> float:
        fills = (candidates[strategies, np.arange(len(has_gaps))] for candidates in fold_candidates)
        return compute_loss(map(subset.fill_missing, fills), splits, scaling, options)

    # If gaps are the rule, as in a scan of signal strengths, a complete column may get them too.
    # The columns may also share a unit, so that scaling would amplify the weakest signals.
    is_sparse = has_gaps.mean() > 0.5 and has_gaps.sum() > _MAX_REFINED_COLUMNS
    masks = [has_gaps | is_sparse]
    if 1 < has_gaps.sum() <= _MAX_REFINED_COLUMNS:
        masks += [np.arange(len(has_gaps)) == column for column in np.flatnonzero(has_gaps)]
    best, loss = _search_strategies(partial(score, options.scaling), masks)
    scaling = None
    if is_sparse and not options.scaling:
        unscaled_best, unscaled_loss = _search_strategies(partial(score, "none"), masks)
        if unscaled_loss < loss - _SWITCH_MARGIN:
            best, scaling = unscaled_best, None if options.tune else "none"
    is_median = best[has_gaps] == FillStrategy.MEDIAN
    choices = ["the median" if flag else "a value below the range" for flag in np.unique(is_median)]
    return Imputer(
        best, None, f"{' or '.join(choices)} of each column, by cross-validation", scaling
    )


def _search_strategies(
    score: Callable[[NDArray], float], masks: list[NDArray]
) -> tuple[NDArray, float]:
    """Try each strategy on each of `masks` in turn. Return the best strategies and their loss."""
    best = np.full(len(masks[0]), FillStrategy.MEDIAN)
    min_loss = score(best)
    for mask in masks:
        for strategy in FillStrategy:
            candidate = np.where(mask, strategy, best)
            margin = -_SWITCH_MARGIN if strategy == FillStrategy.MEDIAN else _SWITCH_MARGIN
            if (candidate != best).any() and (loss := score(candidate)) < min_loss - margin:
                best, min_loss = candidate, loss
    return best, min_loss


def _compute_candidates(dataset: Dataset) -> NDArray:
    """Return the fill values, (strategies, features), at the precision of each column."""
    X = dataset.X
    medians, is_observed = compute_medians(X), ~np.isnan(X).all(axis=0)
    filled = np.where(np.isnan(X), medians, X)
    if (bounds := find_inlier_bounds(filled, dataset.labels.class_indices)) is not None:
        filled = filled.clip(*bounds)
    low, spans = filled.min(axis=0), np.ptp(filled, axis=0)
    scales = 1 / measure_resolutions(filled)
    below = low - np.maximum(_RANGE_MARGINS[:, None] * spans, 1 / scales)
    shared = below[0, is_observed].min() if is_observed.any() else 0
    below = np.where(is_observed, np.vstack([below, np.full(len(low), shared)]), shared)
    return np.vstack([medians, np.floor(below * scales + 1e-6) / scales])
