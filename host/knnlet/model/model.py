"""The host's model: prediction, and learning from samples."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.errors import InputError, ModelFileError
from knnlet.model.codebook import merge_learned_rows
from knnlet.model.events import EventFilter
from knnlet.model.inputs import validate_raw_readings, validate_samples
from knnlet.model.label_types import parse_labels
from knnlet.model.model_data import ModelData
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.stored_model import StoredModel
from knnlet.model.tasks import SearchResult, Task
from knnlet.model.tasks.classification import Predictions
lazy from knnlet.model.anomaly_model import AnomalyModel
lazy from knnlet.model.regression_model import RegressionModel

_VALUES_PER_BATCH = 1 << 17  # bounds the working memory for any sample count


class Model(StoredModel):
    """A fixed-point nearest-neighbor model whose predictions are identical to the board's.

    `X` is (samples, features), in the units of the training table. For a window model it is
    (windows, length, channels), or those windows' features.
    """

    def __new__(cls, model_data: ModelData | None = None) -> Any:
        """Create the subclass for the task of `model_data`, which unpickling omits."""
        if model_data and model_data.regression:
            return super().__new__(RegressionModel)
        return super().__new__(AnomalyModel if model_data and model_data.anomaly else cls)

    @cached_property
    def task(self) -> Task[Predictions]:
        """The task that aggregates this model's neighbors and scores its predictions."""
        return self.data.create_task()

    @property
    def classes_(self) -> NDArray:
        """The class labels, with the type that they had in training."""
        return parse_labels(self.labels[: len(self.class_sizes)], self._label_type)

    def expects_windows(self, X: ArrayLike) -> bool:
        """Return whether this is a window model, and `X` is not rows of its features."""
        return self.window is not None and np.shape(X)[1:] != (self.n_features,)

    def validate_samples(self, X: ArrayLike) -> NDArray:
        """Return `X` as (samples, features), with NaN for a missing value, or raise InputError."""
        if self.window and self.expects_windows(X):
            return self.window.convert_windows(X)[0]
        return validate_samples(X, self.feature_names, self.fill_values is not None)

    def to_raw(self, X: ArrayLike) -> NDArray:
        """Return int32 raw readings, (samples, features): `X` rounded to each column's unit."""
        return np.concatenate(list(self._iterate_readings(X, self.decimals)))

    def to_fixed_point(self, X: ArrayLike) -> NDArray:
        """As `to_raw`, with the `fixed_point_decimals` that predictions and learned rows use."""
        return np.concatenate(list(self._iterate_readings(X, self.fixed_point_decimals)))

    def encode_samples(self, X: ArrayLike) -> NDArray:
        """Return the points, (samples, dimensions), that the search compares with stored rows."""
        return self.data.encoder.encode(self.to_fixed_point(X), self.fraction_digits)[0]

    def answer(self, raw: ArrayLike) -> Predictions:
        """Return the complete predictions for the integer readings `raw`, (samples, features)."""
        batches = self._split_batches(validate_raw_readings(raw, self.n_features))
        return _concatenate_predictions([self._predict_batch(batch, 0) for batch in batches])

    def compute_predictions(self, X: ArrayLike) -> Predictions:
        """Return the complete predictions for `X`."""
        return _concatenate_predictions(list(self.iterate_predictions(X)))

    def iterate_predictions(self, X: ArrayLike) -> Iterator[Predictions]:
        """Yield the predictions for consecutive batches of `X`."""
        if self.window and self.expects_windows(X):
            features, is_clamped = self.window.convert_windows(X)
            batch = self.answer(features)
            return iter([replace(batch, saturated=batch.saturated | is_clamped)])
        batches = self._iterate_readings(X, self.fixed_point_decimals)
        return (self._predict_batch(batch, self.fraction_digits) for batch in batches)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the label of each sample of `X`."""
        batches = self.iterate_predictions(X)
        return np.concatenate([self.task.decode_outputs(batch.outputs) for batch in batches])

    def predict_stream(self, readings: ArrayLike) -> tuple[NDArray, NDArray]:
        """Return the indices of `readings`, (readings, channels), at which a board's `push` would
        return a class, and the labels: of every window, or of every event.
        """
        if not (window := self.window):
            raise InputError("this model has no window. Call predict, or export with --window.")
        windows = window.slide(validate_samples(readings, window.channel_names))
        batch = self.compute_predictions(windows)
        indices = EventFilter(window, len(self.class_sizes)).find_reported(batch.label)
        positions = indices * window.hop + window.length - 1
        return positions, self.task.decode_outputs(batch.outputs[indices])

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return each class's share of the vote, (samples, classes), in the order of `classes_`."""
        scores = np.concatenate([batch.scores for batch in self.iterate_predictions(X)])
        return scores / scores.sum(axis=1, keepdims=True)

    def kneighbors(self, X: ArrayLike) -> tuple[NDArray, NDArray]:
        """Return the neighbors' distances, in scaled units, and row numbers; (samples, k) each."""
        batches = [(batch.distances, batch.rows) for batch in self.iterate_predictions(X)]
        distances, row_numbers = map(np.concatenate, zip(*batches, strict=True))
        return self.to_scaled_units(distances), row_numbers

    def to_scaled_units(self, distances: NDArray) -> NDArray:
        """Convert integer `distances` to scikit-learn's values for the same metric."""
        if self.metric == "cosine":
            return distances * (self.step**2 / 2)  # |u - v|² = 2(1 - cos)
        return (distances if self.metric == "manhattan" else np.sqrt(distances)) * self.step

    def learn(self, sample: ArrayLike, label: object) -> int:
        """Store `sample`, in the table's units, as a row of class `label`.

        Return how many more rows the class needs before it can win a vote.
        """
        row: Any = sample.to_frame().T if hasattr(sample, "to_frame") else sample
        is_window = self.window is not None and np.ndim(row) == 2 and len(row) > 1
        if isinstance(row, Mapping) or np.ndim(row) == 1 or is_window:
            row = [row]
        elif np.ndim(row) != 2 or len(row) != 1:
            raise InputError(
                f"sample must be one row, got shape {np.shape(row)}. Call learn once per row."
            )
        return self.learn_fixed_point(self.to_fixed_point(row)[0].tolist(), label)

    def _split_batches(self, samples: NDArray) -> list[NDArray]:
        """Return consecutive slices of `samples`; at least one, even if it is empty."""
        batch_size = _VALUES_PER_BATCH // max(self.n_features, len(self.labels), self.k)
        starts = range(0, max(len(samples), 1), batch_size)
        return [samples[start : start + batch_size] for start in starts]

    def _iterate_readings(self, X: ArrayLike, decimals: NDArray) -> Iterator[NDArray]:
        batches = self._split_batches(self.validate_samples(X))
        return (self._exported_data.to_readings(batch, decimals) for batch in batches)

    def _predict_batch(self, readings: NDArray, fraction_digits: NDArray | int) -> Predictions:
        exported = self._exported_data
        samples = exported.encoder.encode_rows(readings, fraction_digits)
        if exported.codebook and (self.has_rejection or self.n_learned):
            neighbors = find_nearest_neighbors(samples.points, exported.points, self.k, self.metric)
            distances, row_indices, penalties = merge_learned_rows(
                exported.codebook,
                samples,
                neighbors,
                self._encoded_learned_rows,
                len(exported.points),
                self.metric,
            )
        else:
            distances, row_indices = find_nearest_neighbors(
                samples.points, self.data.points, self.k, self.metric
            )
            penalties = np.zeros(len(readings), np.int64)
        row_numbers = self.data.row_numbers[row_indices]
        return self.task.aggregate_neighbors(
            SearchResult(samples.saturated, row_indices, row_numbers, distances, penalties)
        )


def _concatenate_predictions(batches: list[Predictions]) -> Predictions:
    arrays = {
        field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
        for field in fields(batches[0])
    }
    return replace(batches[0], **arrays)


def load(path: str | os.PathLike[str]) -> Model:
    """Return the model in the file `path`.

    Raise InputError if it is unreadable, or ModelFileError if it is damaged or unsupported.
    """
    try:
        return Model.from_bytes(Path(path).read_bytes())
    except OSError as error:
        hint = "Check the path, or create a model with `knnlet export`."
        raise InputError(f"cannot read {path}: {error.strerror}. {hint}") from None
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None
