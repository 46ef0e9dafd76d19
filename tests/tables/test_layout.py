"""Every file layout of Iris loads identically, as a training table and as samples."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from csv_tables import assert_loads_as_iris, parse_dataframe


def remove_header(text):
    return text.split("\n", 1)[1]


def convert_to_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


def make_column_prepender(name, make_cell):
    """Return a function that prepends a column of `make_cell(row_index)` to CSV text."""

    def prepend_column(text):
        header, *rows = text.splitlines()
        rows = [f"{make_cell(index)},{row}" for index, row in enumerate(rows)]
        return "\n".join([f"{name},{header}", *rows])

    return prepend_column


def format_with_savetxt(text, delimiter=" "):
    dataframe, file = parse_dataframe(text), io.StringIO()
    dataframe["species"] = pd.factorize(dataframe["species"])[0]
    np.savetxt(file, dataframe.to_numpy(), header="sl sw pl pw class", delimiter=delimiter)
    return file.getvalue()


VARIANTS = {
    "plain": lambda text: text,
    "no header": lambda text: remove_header(text) + "\n",
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "pipes": lambda text: text.replace(",", "|"),
    "aligned": lambda text: parse_dataframe(text).to_string(),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("a\n", "a\n\n,,,,\n"),
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
    "trailing commas, data only": lambda text: text.replace("a\n", "a,\n").replace("r\n", "r,\n"),
    "decimal commas": convert_to_decimal_commas,
    "decimal commas, no header": lambda text: convert_to_decimal_commas(remove_header(text)),
    "decimal commas, tabs": lambda text: convert_to_decimal_commas(text).replace(";", "\t"),
    "decimal commas, quoted": lambda text: parse_dataframe(text).to_csv(index=False, decimal=","),
    "german excel": lambda text: (
        "\ufeffMessreihe Iris;;;;\n;;;;\n" + convert_to_decimal_commas(text)
    ),
    "titles": lambda text: "Iris, by Fisher\nRows:,150\n\n" + text,
    "title, no header": lambda text: "Iris, Fisher\nIris, 1936\n" + remove_header(text),
    "serial monitor": lambda text: "".join(
        f"10:00:01.123 -> {row}" for row in text.splitlines(True)
    ),
    "null padding": lambda text: text + "\0\0",
    "counter from 101": make_column_prepender("flower number", lambda n: n + 101),
    "sep line": lambda text: "sep=;\n" + convert_to_decimal_commas(text),
    "grouped header": lambda text: "sepal,,petal,,\n" + text,
    "units": lambda text: text.replace("species\n", "species\ncm,cm,cm,cm,\n"),
    "comment lines": lambda text: "# log\n" + text.replace("\n7.0,", "\n# next, 2 more\n7.0,"),
    "concatenated files": lambda text: text.replace("\n7.0,", "\n\ufeffsl,sw,pl,pw,species\n7.0,"),
    "footer": lambda text: text + "876.5,458.6,563.7,179.9,Total\nSource: Fisher\n",
    "label first": lambda text: parse_dataframe(text).iloc[:, [4, 0, 1, 2, 3]].to_csv(index=False),
    "label between features, no header": lambda text: (
        parse_dataframe(text).iloc[:, [0, 1, 4, 2, 3]].to_csv(index=False, header=False)
    ),
    "pandas index": lambda text: parse_dataframe(text).to_csv(),
    "pandas index, twice": lambda text: parse_dataframe(parse_dataframe(text).to_csv()).to_csv(),
    "pandas names": lambda text: "0,1,2,3,4\n" + remove_header(text),
    "wavelengths": lambda text: "400,450,500,550,class\n" + remove_header(text),
    "write.table": lambda text: parse_dataframe(text).to_csv(sep=" ", index_label=False, quoting=2),
    "r row names": make_column_prepender('""', lambda n: f'"{n + 1}"'),
    "id": make_column_prepender("Id", lambda n: n + 1),
    "non-consecutive id": make_column_prepender("flowerID", lambda n: 7 * n % 1000),
    "id, no header": lambda text: remove_header(make_column_prepender("", lambda n: n + 1)(text)),
    "counter per class": make_column_prepender("Probe", lambda n: n % 50 + 1),
    "text id": make_column_prepender("specimen", lambda n: f"S{n:03}"),
    "dates": make_column_prepender("when", lambda n: f"2024-05-{n // 10 + 1:02} 10:00"),
    "unix time": make_column_prepender("logged", lambda n: 1_700_000_000 + n * n),
    "millis": make_column_prepender("time_ms", lambda n: 500 + 20 * n + n % 3),
    "millis, no header": lambda text: remove_header(
        make_column_prepender("", lambda n: 500 + 20 * n + n % 3)(text)
    ),
    "comment column": make_column_prepender("Remarks", lambda n: "" if n % 9 else '"wet, bent"'),
    "savetxt": format_with_savetxt,
    "savetxt, no header": lambda text: remove_header(format_with_savetxt(text, ",")),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_layout_variant_loads_as_iris(variant, iris, iris_csv, write_csv):
    table = assert_loads_as_iris(write_csv(VARIANTS[variant](iris_csv)), iris)
    assert table.y[0] == ("0" if "savetxt" in variant else "setosa")
    if not re.search("no header|pandas names|wavelengths", variant):
        assert table.feature_names == ("sl", "sw", "pl", "pw")


def test_footer_is_skipped_in_file_with_multiple_blocks(iris, iris_csv, write_csv, monkeypatch):
    monkeypatch.setattr("knnlet.tables.sheet._CELLS_PER_BLOCK", 1)
    assert_loads_as_iris(write_csv(VARIANTS["footer"](iris_csv)), iris)
