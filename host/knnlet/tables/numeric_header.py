"""Distinguishing a header of numeric names, such as `450,550,650,fruit`, from a data row."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import quote_text
from knnlet.tables.numbers import is_missing, is_number, parse_number

_MIN_HEADER_EVIDENCE = 3  # the signs of `_count_header_evidence` that make a row a header
_MIN_ROWS_PER_CLASS = 3


def resembles_header(row: list[str], following_rows: list[list[str]], source_name: str) -> bool:
    """Return whether `row` differs from `following_rows` as a header does.

    Raise InputError if it could equally be the only row of its class.
    """
    rows = [other for other in following_rows if len(other) == len(row)]
    if _count_header_evidence(row, rows) >= _MIN_HEADER_EVIDENCE:
        return True
    text_indices = [j for j, cell in enumerate(row) if not is_number(cell) and not is_missing(cell)]
    if len(text_indices) == 1:
        name = row[text_indices[0]]
        counts = Counter(other[text_indices[0]].casefold() for other in rows)
        # The last of `rows` may begin a class.
        has_classes = len(counts) > 1 and min([*counts.values()][:-1]) >= _MIN_ROWS_PER_CLASS
        is_variant = any(name.casefold().rstrip(".,;") in label for label in counts)
        if has_classes and not is_variant and not all(map(is_number, counts)):
            raise InputError(
                f"{source_name}: the first row is ambiguous: a header of numeric names, or the "
                f"only row of the class {quote_text(name)}. If it is a header, replace "
                f"{quote_text(name)} with 'label'; otherwise, add a header."
            )
    return False


def _count_header_evidence(row: list[str], rows: list[list[str]]) -> int:
    """Count the ways in which `row` resembles a header such as `450,550,650,fruit`."""
    indices = [j for j, cell in enumerate(row) if is_number(cell)]
    names = [parse_number(row[j].replace(",", "."), ".") for j in indices]
    if len(rows) < 4 or len(set(names)) < max(len(names), 1):
        return 0
    values = np.array(
        [[parse_number(other[j].replace(",", "."), ".") for j in indices] for other in rows]
    )
    minimums, maximums = np.fmin.reduce(values), np.fmax.reduce(values)

    def is_atypical(has_property: Callable[[NDArray], NDArray]) -> bool:
        """Return whether `row` has a property, computed by row, that most other rows lack."""
        matches = has_property(np.vstack([names, values]))
        return bool(matches[0] and matches[1:].mean() < 0.5)

    text_columns = [
        (cell, [other[j] for other in rows])
        for j, cell in enumerate(row)
        if j not in indices and not is_missing(cell)
    ]
    margins = (maximums - minimums) / 2
    return sum(
        [
            any(
                name not in cells and 2 * len(set(cells)) <= len(cells)
                for name, cells in text_columns
            ),
            bool(((names < minimums - margins) | (names > maximums + margins)).all()),
            is_atypical(lambda X: (np.round(X) == X).all(axis=1)),
            len(names) > 2 and is_atypical(lambda X: (np.diff(X) > 0).all(axis=1)),
            len(names) > 1 and is_atypical(lambda X: (X % 5 == 0).all(axis=1)),
        ]
    )
