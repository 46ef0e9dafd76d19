"""The Task protocol: how Model uses it, and classification's scoring."""

from dataclasses import dataclass

import numpy as np
import pytest

from array_models import fit_model
from knnlet.model import Model
from knnlet.model.model_data import ModelData
from knnlet.model.tasks import SearchResult
from knnlet.training.options import Options

X, Y = [[0], [1], [2], [20], [21], [22]], list("aaabbb")


@dataclass(frozen=True, eq=False)
class MeanPredictions(SearchResult):
    outputs: np.ndarray


@dataclass
class MeanTask:
    """Predict the mean of the neighbors' `targets`."""

    targets: np.ndarray

    def aggregate_neighbors(self, neighbors):
        means = self.targets[neighbors.row_indices].mean(axis=1)
        return MeanPredictions(**vars(neighbors), outputs=means)

    def decode_outputs(self, outputs):
        return outputs


def test_model_predicts_through_any_task(monkeypatch):
    model_data = fit_model(X, Y, Options(k=3)).data
    monkeypatch.setattr(ModelData, "create_task", lambda _: MeanTask(10 * np.arange(6)))
    monkeypatch.setattr("knnlet.model.model._VALUES_PER_BATCH", 3)  # one sample per batch
    model = Model(model_data)
    assert model.predict([[0], [22]]).tolist() == [10, 40]
    assert model.answer(model.to_raw([[0], [22]])).outputs.tolist() == [10, 40]
    assert model.kneighbors([[22]])[1].tolist() == [[5, 4, 3]]


def test_classification_score_is_weighted_accuracy_with_rejections_as_errors():
    model = fit_model(X, Y, Options(k=3, unknown=True))
    predictions = model.answer(model.to_raw([[1], [21], [21], [11]]))
    assert model.task.decode_outputs(predictions.label).tolist() == ["a", "b", "b", "unknown"]
    y_true = np.array([0, 1, 0, 0])
    assert model.task.score_predictions(predictions, y_true) == 0.5
    sample_weight = np.array([6, 2, 1, 1])
    assert model.task.score_predictions(predictions, y_true, sample_weight) == pytest.approx(0.8)


def test_task_follows_learned_rows():
    model = fit_model(X, Y, Options(k=1))
    assert model.predict([[12]]).tolist() == ["b"]
    model.learn([12], "c")
    assert model.predict([[12]]).tolist() == ["c"]
    model.forget("c")
    assert model.predict([[12]]).tolist() == ["b"]
