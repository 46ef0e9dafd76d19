"""The contents of a model file, as arrays."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet.model import units
from knnlet.model.codebook import Codebook
from knnlet.model.encoder import Encoder
from knnlet.model.tasks import Task
from knnlet.model.tasks.anomaly import AnomalySettings
from knnlet.model.tasks.classification import Classification, Predictions, VoteRule
from knnlet.model.tasks.regression import Regression
from knnlet.model.window import Window
from knnlet_device.file_format import MAX_DISTANCE, RANK_SIZE, SKETCHES


@dataclass(frozen=True, eq=False)
class Index:
    """The board's search index. The host never searches it, so its sections stay packed."""

    order: NDArray  # (rows,) row indices, grouped by cluster
    sections: dict[int, bytes]  # by section kind
    stores_norms: bool = False  # in the file, so that a board does not compute them at each load

    @property
    def has_row_sketches(self) -> bool:
        """Whether rows can be pruned. Otherwise their section holds only their ranks."""
        return len(self.sections[SKETCHES]) > RANK_SIZE * len(self.order)


@dataclass(frozen=True, eq=False)
class ModelData:
    feature_names: tuple[str, ...]
    decimals: NDArray  # (features,) a raw reading is the value times 10**decimals
    encoder: Encoder
    rule: VoteRule
    class_names: tuple[str, ...]
    points: NDArray  # (rows, dimensions) encoded rows, in training order
    classes: NDArray  # (rows,) class indices
    row_numbers: NDArray  # (rows,) row numbers in the training table, ascending
    width: int  # bytes per stored value
    origin: int  # subtracted from `points` for storage
    rejection_threshold: int = MAX_DISTANCE
    index: Index | None = None
    codebook: Codebook | None = None  # only with a projection
    metadata: dict[str, Any] = field(default_factory=dict)  # read by the host only
    extension_sections: dict[int, bytes] = field(default_factory=dict)  # that have no other field
    # (features,) in the table's units: the substitute for a missing value. None forbids those.
    fill_values: NDArray | None = None
    window: Window | None = None  # computes the features from a stream of readings
    anomaly: AnomalySettings | None = None  # makes this the data of an AnomalyModel
    regression: Regression | None = None  # makes this the data of a RegressionModel
    stored_fraction_digits: NDArray | None = None  # of a loaded file; else they follow the scalers

    @cached_property
    def fraction_digits(self) -> NDArray:
        """The decimals, (features,), that floats and text keep beyond each column's raw unit."""
        if self.stored_fraction_digits is not None:
            return self.stored_fraction_digits
        return units.get_max_fraction_digits(self.encoder.scalers) * (self.decimals == 0)

    def to_readings(self, samples: NDArray, decimals: NDArray) -> NDArray:
        """Convert validated `samples` to int32 with `decimals`. NaN takes the fill value."""
        if self.fill_values is None:
            return units.to_raw(samples, decimals)
        is_missing = np.isnan(samples)
        readings = units.to_raw(np.where(is_missing, 0, samples), decimals)
        return np.where(is_missing, units.to_raw(self.fill_values, decimals), readings)

    def create_task(self) -> Task[Predictions]:
        """Return the task that turns this model's neighbors into predictions."""
        label_type = self.metadata.get("label_type")
        penalty_threshold = self.codebook.penalty_threshold if self.codebook else MAX_DISTANCE
        return Classification(
            self.rule,
            self.class_names,
            self.classes,
            self.rejection_threshold,
            label_type,
            penalty_threshold,
        )
