"""The host's regression model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names
from knnlet.model import units
from knnlet.model.model import Model
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.tasks import SearchResult
from knnlet.model.tasks.regression import Regression
from knnlet_device.regression_format import format_value
from knnlet_device.regression_rows import RegressionRows


class RegressionModel(Model):
    """A model whose `predict` returns numbers: (samples,), or (samples, targets) for several.

    Where `Model` takes a label, this takes a row's targets, in the table's units.
    """

    def __init__(self, model_data: ModelData) -> None:
        super().__init__(model_data)
        assert model_data.regression
        self._regression = regression = model_data.regression
        self.target_names, self.target_decimals = model_data.class_names, regression.decimals
        self.weights = regression.weighting.get_name(self.metric)
        self._learned_rows: RegressionRows = RegressionRows(
            self.n_features,
            list(self.target_names),
            self._learned_rows.class_sizes,
            regression.gains.tolist(),
            self._compute_residuals,
        )

    def __repr__(self) -> str:
        targets = format_count(len(self.target_names), "target")
        shape = f"{self.n_rows} rows, {self.n_features} features, {targets}"
        return f"<knnlet regression model: {shape}, k={self.k}, {self.metric}>"

    @cached_property
    def task(self) -> Regression:  # type: ignore[override]
        """The task that averages this model's neighbors, learned rows included."""
        learned_values = self._regression.convert_residuals(self._get_learned_residuals())
        values = np.vstack([self._regression.values, learned_values])
        return replace(self._regression, values=values)

    @property
    def learned_ram_bytes(self) -> int:
        return super().learned_ram_bytes + 4 * self.n_learned * len(self.target_names)

    def predict_proba(self, X: ArrayLike) -> NoReturn:
        raise InputError("a regression model has no class probabilities. Call predict.")

    def explain_samples(self, X: ArrayLike) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Return the neighbors' distances, row numbers, weights and estimates of the targets.

        The first three are (samples, k). A prediction is the weighted sum of the estimates,
        (samples, k, targets), each of which is a neighbor's residual plus the sample's trend.
        """
        task, batch = self.task, self._predict_batch(self.to_fixed_point(X), self.fraction_digits)
        scaled = self.data.encoder.encode_rows(self.to_fixed_point(X), self.fraction_digits).scaled
        outputs = (
            task.values[batch.row_indices] * task.gains + task.compute_offsets(scaled)[:, None]
        )
        weights = batch.weights / batch.weights.sum(axis=1, keepdims=True)
        estimates = units.from_raw(outputs, task.decimals)
        return self.to_scaled_units(batch.distances), batch.rows, weights, estimates

    def format_outputs(self, outputs: ArrayLike) -> list[str]:
        """Return each row of the raw `outputs` as exact numbers, separated by commas."""
        decimals = self.target_decimals.tolist()
        rows = np.reshape(outputs, (-1, len(decimals))).tolist()
        return [",".join(map(format_value, row, decimals, strict=True)) for row in rows]

    def format_label(self, label: object) -> str:
        """Return the targets `label` as the text that a board's `learn` receives."""
        return self.format_outputs(self._convert_targets(label))[0]

    def forget(self, label: object = None, *, row: int | None = None) -> int:
        """Remove the learned row numbered `row`, and return 1."""
        if label is not None:
            raise InputError("a regression model has no classes. Forget a row by its number.")
        return super().forget(row=row)

    def learned(self) -> tuple[NDArray, Any]:
        """Return the learned rows, oldest first, and their targets, both in the table's units."""
        X = units.from_raw(self._get_learned_readings(), self.fixed_point_decimals)
        return X, self.task.decode_outputs(self._get_learned_outputs())

    def format_learned_targets(self) -> list[str]:
        """Return the targets of each learned row, as `format_outputs` does."""
        return self.format_outputs(self._get_learned_outputs())

    def _get_learned_outputs(self) -> NDArray:
        """Return the raw targets of the learned rows, (rows, targets)."""
        offsets = self._regression.compute_offsets(self._encoded_learned_rows.scaled)
        return offsets + self._get_learned_residuals()

    def _get_learned_residuals(self) -> NDArray:
        rows = [self._learned_rows.get_residuals(index) for index in range(self.n_learned)]
        return np.array(rows, np.int64).reshape(-1, len(self.target_names))

    def _convert_targets(self, targets: Any) -> NDArray:
        """Return raw targets, (targets,), for a number, numbers, or their comma-separated text."""
        try:
            values = np.array(targets.split(",") if isinstance(targets, str) else targets, float)
        except TypeError, ValueError:
            values = np.array([])
        if values.size != len(self.target_names) or not np.isfinite(values).all():
            raise InputError(
                f"a row needs a finite number for each target, {format_names(self.target_names)}; "
                f"got {str(targets)!r}. Correct the targets."
            )
        return units.to_raw(values.ravel(), self.target_decimals)

    def _compute_residuals(self, readings: Sequence[int], targets: Any) -> list[int]:
        rows = self._exported_data.encoder.encode_rows(np.array([readings]), self.fraction_digits)
        offsets = self._regression.compute_offsets(rows.scaled)[0]
        return (self._convert_targets(targets) - offsets).tolist()

    def _predict_batch(self, readings: NDArray, fraction_digits: NDArray | int) -> Any:
        samples = self._exported_data.encoder.encode_rows(readings, fraction_digits)
        distances, indices = find_nearest_neighbors(
            samples.points, self.data.points, self.k, self.metric
        )
        row_numbers, penalties = self.data.row_numbers[indices], np.zeros(len(readings), np.int64)
        batch = self.task.aggregate_neighbors(
            SearchResult(samples.saturated, indices, row_numbers, distances, penalties)
        )
        return replace(batch, outputs=batch.outputs + self.task.compute_offsets(samples.scaled))
