"""A model's file and learned rows, without prediction."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError, ModelFileError
from knnlet.files import write_atomically
from knnlet.model import serialization, units
from knnlet.model.encoder import EncodedRows
from knnlet.model.inputs import validate_raw_readings
from knnlet.model.label_types import format_label
from knnlet.model.model_data import ModelData
from knnlet.targets import get_learned_row_bytes
from knnlet_device import file_format
from knnlet_device.learned_rows import LearnedRows
from knnlet_device.memory_map import plan_memory


class StoredModel:
    """The exported data and the learned rows, as a model file holds them."""

    def __init__(self, model_data: ModelData) -> None:
        rule, metadata = model_data.rule, model_data.metadata
        self._exported_data = model_data
        self.feature_names, self.decimals = model_data.feature_names, model_data.decimals
        self.fraction_digits, self.fill_values = model_data.fraction_digits, model_data.fill_values
        self.fixed_point_decimals = self.decimals + self.fraction_digits
        self.n_features = len(model_data.feature_names)
        self.window = window = model_data.window
        # The columns of a sample, or of a window model's reading
        self.input_names = window.channel_names if window else self.feature_names
        self.input_decimals = window.decimals if window else self.decimals
        self.k, self.metric, self.weights = rule.k, rule.metric, rule.weights
        self.width = model_data.width
        self.has_rejection = model_data.rejection_threshold < file_format.MAX_DISTANCE
        labels = [*model_data.class_names, *[file_format.UNKNOWN_LABEL] * self.has_rejection]
        sizes = np.bincount(model_data.classes, minlength=len(model_data.class_names)).tolist()
        weights_code = file_format.WEIGHTS.index(self.weights)
        self._learned_rows = LearnedRows(self.n_features, labels, sizes, self.k, weights_code)
        self.label_name: str | None = metadata.get("label_name")
        self._label_type: str | None = metadata.get("label_type")
        self.agreement: float | None = metadata.get("agreement")
        self.step: float = metadata["step"]  # the quantization step, in scaled units

    def __repr__(self) -> str:
        shape = f"{self.n_rows} rows, {self.n_features} features, {len(self.class_sizes)} classes"
        return f"<knnlet model: {shape}, k={self.k}, {self.metric}>"

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the model in the file `content`, or raise ModelFileError."""
        model = cls(serialization.deserialize_model(content))
        layout = serialization.read_layout(content)
        with reraise_as(ModelFileError):
            model._learned_rows.read_section(io.BytesIO(content), layout)
        model._content, model._exported_content = content, content[: layout.exported_size]
        return model

    @property
    def labels(self) -> tuple[str, ...]:
        """The exported classes, then the learned ones, then "unknown" if `has_rejection`."""
        return tuple(self._learned_rows.labels)

    @property
    def class_sizes(self) -> NDArray:
        """The row count of each class, learned rows included."""
        return np.array(self._learned_rows.class_sizes)

    @property
    def n_rows(self) -> int:
        return len(self._exported_data.points) + self.n_learned

    @property
    def n_learned(self) -> int:
        return len(self._learned_rows.class_indices)

    @property
    def learned_row_numbers(self) -> range:
        """The learned rows' numbers in `kneighbors` and `forget`, oldest first."""
        first_row = int(self._exported_data.row_numbers[-1]) + 1
        return range(first_row, first_row + self.n_learned)

    @cached_property
    def data(self) -> ModelData:
        """The exported data, with any learned rows appended."""
        exported = self._exported_data
        if not self.n_learned:
            return exported
        points = self._encoded_learned_rows.points.astype(np.int32)
        return replace(
            exported,
            class_names=self.labels[: len(self.class_sizes)],
            points=np.concatenate([exported.points, points]),
            classes=np.concatenate([exported.classes, self._learned_rows.class_indices]),
            row_numbers=np.concatenate([exported.row_numbers, self.learned_row_numbers]),
            width=2,
            origin=0,
            index=None,
        )

    @cached_property
    def _encoded_learned_rows(self) -> EncodedRows:
        readings = self._get_learned_readings()
        return self._exported_data.encoder.encode_rows(readings, self.fraction_digits)

    @cached_property
    def _exported_content(self) -> bytes:
        return serialization.serialize_model(self._exported_data)[: -file_format.CHECKSUM_SIZE]

    @cached_property
    def _content(self) -> bytes:
        return b"".join(self._learned_rows.serialize_file(self._exported_content))

    def to_bytes(self) -> bytes:
        """Return the model file, learned rows included."""
        return self._content

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file to `path` atomically."""
        write_atomically(path, self._content)

    @property
    def checksum(self) -> int:
        """The CRC-32 that ends the model file."""
        return int.from_bytes(self._content[-file_format.CHECKSUM_SIZE :], "little")

    @property
    def ram_bytes(self) -> int:
        """The size of the contiguous block that the board allocates for this model."""
        return plan_memory(serialization.read_layout(self._content)).size

    @property
    def learned_ram_bytes(self) -> int:
        """The RAM that the learned rows take on a board, beside `ram_bytes`."""
        row_bytes = get_learned_row_bytes(self.n_features, self._exported_data.points.shape[1])
        if self._exported_data.codebook:  # adds int16 input values
            row_bytes += 2 * self._exported_data.codebook.codes.shape[1]
        return self.n_learned * row_bytes

    def format_label(self, label: object) -> str:
        """Return the text under which `label`, of the training labels' type, is stored."""
        return format_label(label, self._label_type)

    def learn_raw(self, readings: list[int], label: object) -> int:
        """Store raw `readings` as a row of class `label`, and return the same count as `learn`."""
        scaled = validate_raw_readings([readings], self.n_features)[0] * 10**self.fraction_digits
        return self.learn_fixed_point(scaled.clip(units.INT32_MIN, units.INT32_MAX).tolist(), label)

    def learn_fixed_point(self, readings: list[int], label: object) -> int:
        """As `learn_raw`, for a row of `to_fixed_point`."""
        with self._modify_learned_rows():
            return self._learned_rows.add_row(readings, self.format_label(label))[1]

    def forget(self, label: object = None, *, row: int | None = None) -> int:
        """Remove the learned rows of class `label`, or the one numbered `row`. Return the count."""
        with self._modify_learned_rows():
            text = None if label is None else self.format_label(label)
            return self._learned_rows.forget(text, to_int(row), self.learned_row_numbers.start)

    @property
    def room(self) -> int | None:
        """The learned row count beyond which `learn` evicts, or None if it never does."""
        return self._learned_rows.room

    @room.setter
    def room(self, room: int | None) -> None:
        with self._modify_learned_rows():
            self._set_room(room)

    def learned(self) -> tuple[NDArray, list[str]]:
        """Return the learned rows, oldest first and in the table's units, and their labels."""
        labels = [self.labels[index] for index in self._learned_rows.class_indices]
        return units.from_raw(self._get_learned_readings(), self.fixed_point_decimals), labels

    def count_rows_needed(self, label: str) -> int:
        """Return how many more rows the class `label` needs before it can win a vote."""
        return self._learned_rows.count_rows_needed(label)

    def _set_room(self, room: int | None) -> None:
        self._learned_rows.set_room(to_int(room))

    def _get_learned_readings(self) -> NDArray:
        rows = [self._learned_rows.get_readings(index) for index in range(self.n_learned)]
        return np.array(rows, np.int32).reshape(-1, self.n_features)

    @contextmanager
    def _modify_learned_rows(self) -> Iterator[None]:
        """Invalidate the cached properties that depend on the learned rows."""
        for name in ("data", "task", "_content", "_encoded_learned_rows"):
            vars(self).pop(name, None)
        with reraise_as(InputError):
            yield


def to_int(value: int | None) -> int | None:
    """Convert a NumPy integer to int. Other types are left for the caller to validate."""
    return int(value) if isinstance(value, Integral) else value


@contextmanager
def reraise_as(error_type: type[InputError]) -> Iterator[None]:
    """Convert the plain ValueError that firmware modules raise to `error_type`."""
    try:
        yield
    except ValueError as error:
        raise error_type(str(error)) from None
