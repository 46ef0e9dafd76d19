"""The members of Model that `predict` does not need. The first use of one adds them all."""

import struct

import micropython

from . import explanation, heap, vote
from .explanation import bind_query
from .model import Model, unsaved_models

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from .learner import Learner


def add_methods(model: "Any") -> None:
    """Copy the members of ModelMethods to Model, and set the attributes that they need."""
    for name, member in ModelMethods.__dict__.items():
        if not hasattr(Model, name):
            setattr(Model, name, member)
    context = model._pipeline.explain_context
    context[9:] = [vote.compute_shares, [0] * model.k, [0] * model.k]
    model._get_distance = bind_query(context, explanation.DISTANCE)
    model._get_confidence = bind_query(context, explanation.CONFIDENCE)
    model._find_neighbors = find_ranks = bind_query(context, explanation.NEIGHBORS)

    def find_row_numbers(sample: "Any") -> tuple[list[int], list[int]]:
        distances, ranks = find_ranks(sample)
        return distances, list(map(model._get_row_number, ranks))

    if model._skipped_rows:
        model._find_neighbors = find_row_numbers
    model._compute_shares = bind_query(context, explanation.SHARES)
    model._create_sample = None
    model._has_methods = True


class ModelMethods(Model):
    """Never instantiated: MicroPython cannot change the class of a loaded model."""

    _get_distance: "Callable[[None], int]"
    _get_confidence: "Callable[[None], int]"
    _find_neighbors: "Callable[[Any], tuple[list[int], list[int]]]"
    _compute_shares: "Callable[[Any], list[int]]"
    _create_sample: "Callable[[Any, Any], Any] | None"

    @property
    def confidence(self) -> int:
        """The largest share of the last sample's vote, out of 10,000."""
        if self.detector or self.regressor:
            raise ValueError("only a classifier has a vote. Read model.distance or model.score.")
        return self._get_confidence(None)

    @property
    def distance(self) -> int:
        """The last sample's distance to its nearest row, as in `kneighbors`, up to 2**30 - 1."""
        return self._get_distance(None)

    @property
    def n_learned(self) -> int:
        return len(self._learner.rows.class_indices) if self._learner else 0

    @property
    def window(self) -> "Any":
        """The features of a window model's last window: a sample for `learn` or `shares`."""
        if not self.stream:
            raise ValueError("this model has no window. Export it with --window.")
        return self.stream.get_features()

    @property
    def feature_names(self) -> "tuple[str, ...]":
        return self._pipeline.get_name_index().names

    def sample(self, values: "Any", out: "Any" = None) -> "Any":
        """Convert `values` in the table's units, "5.1,3.5" or [5, 3], to a sample for `predict`.

        With an array `out`, store the sample there and return it.
        """
        if not self._create_sample:
            from .sample_text import bind_sample

            self._create_sample = bind_sample((self.stream or self._pipeline).sample_reader)
        return self._create_sample(values, out)

    @micropython.native
    def kneighbors(self, sample):  # noqa: ANN001, ANN201
        """Return the distances and row numbers of the k nearest rows, nearest first."""
        return self._find_neighbors(sample)

    def shares(self, sample: "Any") -> list[int]:
        """Return each class's share of the vote, or each neighbor's of a mean, out of 10,000."""
        if self.regressor:
            self.predict(sample)
            return self.regressor.get_shares()
        if self.detector:
            raise ValueError("an anomaly model has no vote shares. Read model.score.")
        return self._compute_shares(sample)

    def learn(self, sample: "Any" = None, label: "Any" = None) -> int:
        """Add `sample` to class `label`. Return how many more rows it needs to win a vote.

        On a window model, `learn(label)` adds the last window. An anomaly model needs no label.
        A regression model's label is its targets, in the table's units.
        """
        if label is None and (sample is None or isinstance(sample, str)):
            sample, label = self.window, sample
        if label is None:
            if not self.detector:
                raise TypeError("label is missing. Call learn(sample, label).")
            label = self.labels[0]
        # Register first, as an interrupt may follow the change.
        unsaved_models[self._path], self.has_unsaved_rows = self, True
        return self._get_learner().learn(sample, label)

    def forget(self, label: "str | None" = None, *, row: "int | None" = None) -> int:
        """Remove the learned rows of class `label`, or the one numbered `row`. Return the count."""
        first_row = self._get_row_number(self._pipeline.memory_map.layout.row_count)
        return self._get_learner().forget(label, row, first_row)

    def save(self) -> None:
        """Write the learned rows to the model file. Power loss leaves the old or the new model."""
        self.checksum = self._get_learner().save(self._path, self.iterate_file_chunks)
        self.has_unsaved_rows = False
        if unsaved_models.get(self._path) is self:
            del unsaved_models[self._path]

    def iterate_file_chunks(self) -> "Iterator[Any]":
        """Return an iterator over the buffers that `save` writes."""
        return self._get_learner().iterate_file_chunks(self._exported_content)

    def _get_learner(self) -> "Learner":
        """Return the learner. Its code is imported on first use, to save RAM."""
        if not self._learner:
            prefix = "anomaly_" if self.detector else "regression_" if self.regressor else ""
            heap.import_module(prefix + "learner")
            layout = self._pipeline.memory_map.layout
            arguments = layout, self._pipeline, self.labels, self._exported_sizes
            if self.detector:
                from .anomaly_learner import AnomalyLearner

                self._learner = AnomalyLearner(self.detector, *arguments)
            elif self.regressor:
                from .regression_learner import create_regression_learner

                self._learner = create_regression_learner(self.regressor, *arguments)
            else:
                from .learner import Learner

                self._learner = Learner(*arguments)
        return self._learner

    def _get_row_number(self, rank: int) -> int:
        """Convert `rank` to a row number in the training table, which counts skipped rows too."""
        skipped_rows = self._skipped_rows or b""
        low, high = 0, len(skipped_rows) // 4
        while low < high:  # count the skipped rows that at most `rank` stored rows precede
            middle = low + high >> 1
            if struct.unpack_from("<I", skipped_rows, 4 * middle)[0] - middle <= rank:
                low = middle + 1
            else:
                high = middle
        return rank + low
