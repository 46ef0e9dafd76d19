"""The public Board API."""

import numpy as np
import pytest

import knnlet
from knnlet.board.transport.repl import Repl
from knnlet.board.verification import MismatchError
from knnlet.tables.datasets import load_table

GIANT_ROWS = [[9.0, 5.0, 8.0, 3.0], [9.1, 5.0, 8.0, 3.0], [9.2, 5.0, 8.0, 3.0]]

# Adds 1 to the first distance that the server reports.
ALTER_DISTANCES = """
import knnlet_device
load = knnlet_device.load
def load_altered_model(path):
    model = load(path)
    kneighbors = model.kneighbors
    def alter_distances(sample):
        distances, rows = kneighbors(sample)
        distances[0] += 1
        return distances, rows
    model.kneighbors = alter_distances
    return model
knnlet_device.load = load_altered_model
"""


@pytest.fixture
def resets(monkeypatch):
    """A list that gains an entry at each soft reset."""
    calls, reset = [], Repl.reset
    monkeypatch.setattr(Repl, "reset", lambda repl: calls.append(reset(repl)))
    return calls


def test_one_connection_serves_every_method_without_reset(model_file, resets):
    model, X = knnlet.load(model_file("iris")), load_table("iris").X
    with knnlet.connect("virtual") as board:
        assert "iris.knn" in board.flash(model, name="iris.knn").deployment.written
        assert board.predict(X).tolist() == model.predict(X).tolist()
        result = board.verify(model)
        assert (bool(result), result.status, result["matching"]) == (True, "pass", 500)
        assert [stored.name for stored in board.get_status().models] == ["iris.knn"]
        taught = board.teach(GIANT_ROWS, "giant")
        assert board.predict(GIANT_ROWS[:1]).tolist() == ["giant"]
        assert board.pull().to_bytes() == taught.to_bytes()
        assert board.verify(taught, X, count=20).matching == 20
        board.flash(model_file("wine"))
        assert board.verify(count=10).model == "wine.knn"
    assert len(resets) == 1  # by connect
    assert model.n_learned == 0


def test_predict_defaults_to_served_model(flash_model, model_file, board):
    flash_model(model_file("wine"))
    flash_model(model_file("iris"))
    with knnlet.connect(board) as connection:
        assert connection.predict([[5.1, 3.5, 1.4, 0.2]]).tolist() == ["setosa"]
        assert connection.model_name == "iris.knn"


def test_labels_keep_their_training_type():
    table = load_table("iris")
    y = np.unique(table.y, return_inverse=True)[1] * 10
    model = knnlet.KNNClassifier().fit(table.X, y).model_
    with knnlet.connect("virtual") as board:
        board.flash(model)
        board.teach(GIANT_ROWS, np.array([7, 7, 7]))
        predicted = board.predict([table.X[0], GIANT_ROWS[0]])
    assert (predicted.tolist(), predicted.dtype) == ([0, 7], y.dtype)


def test_connection_is_usable_after_errors(model_file):
    with knnlet.connect("virtual") as board:
        with pytest.raises(knnlet.BoardError, match="holds no model"):
            board.predict([[1, 2, 3, 4]])
        board.flash(model_file("iris"))
        with pytest.raises(knnlet.BoardError, match=r"no wine\.knn"):
            board.verify(model_file("wine"))
        with pytest.raises(knnlet.InputError, match="3 rows, but y has 1"):
            board.teach(GIANT_ROWS, ["giant"])
        with pytest.raises(knnlet.InputError, match="got KNNClassifier"):
            board.flash(knnlet.KNNClassifier())
        assert board.verify(count=5).model == "iris.knn"
    with pytest.raises(knnlet.BoardError, match="is closed"):
        board.get_status()


def test_flash_raises_on_mismatch(flash_model, model_file, board, board_root, micropython):
    flash_model(model_file("iris"))
    (board_root / "boot.py").write_text(ALTER_DISTANCES)
    with knnlet.connect(board) as connection:
        assert not connection.verify(count=3)
        with pytest.raises(MismatchError, match="5 of 5"):
            connection.flash(model_file("iris"))
