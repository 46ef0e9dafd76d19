"""Label normalization and missing labels."""

import pytest

from csv_tables import MEASUREMENTS, build_csv
from knnlet.tables.datasets import load_table


@pytest.mark.parametrize(
    ("cells", "expected_labels"),
    [
        (["cat", "Cat ", "cat", "ＣＡＴ.", "dog"], ["cat", "cat", "cat", "cat", "dog"]),
        (["a", "A", "b"], ["a", "A", "b"]),
        (["None", "Mild", "NA"], ["None", "Mild"]),
        (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
        (["1.000e+00", "2.0", "None", "-1"], ["1", "2", "-1"]),
        (["007", "1_0", "3e5", "x"], ["007", "1_0", "3e5", "x"]),
        (["+", "-"], ["+", "-"]),
        (["\x1b[31mre\x07d\x1b[0m", '"two\nlines"', "x"], ["red", "two lines", "x"]),
    ],
)
def test_label_variants_are_merged_and_missing_labels_dropped(cells, expected_labels, write_csv):
    path = write_csv(build_csv(a=MEASUREMENTS[: len(cells)], label=cells))
    assert load_table(path, encoding="utf-8").y.tolist() == expected_labels
