"""The distance and neighbor matrices, and their CSV files."""

import csv

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler

from array_models import fit_model
from knnlet import matrices
from knnlet.report.matrix_files import FILE_NAMES, write_matrices
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options
from knnlet.training.splits import split_train_test
from report_pages import SPECIAL_CLASS_NAMES


def read_matrix(path):
    """Return a CSV file's header, its row numbers, and the other cells."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return header[1:], [int(row[0]) for row in rows], np.array(rows)[:, 1:]


@pytest.mark.parametrize("name", ["iris", "wine"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_matrices_match_scikit_learn_within_one_quantization_step(name, metric):
    table = load_table(name)
    train, test = split_train_test(table.y)
    model = fit_model(table.X[train], table.y[train], Options(metric=metric))
    points = MinMaxScaler().fit(table.X[train]).transform(table.X)
    reference = NearestNeighbors(metric=metric).fit(points[train])
    distances, _ = reference.kneighbors(points[test], len(train))
    unsorted = pairwise_distances(points[test], points[train], metric=metric)
    # Each point has a rounding max_error of up to half a step per feature.
    max_error = model.step * model.n_features ** (1 if metric == "manhattan" else 0.5)
    tolerance = {"abs": 2 * max_error if metric == "cosine" else max_error}

    actual = matrices(model, table.X[test])
    assert actual.distances == pytest.approx(unsorted, **tolerance)
    assert actual.sorted_distances == pytest.approx(distances, **tolerance)
    reordered = np.take_along_axis(unsorted, actual.neighbour_rows, axis=1)
    assert reordered == pytest.approx(distances, abs=2 * tolerance["abs"])
    assert np.array_equal(actual.neighbour_classes, table.y[train][actual.neighbour_rows])
    assert np.array_equal(actual.neighbour_rows[:, :5], model.kneighbors(table.X[test])[1])


def test_files_preserve_row_numbers_after_a_skipped_row(special_names_report):
    directory = special_names_report[0]
    tables = [read_matrix(directory / name) for name in FILE_NAMES]
    (header, test, distances), (_, _, sorted_distances), (_, _, neighbors), _ = tables
    train = list(map(int, header))
    assert sorted(train + test) == [row for row in range(138) if row != 3]
    X = np.genfromtxt(directory / "a&b.csv", delimiter=",", skip_header=1, encoding="utf-8")[:, :2]
    points = MinMaxScaler().fit(X[train]).transform(X)
    expected = pairwise_distances(points[test], points[train])
    assert distances.astype(float) == pytest.approx(expected, abs=0.01)
    columns = np.searchsorted(train, neighbors.astype(int))
    assert np.array_equal(np.take_along_axis(distances, columns, axis=1), sorted_distances)
    assert (np.diff(sorted_distances.astype(float)) >= 0).all()


def test_formulas_in_class_names_are_escaped(special_names_report):
    names = set(read_matrix(special_names_report[0] / "neighbour_classes.csv")[2].ravel())
    assert names == {*SPECIAL_CLASS_NAMES[:3], "'=1+1", "'@a & b"}


def test_files_are_truncated_to_complete_rows(get_report, tmp_path, monkeypatch):
    monkeypatch.setattr("knnlet.report.matrix_files.MAX_CELLS", 1000)
    assert write_matrices(get_report("iris"), tmp_path) == 9
    assert [read_matrix(tmp_path / name)[2].shape for name in FILE_NAMES] == [(9, 105)] * 4
