"""The error of a regression model on rows that influenced no fit or selection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knnlet.callbacks import ProgressCallback, discard_progress
from knnlet.messages import format_count
from knnlet.model.regression_model import RegressionModel
from knnlet.training.caveats import describe_holdout
from knnlet.training.evaluation import FOLD_COUNT
from knnlet.training.options import Options
from knnlet.training.regression.builder import build_regression_model
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.splits import make_dataset_folds, split_dataset

_MAX_TEST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class RegressionEvaluation:
    """Held-out targets and their predictions, (rows, targets) each. Metrics are (targets,)."""

    y_true: NDArray
    y_pred: NDArray
    row_numbers: NDArray  # (rows,) in their table
    method: str

    @property
    def mae(self) -> NDArray:
        return np.abs(self.y_pred - self.y_true).mean(axis=0)

    @property
    def rmse(self) -> NDArray:
        return np.sqrt(np.square(self.y_pred - self.y_true).mean(axis=0))

    @property
    def r2(self) -> NDArray:
        """The coefficient of determination; NaN for a constant target."""
        variances = np.where(np.ptp(self.y_true, axis=0) > 0, self.y_true.var(axis=0), np.nan)
        return 1 - self.rmse**2 / variances

    def format_metrics(self, target_names: Sequence[str]) -> list[str]:
        """Return one line per target."""
        return [
            f"{name}: MAE {mae:.4g}, RMSE {rmse:.4g}, R² "
            + ("undefined" if np.isnan(r2) else f"{r2:.4f}")
            for name, mae, rmse, r2 in zip(target_names, self.mae, self.rmse, self.r2, strict=True)
        ]


def evaluate_test_rows(model: RegressionModel, X: NDArray, y: NDArray) -> RegressionEvaluation:
    """Evaluate `model` on the separate rows `X`, whose targets are `y`, (rows, targets)."""
    method = f"on {format_count(len(y), 'separate test row')}"
    return RegressionEvaluation(y, model.predict(X).reshape(y.shape), np.arange(len(y)), method)


def evaluate_held_out_rows(
    data: RegressionSet,
    options: Options,
    test_size: float | None = None,
    progress: ProgressCallback = discard_progress,
) -> RegressionEvaluation | None:
    """Repeat the whole build for each fold, or for one split that tests the fraction `test_size`.

    Return None if no row can be held out.
    """
    if test_size is None:
        splits = make_dataset_folds(data.inputs, FOLD_COUNT, options.seed)
    else:
        splits = [split_dataset(data.inputs, test_size, options.seed)]
    min_row_count, rng = options.explicit_k or 1, np.random.default_rng(options.seed)
    splits = [(train, test) for train, test in splits if len(train) >= min_row_count and len(test)]
    tests: list[NDArray] = []
    predictions = []
    for train, test in splits:
        progress(len(tests), len(splits))
        model = build_regression_model(data.take(train), options, index=False).model
        tests.append(np.sort(rng.permutation(test)[:_MAX_TEST_ROWS]))
        predictions.append(model.predict(data.X[tests[-1]]).reshape(len(tests[-1]), -1))
        if data.inputs.groups is None and sum(map(len, tests)) >= _MAX_TEST_ROWS:
            break
    if not tests:
        return None
    tested = data.take(np.concatenate(tests))
    method = f"by {len(splits)}-fold cross-validation"
    if len(tested.y) < len(data.y):
        method = f"on {format_count(len(tested.y), 'held-out row')}"
    method += describe_holdout(data.inputs)
    return RegressionEvaluation(tested.y, np.vstack(predictions), tested.inputs.row_numbers, method)
