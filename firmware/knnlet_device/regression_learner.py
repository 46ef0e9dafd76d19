"""Learning for a regression model: a row's label is its targets."""

import struct

from . import file_format
from .learner import Learner
from .regression_rows import RegressionRows
from .sample_parser import parse_sample

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .pipeline import Pipeline
    from .regression import Regressor


def create_regression_learner(
    regressor: "Regressor",
    layout: file_format.Layout,
    pipeline: "Pipeline",
    labels: list[str],
    sizes: list[int],
) -> Learner:
    """Return a Learner whose labels are a number, numbers or their text, in the table's units."""
    units = bytes([decimals + file_format.UNIT_BIAS for decimals in regressor.decimals])

    def compute_residuals(_: "Any", targets: "Any") -> list[int]:
        is_single = isinstance(targets, (int, float, str))
        targets = ",".join(map(str, [targets] if is_single else targets))
        try:
            raw_targets = parse_sample(targets.encode(), units)
        except ValueError:
            message = "a row needs a finite number for each target, %s; got '%s'."
            raise ValueError(message % (", ".join(labels), targets))
        # Learner.learn has just predicted the row, so `trends` is the row's.
        trends = struct.unpack_from("<%di" % len(units), regressor.trends)
        return [
            raw - base - trend for raw, base, trend in zip(raw_targets, regressor.bases, trends)
        ]

    learner = Learner(layout, pipeline, labels, sizes)
    learner.rows = RegressionRows(
        layout.feature_count, labels, sizes, regressor.gains, compute_residuals
    )
    regressor.attach_rows(learner.rows)
    return learner
