"""Running counts over a stream of predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from knnlet.tables.labels import NO_LABEL
from knnlet.tables.samples import Samples


@dataclass
class PredictionStats:
    """Sample counts for the accuracy and saturation messages; `labels` are the model's."""

    labels: tuple[str, ...]
    sample_count: int = 0
    saturated_count: int = 0
    first_saturated_number: int | None = None  # 1-based, like the output's line numbers
    labeled_count: int = 0
    correct_count: int = 0
    unknown_label_count: int = 0  # samples whose true label is not in `labels`

    def add_batch(self, batch: Samples, label_indices: ArrayLike, saturated: ArrayLike) -> None:
        """Count a batch. `label_indices` and the `saturated` flags have shape (sample_count,)."""
        saturated_indices = np.flatnonzero(saturated)
        if len(saturated_indices) and self.first_saturated_number is None:
            self.first_saturated_number = self.sample_count + int(saturated_indices[0]) + 1
        self.saturated_count += len(saturated_indices)
        self.sample_count += len(batch.X)
        if batch.y is not None:
            y_pred = np.array(self.labels)[np.asarray(label_indices)]
            self.labeled_count += int(np.sum(batch.y != NO_LABEL))
            self.correct_count += int(np.sum(batch.y == y_pred))
            self.unknown_label_count += int(np.sum(~np.isin(batch.y, [*self.labels, NO_LABEL])))
