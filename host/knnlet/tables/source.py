"""Reading a file or standard input as numbered rows of text cells, whatever its format."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO

from knnlet.errors import InputError
from knnlet.messages import format_count, quote_text
from knnlet.tables.arff import is_arff, read_arff_rows
from knnlet.tables.live_lines import START_TIMEOUT_S, LiveLineReader
from knnlet.tables.pipe import PipeReader
from knnlet.tables.printed_lines import strip_log_markup
from knnlet.tables.printed_table import PrintedTable, find_boot_messages, is_printed_log
from knnlet.tables.rows import (
    Row,
    detect_delimiter,
    detect_terminator,
    find_modal_width,
    parse_rows,
    remove_terminator,
)
from knnlet.tables.workbook import read_workbook_rows

__all__ = ["Row", "Source", "detect_delimiter", "find_modal_width"]

STDIN_PATH = "-"

# A table has little text to detect an encoding from, so more candidates lower the accuracy.
_CANDIDATE_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "gb18030",
)
_ENCODING_SAMPLE_BYTES = 32_000_000
_FORMAT_SAMPLE_CHARACTERS = 30_000
_MIN_FORMAT_SAMPLE_LINES = 10
_MAX_LINE_LENGTH = 1_000_000
_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass
class Source:
    """An open table, with informational `notes` on how it is decoded."""

    name: str
    rows: Iterator[Row]
    delimiter: str | None  # None for a workbook
    notes: list[str] = field(default_factory=list)
    later_batches: Iterable[Iterable[Row]] = ()  # the rows that follow `rows`, as they arrive


@contextmanager
def open_source(
    path: str,
    encoding: str | None,
    max_bytes: int | None = None,
    expected_names: Sequence[str] = (),
    is_live: bool = False,
) -> Iterator[Source]:
    """Open the table at `path` and read its rows lazily. Detect the encoding if it is None.

    `expected_names` are a model's features, if the rows are samples for it. With `is_live`, a pipe
    is not read to its end first, and the rows that arrive later are in `later_batches`.
    """
    name = "standard input" if path == STDIN_PATH else path
    _validate_encoding(encoding)
    with ExitStack() as stack:
        try:
            file = (
                sys.stdin.buffer
                if path == STDIN_PATH
                else stack.enter_context(Path(path).open("rb"))
            )
            live_source = None
            if is_live and not file.seekable():
                pipe = PipeReader(file.fileno())
                file = io.BytesIO()
                live_source = _open_live_source(pipe, file, name, encoding, expected_names)
            elif path == STDIN_PATH or not file.seekable():
                file = _copy_to_temporary_file(file, stack)
            size_bytes = file.seek(0, io.SEEK_END)
            file.seek(0)
            signature = file.read(len(_ZIP_SIGNATURE))
            file.seek(0)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}. Check the path.") from None
        if max_bytes is not None and size_bytes > max_bytes:
            raise InputError(
                f"{name} has {size_bytes:,} bytes, but the limit is {max_bytes:,}. Use fewer rows."
            )
        if live_source:
            yield live_source
        elif signature == _ZIP_SIGNATURE:
            notes = [f"{name} is a workbook, so --encoding does not apply."] if encoding else []
            yield Source(name, read_workbook_rows(file, name, notes), None, notes)
        else:
            yield _open_text_source(file, name, encoding, expected_names, stack)


def read_printed_sample(text: str, expected_names: Sequence[str]) -> Source | None:
    """Return `text` as a table if it is one sample with names, such as `R=1 G=2`, or else None."""
    if not re.search(r"[:=] ?[(\[]?[-+.\d]", text) or not is_printed_log([text]):
        return None
    return _parse_lines([text], (), (), "the sample", expected_names)


def _validate_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"unknown text encoding {quote_text(str(encoding))}. Try --encoding utf-8 or cp1252."
        ) from None


def _copy_to_temporary_file(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    temporary_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, temporary_file)
    return temporary_file


def _open_text_source(
    file: IO[bytes],
    name: str,
    encoding: str | None,
    expected_names: Sequence[str],
    stack: ExitStack,
) -> Source:
    codec = encoding or _detect_encoding(file)
    if codec is None:
        raise InputError(f"{name} is not delimited text or a workbook. Save it as CSV or .xlsx.")
    # Line noise in a log makes it resemble Windows-1252, in which five bytes are undefined.
    errors = "replace" if not encoding and codec.endswith("1252") else "strict"
    lines = _read_lines(stack.enter_context(io.TextIOWrapper(file, codec, errors)), name)
    source = _parse_lines(_take_head_lines(lines), lines, (), name, expected_names)
    if not encoding and not codec.lower().startswith(("ascii", "utf")):
        source.notes.append(f"Decoded {name} as {codec}. If names are garbled, pass --encoding.")
    return source


def _open_live_source(
    pipe: PipeReader,
    copy: IO[bytes],
    name: str,
    encoding: str | None,
    expected_names: Sequence[str],
) -> Source | None:
    """Return a source once `pipe` has delivered a sample, or None if `copy` holds all its input."""
    copy.write(content := pipe.read_batch(idle_timeout_s=START_TIMEOUT_S))
    while content.startswith(_ZIP_SIGNATURE) and not pipe.is_finished:
        copy.write(pipe.read_batch())
    if pipe.is_finished:
        return None
    codec = encoding or _detect_encoding(io.BytesIO(content))
    reader = LiveLineReader(pipe, "utf-8" if codec in (None, "ascii") else str(codec), content)
    if (lines := reader.read_head_lines(len(expected_names), copy)) is None:
        return None
    remaining_lines = iter(lines)
    head_lines = _take_head_lines(remaining_lines)
    source = _parse_lines(head_lines, remaining_lines, reader.read_batches(), name, expected_names)
    source.notes += reader.notes
    return source


def _take_head_lines(lines: Iterator[str]) -> list[str]:
    """Consume and return the `lines` from which the format is detected."""
    head_lines, character_count = [], 0
    for line in lines:
        head_lines.append(line)
        character_count += len(line)
        if (
            character_count > _FORMAT_SAMPLE_CHARACTERS
            and len(head_lines) >= _MIN_FORMAT_SAMPLE_LINES
        ):
            break
    return head_lines


def _parse_lines(
    head_lines: list[str],
    remaining_lines: Iterable[str],
    later_batches: Iterable[list[str]],
    name: str,
    expected_names: Sequence[str],
) -> Source:
    """Return the rows of all lines, in the format of `head_lines`."""
    if is_arff(head_lines):
        return Source(name, read_arff_rows([*head_lines, *remaining_lines], name), ",")
    notes: list[str] = []
    boot_indices = find_boot_messages(head_lines, expected_names, is_live=bool(later_batches))
    data_lines = ["\n" if index in boot_indices else line for index, line in enumerate(head_lines)]
    if boot_indices:
        notes.append(f"Skipped {format_count(len(boot_indices), 'line')} of boot messages.")
    lines = chain(data_lines, remaining_lines)
    if is_printed_log(data_lines):
        table = PrintedTable(name, notes, expected_names)
        rows = table.read_first_batch(list(lines))
        return Source(name, rows, ",", notes, map(table.read_later_batch, later_batches))
    terminator = detect_terminator(data_lines)
    delimiter = detect_delimiter(list(remove_terminator(data_lines, terminator)))

    def parse_batches() -> Iterator[Iterator[Row]]:
        line_count = 0
        for batch in chain([list(lines)], later_batches):
            yield parse_rows(remove_terminator(batch, terminator), delimiter, name, line_count)
            line_count += len(batch)

    if later_batches:
        batches = parse_batches()
        return Source(name, next(batches), delimiter, notes, batches)
    rows = parse_rows(remove_terminator(lines, terminator), delimiter, name)
    return Source(name, rows, delimiter, notes)


def _detect_encoding(file: IO[bytes]) -> str | None:
    import chardet

    head_bytes = file.read(_ENCODING_SAMPLE_BYTES + 1)
    file.seek(0)
    detection = chardet.detect(
        head_bytes, max_bytes=_ENCODING_SAMPLE_BYTES, include_encodings=_CANDIDATE_ENCODINGS
    )
    return detection["encoding"]


def _read_lines(text_file: io.TextIOWrapper, source_name: str) -> Iterator[str]:
    """Yield the lines of `text_file`, without a serial monitor's timestamps."""
    try:
        while line := text_file.readline(_MAX_LINE_LENGTH):
            if len(line) == _MAX_LINE_LENGTH:
                raise InputError(
                    f"{source_name} has a line that reaches the limit of {_MAX_LINE_LENGTH:,} "
                    "characters. Write one row per line."
                )
            yield strip_log_markup(line)
    except UnicodeError:
        raise InputError(
            f"cannot decode {source_name} as {text_file.encoding}. "
            "Specify its encoding with --encoding."
        ) from None
