"""A scikit-learn estimator that predicts as the board will."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from knnlet.estimators.base import ModelEstimator
from knnlet.model import Model
from knnlet.model.label_types import append_unknown_label
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.labels import Labels
from knnlet.training.options import Options


class KNNClassifier(ClassifierMixin, ModelEstimator[Model]):
    """Nearest-neighbor classifier that uses the board's integer arithmetic, scaling included.

    The parameters are the options of `knnlet export`: `n_neighbors` is 1 to 63 or "auto";
    `metric` is "euclidean", "manhattan" or "cosine"; `weights` is "uniform", "distance" or
    "balanced"; `scaling` is "minmax", "standard" or "none"; `budget` is the maximum file size, such
    as 2048 or "16KB". `n_neighbors=None` means 5, or "auto" with `tune` and for prototypes.
    `scaling=None` means "minmax", unless `tune` selects another. `missing` replaces NaN; by
    default, a value per column is selected if the training rows have NaN. `false_alarm_rate`,
    such as 0.01, calibrates `unknown`.

    After `fit`, `model_` is the model to save, and `unknown_label_` is what `predict` returns for a
    rejected sample: "unknown", or for numeric labels a number that is not one, normally -1.
    """

    def __init__(
        self,
        n_neighbors: int | str | None = None,
        *,
        metric: str = "euclidean",
        weights: str = "uniform",
        scaling: str | None = None,
        unknown: bool = False,
        tune: bool = False,
        budget: int | str | None = None,
        seed: int = 0,
        missing: float | None = None,
        false_alarm_rate: float | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.scaling = scaling
        self.unknown = unknown
        self.tune = tune
        self.budget = budget
        self.seed = seed
        self.missing = missing
        self.false_alarm_rate = false_alarm_rate

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> KNNClassifier:
        """Build the model from unscaled readings `X`, (samples, features), and labels `y`.

        Every choice that is made by cross-validation holds out whole `groups`, (samples,).
        """
        parameters = self.get_params()
        k = parameters.pop("n_neighbors")
        options = Options(k="default" if k is None else k, **parameters)
        rows, targets = validate_data(
            self, X, y, accept_sparse="csr", ensure_all_finite="allow-nan"
        )
        check_classification_targets(targets)
        self.classes_, class_indices = np.unique(targets, return_inverse=True)
        labels = Labels.from_indices(self.classes_, class_indices)
        feature_names = getattr(self, "feature_names_in_", None)
        dataset = Dataset.from_arrays(rows, labels, feature_names, groups=groups)
        self._set_model(build_model(dataset, options, index=False).model, options.budget)
        self.unknown_label_ = append_unknown_label(self.classes_)[-1]
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the predicted label for each row of `X`, (samples, features)."""
        samples, labels = self._validate_samples(X), self.classes_
        if self._model.has_rejection:
            labels = append_unknown_label(labels)
        batches = self._model.iterate_predictions(samples)
        return labels[np.concatenate([batch.label for batch in batches])]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the vote fractions, (samples, classes), in the order of `classes_`."""
        samples, results = self._validate_samples(X), []
        for batch in self._model.iterate_predictions(samples):
            fractions = batch.scores / batch.scores.sum(axis=1, keepdims=True)
            # scikit-learn expects the argmax to be the prediction, so the classes that
            # lost a tie are decreased by one ULP.
            is_winner = batch.label[:, None] == np.arange(len(self.classes_))
            lost_tie = (fractions == fractions.max(axis=1, keepdims=True)) & ~is_winner
            lost_tie &= is_winner.any(axis=1, keepdims=True)
            results.append(np.where(lost_tie, np.nextafter(fractions, 0), fractions))
        return np.concatenate(results)

    def kneighbors(
        self, X: ArrayLike, *, return_distance: bool = True
    ) -> tuple[NDArray, NDArray] | NDArray:
        """Return the neighbors' distances, in scaled units, and row numbers; (samples, k) each."""
        samples = self._validate_samples(X)
        distances, row_numbers = self._model.kneighbors(samples)
        return (distances, row_numbers) if return_distance else row_numbers

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Return the accuracy. A rejected sample counts as an error."""
        is_correct = self.predict(X) == column_or_1d(y)
        return float(np.average(is_correct, weights=sample_weight))

    def _validate_samples(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return validate_data(
            self, X, accept_sparse="csr", ensure_all_finite="allow-nan", reset=False
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
