import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn import datasets
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier as KNN
from sklearn.neighbors import RadiusNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC

from knnlet import InputError, KNNClassifier, Model, from_sklearn
from knnlet.estimators.conversion import convert_to_model_data

SCALERS = [
    [],
    [MinMaxScaler()],
    [MinMaxScaler((-3, 7), clip=True)],
    [StandardScaler()],
    [StandardScaler(with_mean=False)],
    [StandardScaler(with_mean=False, with_std=False)],
    [RobustScaler(unit_variance=True)],
    [RobustScaler(with_centering=False)],
    [MaxAbsScaler()],
    [StandardScaler(), "passthrough", make_pipeline(MaxAbsScaler(), MinMaxScaler())],
]
PROJECTIONS = [
    [PCA(4)],
    [PCA(5, whiten=True)],
    [StandardScaler(), PCA()],
    [RobustScaler(), PCA(0.9)],
    [MinMaxScaler(clip=True), PCA(3), StandardScaler()],
    [LDA()],
    [LDA(store_covariance=True)],
    [LDA(solver="eigen")],
    [MaxAbsScaler(), LDA(solver="eigen", shrinkage="auto")],
    [StandardScaler(), PCA(6), LDA(), MinMaxScaler()],
]


def fit_pipeline(steps, X, y, **knn_params):
    return clone(make_pipeline(*steps, KNN(**knn_params))).fit(X, y)


def convert_without_index(estimator, X=None):
    return Model(convert_to_model_data(estimator, X))


def assert_equivalent(model, pipeline, samples):
    """Assert that at most two predictions differ, and that neighbor distances are close."""
    assert np.sum(model.predict(samples) != pipeline.predict(samples)) <= 2
    points = pipeline[:-1].transform(samples) if len(pipeline) > 1 else samples
    actual, expected = model.kneighbors(samples)[0], pipeline[-1].kneighbors(points)[0]
    if model.metric == "cosine":
        is_unsaturated = ~model.answer(model.to_raw(samples)).saturated
        actual = np.sqrt(2 * actual[is_unsaturated])
        expected = np.sqrt(2 * expected[is_unsaturated])
    rounding_error = model.step * model.data.points.shape[1]
    tolerance = max(2 * rounding_error, 0.03 * expected.mean())
    assert np.allclose(actual, expected, rtol=0.02, atol=tolerance)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("steps", SCALERS + PROJECTIONS, ids=str)
def test_conversion_preserves_predictions(wine, steps, metric):
    X, samples, y, _ = wine
    pipeline = fit_pipeline(steps, X, y, metric=metric, weights="distance")
    assert_equivalent(convert_without_index(pipeline), pipeline, samples)
    assert_equivalent(convert_without_index(pipeline, X), pipeline, samples)


@pytest.mark.parametrize(
    "steps", [steps for steps in PROJECTIONS if "clip" not in str(steps)], ids=str
)
def test_real_samples_do_not_saturate_a_projection(wine, steps):
    X, samples, y, _ = wine
    model = convert_without_index(fit_pipeline(steps, X, y))
    assert not model.answer(model.to_raw(np.vstack([X, samples]))).saturated.any()


def test_projection_supports_columns_of_any_scale_and_offset(wine):
    X, samples, y, _ = wine
    scales = 10.0 ** np.arange(-6, 7)
    X, samples = (X + 1000) * scales, (samples + 1000) * scales
    for steps in [LDA()], [StandardScaler(), PCA(4)]:
        pipeline = fit_pipeline(steps, X, y)
        assert_equivalent(convert_without_index(pipeline), pipeline, samples)


def test_single_discriminant_of_overlapping_classes_preserves_predictions():
    X, y = datasets.make_classification(800, 6, n_redundant=0, class_sep=0.7, random_state=0)
    pipeline = fit_pipeline([StandardScaler(), LDA()], X[:400], y[:400])
    model = convert_without_index(pipeline)
    assert (model.predict(X[400:]) == pipeline.predict(X[400:])).mean() >= 0.99


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("steps", [*SCALERS, [StandardScaler(), PCA()]], ids=str)
def test_recovered_columns_have_the_decimals_of_the_original_table(steps, dtype):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 1024, (200, 3))
    X = np.column_stack([counts[:, 0], counts[:, 1] - 2000, counts[:, 2] / 10]).astype(dtype)
    model = convert_without_index(fit_pipeline(steps, X, counts[:, 0] > 500))
    assert model.decimals.tolist() == [0, 0, 3]


def test_passing_X_restores_integer_columns_after_a_projection():
    X, y = datasets.load_digits(return_X_y=True)
    pipeline = fit_pipeline([PCA(10)], X[:300], y[:300])
    assert not convert_without_index(pipeline, X[:300]).decimals.any()
    for invalid_X in X[1:301], X[:200]:
        with pytest.raises(InputError, match="not the 300 rows"):
            from_sklearn(pipeline, invalid_X)


def test_clipping_matches_the_scaler(wine):
    X, samples, y, _ = wine
    pipeline = fit_pipeline([MinMaxScaler(clip=True)], X, y)
    assert_equivalent(convert_without_index(pipeline), pipeline, samples * 1.6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_constant_column_contributes_to_distances(wine, metric):
    X, samples, y, _ = wine
    X, samples = np.insert(X, 0, 7, axis=1), np.insert(samples, 0, 8, axis=1)
    pipeline = fit_pipeline([MinMaxScaler()], X, y, metric=metric, weights="distance")
    assert_equivalent(convert_without_index(pipeline), pipeline, samples)


def test_zero_rows_are_excluded_from_cosine_neighbors():
    X, y = np.array([[0, 0, 0], [9, 0, 0], [8, 1, 0], [0, 0, 0]]), ["zero", "a", "b", "zero"]
    knn = KNN(1, metric="cosine").fit(X, y)
    model = Model.from_bytes(from_sklearn(knn).to_bytes())
    assert model.predict([[1, 1, 5]]).tolist() == knn.predict([[1, 1, 5]]).tolist() == ["b"]
    assert model.kneighbors([[1, 1, 5]])[1].tolist() == [[2]]


@pytest.mark.parametrize(
    "classes",
    [[7, -2], [2.0, -1.0], [True, False], ["9", "10"], ["b", "B"], np.array([200, 3], np.uint8)],
    ids=str,
)
def test_label_dtype_and_tie_order_are_preserved(classes):
    knn = KNN(2).fit([[0], [10], [50], [60]], np.tile(classes, 2))
    model = Model.from_bytes(from_sklearn(knn).to_bytes())
    actual, expected = model.predict([[1], [9]]), knn.predict([[1], [9]])
    assert (actual.tolist(), actual.dtype) == (expected.tolist(), expected.dtype)
    assert model.classes_.tolist() == knn.classes_.tolist()


@pytest.mark.parametrize(
    ("knn_params", "metric"),
    [
        ({"p": 1}, "manhattan"),
        ({"p": 2.0}, "euclidean"),
        ({"p": None, "metric_params": {"p": 1}}, "manhattan"),
        ({"metric": "l1"}, "manhattan"),
        ({"metric": "cityblock"}, "manhattan"),
        ({"metric": "l2", "weights": None}, "euclidean"),
    ],
)
def test_metric_aliases_are_resolved(wine, knn_params, metric):
    assert convert_without_index(KNN(**knn_params).fit(wine[0], wine[2])).metric == metric


def test_nested_searches_convert_and_columns_match_by_name():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    y = y.map({0: "setosa", 1: "versicolor", 2: "virginica"})
    inner_search = GridSearchCV(KNN(), {"n_neighbors": [3]}, cv=2)
    pipeline = Pipeline([("skip", None), ("scale", StandardScaler()), ("knn", inner_search)])
    search = GridSearchCV(pipeline, {"scale": [MinMaxScaler()]}, cv=2).fit(X, y)
    model = from_sklearn(search, unknown=True)
    assert (model.k, model.feature_names) == (3, tuple(X.columns))
    assert (model.predict(X[X.columns[::-1]]) == search.predict(X)).mean() > 0.99
    assert model.predict(pd.DataFrame([[30] * 4], columns=X.columns)).tolist() == ["unknown"]


def test_sparse_training_rows_are_supported(wine):
    X, samples, y, _ = wine
    pipeline = fit_pipeline([MaxAbsScaler()], csr_matrix(X), y)
    assert_equivalent(convert_without_index(pipeline), pipeline, samples)


class CustomScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(), "SVC"),
        (RadiusNeighborsRegressor(), "RadiusNeighborsRegressor"),
        (KNNClassifier(), "model_"),
        (make_pipeline(Normalizer(), KNN()), "Normalizer"),
        (make_pipeline(CustomScaler(), KNN()), "CustomScaler"),
        (make_pipeline(PCA(3), MinMaxScaler(clip=True), KNN()), "clip=True"),
        (KNN(metric="chebyshev"), "chebyshev"),
        (KNN(p=3), "minkowski, with p=3"),
        (KNN(metric_params={"w": np.ones(13)}), "with w"),
        (KNN(weights=np.exp), "exp"),
        (KNN(64), "n_neighbors is 64"),
        (GridSearchCV(KNN(), {"p": [1]}, refit=False), "refit=True"),
    ],
)
def test_unsupported_estimator_is_named_in_the_error(wine, estimator, message):
    with pytest.raises(InputError, match=message):
        from_sklearn(estimator.fit(wine[0], wine[2]))


def test_unfitted_or_invalid_estimator_raises_input_error(wine):
    X, _, y, _ = wine
    for estimator, message in [
        (make_pipeline(StandardScaler(), KNN()), "not fitted"),
        ("model.pkl", "str cannot"),
        (None, "NoneType cannot"),
        (KNN().fit(X, np.c_[y, y]), "multi-output"),
        (fit_pipeline([PCA(whiten=True)], np.c_[X, X[:, 0]], y), "no variance"),
    ]:
        with pytest.raises(InputError, match=message):
            from_sklearn(estimator)


def test_frozen_estimators_are_unwrapped():
    X, y = datasets.load_iris(return_X_y=True)
    scaler = FrozenEstimator(StandardScaler().fit(X))
    pipeline = make_pipeline(scaler, KNN()).fit(X, y)
    expected = from_sklearn(make_pipeline(StandardScaler(), KNN()).fit(X, y))
    assert from_sklearn(FrozenEstimator(pipeline)).to_bytes() == expected.to_bytes()


def test_tuned_threshold_is_refused_with_its_cause():
    X, y = datasets.load_iris(return_X_y=True)
    classifier = TunedThresholdClassifierCV(KNN()).fit(X, y == 0)
    with pytest.raises(InputError, match="no decision threshold"):
        from_sklearn(classifier)


@pytest.mark.parametrize(("feature_count", "label"), [(2000, "b"), (2, "unknown")])
def test_errors_name_no_command_line_option(feature_count, label):
    classifier = KNN(1).fit(np.eye(2, feature_count), ["a", label])
    with pytest.raises(InputError) as error:
        from_sklearn(classifier, unknown=True)
    assert "--" not in str(error.value)
