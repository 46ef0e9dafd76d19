"""Comparing a board's predictions with the host reference's, bit for bit."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from numpy.typing import NDArray

from knnlet.board.client import Prediction
from knnlet.board.samples import get_readings, predict_rows
from knnlet.board.transport.identity import Identity
from knnlet.errors import BoardError
from knnlet.model import Model


@dataclass(frozen=True)
class Mismatch:
    index: int
    sample: list[int | float]  # in raw units
    host: Prediction
    board: Prediction


@dataclass(frozen=True)
class VerificationResult:
    """The keys of `knnlet verify --json`, as attributes or items. True if every sample matches."""

    status: str  # "pass" or "mismatch"
    model: str
    checksum: str
    port: str
    board: Identity
    samples: int
    matching: int
    median_us: int  # of the board's `predict`
    worst_us: int
    mismatches: list[Mismatch]

    def __bool__(self) -> bool:
        return not self.mismatches

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class MismatchError(BoardError):
    """The check that ends a flash failed; `result` has the samples."""

    def __init__(self, result: VerificationResult) -> None:
        self.result = result
        super().__init__(
            f"the board and the host disagree on {len(result.mismatches)} of {result.samples} "
            "samples. Check that boot.py does not alter knnlet_device, and flash again."
        )


def compare_predictions(
    model: Model,
    rows: Sequence[NDArray],
    replies: Sequence[tuple[Prediction, int]],
    *,
    name: str,
    port: str,
    identity: Identity,
) -> VerificationResult:
    """Compare the board's (prediction, microseconds) `replies` for `rows` with `model`'s."""
    mismatches = [
        Mismatch(index, get_readings(model, row), expected, replies[index][0])
        for index, (row, expected) in enumerate(predict_rows(model, rows))
        if replies[index][0] != expected
    ]
    times_us = [elapsed_us for _, elapsed_us in replies]
    return VerificationResult(
        status="mismatch" if mismatches else "pass",
        model=name,
        checksum=f"{model.checksum:08x}",
        port=port,
        board=identity,
        samples=len(replies),
        matching=len(replies) - len(mismatches),
        median_us=statistics.median_low(times_us),
        worst_us=max(times_us),
        mismatches=mismatches,
    )
