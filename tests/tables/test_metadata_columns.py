"""Measurements are not misclassified as metadata columns."""

import pytest

from csv_tables import LABELS, MEASUREMENTS, ROW_COUNT, build_csv
from knnlet.tables.datasets import load_table


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", sorted(n * 7 % 30 for n in range(ROW_COUNT))),
        ("adc", [n * n + 3 * n for n in range(ROW_COUNT)]),
        ("distance", range(0, 10 * ROW_COUNT, 10)),
        ("temperature", range(20, 20 + ROW_COUNT)),
        ("time", [n * 17 % 41 for n in range(ROW_COUNT)]),
        ("reaction_time", [n * n for n in range(ROW_COUNT)]),
        ("hour", [n % 24 for n in range(ROW_COUNT)]),
        ("acid", [n % 7 for n in range(ROW_COUNT)]),
    ],
)
def test_measurement_resembling_metadata_remains_a_feature(name, values, write_csv):
    table = load_table(write_csv(build_csv(**{name: values}, b=MEASUREMENTS, kind=LABELS)))
    assert table.feature_names == (name, "b")
