"""Integer-only nearest neighbors for MicroPython boards."""

from knnlet.errors import BoardError, InputError, ModelFileError

# Lazy, so that the command line starts without numpy, scikit-learn or pyserial.
lazy from knnlet.board.connection import Board, connect
lazy from knnlet.board.transport.timeouts import Timeouts
lazy from knnlet.estimators.anomaly_detector import KNNAnomalyDetector
lazy from knnlet.estimators.classifier import KNNClassifier
lazy from knnlet.estimators.conversion import from_sklearn
lazy from knnlet.estimators.regressor import KNNRegressor
lazy from knnlet.estimators.window_classifier import KNNWindowClassifier
lazy from knnlet.model import Model, load
lazy from knnlet.model.matrices import matrices

__all__ = [
    "Board",
    "BoardError",
    "InputError",
    "KNNAnomalyDetector",
    "KNNClassifier",
    "KNNRegressor",
    "KNNWindowClassifier",
    "Model",
    "ModelFileError",
    "Timeouts",
    "connect",
    "from_sklearn",
    "load",
    "matrices",
]
