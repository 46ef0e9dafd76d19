"""Learning on the board: keeps the search's table in step with the learned rows, and saves them.

Whatever is saved must load at power-up. A load therefore allocates in the order of the program
that saved (the model's block, this code, the table, small blocks), never more than that program
held, and never grows a buffer. A reserve covers the load's temporary objects.
"""

from array import array

from micropython import const

from . import file_format, heap, saving, search, vote
from .learned_rows import LearnedRows, get_reserve_bytes
from .learned_table import LearnedTable
from .pipeline import Pipeline, enable_codebook, set_params
from .sample_reader import FIXED_POINT, clamp_reading, read_sample

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_MIN_GROWTH_ROWS = const(16)
_RESERVE_BLOCK_BYTES = const(1024)


class Learner:
    """A model's learned rows. If a method raises any exception, the model is unchanged."""

    def __init__(
        self, layout: file_format.Layout, pipeline: Pipeline, labels: list[str], sizes: list[int]
    ) -> None:
        """`labels` is the model's list, and is updated in place."""
        self.rows = LearnedRows(layout.feature_count, labels, sizes, layout.k, layout.weights)
        self._layout, self._pipeline, self._labels = layout, pipeline, labels
        self._saved_count = 0
        enable_codebook(pipeline)
        self._allocate_table(0)

    def load_rows(self, file: "Any") -> None:
        self.rows.read_section(file, self._layout, self._allocate_table)
        self._saved_count = len(self.rows.class_indices)
        self._rebuild_table()

    def set_room(self, room: "int | None") -> None:
        self.rows.set_room(room)

    def learn(self, sample: "Any", label: str) -> int:
        pipeline, rows = self._pipeline, self.rows
        pipeline.predict(sample)  # validates the sample, and leaves its point in pipeline.entries
        readings = self._to_fixed_point(sample)
        state, row_count = rows.state, len(rows.class_indices)
        if row_count != rows.room:
            if row_count == self._table.capacity:
                self._grow_table(row_count + 1)
            elif row_count + 1 == self._table.capacity:
                heap.collect_garbage()  # this call's objects then split no block that growth needs
        try:
            evicted_index, rows_needed = rows.add_row(readings, label)
            if evicted_index >= 0:
                self._table.remove_row(evicted_index)
            self._table.store_row(len(rows.class_indices) - 1, pipeline.entries)
            self._attach_table()
        except BaseException:
            self._restore_state(state)
            raise
        return rows_needed

    def forget(self, label: "str | None", row: "int | None", first_row: int) -> int:
        state = self.rows.state
        try:
            removed_count = self.rows.forget(label, row, first_row)
            self._rebuild_table()
        except BaseException:
            self._restore_state(state)
            raise
        return removed_count

    def save(self, path: str, make_chunks: "Callable[[], Iterator[Any]]") -> int:
        """Replace the file at `path`, and return its checksum."""
        row_count = len(self.rows.class_indices)
        if row_count > self._saved_count:
            try:
                self._require_reserve()
            except MemoryError:
                message = "too little RAM is free to load %d learned rows at power-up. Forget some."
                raise MemoryError(message % row_count)
        checksum = saving.replace_file(path, make_chunks)
        self._saved_count = row_count
        return checksum

    def iterate_file_chunks(self, exported_content: memoryview) -> "Iterator[Any]":
        search.clear_scores(self._pipeline.memory, self._pipeline.memory_map)
        return self.rows.serialize_file(exported_content)

    def _to_fixed_point(self, sample: "Any") -> "Any":
        """Return the fixed-point readings of `sample`, which `predict` has accepted."""
        reader = self._pipeline.sample_reader
        readings, units, raw_units = reader.readings, reader.units, reader.raw_units
        result = read_sample(id(sample), reader.reader_params, sample) or reader.convert_items(
            sample
        )
        if result != FIXED_POINT and units != raw_units:
            for column, unit in enumerate(units):
                readings[column] = clamp_reading(
                    readings[column] * 10 ** (unit - raw_units[column])
                )
        return readings

    def _predict_row(self, row_index: int) -> None:
        readings = self._pipeline.sample_reader.readings
        readings[:] = array("i", self.rows.get_readings(row_index))
        self._pipeline.predict(readings)

    def _require_reserve(self, factor: int = 1) -> None:
        """Raise MemoryError unless `factor` times the reserve can be allocated."""
        size = factor * get_reserve_bytes(self._layout.feature_count)
        blocks = [bytearray(_RESERVE_BLOCK_BYTES) for _ in range(size // _RESERVE_BLOCK_BYTES)]
        blocks.clear()  # a stale pointer to the list must not keep the blocks

    def _allocate_table(self, capacity: int) -> None:
        heap.collect_garbage()
        self._table = LearnedTable(self._layout, capacity)

    def _grow_table(self, min_capacity: int) -> None:
        """Replace the table with one that is a quarter larger, or as much as RAM allows."""
        rows, extra_count = self.rows, max(min_capacity // 4, _MIN_GROWTH_ROWS)
        if rows.room:
            extra_count = min(extra_count, rows.room - min_capacity)
        while True:
            heap.collect_garbage()
            try:
                table = LearnedTable(self._layout, min_capacity + extra_count)
                rows.resize_storage(table.capacity)
                self._require_reserve(2)  # so that a row that is learned can be saved
                break
            except MemoryError:
                table = self._table
                rows.resize_storage(table.capacity)
                if not extra_count:
                    message = "RAM is full at %d learned rows. Forget some, or set room."
                    raise MemoryError(message % table.capacity)
                extra_count //= 2
        table.copy_rows(self._table)
        self._table = table  # the search reads the old table until the next _attach_table
        heap.collect_garbage()

    def _restore_state(self, state: tuple) -> None:
        if self.rows.state is not state:
            self.rows.state = state
            self._rebuild_table()

    def _rebuild_table(self) -> None:
        """Recompute every learned row's point from its readings."""
        pipeline, rows = self._pipeline, self.rows
        set_params(pipeline, pipeline.search_params, pipeline.vote_params)
        for row_index in range(len(rows.class_indices)):
            self._predict_row(row_index)
            self._table.store_row(row_index, pipeline.entries)
        self._attach_table()

    def _attach_table(self) -> None:
        """Include the table in the search, and its classes in the vote and the labels."""
        pipeline, rows, table = self._pipeline, self.rows, self._table
        vote_params = vote.build_params(self._layout, rows.class_sizes)
        self._labels[:] = rows.labels
        table.set_classes(rows.class_indices)
        first_table = table.descriptor if rows.class_indices else pipeline.search_params
        set_params(pipeline, first_table, vote_params)
