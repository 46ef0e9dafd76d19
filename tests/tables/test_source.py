"""Encodings, workbooks and standard input."""

import io

import numpy as np
import pandas as pd
import pytest

from csv_tables import assert_loads_as_iris, parse_dataframe
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table


@pytest.mark.parametrize(
    ("encoding", "feature_name", "label"),
    [
        ("utf-8", "é", "猫"),
        ("utf-8-sig", "é", "猫"),
        ("utf-16", "é", "猫"),
        ("utf-16-le", "é", "猫"),
        ("cp1252", "Kelchlänge", "café"),
        ("cp1252", "T (°C)", "pequeño"),
        ("gbk", "花萼长度", "山鸢尾"),
    ],
)
def test_encoding_is_detected(encoding, feature_name, label, iris, iris_csv, write_csv):
    text = iris_csv.replace("sl,", feature_name + ",").replace("setosa", label)
    table = assert_loads_as_iris(write_csv(text, encoding), iris)
    assert (table.feature_names[0], table.y[0]) == (feature_name, label)


def test_explicit_encoding_overrides_detection(iris_csv, write_csv):
    path = write_csv(iris_csv.replace("setosa", "ирис"), "cp1251")
    assert load_table(path, encoding="cp1251").y[0] == "ирис"
    with pytest.raises(InputError, match=r"cannot decode .* as utf-8.*--encoding"):
        load_table(path, encoding="utf-8")
    with pytest.raises(InputError, match="unknown text encoding 'hex'"):
        load_table(path, encoding="hex")


@pytest.fixture
def workbook_path(iris_csv, tmp_path):
    path = tmp_path / "iris.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["Fisher"]}).to_excel(writer, sheet_name="cover", index=False)
        parse_dataframe(iris_csv).to_excel(writer, sheet_name="data", startrow=2, startcol=1)
    return path


def test_first_numeric_worksheet_is_read(workbook_path, iris):
    assert "'data'" in assert_loads_as_iris(workbook_path, iris).notes[0]


def test_worksheets_with_one_header_are_classes(iris, iris_csv, tmp_path):
    with pd.ExcelWriter(tmp_path / "iris.xlsx") as writer:
        for label, rows in parse_dataframe(iris_csv).groupby("species"):
            rows.iloc[:, :4].to_excel(writer, sheet_name=label, index=False)
    table = load_table(tmp_path / "iris.xlsx")
    assert (table.X.tolist(), table.y.tolist()) == (iris.X.tolist(), iris.y.tolist())


ARFF_HEADER = "% tiles\n@RELATION t\n@attribute 'r 1' real\n@attribute c {grün, 'a b'}\n@data\n"


def test_arff_is_read(write_csv):
    table = load_table(write_csv(ARFF_HEADER + "1.234,grün\n% comment\n2,'a b'\n"))
    assert (table.feature_names, table.X.tolist()) == (("r 1",), [[1.234], [2]])
    assert table.y.tolist() == ["grün", "a b"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (ARFF_HEADER + "{0 1}", "line 6: sparse ARFF"),
        (ARFF_HEADER.replace("real", "unknown"), "invalid ARFF header"),
        ("@relation t\n1,2\n", "invalid ARFF header"),
    ],
)
def test_invalid_arff_raises_input_error(text, expected_message, write_csv):
    with pytest.raises(InputError, match=expected_message):
        load_table(write_csv(text))


def test_truncated_workbook_raises_input_error(workbook_path):
    workbook_path.write_bytes(workbook_path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"not a valid \.xlsx workbook"):
        load_table(workbook_path)


def test_dash_reads_standard_input(iris, iris_csv, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(iris_csv.encode("utf-16"))))
    np.testing.assert_array_equal(load_table("-").X, iris.X)
