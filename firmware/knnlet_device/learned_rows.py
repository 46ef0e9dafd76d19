"""The rows and classes that a model has learned since export. The host uses this module too."""

import struct
from array import array
from binascii import crc32

from . import file_format

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

MAX_ROOM = 4096
MAX_LABEL_BYTES = 255
_MAX_ROWS = 0xFFFF
_MAX_ROWS_BYTES = 127 << 20  # a section's length has 27 bits
_HEADER = "<HHH"  # room, row count, size of the new labels in bytes
_HEADER_SIZE = 6
_FORMAT_1_UNBOUNDED = 64  # the room field of an unbounded model; 0 from format 2
_EXPORTED_AS_FORMAT_1 = 0x8000  # a flag in the room field: only the learned rows need format 2
_BLOCK_BYTES = 1024  # small enough for a fragmented heap


def get_reserve_bytes(feature_count: int) -> int:
    """Return the RAM that must stay free beside the rows, for the temporary objects of a load."""
    return 6144 + 8 * feature_count


class LearnedRows:
    """Rows of raw readings, oldest first, and the classes that they add.

    Each change takes effect with one assignment to `state`, so an exception changes nothing, and
    assigning the previous `state` reverts it. Readings stay in their slot of a fixed-size block.
    """

    def __init__(
        self, feature_count: int, labels: list[str], sizes: list[int], k: int, weights: int
    ) -> None:
        """`labels` may end in "unknown", which has no entry in the class `sizes`."""
        self.room: int | None = None  # the row count beyond which rows are evicted
        # labels, class_sizes, class_indices, and each row's slot followed by the free slots
        self.state = list(labels), list(sizes), bytearray(), array("H")
        self._exported_sizes = list(sizes)
        self._exported_version = 0  # if it differs from the loaded file's
        self._min_class_size = k // 2 + 1 if weights == file_format.UNIFORM else 1
        self._row_format, self._row_size = "<%di" % feature_count, 4 * feature_count
        self._slots_per_block = max(1, _BLOCK_BYTES // self._row_size)
        self._blocks: list[bytearray] = []

    @property
    def labels(self) -> list[str]:
        return self.state[0]

    @property
    def class_sizes(self) -> list[int]:
        """The row count of each class, learned rows included."""
        return self.state[1]

    @property
    def class_indices(self) -> bytearray:
        """The class index of each learned row."""
        return self.state[2]

    def set_room(self, room: "int | None") -> None:
        row_count = len(self.class_indices)
        if room is not None and not (isinstance(room, int) and 1 <= room <= MAX_ROOM):
            raise ValueError("room must be None or 1 to %d rows, got %s." % (MAX_ROOM, repr(room)))
        if room and room < row_count:
            raise ValueError(
                "room %d is below the %d learned rows. Forget some." % (room, row_count)
            )
        self.room = room

    def resize_storage(self, row_count: int) -> None:
        """Allocate or free blocks to hold `row_count` rows. Slots that were used are kept."""
        block_count = -(-max(row_count, len(self.state[3])) // self._slots_per_block)
        del self._blocks[block_count:]
        while len(self._blocks) < block_count:
            self._blocks.append(bytearray(self._slots_per_block * self._row_size))

    def add_row(self, readings: "Sequence[int]", label: "str | int") -> tuple[int, int]:
        """Append a row. Return the evicted row's index, or -1, and `count_rows_needed(label)`.

        Beyond `room` rows, the oldest row of the classes with the most learned rows is evicted.
        """
        label = self._normalize_label(label)
        labels, sizes, classes, slots = self.state
        labels, sizes, row_count = labels[:], sizes[:], len(classes)
        if row_count >= min(_MAX_ROWS, _MAX_ROWS_BYTES // (1 + self._row_size)):
            raise ValueError(
                "the file is at its limit of %d learned rows. Forget some." % row_count
            )
        if label not in labels:
            _add_class(labels, sizes, label)
        if row_count == len(slots):
            if row_count == len(self._blocks) * self._slots_per_block:
                self.resize_storage(row_count + 1)
            slots.append(row_count)
        struct.pack_into(self._row_format, self._get_slot(slots[row_count]), 0, *readings)
        class_index = labels.index(label)
        sizes[class_index] += 1
        state, evicted_index = (labels, sizes, classes + bytes([class_index]), slots), -1
        if row_count == self.room:
            counts = sizes[:]
            for exported_class, size in enumerate(self._exported_sizes):
                counts[exported_class] -= size
            max_count, evicted_index = max(counts), 0
            while counts[classes[evicted_index]] < max_count:
                evicted_index += 1
            state = self._remove_rows(state, (evicted_index,))
        self.state = state
        return evicted_index, self.count_rows_needed(label)

    def count_rows_needed(self, label: str) -> int:
        """Return how many more rows class `label` needs before it can win a vote."""
        return max(0, self._min_class_size - self.class_sizes[self.labels.index(label)])

    def forget(self, label: "str | int | None", row: "int | None", first_row: int) -> int:
        """Remove the rows of class `label`, or the row numbered `row`. Return their count.

        `first_row` is the number of the oldest learned row.
        """
        labels, _, classes, _ = self.state
        if (label is None) == (row is None):
            raise ValueError("forget needs either a label or row=N.")
        if label is not None:
            label = self._normalize_label(label)
            class_index = labels.index(label) if label in labels else -1
            indices: Any = (i for i in range(len(classes) - 1, -1, -1) if classes[i] == class_index)
        elif isinstance(row, int) and first_row <= row < first_row + len(classes):
            indices = (row - first_row,)
        else:
            message = "row %s is not a learned row; " % repr(row)
            last_row = first_row + len(classes) - 1
            message += "those are %d to %d." % (first_row, last_row) if classes else "none exist."
            if isinstance(row, int) and 0 <= row < first_row:
                message += " To remove an exported row, delete it from the table and export again."
            raise ValueError(message)
        self.state = self._remove_rows(self.state, indices)
        return len(classes) - len(self.class_indices)

    def get_readings(self, index: int) -> tuple[int, ...]:
        return struct.unpack(self._row_format, self._get_slot(self.state[3][index]))

    def serialize_file(self, exported: "Any") -> "Iterator[Any]":
        """Yield the model file in chunks: the `exported` bytes, the learned rows, the checksum."""
        version, room = self._exported_version or exported[4], self.room or 0
        if version == 1:
            stored_room = room or _FORMAT_1_UNBOUNDED
            if room == _FORMAT_1_UNBOUNDED or len(self.class_indices) > stored_room:
                version, stored_room = 2, room | _EXPORTED_AS_FORMAT_1
            room = stored_room
        checksum = 0
        exported_chunks = file_format.MAGIC + bytes([version]), exported[5:]
        for chunks in exported_chunks, self._serialize_section(room):
            for chunk in chunks:
                checksum = crc32(chunk, checksum)
                yield chunk
        yield struct.pack("<I", checksum)

    def read_section(
        self,
        file: "Any",
        layout: file_format.Layout,
        allocate: "Callable[[int], None] | None" = None,
    ) -> None:
        """Load and validate the learned rows section of `file`, if it has one.

        `allocate(row_count)` is called first, so that its buffer precedes the small blocks.
        """
        if file_format.LEARNED not in layout.sections:
            return
        file.seek(len(file_format.MAGIC))
        version = file.read(1)[0]
        file.seek(layout.get_offset(file_format.LEARNED))
        body_size = layout.get_length(file_format.LEARNED) - _HEADER_SIZE
        try:
            file_format.require(body_size >= 0, "")
            room, row_count, labels_size = struct.unpack(_HEADER, file.read(_HEADER_SIZE))
            file_format.require(body_size == labels_size + row_count * (1 + self._row_size), "")
            if allocate:
                allocate(row_count)
            self._read_rows(file, row_count, labels_size)
            if version == 1:
                file_format.require(row_count <= room, "")
                self.set_room(None if room == _FORMAT_1_UNBOUNDED else room)
            else:
                self._exported_version = 1 if room & _EXPORTED_AS_FORMAT_1 else 0
                self.set_room(room & ~_EXPORTED_AS_FORMAT_1 or None)
            is_valid = all(self.class_sizes[len(self._exported_sizes) :])
        except ValueError:
            is_valid = False
        file_format.require(is_valid, "learned rows")

    def _read_rows(self, file: "Any", row_count: int, labels_size: int) -> None:
        labels, sizes = self.labels, self.class_sizes
        classes = bytearray(row_count)
        self.state = labels, sizes, classes, array("H", range(row_count))
        for label in file.read(labels_size).decode().split("\n") if labels_size else ():
            file_format.require(self._normalize_label(label) == label and label not in labels, "")
            _add_class(labels, sizes, label)
        file.readinto(classes)
        self.resize_storage(row_count)
        for slot, class_index in enumerate(classes):
            file_format.require(class_index < len(sizes), "")
            sizes[class_index] += 1
            file.readinto(self._get_slot(slot))

    def _serialize_section(self, stored_room: int) -> "Iterator[Any]":
        labels, sizes, classes, slots = self.state
        if not classes and not self.room:
            return
        new_labels = "\n".join(labels[len(self._exported_sizes) : len(sizes)]).encode()
        length = _HEADER_SIZE + len(new_labels) + len(classes) * (1 + self._row_size)
        yield struct.pack("<I", length << file_format.KIND_BITS | file_format.LEARNED)
        yield struct.pack(_HEADER, stored_room, len(classes), len(new_labels)) + new_labels
        yield classes
        for row_index in range(len(classes)):
            yield self._get_slot(slots[row_index])
        yield bytes(-length % 4)

    def _normalize_label(self, label: "str | int") -> str:
        """Return the existing label that matches `label`, or else `label` as a valid new one.

        Matching ignores surrounding whitespace, and case unless `label` is a single letter.
        """
        if isinstance(label, int) and self.labels[0].lstrip("-").isdigit():
            label = str(label)
        if not isinstance(label, str):
            message = "label must be a str, got %s. For an index, pass model.labels[index]."
            raise ValueError(message % repr(label))
        if label not in self.labels:
            # Compare bytes, as CPython and MicroPython fold the case of a str differently.
            text = label.encode().strip()
            if not 0 < len(text) <= MAX_LABEL_BYTES or min(text) < 32 or b"\x7f" in text:
                message = "label must be 1 to %d bytes of plain text (no control codes), got %d."
                raise ValueError(message % (MAX_LABEL_BYTES, len(text)))
            matches = [other for other in self.labels if other.encode().lower() == text.lower()]
            label = matches[0] if matches and len(text) > 1 else text.decode()
        if label in self.labels[len(self.class_sizes) :]:
            message = "label %s is reserved: the model predicts it by itself. Use another label."
            raise ValueError(message % label)
        return label

    def _get_slot(self, slot: int) -> memoryview:
        offset = slot % self._slots_per_block * self._row_size
        block = memoryview(self._blocks[slot // self._slots_per_block])
        return block[offset : offset + self._row_size]

    def _remove_rows(self, state: tuple, indices: "Any") -> tuple:
        """Return `state` without the rows at the descending `indices`, or any emptied class."""
        labels, sizes, classes, slots = [part[:] for part in state]
        views, row_count = (memoryview(classes), memoryview(slots)), len(classes)
        for index in indices:
            sizes[classes[index]] -= 1
            row_count, free_slot = row_count - 1, slots[index]
            for view in views:
                view[index:row_count] = view[index + 1 : row_count + 1]
            slots[row_count] = free_slot
        classes = classes[:row_count]
        for class_index in range(len(sizes) - 1, len(self._exported_sizes) - 1, -1):
            if not sizes[class_index]:
                del labels[class_index], sizes[class_index]
                for index, other in enumerate(classes):
                    classes[index] = other - (other > class_index)
        return labels, sizes, classes, slots


def _add_class(labels: list[str], sizes: list[int], label: str) -> None:
    if len(sizes) == file_format.MAX_CLASSES:
        raise ValueError("the model is at its limit of %d classes. Forget one first." % len(sizes))
    labels.insert(len(sizes), label)
    sizes.append(0)
