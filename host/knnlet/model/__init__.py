"""The fixed-point model: its integer arithmetic, file format and reference search."""

from knnlet.model.model import Model, load
from knnlet.model.tasks.classification import Predictions

__all__ = ["Model", "Predictions", "load"]
