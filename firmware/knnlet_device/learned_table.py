"""The learned rows as a second row table, which the search scans before the exported rows."""

import struct

import micropython
from micropython import const

from . import file_format, rows, search

_WIDTH = const(2)  # bytes per value: 16 bits hold any scaled sample
_NORM_SIZE = const(4)


class LearnedTable:
    """One buffer that holds a table descriptor, then arrays of norms, points and class indices."""

    def __init__(self, layout: file_format.Layout, capacity: int) -> None:
        self.capacity = capacity
        self._row_format = 1, layout.learned_value_count, _WIDTH, 0
        self._row_size = _WIDTH * layout.learned_value_count
        norms_offset = search.DESCRIPTOR_SIZE
        points_offset = norms_offset + _NORM_SIZE * capacity
        classes_offset = points_offset + self._row_size * capacity
        self.descriptor = memory = memoryview(bytearray(classes_offset + capacity))
        self.norms = memory[norms_offset:points_offset]
        self.points = memory[points_offset:classes_offset]
        self._classes = memory[classes_offset:]
        words = search.build_descriptor(layout.row_count, _WIDTH, layout.learned_value_count, 0, 0)
        words += points_offset, norms_offset, classes_offset
        struct.pack_into("<%dI" % len(words), memory, 0, *words)

    def store_row(self, index: int, vectors: list[tuple[memoryview, int]]) -> None:
        """Store the values of `vectors`, each (value, ratio) entries and their count, as a row."""
        row = values = self.points[index * self._row_size :]
        for entries, count in vectors:
            _copy_values(values, entries, count)
            values = values[_WIDTH * count :]
        rows.compute_norms(row, 0, self.norms[_NORM_SIZE * index :], self._row_format)

    def copy_rows(self, source: "LearnedTable") -> None:
        """Copy the points and norms of the smaller table `source`."""
        self.points[: len(source.points)] = source.points
        self.norms[: len(source.norms)] = source.norms

    def remove_row(self, index: int) -> None:
        for values, size in (self.points, self._row_size), (self.norms, _NORM_SIZE):
            values[index * size : -size] = values[(index + 1) * size :]

    def set_classes(self, classes: bytearray) -> None:
        """Set each row's class index, and the row count to `len(classes)`."""
        self._classes[: len(classes)] = classes
        struct.pack_into("<I", self.descriptor, 4 * search.ROW_COUNT, len(classes))


@micropython.viper
def _copy_values(row: ptr16, entries: ptr32, count: int):  # noqa: ANN202
    for column in range(count):
        row[column] = entries[column + column]  # an entry is two words; its value is the first
