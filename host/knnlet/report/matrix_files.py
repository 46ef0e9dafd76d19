"""Write the distance and neighbor matrices as CSV files."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from knnlet.errors import InputError
from knnlet.files import write_atomically
from knnlet.model.matrices import matrices
from knnlet.report.report_data import ReportData
from knnlet.tables.text import escape_formula

MAX_CELLS = 1_000_000
FILE_NAMES = (
    "distances.csv",
    "sorted_distances.csv",
    "neighbour_rows.csv",
    "neighbour_classes.csv",
)
SIGNATURE = "test row,".encode("utf-8-sig")  # the start of each file


def write_matrices(report: ReportData, output_directory: Path) -> int:
    """Write as many test rows as fit in MAX_CELLS per file, and return that row count."""
    model = report.model
    row_count = min(len(report.test_set.X), max(MAX_CELLS // model.n_rows, 1))
    test_set = report.test_set.take(np.arange(row_count))
    result = matrices(model, test_set.X)
    escaped_labels = {name: escape_formula(name) for name in model.labels}
    rank_header = [f"neighbour {rank + 1}" for rank in range(model.n_rows)]
    format_distance = "{:.6g}".format
    tables: list[tuple[list, Iterable[Iterable]]] = [
        (model.data.row_numbers.tolist(), (map(format_distance, row) for row in result.distances)),
        (rank_header, (map(format_distance, row) for row in result.sorted_distances)),
        (rank_header, result.neighbour_rows),
        (rank_header, (map(escaped_labels.get, row) for row in result.neighbour_classes)),
    ]
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot create {output_directory}: {error.strerror}. Change --matrices."
        raise InputError(message) from None
    for file_name, (header, rows) in zip(FILE_NAMES, tables, strict=True):
        buffer = io.StringIO()
        writer = csv.writer(buffer)
        writer.writerow(["test row", *header])
        writer.writerows(
            [row_number, *row] for row_number, row in zip(test_set.row_numbers, rows, strict=True)
        )
        # Without the byte order mark, Excel decodes non-ASCII names incorrectly.
        write_atomically(output_directory / file_name, buffer.getvalue().encode("utf-8-sig"))
    return row_count
