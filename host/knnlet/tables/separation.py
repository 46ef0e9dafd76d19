"""Statistics on whether classes lie apart, for the decisions that names and text leave open."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import fdtrc, stdtr

_MAX_ROWS = 600  # bounds the distance matrix
_MAX_P_VALUE = 0.001
_MIN_EFFECT_SIZE = 1.5  # the difference of two means, in standard deviations
_MIN_PAIR_SEPARABILITY = 0.7
_MIN_PAIR_ROWS = 30


def standardize_features(X: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `X`, (rows, features), with zero mean and unit variance. NaN becomes the minimum."""
    filled = np.nan_to_num(np.where(np.isnan(X), np.fmin.reduce(X), X))
    filled /= np.maximum(np.abs(filled).max(axis=0), 1e-300)  # so that the squares are finite
    return np.asarray((filled - filled.mean(axis=0)) / np.maximum(filled.std(axis=0), 1e-12))


def score_separability(X: NDArray[np.float64], classes: NDArray) -> float:
    """Return Cohen's kappa of leave-one-out 1-NN on `X`: 0 is chance, and 1 is no error."""
    if len(X) > _MAX_ROWS:
        indices = np.random.default_rng(0).choice(len(X), _MAX_ROWS, replace=False)
        X, classes = X[indices], classes[indices]
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if len(counts) < 2 or not X.size:
        return 0.0
    points = standardize_features(X)
    distances = (points**2).sum(axis=1) - 2 * points @ points.T  # less a constant per row
    np.fill_diagonal(distances, np.inf)
    is_nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
    is_correct = is_nearest & (codes == codes[:, None])
    accuracy = (is_correct.sum(axis=1) / is_nearest.sum(axis=1)).mean()
    chance = (counts * (counts - 1)).sum() / (len(X) * (len(X) - 1))
    return float((accuracy - chance) / (1 - chance))


def have_distinct_means(X: NDArray[np.float64], classes: NDArray[np.int64]) -> bool:
    """Return whether a column of `X` differs significantly among the `classes`, by an F-test."""
    counts = np.bincount(classes)
    between_degrees, within_degrees = len(counts) - 1, len(X) - len(counts)
    if min(between_degrees, within_degrees) < 1 or not X.size:
        return False
    sums = np.array([np.bincount(classes, column) for column in standardize_features(X).T])
    explained = (sums**2 / counts).sum(axis=1).max() / len(X)
    f_statistic = explained * within_degrees / (max(1 - explained, 1e-12) * between_degrees)
    return bool(fdtrc(between_degrees, within_degrees, f_statistic) * X.shape[1] < _MAX_P_VALUE)


def compute_file_distances(X: NDArray[np.float64], file_indices: NDArray) -> NDArray[np.float64]:
    """Return how much the files differ in the means and deviations of `X`, shape (files, files)."""
    blocks = np.split(standardize_features(X), np.flatnonzero(np.diff(file_indices)) + 1)
    summaries = np.array([np.r_[block.mean(axis=0), block.std(axis=0)] for block in blocks])
    return np.asarray(cdist(summaries, summaries))


def are_separate(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    """Return whether two sets of standardized rows differ significantly, in mean or in shape."""
    degrees_of_freedom = len(first) + len(second) - 2
    if degrees_of_freedom < 1:
        return False
    variance = (len(first) * first.var(axis=0) + len(second) * second.var(axis=0)) + 1e-12
    differences = np.abs(first.mean(axis=0) - second.mean(axis=0))
    effect_size = (differences / np.sqrt(variance / degrees_of_freedom)).max()
    t_statistic = effect_size / np.sqrt(1 / len(first) + 1 / len(second))
    p_value = 2 * stdtr(degrees_of_freedom, -t_statistic) * first.shape[1]  # Bonferroni-corrected
    if effect_size >= _MIN_EFFECT_SIZE and p_value < _MAX_P_VALUE:
        return True
    is_second = np.repeat([False, True], [len(first), len(second)])
    return (
        min(len(first), len(second)) >= _MIN_PAIR_ROWS
        and score_separability(np.vstack([first, second]), is_second) >= _MIN_PAIR_SEPARABILITY
    )
