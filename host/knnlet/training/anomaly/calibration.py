"""Score held-out normal rows, in the way that new ones will differ from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.messages import format_count
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.training.dataset import Dataset
from knnlet.training.thresholds import estimate_threshold

type Fit = Callable[[Dataset], AnomalyModel]

_FOLD_COUNT = 5
_MAX_GROUP_FOLDS = 10
_BLOCK_COUNT = 20  # in all, and at least _FOLD_COUNT per recording
_MIN_QUERY_COUNT = 5000
_QUERIES_PER_ALARM = 10
_MODE_RATIO = 3  # a recording that scores this many thresholds has no counterpart
_MIN_TYPICAL_GROUPS = 5  # so many recordings show how far apart they usually are


@dataclass(frozen=True, eq=False)
class Calibration:
    scores: NDArray  # (rows,) in scaled units; NaN for a row that was not scored
    threshold: float  # in scaled units
    method: str
    notes: list[str]


def calibrate_threshold(
    dataset: Dataset, fit: Fit, rate: float, seed: int, has_explicit_groups: bool
) -> Calibration:
    """Return the threshold for models from `fit`, by holding out rows, blocks or groups.

    Unless the groups are explicit, one that resembles no other is an operating mode, and is held
    out in blocks: as a whole, it would raise the threshold above most anomalies.
    """
    rng, row_count, groups = np.random.default_rng(seed), len(dataset.X), dataset.groups
    is_query = rng.permutation(row_count) < max(_MIN_QUERY_COUNT, _QUERIES_PER_ALARM / rate)

    def score_folds(folds: NDArray, gap: int = 0) -> NDArray:
        scores = np.full(row_count, np.nan)
        for fold in np.unique(folds[is_query]):
            is_test = folds == fold
            is_excluded = np.convolve(is_test, np.ones(2 * gap + 1))[gap : gap + row_count] > 0
            if not is_excluded.all():
                model = fit(dataset.take(np.flatnonzero(~is_excluded)))
                is_test &= is_query
                scores[is_test] = model.compute_scores(dataset.X[is_test]) * model.step
        return scores

    def estimate(scores: NDArray, units: NDArray | None) -> float:
        is_scored = ~np.isnan(scores)
        if not is_scored.any():
            return np.nan
        return estimate_threshold(
            scores[is_scored], rate, None if units is None else units[is_scored]
        )

    if groups is None:
        scores = score_folds(rng.permutation(row_count) % _FOLD_COUNT)
        method = format_count(int(is_query.sum()), "held-out row")
        return Calibration(scores, estimate(scores, None), method, [])

    groups = np.unique(groups, return_inverse=True)[1]
    group_count, blocks = int(groups.max()) + 1, _cut_blocks(groups)
    block_scores = score_folds(blocks % _FOLD_COUNT, dataset.gap)
    block_threshold = estimate(block_scores, blocks)
    is_mode, notes = np.ones(row_count, bool), []
    if group_count > 1:
        scores = score_folds(rng.permutation(group_count)[groups] % _MAX_GROUP_FOLDS)
        is_mode &= not has_explicit_groups and _find_modes(scores, groups, block_threshold)
    if is_mode.all():
        recordings = format_count(group_count, "recording")
        method = f"{len(np.unique(blocks)):,} held-out blocks of {recordings}"
        note = (
            "The threshold comes from blocks of the training recordings, so another day or "
            "installation can raise more false alarms. Record each operating mode three times."
        )
        return Calibration(block_scores, block_threshold, method, [note])

    mode_count = len(np.unique(groups[is_mode]))
    if mode_count:
        notes.append(
            f"Of the recordings, {mode_count:,} resemble no other, so each counts as an operating "
            "mode, and was held out in blocks. Record each mode three times."
        )
    # A few files may differ on purpose, so their spread says little about the next one.
    units = groups if has_explicit_groups or group_count >= _MIN_TYPICAL_GROUPS else None
    threshold = np.fmax(estimate(np.where(is_mode, np.nan, scores), units), block_threshold)
    if threshold > _MODE_RATIO * block_threshold > 0:
        notes.append(
            f"The differences between groups raise the threshold {threshold / block_threshold:.1f}"
            " times, which hides small anomalies. Add groups, or drop the columns that drift."
        )
    method = format_count(group_count - mode_count, "held-out group")
    return Calibration(np.where(is_mode, block_scores, scores), float(threshold), method, notes)


def _cut_blocks(groups: NDArray) -> NDArray:
    """Return each row's block: a range of consecutive rows of its group."""
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    block_count = max(_BLOCK_COUNT // len(sizes), _FOLD_COUNT)
    return groups * (block_count + 1) + ranks * block_count // sizes[groups]


def _find_modes(scores: NDArray, groups: NDArray, block_threshold: float) -> NDArray:
    """Return whether each row's group is far from all others, given its held-out `scores`."""
    is_scored = ~np.isnan(scores)
    scored_groups = np.unique(groups[is_scored])
    medians = np.array([np.median(scores[is_scored & (groups == g)]) for g in scored_groups])
    typical = np.median(medians) if len(medians) >= _MIN_TYPICAL_GROUPS else 0
    return np.isin(
        groups, scored_groups[medians > _MODE_RATIO * np.max([block_threshold, typical])]
    )
