"""`forget` on the command line and on a Board."""

import json

import pytest

from knnlet import InputError, connect
from knnlet.model import load


@pytest.fixture
def taught(flash_model, model_file, board):
    """The model on `board`. Its learned rows are numbered from 150."""
    flash_model(model_file("iris"))
    with connect(board) as connection:
        X = [[9, 5, 8, 3], [9.1, 5, 8, 3], [1, 1, 1, 1], [5, 3, 1.5, 0.25]]
        return connection.teach(X, ["giant", "giant", "-1", "setosa"])


def test_forget_takes_the_row_number_of_explain(taught, knnlet, board, board_root):
    path = board_root / "iris.knn"
    explanation = json.loads(knnlet("predict", path, "9.1,5,8,3", "--explain", "--json").stdout)
    row = explanation["neighbours"][0]["row"]
    assert f"{row}  9.1,5,8,3  giant" in knnlet("forget", "--list", "-p", board).stdout
    result = knnlet("forget", "--row", row, "--row", 153, "-p", board)
    assert result.exit_code == 0, result.output
    X, labels = load(path).learned()
    assert (X[:, 0].tolist(), labels) == ([9, 1], ["giant", "-1"])
    assert f"{load(path).checksum:08x}" in result.stdout


def test_forgetting_every_label_restores_the_file(taught, knnlet, board, board_root, model_file):
    assert "2 learned rows of" in knnlet("forget", "Giant", "-p", board).stdout
    assert knnlet("forget", "-1", "-p", board).exit_code == 0
    with connect(board) as connection:
        assert [connection.forget("setosa"), connection.forget("setosa")] == [1, 0]
    assert (board_root / "iris.knn").read_bytes() == model_file("iris").read_bytes()


def test_invalid_forget_changes_nothing(taught, get_error_message, board, board_root):
    for arguments, expected in {
        ("virginica",): "labels: 'giant', '-1', 'setosa'",
        ("--row", 3): "export again",
        ("--row", 150, "--row", 154): "150 to 153",
        ("giant", "--row", 150): "exactly one",
        (): "exactly one",
    }.items():
        assert expected in get_error_message(2, "forget", *arguments, "-p", board)
    with connect(board) as connection, pytest.raises(InputError, match="either a label or row"):
        connection.forget("giant", row=150)
    assert (board_root / "iris.knn").read_bytes() == taught.to_bytes()
