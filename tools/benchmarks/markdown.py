"""Markdown tables, in the form that docs/ uses."""

from collections.abc import Iterable, Sequence

type Row = Sequence[object]


def print_table(header: Row, rows: Iterable[Row]) -> None:
    """Print a table and a blank line. Each row is flushed as soon as `rows` yields it."""
    _print_row(header)
    print("|---" * len(header) + "|")
    for row in rows:
        _print_row(row)
    print()


def _print_row(row: Row) -> None:
    cells = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row)
    print(f"| {' | '.join(cells)} |", flush=True)
