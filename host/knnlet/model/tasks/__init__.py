"""What a model computes from its nearest neighbors: one module per task.

`Model` encodes samples and searches; its `Task` turns the result into predictions. A task module
defines a `SearchResult` subclass and a `Task`, which `ModelData.create_task` selects.
"""

from dataclasses import dataclass
from typing import Protocol

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The k nearest stored rows of each sample, nearest first."""

    saturated: NDArray  # (samples,) whether the encoder clamped a value
    row_indices: NDArray  # (samples, k) indices into ModelData.points
    rows: NDArray  # (samples, k) row numbers in the training table
    distances: NDArray  # (samples, k) in quantization steps; squared unless Manhattan
    penalties: NDArray  # (samples,) a codebook's term that all of `distances` omit; otherwise 0


class Task[P: SearchResult](Protocol):
    """The part of a model that depends on what it predicts.

    `P.outputs` holds what the board's `predict` returns for each sample.
    """

    def aggregate_neighbors(self, neighbors: SearchResult) -> P:
        """Return `neighbors` with the outputs that the board must reproduce bit for bit."""

    def decode_outputs(self, outputs: NDArray) -> NDArray:
        """Convert results of the board's `predict` to the type and units of the targets."""

    def score_predictions(
        self, predictions: P, y_true: NDArray, sample_weight: NDArray | None = None
    ) -> float:
        """Return the score against `y_true`, higher for better. `sample_weight` is (samples,)."""
