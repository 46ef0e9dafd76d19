"""Size budgets: parsing, the choice between rows and prototypes, and minimum sizes."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from array_models import fit_model
from knnlet import InputError, Model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options, parse_byte_size
from knnlet.training.prototypes.assembly import fit_prototype_model
from knnlet.training.prototypes.configs import PrototypeConfig

pytestmark = pytest.mark.usefixtures("short_training")

IRIS = load_iris(return_X_y=True)


def get_file_size(model):
    return len(model.to_bytes())


def get_min_budget(X, y, **options):
    """Return the minimum budget in bytes, as the error for a 1-byte budget gives it."""
    with pytest.raises(InputError, match="smallest") as error_info:
        fit_model(X, y, Options(budget=1, **options))
    return int(re.search(r"smallest that can is (\d+)", str(error_info.value))[1])


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([2048, np.int64(2048), "2048", "2,048", "2048B", "2,048 bytes", "2k", " 2 KiB "], 2048),
        (["16KB", "16kb", "16 KB"], 16_384),
        (["1.5MB", "1536K"], 1_572_864),
        (["0.1KB"], 102),
    ],
)
def test_byte_size_formats_are_parsed(sizes, expected):
    assert {parse_byte_size(size) for size in sizes} == {expected}


@pytest.mark.parametrize("text", ["", "KB", "-5", "1.5", "1,5KB", "16,00", "1e3", "2GB", True])
def test_invalid_byte_size_raises_input_error(text):
    with pytest.raises(InputError, match="such as 2048, 16KB"):
        Options(budget=text)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_index_is_dropped_before_rows_are(metric):
    indexed = fit_model(*IRIS, Options(metric=metric))
    unindexed = Model(replace(indexed.data, index=None))
    assert get_file_size(unindexed) < get_file_size(indexed)
    for expected in (indexed, unindexed):
        model = fit_model(*IRIS, Options(metric=metric, budget=get_file_size(expected)))
        assert model.to_bytes() == expected.to_bytes()
    reduced = fit_model(*IRIS, Options(metric=metric, budget=get_file_size(indexed) - 1))
    assert get_file_size(reduced) < get_file_size(indexed)
    assert np.array_equal(reduced.data.points, indexed.data.points)


def test_budget_one_byte_below_the_table_size_gives_prototypes():
    budget = get_file_size(Model(replace(fit_model(*IRIS, Options()).data, index=None))) - 1
    model = fit_model(*IRIS, Options(budget=budget))
    assert get_file_size(model) <= budget
    assert model.n_rows < 150
    assert model.data.encoder.projection


@pytest.mark.parametrize(
    "options",
    [{}, {"k": 9}, {"unknown": True, "tune": True}, {"metric": "manhattan"}, {"metric": "cosine"}],
    ids=str,
)
@pytest.mark.parametrize("step", [1, 15], ids=["150 rows", "10 rows"])
def test_budget_error_gives_the_minimum_budget(options, step):
    X, y = (array[::step] for array in IRIS)
    min_budget = get_min_budget(X, y, **options)
    assert get_file_size(fit_model(X, y, Options(budget=min_budget, **options))) == min_budget
    with pytest.raises(InputError, match=f"is {min_budget}"):
        fit_model(X, y, Options(budget=min_budget - 1, **options))


@pytest.mark.parametrize("k", [1, 5])
def test_every_class_has_enough_prototypes_for_a_majority(k):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(30), [200, *[4] * 27, 2, 1])
    X = rng.normal(size=(len(y), 5)).round(2) + y[:, None]
    for budget in (get_min_budget(X, y, k=k), 1000):
        model = fit_model(X, y, Options(k=k, budget=budget))
        assert len(model.class_sizes) == 30
        assert model.class_sizes.min() > k / 2


def generate_edge_case_tables():
    rng = np.random.default_rng(1)
    y = np.arange(120) % 3
    X = rng.normal(size=(120, 6)) + 3 * y[:, None]
    yield "constant", np.ones((120, 6)), y
    yield "duplicates", np.repeat(y[:, None], 6, axis=1), y
    yield "one column", X[:, :1].round(2), y
    yield "large offset", np.rint(X * 10) + 2_000_000_000, y
    yield "full int32 range", np.rint(X / np.abs(X).max() * (2**31 - 1)), y
    yield "mixed magnitudes", X * 10.0 ** np.arange(-9, 9, 3), y
    yield "outlier", np.vstack([X[1:].round(2), [1e6] * 6]), y
    yield "few wide rows", rng.integers(256, size=(6, 100)), y[:6]


@pytest.mark.parametrize("table", list(generate_edge_case_tables()), ids=lambda table: table[0])
def test_edge_case_table_gives_a_valid_file_within_the_budget(table):
    _, X, y = table
    budget = get_min_budget(X, y) + 120
    model = fit_model(X, y, Options(budget=budget))
    assert get_file_size(model) <= budget
    assert model.n_rows < len(X)
    assert np.array_equal(Model.from_bytes(model.to_bytes()).predict(X), model.predict(X))


@pytest.mark.parametrize("table", list(generate_edge_case_tables()), ids=lambda table: table[0])
def test_discriminant_initialization_handles_an_edge_case_table(table):
    _, X, y = table
    options, config = Options(budget=1000, tune=True), PrototypeConfig("standard", 1, 3, 1)
    model = fit_prototype_model(Dataset.from_arrays(X, y), config, options, 5)
    assert np.array_equal(Model.from_bytes(model.to_bytes()).predict(X), model.predict(X))


def test_tuned_prototypes_start_from_the_axis_that_separates_the_classes():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = 6 * rng.normal(size=(200, 1)) + rng.normal(size=(200, 2)) + [[0, 8]] * y[:, None]
    dataset, config = Dataset.from_arrays(X.round(2), y), PrototypeConfig("none", 1, 2, 1)
    model = fit_prototype_model(dataset, config, Options(budget=1000, tune=True), 1)
    assert np.mean(model.compute_predictions(X).label == y) > 0.95
