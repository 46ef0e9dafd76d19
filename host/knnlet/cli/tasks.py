"""The dispatch of `export` and `report` for every model but a table's classifier."""

from collections.abc import Sequence
from typing import Any, Protocol

from knnlet.model import Model
from knnlet.training.options import Options
lazy from knnlet.cli.anomaly_training import train_anomaly_model
lazy from knnlet.cli.regression_training import train_regression_model
lazy from knnlet.cli.window_training import train_window_model


class TaskTraining(Protocol):
    """A model that was built and evaluated, and whose notes have been printed."""

    @property
    def model(self) -> Model: ...

    def get_metrics(self) -> dict[str, Any]:
        """Return the keys that `export --json` adds to those of `info`."""

    def get_summary_fields(self) -> list[tuple[str, object]]:
        """Return the (name, value) pairs that `export` prints after the file name."""

    def render_page(self, title: str) -> str:
        """Return the HTML page that `report` writes."""


def train_task_model(
    data: Sequence[str], test_data: Sequence[str], values: dict[str, Any], options: Options
) -> TaskTraining:
    """Load `data` with a command's option `values`, then build the model of `options`."""
    if options.task == "regression":
        return train_regression_model(data, test_data, values, options)
    if options.task == "anomaly":
        return train_anomaly_model(data, test_data, values, options)
    return train_window_model(data, test_data, values, options)
