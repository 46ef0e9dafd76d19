"""Detecting which printed lines are samples, and assembling them. Files and `capture` share it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from knnlet.tables.printed_lines import Field, Record

# A line's tag, then the name and type of each field. Lines of one kind have equal shapes.
type Shape = tuple[str, tuple[tuple[str, str, bool], ...]]

_MIN_CYCLE_FREQUENCY = 0.5  # of each line of a multi-line sample, relative to the most frequent
_MIN_SPARSE_FRACTION = 0.2  # of lines with other names, above which names are optional


@dataclass(frozen=True)
class SampleFormat:
    """The lines that make up one sample."""

    shapes: tuple[Shape, ...]  # empty if the names vary from line to line
    has_variable_tag: bool = False  # the tag is a label, as in `red: 1 2` and `blue: 3 4`

    @property
    def is_sparse(self) -> bool:
        return not self.shapes

    def has_any_name(self, record: Record) -> bool:
        """Return whether samples are single lines that share a name with `record`."""
        names = {name for name, _, _ in self.shapes[0][1]} if len(self.shapes) == 1 else set()
        return any(field.name in names for field in record.readings if field.name)


class SampleAssembler:
    """Combines successive records into samples of `sample_format`."""

    def __init__(self, sample_format: SampleFormat) -> None:
        self.sample_format = sample_format
        self.used_line_count = 0
        self._pending_records: list[Record] = []

    def is_pending(self, record: Record) -> bool:
        """Return whether `record` is the last line so far of an incomplete sample."""
        return bool(self._pending_records) and self._pending_records[-1] is record

    def add_record(self, record: Record) -> list[Field] | None:
        """Return the fields of the sample that `record` completes, if any. Names are unique."""
        shapes = self.sample_format.shapes
        if self.sample_format.is_sparse:
            if not _has_only_named_readings(record):
                return None
            self.used_line_count += 1
            return _qualify_names([record])
        if self.sample_format.has_variable_tag:
            record = _convert_tag_to_field(record)
        shape = get_shape(record)
        if shape != shapes[len(self._pending_records)]:
            if shape not in shapes:
                return None
            self._pending_records = []  # a line of this sample was lost
            if shape != shapes[0]:
                return None
        self._pending_records.append(record)
        if len(self._pending_records) < len(shapes):
            return None
        records, self._pending_records = self._pending_records, []
        self.used_line_count += len(records)
        return _qualify_names(records)


def get_shape(record: Record) -> Shape:
    """Return the shape of `record`. Units are part of it, so that `mV` is never read as `V`."""
    return record.tag, tuple(
        (field.name, field.value if _is_inner_unit(field, record) else field.group, field.is_text)
        for field in record.fields
    )


def detect_format(records: Sequence[Record | None]) -> SampleFormat | None:
    """Return the format that explains the most readings in `records`, or None if they have none.

    None in `records` is a line without values, which may separate multi-line samples.
    """
    valid_records = [record for record in records if record]
    reading_counts: Counter[Shape] = Counter()
    for record in valid_records:
        reading_counts[get_shape(record)] += len(record.readings)
    if not reading_counts.total():
        return None
    if cycle := _find_cycle([get_shape(record) if record else None for record in records]):
        return SampleFormat(cycle)
    shape = reading_counts.most_common(1)[0][0]
    main_record = next(record for record in valid_records if get_shape(record) == shape)
    if main_record.is_mapping or _has_optional_names(main_record, valid_records):
        return SampleFormat(())
    return SampleFormat((shape,))


def allow_variable_tag(sample_format: SampleFormat, records: Sequence[Record]) -> SampleFormat:
    """Return `sample_format` with its tag as a field, if `records` have other tags in its place."""
    if len(sample_format.shapes) != 1 or not sample_format.shapes[0][0]:
        return sample_format
    tag, fields = sample_format.shapes[0]
    for record in records:
        if record.tag not in ("", tag) and get_shape(record)[1] == fields:
            return SampleFormat((get_shape(_convert_tag_to_field(record)),), has_variable_tag=True)
    return sample_format


def is_message(record: Record) -> bool:
    """Return whether `record` has as many words as readings, like `Starting in 3`."""
    words = [field.value for field in record.fields if field.is_text and not field.is_unit]
    is_named = bool(record.readings) and all(field.name for field in record.readings)
    return not is_named and len(" ".join([record.tag, *words]).split()) >= len(record.readings)


def _is_inner_unit(field: Field, record: Record) -> bool:
    """Return whether `field` is a unit. A single letter at either end may be a label instead."""
    is_outer = field is record.fields[0] or field is record.fields[-1]
    return field.is_text and (len(field.value) > 1 or not is_outer) and field.is_unit


def _convert_tag_to_field(record: Record) -> Record:
    if not record.tag:
        return record
    return replace(record, tag="", fields=[Field(record.tag, is_text=True), *record.fields])


def _find_cycle(shapes: Sequence[Shape | None]) -> tuple[Shape, ...]:
    """Return the shapes of named lines that repeat in a fixed order, or () if there are none."""
    counts = Counter(shape for shape in shapes if shape)
    min_count = max(2, _MIN_CYCLE_FREQUENCY * max(counts.values()))
    frequent_shapes = [shape for shape, count in counts.items() if count >= min_count]
    members = [shape for shape in frequent_shapes if shape[0] or any(f[0] for f in shape[1])]
    has_unnamed_rows = any(
        sum(not is_text for _, _, is_text in shape[1]) > 1
        for shape in frequent_shapes
        if shape not in members
    )
    if len(members) < 2 or has_unnamed_rows:
        return ()
    sequence = [shape for shape in shapes if shape in members]
    transitions = Counter(pairwise(sequence))
    successors = {first: second for (first, second), _ in reversed(transitions.most_common())}
    if sum(transitions[pair] for pair in successors.items()) < 0.8 * transitions.total():
        return ()
    starts = Counter(
        second for first, second in pairwise(shapes) if first not in members and second in members
    )
    cycle = [starts.most_common(1)[0][0] if starts else sequence[0]]
    while (shape := successors.get(cycle[-1], cycle[0])) not in cycle:
        cycle.append(shape)
    names = [(tag, name, group) for tag, fields in cycle for name, group, _ in fields if name]
    return tuple(cycle) if len(cycle) == len(members) and len(set(names)) == len(names) else ()


def _has_only_named_readings(record: Record) -> bool:
    keys = [(field.name, field.group) for field in record.readings]
    return bool(keys) and all(name for name, _ in keys) and len(set(keys)) == len(keys)


def _has_optional_names(main_record: Record, records: Sequence[Record]) -> bool:
    """Return whether many `records` share only some names with `main_record`, and are not cut."""
    main_names = [field.name for field in main_record.readings]
    variant_count = 0
    for record in filter(_has_only_named_readings, records):
        names = [field.name for field in record.readings]
        is_cut = names == main_names[: len(names)] or names[1:] == main_names[1 - len(names) :]
        variant_count += not is_cut and not set(names).isdisjoint(main_names)
    return variant_count >= max(2, _MIN_SPARSE_FRACTION * len(records))


def _apply_tag(record: Record) -> Iterator[Field]:
    """Yield the fields of `record`, with its tag as their default name and group."""
    for index, field in enumerate(record.fields):
        default_name = f"{record.tag}_{index}" if record.tag and not field.is_text else ""
        yield replace(field, name=field.name or default_name, group=field.group or record.tag)


def _qualify_names(records: list[Record]) -> list[Field]:
    """Return the fields of `records`, with a tag or a group added to each ambiguous name."""
    fields = records[0].fields
    if len(records) > 1:
        fields = [field for record in records for field in _apply_tag(record)]
    names = [field.name for field in fields if field.name]
    if len(set(names)) == len(names):
        return fields
    name_counts = Counter(names)
    occurrence_counts: Counter[str] = Counter()
    qualified_fields = []
    for field in fields:
        name = field.name
        if name and name_counts[name] > 1:
            name = f"{field.group} {name}".lstrip()
            occurrence_counts[name] += 1
            name += f" #{occurrence_counts[name]}" if occurrence_counts[name] > 1 else ""
        qualified_fields.append(replace(field, name=name))
    return qualified_fields
