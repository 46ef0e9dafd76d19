"""Reading samples from files, standard input, a built-in data set or a command-line argument."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_count, format_names, quote_text
from knnlet.tables.corrupt_rows import CorruptRowFilter
from knnlet.tables.datasets import is_built_in, load_table, reject_options
from knnlet.tables.labels import (
    NO_LABEL,
    is_word,
    make_label_key,
    match_spelling,
    normalize_label,
    read_labels,
)
from knnlet.tables.matching import ExpectedSchema, infer_label_index, match_columns, match_names
from knnlet.tables.metadata_columns import RECORDING_COLUMN_NAME
from knnlet.tables.numbers import detect_decimal_marks, is_missing, is_number, parse_number
from knnlet.tables.paths import DataPaths, derive_path_labels, find_data_files, list_arguments
from knnlet.tables.recordings import find_clock_seconds
from knnlet.tables.regression_table import read_targets
from knnlet.tables.rows import detect_delimiter
from knnlet.tables.sheet import Column, Sheet
from knnlet.tables.source import STDIN_PATH, open_source, read_printed_sample


@dataclass(frozen=True)
class Samples:
    X: NDArray[np.float64]  # (samples, features), in the model's feature order
    y: NDArray[np.str_] | None  # (samples,), in the model's spelling; NO_LABEL if missing
    notes: list[str] = field(default_factory=list)
    inferred_label_column: str | None = None  # the source of `y`, if `infer_label_index` chose it
    # (samples,); it changes between files and captures, which a window must not span
    recordings: NDArray[np.str_] = field(default_factory=lambda: np.empty(0, np.str_))
    targets: NDArray[np.float64] | None = None  # (samples, targets), NaN if missing
    clock: NDArray[np.float64] | None = None  # (samples,) in seconds, of a stream; NaN if unknown

    def __post_init__(self) -> None:
        if not len(self.recordings):
            object.__setattr__(self, "recordings", np.full(len(self.X), ""))

    def get_clock(self) -> NDArray[np.float64]:
        """Return `clock`, or NaN for each sample if there is none."""
        return np.full(len(self.X), np.nan) if self.clock is None else self.clock


@dataclass(frozen=True)
class _ReadOptions:
    encoding: str | None
    decimal: str | None
    use_path_labels: bool = False
    is_live: bool = False
    is_stream: bool = False


def read_samples(
    source: DataPaths,
    feature_names: Sequence[str],
    encoding: str | None = None,
    label_name: str | None = None,
    labels: Sequence[str] = (),
    decimal: str | None = None,
    allow_new_labels: bool = False,
    allow_missing: bool = False,
    use_path_labels: bool = False,
    is_stream: bool = False,
) -> Samples:
    """Read all samples from `source`: paths, `-`, a built-in data set, or a literal like `1,2`.

    `feature_names`, `label_name` and `labels` are the model's, and identify the columns. With
    `allow_new_labels`, the label column need not contain any of `labels`; a file without one then
    has the class of its path if `use_path_labels`. With `allow_missing`, a missing reading is NaN.
    With `is_stream`, the rows are the readings of a window model, and have a `clock`.
    """
    expected = ExpectedSchema(feature_names, label_name, labels, allow_new_labels, allow_missing)
    options = _ReadOptions(encoding, decimal, use_path_labels=use_path_labels, is_stream=is_stream)
    blocks = list(_read_blocks(list_arguments(source), expected, options))
    y_blocks = [np.full(len(block.X), NO_LABEL) if block.y is None else block.y for block in blocks]
    inferred_names = (block.inferred_label_column for block in blocks)
    return Samples(
        np.concatenate([block.X for block in blocks]),
        None if all(block.y is None for block in blocks) else np.concatenate(y_blocks),
        [note for block in blocks for note in block.notes],
        next(filter(None, inferred_names), None),
        np.concatenate([block.recordings for block in blocks]),
        clock=np.concatenate([block.get_clock() for block in blocks]) if is_stream else None,
    )


def stream_samples(
    source: DataPaths,
    feature_names: Sequence[str],
    encoding: str | None = None,
    label_name: str | None = None,
    labels: Sequence[str] = (),
    decimal: str | None = None,
    allow_missing: bool = False,
    target_names: Sequence[str] = (),
    is_live: bool = True,
    is_stream: bool = False,
) -> Iterator[Samples]:
    """Yield the samples of `read_samples` in blocks, as they arrive and in bounded memory."""
    expected = ExpectedSchema(feature_names, label_name, labels, False, allow_missing, target_names)
    options = _ReadOptions(encoding, decimal, is_live=is_live, is_stream=is_stream)
    return _read_blocks(list_arguments(source), expected, options)


def _read_blocks(
    arguments: list[str], expected: ExpectedSchema, options: _ReadOptions
) -> Iterator[Samples]:
    text = " ".join(arguments)  # the shell splits a sample that is typed with spaces
    has_path = arguments == [STDIN_PATH] or any(map(os.path.lexists, arguments))
    if is_built_in(text):
        reject_options("a built-in data set", encoding=options.encoding, decimal=options.decimal)
        yield _load_built_in_samples(text, expected)
    elif not has_path and (source := read_printed_sample(text, expected.feature_names)):
        reject_options("a sample with names", encoding=options.encoding, decimal=options.decimal)
        yield from _read_sheet_blocks(Sheet(source, ".", expected.feature_names), expected)
    elif not has_path and _is_sample_literal(text):
        reject_options("a sample on the command line", encoding=options.encoding)
        yield _parse_sample_literal(text, expected, options.decimal)
    else:
        yield from _read_file_blocks(arguments, expected, options)


def _read_file_blocks(
    arguments: list[str], expected: ExpectedSchema, options: _ReadOptions
) -> Iterator[Samples]:
    files, notes = find_data_files(arguments)
    path_labels, label_origin = derive_path_labels(files, expected.labels)
    path_labels = [_match_label(label, expected) for label in path_labels]
    # Without `use_path_labels`, a path is a label only to score a class that the model has.
    known_labels = () if expected.allow_new_labels else expected.labels
    origin_notes = [f"The label is {label_origin}."]
    for file_index, (file, path_label) in enumerate(zip(files, path_labels, strict=True)):
        is_usable = options.use_path_labels or path_label in known_labels
        is_labeled = is_usable and Path(file.path).is_file()  # a pipe has no meaningful name
        with open_source(
            file.path, options.encoding, None, expected.feature_names, options.is_live
        ) as source:
            sheet = Sheet(source, options.decimal, expected.feature_names)
            for samples in _read_sheet_blocks(sheet, expected, options.is_stream):
                notes += sheet.format_named_notes() if files[1:] else sheet.notes
                sheet.notes.clear()
                y = samples.y
                if y is None and is_labeled:
                    y = np.full(len(samples.X), path_label)
                    notes, origin_notes = notes + origin_notes, []
                recordings = np.strings.add(f"{file_index} ", samples.recordings)
                yield replace(samples, y=y, notes=notes, recordings=recordings)
                notes = []


def _read_sheet_blocks(
    sheet: Sheet, expected: ExpectedSchema, is_stream: bool = False
) -> Iterator[Samples]:
    """Yield the blocks of `sheet`, and add the notes to `sheet.notes`."""
    feature_indices: list[int | None] = []
    label_index = inferred_index = None
    has_reported_gap = False
    corrupt_filter = CorruptRowFilter()
    for columns in sheet.read_blocks():
        if not feature_indices:
            feature_indices, label_index = match_columns(columns, expected)
            if label_index is None and expected.allow_new_labels:
                label_index = inferred_index = infer_label_index(columns, feature_indices)
            pairs = zip(expected.feature_names, feature_indices, strict=True)
            if absent_names := [name for name, index in pairs if index is None]:
                sheet.notes.append(f"No column for {format_names(absent_names)}: read as missing.")
        if sheet.source.later_batches:
            features = [columns[index] for index in feature_indices if index is not None]
            if not (columns := corrupt_filter.filter_columns(columns, features)):
                continue
        if sheet.first_gap_line_number and not has_reported_gap:
            has_reported_gap = True
            location = sheet.format_location(sheet.first_gap_line_number)
            if len(columns) == 1:  # an empty row is indistinguishable from a missing value
                raise InputError(f"{location}: missing value. Fill it in, or remove that line.")
            sheet.notes.append(
                f"Lines without a sample have no prediction, for example {location}."
            )
        X = np.full((len(columns[0].line_numbers), len(feature_indices)), np.nan)
        for feature_index, index in enumerate(feature_indices):
            if index is not None:
                X[:, feature_index] = columns[index].parse_feature()
        if np.isnan(X).any() and not (expected.allow_missing or is_stream):
            row_index, feature_index = np.argwhere(np.isnan(X))[0].tolist()
            location = columns[feature_indices[feature_index] or 0].format_location(row_index)
            raise InputError(
                f"{location}: missing value, but the model was trained without gaps. "
                "Fill it in, or remove that sample."
            )
        y = None if label_index is None else _match_labels(columns[label_index], X, expected)
        inferred_name = None if inferred_index is None else columns[inferred_index].name
        captures = (column for column in columns if column.name == RECORDING_COLUMN_NAME)
        recordings = next((column.get_cells() for column in captures), [])
        targets = read_targets(columns, feature_indices, expected.target_names)
        others = [column for j, column in enumerate(columns) if j not in feature_indices]
        clock = find_clock_seconds(others) if is_stream else None
        yield Samples(X, y, [], inferred_name, np.array(recordings, np.str_), targets, clock)


def _match_labels(
    column: Column, X: NDArray[np.float64], expected: ExpectedSchema
) -> NDArray[np.str_]:
    """Return each row's label, shape (rows,), spelled as in the model if it matches a class.

    A class of the model is never a marker or a variant, regardless of the block's contents.
    """
    labels = read_labels(column, X)[0].tolist()
    key_counts = Counter(map(make_label_key, set(labels)))
    pairs = list(zip(column.get_cells(), labels, strict=True))
    labels_by_pair = {}
    for cell, label in set(pairs):
        if normalize_label(cell) in expected.labels:
            labels_by_pair[cell, label] = normalize_label(cell)
        elif label != NO_LABEL and key_counts[make_label_key(label)] > 1:  # their rows lie apart
            labels_by_pair[cell, label] = label
        else:
            match = _match_label(label or normalize_label(cell), expected)
            labels_by_pair[cell, label] = match if match in expected.labels else label
    return np.array([labels_by_pair[pair] for pair in pairs], dtype=np.str_)


def _match_label(label: str, expected: ExpectedSchema) -> str:
    """Return the model's only spelling of `label`, or `label`: `Cm7` may be new beside `CM7`."""
    may_be_variant = is_word(label) or not expected.allow_new_labels
    return match_spelling(label, expected.labels) if may_be_variant else label


def _load_built_in_samples(name: str, expected: ExpectedSchema) -> Samples:
    table = load_table(name)
    X = table.X
    if not expected.has_default_names or X.shape[1] != len(expected.feature_names):
        indices = match_names(table.feature_names, replace(expected, allow_missing=False), name)
        X = X[:, np.array(indices)]
    has_compatible_labels = (
        expected.allow_new_labels or not expected.labels or np.isin(table.y, expected.labels).any()
    )
    y = table.y if has_compatible_labels else None
    return Samples(X, y, recordings=table.recordings.astype(np.str_), clock=table.clock)


def _is_sample_literal(text: str) -> bool:
    """Return whether `text` is a sample, possibly invalid, rather than a nonexistent path."""
    tokens = re.split(r"[,;\s]+", text.strip("[]() "))
    is_path = re.search(r"\.[A-Za-z]\w*$|[/\\]\w{2}", text)
    return not is_path and (any(map(is_number, tokens)) or "," in text)


def _parse_sample_literal(text: str, expected: ExpectedSchema, decimal: str | None) -> Samples:
    text = text.strip("[]() \r\n")
    delimiter = detect_delimiter([text])
    cells = [cell.strip() for cell in text.split(None if delimiter == " " else delimiter)]
    if len(cells) != len(expected.feature_names):
        raise InputError(
            f"the sample has {format_count(len(cells), 'value')}, but the model expects "
            f"{len(expected.feature_names)}. Provide {format_names(expected.feature_names)}."
        )
    decimal_mark = decimal or max(detect_decimal_marks("\n".join(cells)), default=None)
    values = []
    for name, cell in zip(expected.feature_names, cells, strict=True):
        if decimal_mark is None and "," in cell and is_number(cell):
            raise InputError(
                f"{quote_text(cell)} has an ambiguous decimal or thousands separator. "
                "Write it without the comma."
            )
        values.append(parse_number(cell, decimal_mark or "."))
        if np.isnan(values[-1]) and not (expected.allow_missing and is_missing(cell)):
            raise InputError(
                f"feature {quote_text(name)} must be a number, got {quote_text(cell)}. "
                "Correct the sample."
            )
    return Samples(np.array([values]), None)
