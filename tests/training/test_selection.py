"""Hyperparameter selection and accuracy estimation."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from array_models import fit_model
from knnlet.model import Model
from knnlet.tables.datasets import load_table
from knnlet.training.builder import build_full_model, build_model, evaluate_build
from knnlet.training.dataset import Dataset
from knnlet.training.discriminant import fit_discriminant
from knnlet.training.evaluation import cross_validate
from knnlet.training.options import Options
from knnlet.training.selection import select_hyperparameters
from knnlet.training.splits import sample_capped, sample_stratified


def make_blobs(class_sizes, separation, feature_count=2, seed=0):
    """Return X and y of unit Gaussian classes, `separation` apart along the first feature."""
    class_indices = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = np.random.default_rng(seed).normal(size=(len(class_indices), feature_count))
    X[:, 0] += separation * class_indices
    return X.round(3), np.char.add("c", class_indices.astype(str))


def build_and_evaluate(X, y, options):
    build = build_model(Dataset.from_arrays(X, y), options)
    return build.model, evaluate_build(build)


def test_auto_k_is_large_for_overlapping_classes():
    assert fit_model(*make_blobs([300, 300], 1.5), Options(k="auto")).k >= 9


def test_auto_k_is_small_for_small_clusters():
    indices = np.arange(400)
    cluster_indices = indices // 4
    X = (indices + 20 * cluster_indices)[:, None]
    assert fit_model(X, cluster_indices % 2, Options(k="auto")).k < 5


@pytest.mark.parametrize("minority_size", [1, 2, 4])
def test_auto_k_allows_the_smallest_class_a_majority(minority_size):
    X, y = make_blobs([100, 100, minority_size], 1)
    assert fit_model(X, y, Options(k="auto")).k < 2 * minority_size


def test_tuning_selects_a_projection_for_correlated_noise():
    X, y = make_blobs([100, 100], 6, feature_count=6)
    X += 30 * np.random.default_rng(1).normal(size=(200, 1))
    baseline, tuned = (fit_model(X[::2], y[::2], Options(3, tune=tune)) for tune in (False, True))
    assert tuned.k == 3
    tuned = Model.from_bytes(tuned.to_bytes())
    assert tuned.data.encoder.projection is not None
    accuracies = [np.mean(model.predict(X[1::2]) == y[1::2]) for model in (baseline, tuned)]
    assert accuracies[1] > accuracies[0] + 0.05


def test_discriminant_correlates_with_scikit_learn_lda():
    iris = load_table("iris")
    actual = fit_discriminant(iris.X, iris.y).transform(iris.X)
    expected = LinearDiscriminantAnalysis().fit_transform(iris.X, iris.y)
    for axis in (0, 1):
        assert abs(np.corrcoef(actual[:, axis], expected[:, axis])[0, 1]) > 0.99


@pytest.mark.parametrize(
    "class_sizes", [[1, 1], [2, 1], [1, 1, 1], [12, 1], [1, 12], [1] * 12, [6, 6]]
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "balanced"])
def test_tuning_accepts_tiny_tables(class_sizes, metric, weights):
    options = Options(tune=True, metric=metric, weights=weights)
    model, result = build_and_evaluate(*make_blobs(class_sizes, 9), options)
    assert model.class_sizes.tolist() == class_sizes
    if max(class_sizes) == 1:
        assert result.evaluation is None
    else:
        assert np.isnan(result.evaluation.recall).tolist() == [size == 1 for size in class_sizes]


def test_tuning_on_noise_does_not_inflate_the_estimate():
    _, result = build_and_evaluate(*make_blobs([40, 40], 0, feature_count=60), Options(tune=True))
    assert result.evaluation.accuracy < 0.65


def test_cross_validation_withholds_test_rows_from_the_model_factory():
    X, _ = make_blobs([20, 30], 3)
    train_row_numbers = []

    def build_fold_model(train_set):
        train_row_numbers.extend(train_set.row_numbers)
        return build_full_model(train_set, Options(k=1))

    evaluation = cross_validate(Dataset.from_arrays(X, np.arange(50) % 2), build_fold_model)
    assert np.bincount(train_row_numbers).tolist() == [4] * 50
    assert evaluation.confusion.sum() == 50
    assert evaluation.accuracy < 0.8  # a leaked row would be its own nearest neighbor


def test_estimate_for_a_large_sorted_table_is_unbiased():
    dataset = Dataset.from_arrays(*make_blobs([27_000, 3000], 2, feature_count=1))
    evaluation = cross_validate(dataset, lambda fold: build_full_model(fold, Options()))
    X_test, y_test = make_blobs([9000, 1000], 2, feature_count=1, seed=1)
    expected = np.mean(build_full_model(dataset, Options()).predict(X_test) == y_test)
    assert evaluation.accuracy == pytest.approx(expected, abs=0.012)


def test_trial_models_clip_outliers_like_the_exported_model():
    X, y = make_blobs([300, 300], 6)
    X[::150] = 1e6  # without clipping, all other rows quantize to one point
    X_test, y_test = make_blobs([100, 100], 6, seed=1)
    assert set(map(tuple, X_test)).isdisjoint(map(tuple, X))
    exported_model, result = build_and_evaluate(X, y, Options())
    assert result.evaluation.accuracy > 0.97
    for model in exported_model, build_full_model(Dataset.from_arrays(X, y), Options()):
        assert model.answer(model.to_raw(X[:1])).saturated
        assert np.mean(model.predict(X_test) == y_test) > 0.97


def test_outvoted_class_warning_gives_its_name_and_recall():
    X, y = make_blobs([400, 20], 2)
    _, uniform = build_and_evaluate(X, y, Options(15))
    (warning,) = uniform.warnings
    assert "'c1' (20 rows)" in warning
    assert f"recall is {uniform.evaluation.recall[1]:.0%}" in warning
    _, balanced = build_and_evaluate(X, y, Options(15, weights="balanced"))
    assert balanced.warnings == []
    assert balanced.evaluation.recall[1] > uniform.evaluation.recall[1] + 0.3


def test_equal_class_sizes_give_no_warning():
    _, result = build_and_evaluate(*make_blobs([200, 200], 1), Options(15))
    assert result.warnings == []


def test_sampling_keeps_small_classes():
    class_indices = np.repeat([0, 1, 2], [900, 98, 2])
    assert np.bincount(class_indices[sample_stratified(class_indices, 100)]).tolist() == [90, 10, 1]
    assert np.bincount(class_indices[sample_capped(class_indices, 100)]).tolist() == [49, 49, 2]
    assert len(sample_capped(class_indices, 1000)) == 1000


def test_projection_keeps_k_small_enough_for_a_learned_class():
    """Overlapping classes favor a large k, and the shared noise favors a projection."""
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = rng.normal(0, 10, (600, 1)) + rng.normal(0, 1, (600, 6)) + np.outer(y, [1, -1, 0, 0, 0, 0])
    selection = select_hyperparameters(Dataset.from_arrays(X, y), Options(tune=True))
    assert (selection.scaling, selection.rule.k) == ("lda", 9)
