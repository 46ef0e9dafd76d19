"""Expanding directories to table files, and deriving a class from each file's path."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import InputError
from knnlet.messages import format_names
from knnlet.tables.text import normalize_text

type DataPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
type _DistanceFunction = Callable[[], NDArray[np.float64]] | None

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".data", ".log", ".arff", ".jsonl", ".xlsx")

_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")  # ~$ is the lock file of an open workbook
_DOCUMENT_STEMS = frozenset({"readme", "license", "notes", "requirements"})
# Directories that partition the data, and are not classes: splits, sessions and dates.
_SPLIT = r"train(ing)?|test(ing)?|val(id|idation)?"
_SESSION = r"(day|session|take|trial|recording|subject|person|participant|user)[ _-]*\d+"
_DATE = r"20\d\d-?\d\d-?\d\d[\dT _-]*"
_PARTITION_PATTERN = re.compile(f"{_SPLIT}|{_SESSION}|{_DATE}", re.IGNORECASE)
_TAKE_PATTERN = re.compile(rf"(?<=[^ _-])[ _-]+({_DATE}|{_SESSION}|\d+|\(\d+\))$", re.IGNORECASE)
_PADDED_TAKE_PATTERN = re.compile(r"[^\W\d]{3}0\d+$")
_SPLIT_SUFFIX_PATTERN = re.compile(rf"(?<=[^ _-])[ _-]+({_SPLIT})$", re.IGNORECASE)


@dataclass(frozen=True)
class DataFile:
    path: str
    depth: int = 0  # 0 for an argument, 1 directly in a directory argument, 2 in its subdirectory


def list_arguments(paths: DataPaths) -> list[str]:
    """Return `paths`, which is one path or a sequence of them, as a list of strings."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def find_data_files(arguments: Sequence[str]) -> tuple[list[DataFile], list[str]]:
    """Return the files of `arguments`, with directories expanded recursively, and notes."""
    files, skipped_paths = [], []
    for argument in arguments:
        if not Path(argument).is_dir():
            files.append(DataFile(argument))
            continue
        previous_count = len(files)
        for path in sorted(Path(argument).rglob("*", recurse_symlinks=True), key=_make_sort_key):
            parts = path.relative_to(argument).parts
            if path.is_dir() or any(part.startswith(_HIDDEN_PREFIXES) for part in parts):
                continue
            is_document = path.stem.casefold() in _DOCUMENT_STEMS and path.suffix == ".txt"
            if path.suffix.lower() in TABLE_SUFFIXES and not is_document:
                files.append(DataFile(str(path), len(parts)))
            else:
                skipped_paths.append(str(Path(*parts)))
        if len(files) == previous_count:
            raise InputError(
                f"the directory {argument} has no table file ({' '.join(TABLE_SUFFIXES)}). "
                "Specify files with other suffixes as arguments."
            )
    notes = [f"Skipped {format_names(skipped_paths)}: not a table."] if skipped_paths else []
    return files, notes


def derive_path_labels(
    files: Sequence[DataFile],
    known_labels: Sequence[str] = (),
    measure_distances: _DistanceFunction = None,
) -> tuple[list[str], str]:
    """Return the class of each of `files`, and its origin as text for a note.

    `known_labels` are a model's classes: `pose_3` keeps its number if they include `pose_1`.
    `measure_distances` returns how much the readings of the files differ, shape (files, files).
    """
    paths = [Path(file.path).absolute() for file in files]
    stems = [normalize_text(path.name.lstrip(".").partition(".")[0]) for path in paths]
    names = [_remove_take_number(stem) for stem in stems]
    if any(map(_PADDED_TAKE_PATTERN.search, stems)):  # `wave001`, and then `wave100` too
        names = [re.sub(r"(?<=[^\W\d]{3})\d{2,}$", "", name) for name in names]
    if all(map(_SPLIT_SUFFIX_PATTERN.search, names)):
        names = [_SPLIT_SUFFIX_PATTERN.sub("", name) for name in names]
    if len(set(names)) == 1 and not known_labels:
        names = stems
    numbered_names = {re.sub(r"[ _-]*\d+$", "", label) for label in known_labels}
    numbered_names = numbered_names.union(map(_remove_take_number, known_labels)) - {*known_labels}
    names = [
        stem if stem in known_labels or name in numbered_names else name
        for stem, name in zip(stems, names, strict=True)
    ]
    directories = _select_directories(files, names, known_labels, measure_distances)
    if _are_directories_classes(files, directories, names, known_labels, measure_distances):
        # A file next to the class directories is named after its class.
        is_nested = any(file.depth > 1 for file in files)
        return [
            name if not directory or (is_nested and file.depth == 1) else directory
            for file, directory, name in zip(files, directories, names, strict=True)
        ], "each file's directory"
    return names, "each file's name"


def _make_sort_key(path: Path) -> list[str]:
    """Return a key that sorts `take_2` before `take_10`."""
    return [re.sub(r"\d+", lambda match: match[0].zfill(20), part) for part in path.parts]


def _remove_take_number(stem: str) -> str:
    return _TAKE_PATTERN.sub("", stem)


def _select_directories(
    files: Sequence[DataFile],
    names: list[str],
    known_labels: Sequence[str],
    measure_distances: _DistanceFunction,
) -> list[str]:
    """Return the directory of each of `files` that may be its class, or "" if it has none."""
    parent_lists = list(map(_list_parents, files))
    class_lists = [
        [name for name in parents if not _PARTITION_PATTERN.fullmatch(name)] or [""]
        for parents in parent_lists
    ]
    inner, outer = ([parents[index] for parents in class_lists] for index in (0, -1))
    if known_labels:
        return (
            outer
            if set(known_labels).isdisjoint(inner) and set(known_labels) & set(outer)
            else inner
        )
    if len(set(inner)) > 1:
        return outer if _compare_groupings(outer, inner, measure_distances) else inner
    # In `person1/1.csv person1/2.csv person2/1.csv`, the partitions may be the classes.
    partitions = [parents[0] for parents in parent_lists]
    if all(map(str.isdigit, names)) and _compare_groupings(partitions, names, measure_distances):
        return partitions
    return outer


def _list_parents(file: DataFile) -> list[str]:
    """Return the directories of `file` below its argument, innermost first, or else its parent."""
    parents = Path(os.path.normpath(Path(file.path).absolute())).parents[: max(file.depth - 1, 1)]
    return [normalize_text(parent.name) for parent in parents]


def _compare_groupings(
    first: list[str], second: list[str], measure_distances: _DistanceFunction
) -> bool | None:
    """Return whether files are more similar if they share a name in `first` than in `second`.

    Return None unless each splits the other, as in `wave/alice wave/bob punch/alice`.
    """
    same_first, same_second = (np.equal.outer(keys, keys) for keys in (first, second))
    first_pairs, second_pairs = same_first & ~same_second, same_second & ~same_first
    if not (first_pairs.any() and second_pairs.any()):
        return None
    if measure_distances is None:
        return True
    distances = measure_distances()
    return bool(distances[first_pairs].mean() <= distances[second_pairs].mean())


def _are_directories_classes(
    files: Sequence[DataFile],
    directories: list[str],
    names: list[str],
    known_labels: Sequence[str],
    measure_distances: _DistanceFunction,
) -> bool:
    """Return whether `directories`, rather than `names`, are the classes of `files`."""
    if not set(known_labels).isdisjoint(directories):
        return True
    if not set(known_labels).isdisjoint(names):
        return False
    has_numbered_files = len({re.sub(r"[\d_ -]+", "", name) for name in names}) == 1
    is_nested = any(file.depth > 1 for file in files)
    if len(set(directories) - {""}) < 2:
        is_serial = (has_numbered_files and len(files) > 1) or names[0].isdigit()
        return bool(known_labels) and (is_nested or is_serial)
    if is_nested or has_numbered_files:
        return True
    if (are_similar := _compare_groupings(directories, names, measure_distances)) is not None:
        return are_similar
    has_class_names = max(Counter(names).values()) > 1 or len(set(directories)) == len(files)
    # In `old/wave.csv old/punch.csv new/flex.csv`, no name is numbered.
    are_named_arguments = not any(
        file.depth or re.search(r"\d", Path(file.path).stem) for file in files
    )
    return not (has_class_names or are_named_arguments)
