"""A scikit-learn outlier detector that predicts as the board will."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from knnlet.estimators.base import ModelEstimator
from knnlet.model.anomaly_model import AnomalyModel
from knnlet.training.anomaly.builder import MIN_ROW_COUNT, build_anomaly_model, make_normal_dataset
from knnlet.training.options import DEFAULT_FALSE_ALARM_RATE, Options


class KNNAnomalyDetector(OutlierMixin, ModelEstimator[AnomalyModel]):
    """Nearest-neighbor novelty detector that uses the board's integer arithmetic.

    The parameters are the options of `knnlet export --task anomaly`; `n_neighbors=None` means 3.
    After `fit`, `model_` is the model to save, and `offset_` is its negated threshold.
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        false_alarm_rate: float | str = DEFAULT_FALSE_ALARM_RATE,
        scaling: str | None = None,
        budget: int | str | None = None,
        seed: int = 0,
        missing: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.false_alarm_rate = false_alarm_rate
        self.scaling = scaling
        self.budget = budget
        self.seed = seed
        self.missing = missing

    def fit(
        self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None
    ) -> KNNAnomalyDetector:
        """Build the model from normal, unscaled readings `X`, (samples, features). `y` is unused.

        The threshold is calibrated by holding out whole `groups`, (samples,).
        """
        parameters = self.get_params()
        k = parameters.pop("n_neighbors")
        options = Options(task="anomaly", k="default" if k is None else k, **parameters)
        rows = validate_data(
            self, X, ensure_all_finite="allow-nan", ensure_min_samples=MIN_ROW_COUNT
        )
        dataset = make_normal_dataset(rows, getattr(self, "feature_names_in_", None), groups=groups)
        build = build_anomaly_model(dataset, options, has_explicit_groups=groups is not None)
        self._set_model(AnomalyModel(build.model_data), options.budget)
        self.offset_ = -float(self._model.threshold)
        return self

    def score_samples(self, X: ArrayLike) -> NDArray:
        """Return the negated scores of `X`, (samples, features): lower for a stranger sample."""
        check_is_fitted(self)
        samples = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return -self._model.compute_scores(samples).astype(np.float64)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return `score_samples(X) - offset_`, which is negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray:
        """Return 1 for each normal row of `X`, and -1 for each anomaly."""
        return np.where(self.decision_function(X) < 0, -1, 1)
