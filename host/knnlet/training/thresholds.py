"""Turn held-out scores into a threshold that new normal samples exceed at a given rate."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy import optimize, stats

_TAIL_FRACTION = 0.25
_MIN_GROUP_COUNT = 3
_MIN_DEGREES_OF_FREEDOM = 3  # with fewer, Student's t would put the threshold beyond any anomaly


def estimate_threshold(scores: NDArray, rate: float, groups: NDArray | None = None) -> float:
    """Return the score that a fraction `rate` of new samples exceed, on average.

    With `groups`, (scores,), those samples come from new groups.
    """
    ordered, count = np.sort(scores, axis=None), scores.size
    rank = int(np.ceil((count + 1) * (1 - rate) - 1e-9))  # exact for independent scores
    threshold = float(ordered[min(rank, count) - 1])
    if rank > count:  # too few scores for this rate, so assume an exponential tail
        tail = ordered[-max(int(_TAIL_FRACTION * count), 2) :]
        mean_excess = (tail - tail[0]).sum() / max(len(tail) - 1, 1)
        threshold -= mean_excess * np.log((count + 1) * rate)
    if groups is None:
        return threshold
    return max(threshold, _estimate_group_threshold(scores, rate, groups))


def _estimate_group_threshold(scores: NDArray, rate: float, groups: NDArray) -> float:
    """Model a new group's mean score by Student's t, as it can exceed that of every known group."""
    inverse = np.unique(groups, return_inverse=True)[1]
    means = np.bincount(inverse, scores) / np.bincount(inverse)
    if len(means) < _MIN_GROUP_COUNT or not (spread := means.std(ddof=1)):
        return 0.0
    spread *= np.sqrt(1 + 1 / len(means))
    centered = scores - means[inverse] + means.mean()
    offsets = stats.t(max(len(means) - 1, _MIN_DEGREES_OF_FREEDOM), scale=spread)
    low, high = centered.min() - spread, centered.max() + offsets.isf(rate) + spread
    return float(optimize.brentq(lambda x: offsets.sf(x - centered).mean() - rate, low, high))
