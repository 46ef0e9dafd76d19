"""Reading Weka's ARFF format as rows of text cells."""

import csv
import io
import re
from collections.abc import Iterator

from knnlet.errors import InputError
from knnlet.tables.rows import Row


def is_arff(head_lines: list[str]) -> bool:
    """Return whether the first of `head_lines` that is not a comment declares a relation."""
    lines = (line.strip() for line in head_lines)
    first_line = next((line for line in lines if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation\b", first_line, re.IGNORECASE))


def read_arff_rows(lines: list[str], source_name: str) -> Iterator[Row]:
    """Yield the attribute names, then the instances in `lines`."""
    from scipy.io.arff import loadarff

    data_start = next(
        (index + 1 for index, line in enumerate(lines) if line.lower().startswith("@data")), 0
    )
    # SciPy reads only the header, as it rejects strings, non-ASCII values and mixed quoting.
    header = re.sub(r"(?im)\sstring\s*$", " {text}", "".join(lines[:data_start]))
    try:
        names = loadarff(io.StringIO(header))[1].names()
    except OSError, ValueError, NotImplementedError, StopIteration:
        raise InputError(
            f"{source_name} has an invalid ARFF header. Correct it, or save the data as CSV."
        ) from None
    yield Row(data_start, names)
    for line_number, line in enumerate(map(str.strip, lines[data_start:]), data_start + 1):
        if line.startswith("{"):
            raise InputError(
                f"{source_name}, line {line_number}: sparse ARFF is not supported. Save it as CSV."
            )
        if not line.startswith("%"):
            reader = csv.reader(
                [line],
                delimiter="," if "," in line else "\t",
                quotechar='"' if '"' in line else "'",
                escapechar="\\",
                skipinitialspace=True,
            )
            yield Row(line_number, next(reader))
