"""Measure how often converted models agree with their scikit-learn pipelines on held-out rows.

python -m tools.benchmarks.sklearn_agreement [--projections [--with-rows]] [DATASET ...]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from knnlet import InputError, Model
from knnlet.estimators.conversion import convert_to_model_data
from tools.benchmarks.markdown import Row, print_table
from tools.benchmarks.public_data import SKLEARN_DATASETS, load_dataset

DEFAULT_DATASETS = (
    *SKLEARN_DATASETS,
    *("sonar", "ionosphere", "pima", "vehicle", "segment"),
    *("spambase:3000", "magic:3000", "satimage:3000", "phoneme:3000"),
)
SCALERS = {
    "none": [],
    "min-max": [MinMaxScaler()],
    "standard": [StandardScaler()],
    "robust": [RobustScaler()],
    "max-abs": [MaxAbsScaler()],
}
PROJECTIONS = {
    "PCA": [PCA(3)],
    "standard, PCA": [StandardScaler(), PCA(0.9)],
    "min-max, whitened PCA": [MinMaxScaler(), PCA(0.9, whiten=True)],
    "LDA": [LinearDiscriminantAnalysis()],
    "standard, LDA": [StandardScaler(), LinearDiscriminantAnalysis()],
}
METRICS = ("euclidean", "manhattan", "cosine")
WEIGHTS = ("uniform", "distance")
NEIGHBOR_COUNT = 5
FOLD_COUNT = 3
MIN_HELD_OUT_ROWS = 500
LOW_AGREEMENT_THRESHOLD = 0.985  # a pipeline below this is listed individually
HEADER = "", "Pipelines", "Rejected", "One byte", "Mean", "Worst", "Worst without ties", "Saturated"


@dataclass(frozen=True)
class Agreement:
    """Fractions of the held-out rows, and the largest value width of any fold's model."""

    overall: float
    without_ties: float  # excludes rows whose k-th and (k+1)-th neighbors are equidistant
    saturated: float
    bytes_per_value: int


@dataclass(frozen=True)
class PipelineResult:
    """The result of one pipeline on one data set."""

    dataset_name: str
    preprocessing: str
    metric: str
    weights: str
    agreement: Agreement | None  # None if the conversion rejected any fold


def measure_agreement(pipeline: Any, X: NDArray, y: NDArray, with_rows: bool) -> Agreement | None:
    """Cross-validate `pipeline` against its conversion until `MIN_HELD_OUT_ROWS` are compared.

    `with_rows` passes the training rows to the conversion. Return None if it raises InputError.
    """
    row_flags, bytes_per_value = np.empty((3, 0), bool), 1
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    for train_indices, test_indices in folds.split(X, y):
        X_train, X_test = X[train_indices], X[test_indices]
        fitted = clone(pipeline).fit(X_train, y[train_indices])
        try:
            model = Model(convert_to_model_data(fitted, X_train if with_rows else None))
        except InputError:
            return None
        predictions = model.answer(model.to_raw(X_test))
        points = fitted[:-1].transform(X_test)
        distances, _ = fitted[-1].kneighbors(points, NEIGHBOR_COUNT + 1)
        is_match = model.classes_[predictions.label] == fitted[-1].predict(points)
        is_tie = np.isclose(distances[:, -2], distances[:, -1], rtol=1e-9, atol=1e-15)
        row_flags = np.c_[row_flags, [is_match, is_tie, predictions.saturated]]
        bytes_per_value = max(bytes_per_value, model.width)
        if row_flags.shape[1] >= MIN_HELD_OUT_ROWS:
            break
    is_match, is_tie, is_saturated = row_flags
    without_ties = 1 if is_tie.all() else is_match[~is_tie].mean()
    return Agreement(is_match.mean(), without_ties, is_saturated.mean(), bytes_per_value)


def evaluate_pipelines(
    dataset_name: str, steps_by_name: dict[str, list], with_rows: bool
) -> Iterator[PipelineResult]:
    """Yield a result for each combination of preprocessing steps, metric and weights."""
    X, y = load_dataset(dataset_name)
    for (name, steps), metric, weights in product(steps_by_name.items(), METRICS, WEIGHTS):
        if metric == "cosine" and make_pipeline(None, *steps).fit_transform(X, y).shape[1] == 1:
            continue  # in one dimension, cosine distance is 0 or 2, so every prediction is a tie
        classifier = KNeighborsClassifier(NEIGHBOR_COUNT, metric=metric, weights=weights)
        agreement = measure_agreement(make_pipeline(None, *steps, classifier), X, y, with_rows)
        yield PipelineResult(dataset_name, name, metric, weights, agreement)


def summarize_results(group_name: str, results: list[PipelineResult]) -> Row:
    """Return the cells of `HEADER` for one group of `results`."""
    agreements = [result.agreement for result in results if result.agreement]
    counts = group_name, len(results), len(results) - len(agreements)
    if not agreements:
        return counts
    return (
        *counts,
        sum(agreement.bytes_per_value == 1 for agreement in agreements),
        f"{np.mean([agreement.overall for agreement in agreements]):.2%}",
        f"{min(agreement.overall for agreement in agreements):.2%}",
        f"{min(agreement.without_ties for agreement in agreements):.2%}",
        f"{np.mean([agreement.saturated for agreement in agreements]):.2%}",
    )


def print_low_agreements(results: list[PipelineResult]) -> None:
    """List the pipelines that were rejected or are below `LOW_AGREEMENT_THRESHOLD`."""
    for result in results:
        name = f"{result.dataset_name}, {result.preprocessing}, {result.metric}, {result.weights}"
        if (agreement := result.agreement) is None:
            print(f"{name}: rejected")
        elif agreement.overall < LOW_AGREEMENT_THRESHOLD:
            print(f"{name}: {agreement.overall:.2%}, width {agreement.bytes_per_value}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="*", metavar="DATASET", default=DEFAULT_DATASETS)
    parser.add_argument("--projections", action="store_true", help="use PCA and LDA, not scalers")
    parser.add_argument("--with-rows", action="store_true", help="pass the training rows as X")
    arguments = parser.parse_args()
    steps_by_name = PROJECTIONS if arguments.projections else SCALERS
    results: list[PipelineResult] = []

    def generate_rows() -> Iterator[Row]:
        for dataset_name in arguments.datasets:
            group = list(evaluate_pipelines(dataset_name, steps_by_name, arguments.with_rows))
            results.extend(group)
            yield summarize_results(dataset_name, group)
        for field in ("preprocessing", "metric", "weights"):
            for value in dict.fromkeys(getattr(result, field) for result in results):
                group = [result for result in results if getattr(result, field) == value]
                yield summarize_results(value, group)
        yield summarize_results("all", results)

    print_table(HEADER, generate_rows())
    print_low_agreements(results)


if __name__ == "__main__":
    main()
