"""The rows that a regression model has learned. The host uses this module too."""

from .learned_rows import LearnedRows
from .regression_format import VALUE_BITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


class RegressionRows(LearnedRows):
    """A row holds its readings, then a residual per target: the raw target minus base and trend."""

    def __init__(
        self,
        feature_count: int,
        labels: list[str],
        sizes: list[int],
        gains: "Sequence[int]",
        compute_residuals: "Callable[[Sequence[int], Any], list[int]]",
    ) -> None:
        """`compute_residuals(readings, targets)` converts the arguments of `add_row`."""
        super().__init__(feature_count + len(gains), labels, sizes, 1, 0)
        self._feature_count, self._gains = feature_count, gains
        self._compute_residuals = compute_residuals

    def add_row(self, readings: "Sequence[int]", label: "Any") -> tuple[int, int]:
        """Append a row whose targets are `label`. Beyond `room` rows, the oldest is evicted."""
        residuals = self._compute_residuals(readings, label)
        for name, residual, gain in zip(self.labels, residuals, self._gains):
            if not 0 <= residual // gain < (1 << VALUE_BITS) - 1:
                raise ValueError(
                    "the target '%s' is far outside its training range. Check its unit, or add "
                    "the row to the table and export again." % name
                )
        return super().add_row(list(readings) + residuals, self.labels[0])

    def forget(self, label: "str | int | None", row: "int | None", first_row: int) -> int:
        if label is not None:
            raise ValueError("a regression model has no classes. Forget a row by its number.")
        return super().forget(label, row, first_row)

    def get_readings(self, index: int) -> tuple[int, ...]:
        return super().get_readings(index)[: self._feature_count]

    def get_residuals(self, index: int) -> tuple[int, ...]:
        return super().get_readings(index)[self._feature_count :]

    def get_block(self, index: int) -> bytearray:
        """Return the buffer that holds row `index`, with no allocation."""
        return self._blocks[self.state[3][index] // self._slots_per_block]

    def get_residuals_offset(self, index: int) -> int:
        """Return the byte offset of the residuals of row `index` in its block."""
        slot = self.state[3][index] % self._slots_per_block
        return slot * self._row_size + 4 * self._feature_count

    def _normalize_label(self, label: "str | int") -> str:
        return self.labels[0]  # so that a file with learned classes is reported as damaged
