"""CSV builders and assertions for the table reader's tests."""

import io

import numpy as np
import pandas as pd

from knnlet.tables.datasets import load_table
from knnlet.tables.samples import read_samples

ROW_COUNT = 40
MEASUREMENTS = [n * 37 % 23 / 4 for n in range(ROW_COUNT)]
LABELS = ["up", "down"] * (ROW_COUNT // 2)


def build_csv(**columns):
    """Return CSV text with one column per keyword argument."""
    rows = zip(*columns.values(), strict=True)
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)])


def parse_dataframe(text):
    return pd.read_csv(io.StringIO(text))


def assert_loads_as_iris(path, iris):
    """Assert that `path` equals `iris` as a training table and as samples. Return the table."""
    table = load_table(path)
    np.testing.assert_array_equal(table.X, iris.X)
    assert pd.factorize(table.y)[0].tolist() == [0] * 50 + [1] * 50 + [2] * 50
    assert table.row_numbers.tolist() == list(range(150))
    labels = sorted(set(table.y))
    samples = read_samples(path, table.feature_names, None, table.label_name, labels)
    np.testing.assert_array_equal(samples.X, iris.X)
    np.testing.assert_array_equal(samples.y, table.y)
    return table
