"""Learn feature weights, or a projection, by minimizing a soft leave-one-out error.

A row is predicted by a linear trend plus the softmax(-distance) mean of the residuals of its
nearest held-out neighbors. This is metric learning for kernel regression, with a trend.
"""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import minimize

from knnlet.training.dataset import Dataset
from knnlet.training.splits import find_held_out_neighbors

MIN_WEIGHT = 0.04  # relative to the largest; the trend needs every column at a usable resolution

_CANDIDATE_COUNT = 40
_MAX_QUERY_COUNT = 1200
_MAX_DIFFERENCE_COUNT = 2_000_000  # queries times candidates times features
_ROUND_COUNT = 4  # of a neighbor search, then gradient steps
_STEP_COUNT = 12
_WEIGHT_PRIOR = 10.0  # the precision of the log weights around their mean
_TREND_PRIOR = 100.0
_MIN_ERROR = 1e-9


def sample_queries(X: NDArray, seed: int) -> NDArray:
    """Return the indices of the rows of `X` whose leave-one-out error is measured."""
    row_count, feature_count = X.shape
    count = min(_MAX_QUERY_COUNT, _MAX_DIFFERENCE_COUNT // (_CANDIDATE_COUNT * feature_count))
    return np.sort(np.random.default_rng(seed).permutation(row_count)[: max(count, 200)])


def fit_feature_weights(dataset: Dataset, Z: NDArray, y: NDArray, seed: int) -> NDArray:
    """Return weights, (features,), at most 1, for standardized rows `Z` and targets `y`."""
    queries, feature_count = sample_queries(Z, seed), Z.shape[1]
    log_weights, slopes = np.zeros(feature_count), np.zeros((feature_count, y.shape[1]))
    for round_index in range(_ROUND_COUNT):
        points = Z * np.exp(log_weights)
        distances, neighbors = find_held_out_neighbors(
            dataset, points, queries, _CANDIDATE_COUNT, "euclidean"
        )
        if not round_index:  # start with about a quarter of the candidates within the kernel
            log_weights -= np.log(max(distances[:, distances.shape[1] // 4].mean(), 1e-6) / 2) / 2
        differences = (Z[queries, None] - Z[neighbors]).astype(np.float32)
        start = np.concatenate([log_weights, slopes.ravel()])
        result = minimize(
            _compute_loss,
            start,
            (differences, differences**2, y[queries, None] - y[neighbors]),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-10, 10)] * len(start),
            options={"maxiter": _STEP_COUNT},
        )
        log_weights, slopes = result.x[:feature_count], result.x[feature_count:]
    return np.maximum(np.exp(log_weights - log_weights.max()), MIN_WEIGHT)


def _compute_loss(
    parameters: NDArray, differences: NDArray, squares: NDArray, target_differences: NDArray
) -> tuple[float, NDArray]:
    """Return the negative log posterior per query, and its gradient.

    The arrays hold query minus candidate, (queries, candidates, features or targets).
    """
    query_count, candidate_count, feature_count = differences.shape
    log_weights, slopes = parameters[:feature_count], parameters[feature_count:]
    squared_weights = np.exp(2 * log_weights)
    distances = squares @ squared_weights.astype(np.float32)
    shares = np.exp(distances.min(axis=1, keepdims=True) - distances)
    shares /= shares.sum(axis=1, keepdims=True)
    flat_differences = differences.reshape(-1, feature_count)
    trends = flat_differences @ slopes.reshape(feature_count, -1).astype(np.float32)
    pair_errors = target_differences - trends.reshape(query_count, candidate_count, -1)
    errors = np.einsum("qc,qct->qt", shares, pair_errors)
    total_error = np.square(errors).sum() + _MIN_ERROR * query_count
    error_gradients = errors / total_error
    distance_gradients = -shares * np.einsum(
        "qt,qct->qc", error_gradients, pair_errors - errors[:, None]
    )
    weight_gradient = distance_gradients.ravel().astype(np.float32) @ squares.reshape(
        -1, feature_count
    )
    slope_gradient = -(shares[:, None] @ differences)[:, 0].T @ error_gradients
    deviations = log_weights - log_weights.mean()
    penalty = _WEIGHT_PRIOR * deviations @ deviations + _TREND_PRIOR * slopes @ slopes
    penalty_gradient = np.concatenate([_WEIGHT_PRIOR * deviations, _TREND_PRIOR * slopes])
    gradient = np.concatenate([2 * squared_weights * weight_gradient, slope_gradient.ravel()])
    loss = np.log(total_error) + penalty / query_count
    return float(loss / 2), gradient + penalty_gradient / query_count
