"""Select a window model's features and regularization, with linear discriminants as the proxy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.training.dataset import Dataset
from knnlet.training.windows.folds import make_window_folds

_SHRINKAGES = (0.3, 0.1)  # added to each standardized within-class variance; the default is first
_COUNT_FRACTIONS = (0.5, 0.75, 1.0)
_RANKING_SHRINKAGE = 0.2
_FOLD_COUNT = 5
_ACCURACY_TOLERANCE = 0.01  # a larger or less regularized model must gain more than this


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    columns: NDArray  # ascending
    shrinkage: float


def select_features(dataset: Dataset, max_count: int, seed: int) -> FeatureSelection:
    """Return at most `max_count` columns of `dataset`, with the count chosen on held-out groups."""
    candidates = [
        (max(round(max_count * fraction), 1), shrinkage)
        for fraction in _COUNT_FRACTIONS
        for shrinkage in _SHRINKAGES
    ]
    class_indices = dataset.labels.class_indices
    correct_counts, test_count = np.zeros(len(candidates)), 0
    for train, test in make_window_folds(dataset, _FOLD_COUNT, seed):
        scatter = _Scatter(dataset.X[train], class_indices[train])
        ranking = scatter.rank_columns(max_count)
        for index, (count, shrinkage) in enumerate(candidates):
            y_pred = scatter.classify(dataset.X[test], ranking[:count], shrinkage)
            correct_counts[index] += np.count_nonzero(y_pred == class_indices[test])
        test_count += len(test)
    is_adequate = correct_counts >= correct_counts.max() - _ACCURACY_TOLERANCE * test_count
    count, shrinkage = candidates[int(is_adequate.argmax())]
    ranking = _Scatter(dataset.X, class_indices).rank_columns(count)
    return FeatureSelection(np.sort(ranking), shrinkage)


class _Scatter:
    """The class means and covariances of the standardized columns of `X`."""

    def __init__(self, X: NDArray, class_indices: NDArray) -> None:
        self._center, deviations = X.mean(axis=0), X.std(axis=0)
        self._is_constant = deviations == 0
        self._deviations = np.where(self._is_constant, 1, deviations)
        rows = (X - self._center) / self._deviations
        self._classes, inverse = np.unique(class_indices, return_inverse=True)
        self._means = np.stack([rows[class_indices == c].mean(axis=0) for c in self._classes])
        residuals = rows - self._means[inverse]
        self._within, self._total = residuals.T @ residuals / len(X), rows.T @ rows / len(X)

    def rank_columns(self, count: int) -> NDArray:
        """Return up to `count` varying columns, by forward selection on Wilks' lambda.

        Each column has the highest ratio of total to within-class variance given those before it.
        """
        ridge = _RANKING_SHRINKAGE * np.eye(len(self._within))
        within, total = self._within + ridge, self._total + ridge
        is_available, ranking = ~self._is_constant, []
        for _ in range(np.clip(np.count_nonzero(is_available), 1, count)):
            ratios = total.diagonal() / np.where(is_available, within.diagonal(), np.inf)
            column = int(ratios.round(9).argmax())  # rounded, so that ties are reproducible
            ranking.append(column)
            is_available[column] = False
            for covariance in (within, total):
                covariance -= (
                    np.outer(covariance[column], covariance[column]) / covariance[column, column]
                )
        return np.array(ranking)

    def classify(self, X: NDArray, columns: NDArray, shrinkage: float) -> NDArray:
        """Return the class index of each row of `X`, by linear discriminants on `columns`."""
        covariance = self._within[np.ix_(columns, columns)] + shrinkage * np.eye(len(columns))
        means = self._means[:, columns].T
        weights = np.linalg.solve(covariance, means)
        rows = ((X - self._center) / self._deviations)[:, columns]
        return self._classes[(rows @ weights - (means * weights).sum(axis=0) / 2).argmax(axis=1)]
