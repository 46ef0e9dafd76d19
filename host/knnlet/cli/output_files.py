"""Overwrite protection: a command replaces only what it can rebuild, unless --force is given."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click

from knnlet.errors import InputError
from knnlet.messages import format_count
from knnlet.model import Model, load

_SIGNATURE_SEARCH_BYTES = 4096

force_option = click.option(
    "--force", is_flag=True, help="Overwrite an output file that knnlet cannot rebuild."
)


def validate_output_path(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Raise InputError if `path` has no directory, or is one of `inputs`, where - is stdin."""
    if not path.parent.is_dir():
        raise InputError(f"there is no directory {path.parent}. Create it, or change the output.")
    for source in inputs:
        input_path = Path("/dev/stdin" if source == "-" else source)
        if path.is_file() and input_path.exists() and path.samefile(input_path):
            raise InputError(f"the output {path} is also an input. Choose another output path.")


def protect_file(path: Path, signature: bytes, description: str) -> None:
    """Raise InputError unless `path` is new, empty or has `signature` near its start.

    `signature` identifies the command's own output, and `description` names that output.
    """
    if _has_content(path) and signature not in _read_prefix(path):
        raise _make_overwrite_error(path, f"is not {description}")


def protect_model_file(path: Path, replacement: Model | None = None) -> None:
    """Raise InputError unless `path` is new, empty or a model with no rows `replacement` lacks."""
    if not _has_content(path):
        return
    try:
        lost_rows = _count_learned_rows(load(path))
    except InputError:
        raise _make_overwrite_error(path, "is not a model that this knnlet can read") from None
    if replacement is not None:
        lost_rows -= _count_learned_rows(replacement)
    if lost_rows:
        count = format_count(lost_rows.total(), "learned row")
        raise _make_overwrite_error(path, f"has {count} that would be lost")


def protect_table_file(path: Path, replacement: bytes) -> None:
    """Raise InputError unless `path` is new, or each of its lines is in `replacement`."""
    if _has_content(path):
        lines = _read_prefix(path, 2 * len(replacement)).splitlines()
        if Counter(lines) - Counter(replacement.splitlines()):
            raise _make_overwrite_error(path, "holds other rows")


def _count_learned_rows(model: Model) -> Counter[tuple]:
    return Counter((*row, label) for row, label in zip(*model.learned(), strict=True))


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _read_prefix(path: Path, size: int = _SIGNATURE_SEARCH_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise _make_overwrite_error(path, f"cannot be read ({error.strerror})") from None


def _make_overwrite_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} {reason}, so it was kept. Choose another path, or overwrite it with --force."
    )
