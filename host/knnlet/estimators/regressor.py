"""A scikit-learn regressor that predicts as the board will."""

from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from knnlet.estimators.base import ModelEstimator
from knnlet.model.regression_model import RegressionModel
from knnlet.training.options import Options
from knnlet.training.regression.builder import build_regression_model
from knnlet.training.regression.dataset import RegressionSet


class KNNRegressor(MultiOutputMixin, RegressorMixin, ModelEstimator[RegressionModel]):
    """Nearest-neighbor regressor that uses the board's integer arithmetic, scaling included.

    The parameters are those of `KNNClassifier`; `weights` is "uniform" or "distance". If
    `n_neighbors` and `weights` are None, they are 5 and "uniform", except that `tune` selects them
    and that a single feature is interpolated by a spline. `fit` sets `model_`, the model to save.
    """

    def __init__(
        self,
        n_neighbors: int | str | None = None,
        *,
        metric: str = "euclidean",
        weights: str | None = None,
        scaling: str | None = None,
        tune: bool = False,
        budget: int | str | None = None,
        seed: int = 0,
        missing: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.scaling = scaling
        self.tune = tune
        self.budget = budget
        self.seed = seed
        self.missing = missing

    def fit(self, X: ArrayLike, y: Any, groups: ArrayLike | None = None) -> KNNRegressor:
        """Build the model from unscaled `X`, (samples, features), and `y`, (samples[, targets]).

        Every choice that is made by cross-validation holds out whole `groups`, (samples,).
        """
        parameters = {key: value for key, value in self.get_params().items() if value is not None}
        options = Options(parameters.pop("n_neighbors", "default"), task="regression", **parameters)
        rows, targets = validate_data(
            self, X, y, accept_sparse="csr", ensure_all_finite="allow-nan", multi_output=True
        )
        targets = check_array(targets, ensure_2d=False, input_name="y")
        names = list(getattr(y, "columns", [getattr(y, "name", None)]))
        data = RegressionSet.from_arrays(
            rows,
            targets,
            getattr(self, "feature_names_in_", None),
            names if all(isinstance(name, str) and name for name in names) else None,
            groups=groups,
        )
        self._set_model(build_regression_model(data, options, index=False).model, options.budget)
        self._target_shape = targets.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the targets of each row of `X`, (samples, features), shaped as `y` was."""
        samples = self._validate_samples(X)
        return self._model.predict(samples).reshape(-1, *self._target_shape)

    def kneighbors(
        self, X: ArrayLike, *, return_distance: bool = True
    ) -> tuple[NDArray, NDArray] | NDArray:
        """Return the neighbors' distances, in scaled units, and row numbers; (samples, k) each."""
        samples = self._validate_samples(X)
        distances, row_numbers = self._model.kneighbors(samples)
        return (distances, row_numbers) if return_distance else row_numbers

    def _validate_samples(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return validate_data(
            self, X, accept_sparse="csr", ensure_all_finite="allow-nan", reset=False
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
