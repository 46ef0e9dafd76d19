"""Selection of the label column and the feature columns."""

import pytest

from csv_tables import LABELS, MEASUREMENTS, ROW_COUNT, build_csv
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table


@pytest.mark.parametrize(
    ("columns", "expected_name"),
    [
        ({"kind": LABELS, "a": MEASUREMENTS, "b": [0, 1] * 20}, "kind"),
        ({"Target": [0, 1] * 20, "a": MEASUREMENTS, "b": [3, 4] * 20}, "Target"),
        ({"a": MEASUREMENTS, "b": [0, 1] * 20}, "b"),
        ({"a": MEASUREMENTS, "b": [n % 12 for n in range(ROW_COUNT)]}, "b"),
        ({"a": MEASUREMENTS, "b": [0, 1] * 20, "timestamp": range(100, 140)}, "b"),
    ],
)
def test_label_column_is_inferred_and_reported(columns, expected_name, write_csv):
    table = load_table(write_csv(build_csv(**columns)))
    assert table.label_name == expected_name
    assert repr(expected_name) in table.notes[0]


def test_column_selectors_override_inference(write_csv):
    path = write_csv(
        build_csv(
            id=range(ROW_COUNT), a=MEASUREMENTS, b=MEASUREMENTS, site=list("xxyy") * 10, kind=LABELS
        )
    )
    assert load_table(path, drop="site").feature_names == ("a", "b")
    assert load_table(path, label="KIND", drop=["2,site"]).feature_names == ("b",)
    assert load_table(path, label="5", features="b,id").X[3].tolist() == [MEASUREMENTS[3], 3]
    with pytest.raises(InputError, match="any of 'site', 'kind'"):
        load_table(path)
    with pytest.raises(InputError, match="line 2, column 'site': 'x' is text"):
        load_table(path, label="kind")
    with pytest.raises(InputError, match=r"no column 'knd'.*'kind'"):
        load_table(path, label="knd")
