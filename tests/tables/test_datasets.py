"""The built-in data sets."""

import numpy as np

from knnlet.tables.datasets import load_table


def test_books_dataset_is_deterministic_and_within_range():
    books = load_table("books")
    on_topic_counts = np.where(books.y == "DS", books.X[:, 0], books.X[:, 1])
    off_topic_counts = books.X.sum(axis=1) - on_topic_counts
    assert books.y.tolist() == ["DS"] * 50 + ["OS"] * 50
    assert 10 <= on_topic_counts.min() < on_topic_counts.max() <= 100
    assert 0 <= off_topic_counts.min() < off_topic_counts.max() <= 10
    np.testing.assert_array_equal(books.X, load_table("books").X)


def test_features_and_drop_apply_to_built_in_datasets(iris):
    np.testing.assert_array_equal(load_table("iris", features="4,1").X, iris.X[:, [3, 0]])
    assert load_table("wine", drop="alcohol").X.shape == (178, 12)
