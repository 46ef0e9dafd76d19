"""`teach` with several files and directories."""

import pytest

from knnlet.model import load


@pytest.mark.parametrize(
    ("options", "expected_labels"),
    [((), ["giant", "giant", "setosa"]), (("--as", "other"), ["other"] * 3)],
)
def test_class_is_the_path_unless_specified(
    options, expected_labels, flash_model, model_file, knnlet, board, board_root, tmp_path
):
    directory = tmp_path / "new"
    directory.mkdir()
    (directory / "giant_1.csv").write_text("9,5,8,3\n")
    (directory / "giant_2.csv").write_text("9.1,5,8,3\n")
    (tmp_path / "Setosa.csv").write_text("5,3,1.5,0.2\n")
    flash_model(model_file("iris"))
    result = knnlet("teach", directory, tmp_path / "Setosa.csv", *options, "-p", board)
    assert result.exit_code == 0, result.output
    X, labels = load(board_root / "iris.knn").learned()
    assert (X[:, 0].tolist(), labels) == ([9, 9.1, 5], expected_labels)
