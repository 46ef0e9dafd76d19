"""Matching the readings that a board prints to the columns of a capture file."""

from collections.abc import Sequence
from pathlib import Path

from knnlet.errors import InputError
from knnlet.messages import check_printable, format_count, format_names, quote_text
from knnlet.model.inputs import make_default_names
from knnlet.tables.layout import LABEL_COLUMN_NAMES
from knnlet.tables.metadata_columns import HOST_CLOCK_NAME, RECORDING_COLUMN_NAME
from knnlet.tables.numbers import is_missing
from knnlet.tables.printed_stream import PrintedSample
from knnlet.tables.text import normalize_text

_RESERVED_NAMES = (*LABEL_COLUMN_NAMES, RECORDING_COLUMN_NAME, HOST_CLOCK_NAME)


class ColumnMatcher:
    """Names the readings of each sample. The first sample decides between names and positions."""

    def __init__(
        self, path: Path, requested_names: Sequence[str], file_names: Sequence[str], has_gaps: bool
    ) -> None:
        """`requested_names` is --columns. `file_names` and `has_gaps` describe the file."""
        self._path = path
        self._is_requested = bool(requested_names)
        self._is_existing_file = bool(file_names)
        self._has_gaps = has_gaps
        self.names = _validate_names(requested_names, "--columns") or list(file_names)
        self._first_sample: PrintedSample | None = None
        self._positional_names: list[str] = []  # empty if the printed names are used

    def name_readings(self, sample: PrintedSample) -> dict[str, str]:
        """Return the readings of `sample` by column name, or raise InputError on a mismatch."""
        first_sample = self._first_sample
        if first_sample is None:
            self._choose_matching(sample)
            self._first_sample = sample
        elif sample.names != first_sample.names and (
            self._positional_names or not sample.is_sparse
        ):
            raise InputError(
                f"the board's output changed from {_describe_sample(first_sample)} to "
                f"{_describe_sample(sample)}. Print every sample alike."
            )
        readings = dict(zip(self._positional_names or sample.names, sample.readings, strict=True))
        if self._is_requested:
            return {name: readings.get(name, "") for name in self.names}
        if sample.is_sparse:
            _validate_names(list(readings), "the board's output")
        return readings

    def _choose_matching(self, sample: PrintedSample) -> None:
        default_names = make_default_names(len(sample.names))
        printed_names = [
            name or default for name, default in zip(sample.names, default_names, strict=True)
        ]
        if not self.names:
            self.names = _validate_names(printed_names, "the board's output")
            self._positional_names = [] if sample.is_sparse else self.names
            return
        shared_names = set(self.names).intersection(sample.names)
        if shared_names == set(self.names) and (
            self._is_requested or len(sample.names) == len(self.names)
        ):
            return
        if sample.is_sparse and (shared_names or (self._has_gaps and not self._is_requested)):
            return
        # The names in a scan identify access points, so they are never replaced implicitly.
        can_rename = (
            self._is_requested or not sample.is_sparse or tuple(self.names) == default_names
        )
        keeps_shared_names = all(
            name == printed_name or printed_name not in shared_names
            for name, printed_name in zip(self.names, sample.names, strict=False)
        )
        if len(sample.names) == len(self.names) and can_rename and keeps_shared_names:
            self._positional_names = self.names
            return
        reference, hint = "--columns specifies", "Correct --columns"
        if self._is_existing_file:
            reference, hint = f"{self._path} requires", "Specify another file with -o"
        raise InputError(
            f"the board prints {_describe_sample(sample)} per line, but {reference} "
            f"{len(self.names)}: {format_names(self.names)}. {hint}, or change the board's output."
        )


def _describe_sample(sample: PrintedSample) -> str:
    names = f" ({format_names(filter(None, sample.names))})" if any(sample.names) else ""
    return format_count(len(sample.readings), "number") + names


def _validate_names(raw_names: Sequence[str], origin: str) -> list[str]:
    """Return `raw_names` normalized. Raise InputError if one is invalid in a header."""
    check_printable(raw_names, "column")
    names = [normalize_text(name) for name in raw_names]
    for name in names:
        if name.casefold() in _RESERVED_NAMES:
            raise InputError(
                f"{origin} has the name {quote_text(name)}, which is reserved for a column that "
                "capture fills. List only features with --columns."
            )
        if names.count(name) > 1 or is_missing(name) or name.startswith("#"):
            raise InputError(
                f"{origin} has the duplicate or invalid name {quote_text(name)}. "
                "Specify a unique name for each feature with --columns."
            )
    return names
