"""Fit a budget with k-means prototypes, whose targets and trend are fitted by least squares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
lazy from scipy import linalg, sparse

from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks.regression import Weighting
from knnlet.training.clustering import fit_centers
from knnlet.training.options import Options
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.quantization import quantize_design
from knnlet.training.regression.selection import Design, fit_transform, standardize_targets
from knnlet.training.splits import split_dataset

_DIMENSION_COUNTS = (2, 4, 8, 16)
_K_VALUES = (3, 5, 8)
_WEIGHTINGS = (Weighting(2, 16), Weighting(4, 96))
_PENALTIES = (0.003, 0.1, 1, 10)  # on the squared prototype values, in rows
_TREND_PENALTY = 1.0
_MAX_ROWS = 20_000
_MAX_DENSE_COUNT = 400  # of prototypes; more are solved by conjugate gradients
_VALIDATION_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class _Candidate:
    design: Design
    width: int
    count: int
    penalty: float = 0


def compress_rows(
    data: RegressionSet, design: Design, options: Options, count_rows: Callable[[ModelData], int]
) -> tuple[ModelData, Design]:
    """Return the model that validates best among those of at most `count_rows(model)` rows.

    If none fits, return the smallest model.
    """
    rng = np.random.default_rng(options.seed)
    subset = data.take(np.sort(rng.permutation(len(data.y))[:_MAX_ROWS]))
    min_count = options.explicit_k or 1
    candidates, templates = [], []
    for variant, width in _iterate_variants(subset, design, options):
        variant = replace(variant, k=min_count, shrinkage=1)
        rows = subset.X[:min_count], subset.y[:min_count]
        templates.append(quantize_design(subset, variant, width, prototypes=rows))
        if (count := min(count_rows(templates[-1]), len(subset.y))) >= min_count:
            candidates.append(_Candidate(variant, width, count))
    if not candidates:
        return max(templates, key=count_rows), design

    train, test = split_dataset(subset.inputs, _VALIDATION_FRACTION, options.seed)
    if len(train) < min_count or not len(test):
        train = test = np.arange(len(subset.y))
    train_set, test_set = subset.take(train), subset.take(test)
    results = [_validate(train_set, test_set, candidate, options) for candidate in candidates]
    best = min(results, key=lambda result: result[0])[1]
    fitter = _Fitter(subset, best, options.seed)
    design, prototypes = fitter.fit_prototypes(best)
    return quantize_design(data, design, best.width, prototypes=prototypes), design


def _iterate_variants(
    data: RegressionSet, design: Design, options: Options
) -> Iterator[tuple[Design, int]]:
    """Yield (design, value width) pairs: with and without a trend, and with projections."""
    feature_count = data.X.shape[1]
    with_trend = replace(design, slopes=np.zeros((feature_count, data.y.shape[1])))
    width = 2 if feature_count <= 2 else 1
    yield replace(design, slopes=None), width
    yield with_trend, width
    if options.scaling or options.metric == "cosine":
        return
    points, y = design.transform.transform(data.X), standardize_targets(data.y)[0]
    points = points - points.mean(axis=0)
    covariance = points.T @ points / len(points)
    # Rank directions by their variance, after adding those in which the targets change linearly.
    ridge = (0.01 * np.trace(covariance) / feature_count + 1e-12) * np.eye(feature_count)
    slopes = np.linalg.solve(covariance + ridge, points.T @ y / len(points))
    extension = np.vstack([np.eye(feature_count), np.sqrt(np.trace(covariance) / 2) * slopes.T])
    axes = np.linalg.eigh(extension @ covariance @ extension.T)[1][:, ::-1]
    for count in (count for count in _DIMENSION_COUNTS if count < feature_count):
        transform = replace(design.transform, matrix=axes[:, :count].T @ extension)
        yield replace(with_trend, transform=transform, scaling="projection"), 1


def _validate(
    train_set: RegressionSet, test_set: RegressionSet, candidate: _Candidate, options: Options
) -> tuple[float, _Candidate]:
    """Return the least error on `test_set`, and `candidate` with that k, weighting and penalty."""
    fitter = _Fitter(train_set, candidate, options.seed)
    k_values = {options.explicit_k or min(k, len(fitter.centers)) for k in _K_VALUES}
    weightings = _WEIGHTINGS if options.weights == "default" else (candidate.design.weighting,)
    expected = (test_set.y - train_set.y.mean(axis=0)) / fitter.scales
    results = []
    for k, weighting in product(sorted(k_values), weightings):
        design = replace(candidate.design, k=k, weighting=weighting)
        test_matrix = fitter.build_matrix(test_set.X, design)
        for penalty, solution in fitter.solve(design, _PENALTIES):
            error = float(np.square(test_matrix @ solution - expected).mean())
            results.append((error, replace(candidate, design=design, penalty=penalty)))
    return min(results, key=lambda result: result[0])


class _Fitter:
    """Fixed centers, for which a prediction is linear in their values and in the trend."""

    def __init__(self, data: RegressionSet, candidate: _Candidate, seed: int) -> None:
        self._data, self._standard = data, fit_transform(data, "standard")
        self._y, self.scales = standardize_targets(data.y)
        design = candidate.design
        points = design.transform.transform(data.X, design.metric)
        bounds = design.transform.clip_bounds
        X = data.X if bounds is None else data.X.clip(*bounds)
        if candidate.count >= len(X):
            self.centers = X
            return
        centers = fit_centers(points, candidate.count, np.random.default_rng(seed))
        assignments = find_nearest_neighbors(points, centers, 1, "euclidean")[1][:, 0]
        # A center with no row stays at its nearest row.
        sums = X[find_nearest_neighbors(centers, points, 1, "euclidean")[1][:, 0]]
        np.add.at(sums, assignments, X)
        self.centers = sums / (np.bincount(assignments, minlength=len(sums)) + 1)[:, None]

    def build_matrix(self, X: NDArray, design: Design) -> sparse.csr_array:
        """Return each row's neighbor weights, then its standardized features for a trend."""
        points = design.transform.transform(X, design.metric)
        centers = design.transform.transform(self.centers, design.metric)
        distances, indices = find_nearest_neighbors(points, centers, design.k, design.metric)
        shares = design.weighting.compute_shares(distances)
        starts = np.arange(len(X) + 1) * design.k
        matrix = sparse.csr_array((shares.ravel(), indices.ravel(), starts), (len(X), len(centers)))
        if design.slopes is None:
            return matrix
        return sparse.hstack([matrix, sparse.csr_array(self._standard.transform(X))], format="csr")

    def solve(
        self, design: Design, penalties: tuple[float, ...]
    ) -> Iterator[tuple[float, NDArray]]:
        """Yield each penalty with its ridge solution: the center values, then the slopes."""
        matrix, count = self.build_matrix(self._data.X, design), len(self.centers)
        gram, moments = matrix.T @ matrix, matrix.T @ self._y
        for penalty in penalties:
            diagonal = np.where(np.arange(len(moments)) < count, penalty, _TREND_PENALTY)
            system = gram + sparse.diags_array(diagonal)
            if count <= _MAX_DENSE_COUNT:
                yield penalty, linalg.cho_solve(linalg.cho_factor(system.toarray()), moments)
            else:
                jacobi = sparse.diags_array(1 / system.diagonal())
                columns = [sparse.linalg.cg(system, b, maxiter=200, M=jacobi)[0] for b in moments.T]
                yield penalty, np.column_stack(columns)

    def fit_prototypes(self, candidate: _Candidate) -> tuple[Design, tuple[NDArray, NDArray]]:
        """Return the design with its trend, and the prototypes' rows and targets."""
        design = candidate.design
        solution = next(self.solve(design, (candidate.penalty,)))[1] * self.scales
        values, slopes = np.split(solution, [len(self.centers)])
        if len(slopes):
            values = values + self._standard.transform(self.centers) @ slopes
            design = replace(design, slopes=self._standard.gain[:, None] * slopes)
        return design, (self.centers, values + self._data.y.mean(axis=0))
