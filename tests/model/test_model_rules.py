"""The rules of the integer arithmetic, on cases small enough to compute manually."""

from dataclasses import replace

import numpy as np
import pytest

import knnlet
from array_models import fit_model
from knnlet.model import Model
from knnlet.model.names import pack_names
from knnlet.model.probes import generate_probe_samples
from knnlet.model.reference import find_nearest_neighbors
from knnlet.model.units import choose_decimals, to_raw
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options
from knnlet_device.names import unpack_names


def fit_one_feature(values, labels, **options):
    return fit_model([[value] for value in values], list(labels), Options(**options))


def test_distance_tie_selects_the_earlier_row():
    assert fit_one_feature([0, 2, 9], "baa", k=1).predict([[1]]).tolist() == ["b"]
    assert fit_one_feature([2, 0, 9], "baa", k=1).predict([[1]]).tolist() == ["b"]


def test_vote_tie_is_broken_by_unsquared_distances():
    # From 0: a's sum is 1 + 9 = 10 and b's is 12, but the sums of squares are 82 and 72.
    assert fit_one_feature([1, 9, 6, -6], "aabb", k=4).predict([[0]]).tolist() == ["a"]
    assert fit_one_feature([1, 9, 6, -6], "bbaa", k=4).predict([[0]]).tolist() == ["b"]


def test_equal_distance_sums_select_the_lower_class_index():
    assert fit_one_feature([-3, 3, 8], "bab", k=2).predict([[0]]).tolist() == ["a"]


def test_row_at_distance_zero_gets_all_the_weight():
    model = fit_one_feature([0, 1, 1], "abb", k=3, weights="distance")
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]
    assert model.predict_proba([[2]])[0] == pytest.approx([0.2, 0.8], abs=1e-3)


def test_balanced_votes_are_divided_by_class_size():
    model = fit_one_feature([0, 1, 2, 3, 9, 9], "abbbbb", k=3, weights="balanced")
    assert model.predict_proba([[1]])[0] == pytest.approx([5 / 7, 2 / 7])


def test_rejected_sample_gets_the_unknown_label():
    model = fit_one_feature([0, 1, 2, 20, 21, 22], "aaabbb", k=3, unknown=True)
    assert model.labels == ("a", "b", "unknown")
    assert model.predict([[3], [11], [21]]).tolist() == ["a", "unknown", "b"]


def test_headroom_is_one_training_range_on_each_side():
    model = fit_one_feature([10, 20], "ab", k=1)
    predictions = model.answer(model.to_raw([[0], [30], [-1e30], [1e30]]))
    assert predictions.saturated.tolist() == [False, False, True, True]
    assert predictions.label.tolist() == [0, 1, 0, 1]
    assert model.kneighbors([[30]])[0] == pytest.approx(1.0)


def test_constant_feature_counts_in_distances():
    model = fit_model([[0, 5], [10, 5]], ["a", "b"], Options(k=1))
    predictions = model.compute_predictions([[2, 5], [2, 6], [2, -1e9]])
    assert (np.diff(predictions.distances[:, 0]) > 0).all()
    assert predictions.saturated.tolist() == [False, False, True]


def test_integer_columns_have_unit_1_and_fractional_columns_get_extra_decimals():
    X = np.array([[0, 5.1, 0.00012], [4095, 7.9, 0.00034]])
    decimals = choose_decimals(X)
    assert decimals.tolist() == [0, 3, 7]
    assert to_raw(np.array([[-2.5, 0.2855, 1e9]]), decimals).tolist() == [[-3, 286, 2**31 - 1]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("max_value", [4, 255, 15_000])
def test_reference_search_equals_a_stable_sort_of_exact_distances(metric, max_value):
    rows, points = np.random.default_rng(max_value).integers(0, max_value, (2, 200, 7))
    exponent = 1 if metric == "manhattan" else 2
    all_distances = (np.abs(points[:, None] - rows) ** exponent).sum(axis=2)
    distances, row_indices = find_nearest_neighbors(points, rows, 9, metric)
    assert np.array_equal(row_indices, np.argsort(all_distances, axis=1, kind="stable")[:, :9])
    assert np.array_equal(distances, np.sort(all_distances, axis=1)[:, :9])


def test_feature_names_round_trip_and_numbered_runs_are_compressed():
    names = ("", "花 1", "x09", "x010", "a1", "a2", "a4", *(f"pixel{n}" for n in range(1, 785)))
    assert unpack_names(pack_names(names), len(names)) == names
    assert len(pack_names(names)) < 60


def test_model_bytes_are_deterministic_and_round_trip(model_file):
    table, model = load_table("wine"), knnlet.load(model_file("wine"))
    refitted = fit_model(table.X, table.y, Options(), feature_names=table.feature_names)
    assert refitted.to_bytes() == model.to_bytes() == Model(model.data).to_bytes()


def test_iris_model_is_within_its_size_limits(knnlet, tmp_path):
    knnlet("export", "iris", "-o", tmp_path / "iris.knn")
    model = Model.from_bytes((tmp_path / "iris.knn").read_bytes())
    assert model.data.index
    assert len(model.to_bytes()) <= 3000
    assert len(Model(replace(model.data, index=None)).to_bytes()) <= 1500


def test_probes_include_stored_rows_ties_boundaries_and_outliers(model_file):
    model = knnlet.load(model_file("iris"))
    predictions = model.answer(generate_probe_samples(model, 600))
    assert np.count_nonzero(predictions.distances[:, 0] == 0) >= model.n_rows
    assert np.count_nonzero(predictions.distances[:, 0] == predictions.distances[:, 1]) > 5
    assert np.count_nonzero(predictions.scores.max(axis=1) == 3) > 20
    assert 50 < np.count_nonzero(predictions.saturated) < 200


@pytest.mark.parametrize(
    ("X", "pattern"),
    [
        ([[1, 2]], "needs 1 values"),
        ([1], "For one sample"),
        ([[np.nan]], "nan"),
        ([["a"]], "numbers"),
    ],
)
def test_invalid_samples_raise_value_error(X, pattern):
    with pytest.raises(ValueError, match=pattern):
        fit_one_feature([0, 1], "ab", k=1).predict(X)
