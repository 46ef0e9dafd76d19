"""The fitted state that the estimators share."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from knnlet.model import Model
from knnlet.training.builder import build_indexed_model


class ModelEstimator[M: Model](BaseEstimator):
    """An estimator that predicts with a knnlet model, and accepts NaN."""

    def _set_model(self, model: M, budget: int | None) -> None:
        # The search index is slow to build and changes no prediction, so `model_` adds it lazily.
        self._model, self._budget = model, budget
        self._indexed_model: Model | None = None

    @property
    def model_(self) -> Model:
        """The fitted model with its search index. Rows that it learns do not affect `predict`."""
        check_is_fitted(self)
        if self._indexed_model is None:
            self._indexed_model = build_indexed_model(self._model.data, self._budget)
        return self._indexed_model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
