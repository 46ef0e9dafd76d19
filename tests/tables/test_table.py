"""Missing values, invalid input and size limits of a training table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csv_tables import LABELS, MEASUREMENTS, ROW_COUNT, build_csv
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table
from knnlet.tables.samples import read_samples


def test_rows_without_label_are_dropped_without_renumbering(write_csv):
    table = load_table(write_csv("a,b,c\n1,2,x\n5,6,\n7,8,y\n"))
    assert table.X.tolist() == [[1, 2], [7, 8]]
    assert table.row_numbers.tolist() == [0, 2]
    assert table.recordings.tolist() == [0, 1]
    assert "Dropped 1 row with no label" in table.notes[-1]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a;b;c\n987;2;x\n1.234;7;y", "line 3, column 'a': '1.234' has an ambiguous decimal"),
        ('a,b,c\n"1,234",2,x\n987,7,y', "line 2, column 'a': '1,234' has an ambiguous decimal"),
        ("a;b;c\n1.5;2;x\n2,5;7;y\n3.5;1;y", "line 3, column 'a': '2,5' differs"),
        ("a,b,c\n1,2,x\n3,4,y\n5,y\n", "line 4 has 2 cells, but the header has 3"),
        ("a,b,c\n1,5,2,5,x\n3,5,4,5,y\n", "line 2 has 5 cells, but the header has 3"),
        ("1.5,x\n3,4,y\n5,6,y\n", "line 1 has 2 cells"),
        ("1.5,oops,x\n3,4,y\n5,6,y\n", "line 1, column 2: 'oops' is not a number"),
        ("a,b,c\n1,inf,x\n3,4,y\n5,6,y\n", "line 2, column 'b': 'inf' is not a number"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,y\n7,8,x\n', "line 3: unterminated quote"),
        ("a,b,c\n1,2,xy\n3,4,XY \n", "single class 'xy'"),
        (
            build_csv(kind=[0, 1] * 20, a=MEASUREMENTS),
            "'a' appears to be a measurement.*such as 'kind'",
        ),
        (
            build_csv(a=MEASUREMENTS, b=[f"{n}.5 cm" for n in range(ROW_COUNT)], c=LABELS),
            "'0.5 cm' is text",
        ),
        (
            build_csv(a=MEASUREMENTS, target=[0, 0, 1, 1] * 10, kind=LABELS),
            "any of 'target', 'kind'",
        ),
        (build_csv(id=range(ROW_COUNT), kind=LABELS), "no feature"),
        ("a,c\n1,x\n2," + "y" * 201, "line 3, column 'c': the label has 201"),
        ("a,b,c\n", "no numeric rows"),
        ("\n\n", "is empty"),
    ],
)
def test_invalid_table_error_names_cause_and_location(text, expected_message, write_csv):
    with pytest.raises(InputError, match=expected_message):
        load_table(write_csv(text))


@pytest.mark.parametrize("limit_name", ["MAX_BYTES", "MAX_ROWS", "MAX_CELLS"])
def test_exceeding_size_limit_raises_input_error(limit_name, iris_csv, write_csv, monkeypatch):
    monkeypatch.setattr(f"knnlet.tables.table.{limit_name}", 100)
    with pytest.raises(InputError, match="limit"):
        load_table(write_csv(iris_csv))


def test_exceeding_column_limit_raises_input_error(write_csv):
    with pytest.raises(InputError, match="5,000 columns"):
        load_table(write_csv(",".join("1" * 5000)))


def test_arbitrary_text_loads_or_raises_single_line_error(write_csv):
    tokens = st.sampled_from([*'1,,,;\n\n\n\t "#.a-\0é', "2.5", "id", "NA", "label", "1e999"])

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(st.lists(tokens, max_size=40).map("".join))
    def check_text(text):
        for read_file in (load_table, lambda path: read_samples(path, ["column 1", "column 2"])):
            try:
                assert np.isfinite(read_file(write_csv(text)).X).all()
            except InputError as error:
                assert "\n" not in str(error)

    check_text()
