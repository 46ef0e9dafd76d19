"""The prediction pipeline: scale, transform, sketch, search and vote."""

from array import array

import micropython
from micropython import const

from . import encoder, explanation, file_format, heap, sample_reader, search, vote
from .memory_map import ENTRY_SIZE, MemoryMap, get_entries_offset
from .sample_reader import ARRAY_TYPE, COUNT, FIXED_POINT, INT32_TYPECODE, TYPECODE_MASK, WORD_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .names import NameIndex

# Indices in the context of `predict`
_FIND_NEIGHBORS = const(-5)
_COUNT_VOTES = const(-4)


class Pipeline:
    """One model's params blocks, and `predict`, which runs them."""

    memory: memoryview
    memory_map: MemoryMap
    sample_reader: sample_reader.SampleReader
    name_index: "NameIndex | None"
    scale_params: memoryview
    search_params: memoryview
    vote_params: array
    entries: list[tuple[memoryview, int]]  # the vectors that a learned row stores
    neighbors: memoryview
    context: "list[Any]"  # of `predict`
    predict: "Any"
    explain_context: "list[Any]"  # `set_params` and model_methods.py append the rest

    def get_name_index(self) -> "NameIndex":
        """Return the feature names' index, decoding them on first use."""
        if not self.name_index:
            from .names import read_name_index

            self.name_index = read_name_index(self.memory, self.memory_map)
        return self.name_index


def replace_search(pipeline: Pipeline, find_neighbors: "Any") -> None:
    """Use `find_neighbors` in place of search.py's. A result of 0 or more skips the vote."""
    pipeline.context[_FIND_NEIGHBORS] = find_neighbors


def replace_vote(pipeline: Pipeline, aggregate_neighbors: "Any") -> None:
    """Make `predict` return `aggregate_neighbors(vote_params, neighbors)` for the vote."""
    pipeline.context[_COUNT_VOTES] = aggregate_neighbors


def create_pipeline(memory: memoryview, memory_map: MemoryMap, count_votes: "Any") -> Pipeline:
    """Write the params blocks into `memory`. Call `set_params` before the first prediction."""
    pipeline, layout = Pipeline(), memory_map.layout
    pipeline.search_params = search.build_params(memory, memory_map)
    pipeline.neighbors = memory[memory_map.neighbors :]
    point = memory[get_entries_offset(memory_map.point, layout.dimension_count) :]
    pipeline.entries = [(point, layout.dimension_count)]
    pipeline.scale_params = memory[memory_map.scale_params :]
    fixed_point_stage, normalize = _build_stages(memory, memory_map)
    pipeline.name_index = None
    pipeline.sample_reader = reader = _create_reader(layout, memory[memory_map.file :])
    if not layout.window:  # whose names are its channels'
        reader.get_name_index = pipeline.get_name_index
    reader_context = sample_reader.read_sample, reader, reader.readings, fixed_point_stage
    pipeline.context = [
        id, reader.reader_params, reader_context,
        encoder.run_stages, pipeline.search_params, memory_map.scale_params, normalize,
        search.find_neighbors, count_votes, pipeline.neighbors, None, None,
    ]  # fmt: skip
    pipeline.predict = _bind_predict(pipeline.context)
    pipeline.explain_context = [
        pipeline.predict, search.find_neighbors, count_votes,
        pipeline.search_params, pipeline.scale_params, pipeline.neighbors,
    ]  # fmt: skip
    pipeline.memory, pipeline.memory_map = memory, memory_map
    if layout.rejection_threshold < file_format.MAX_DISTANCE:
        enable_codebook(pipeline)
    return pipeline


def enable_codebook(pipeline: Pipeline) -> None:
    """Search with the model's codebook, if it has one. Rejection and learned rows need it."""
    if pipeline.memory_map.layout.codebook and len(pipeline.entries) == 1:
        heap.import_module("codebook")
        from .codebook import bind_search

        pipeline.context[_FIND_NEIGHBORS], inputs = bind_search(
            pipeline, pipeline.memory, pipeline.memory_map
        )
        pipeline.entries.append((inputs, pipeline.memory_map.layout.feature_count))


def set_params(pipeline: Pipeline, first_table: memoryview, vote_params: array) -> None:
    """Set the descriptor of the first table to search, and the vote's params block."""
    pipeline.vote_params = vote_params
    pipeline.scale_params[explanation.NO_SAMPLE] = 1
    # The vote can read stale entries, whose class may no longer exist.
    size = ENTRY_SIZE * pipeline.memory_map.layout.k
    pipeline.neighbors[:size] = bytes(size)
    pipeline.context[-2:] = [first_table, vote_params]
    pipeline.explain_context[6:9] = [first_table, vote_params, vote.get_shares_view(vote_params)]


def _create_reader(layout: file_format.Layout, content: memoryview) -> sample_reader.SampleReader:
    count = layout.feature_count

    def read_columns(kind: int, entry_size: int) -> bytes:
        if kind not in layout.sections:
            return b""
        entries = bytes(layout.get_section(content, kind))  # one per column, or one for all
        return entries * (entry_size * count // len(entries))

    units = raw_units = read_columns(file_format.UNITS, 1)
    if digit_counts := read_columns(file_format.FRACTION_DIGITS, 1):  # add them to every byte
        unit_sum = int.from_bytes(units, "big") + int.from_bytes(digit_counts, "big")
        units = unit_sum.to_bytes(count, "big")
    return sample_reader.create_reader(raw_units, units, read_columns(file_format.FILL_VALUES, 4))


def _build_stages(memory: memoryview, memory_map: MemoryMap) -> "tuple[int, Any]":
    """Write the encoder's stages, last first.

    Return the first stage for fixed-point readings, and a cosine model's `normalize` or None.
    """
    layout, stage, normalize = memory_map.layout, 0, None
    feature_count, dimension_count = layout.feature_count, layout.dimension_count
    if layout.index:
        stage = encoder.build_product(
            memory, memory_map, file_format.AXES, (2 * layout.index[1], dimension_count), 1,
            layout.index[2], memory_map.point, memory_map.sketch,
        )  # fmt: skip
    if file_format.RESCALERS in layout.sections:
        stage = encoder.build_scaling(
            memory, memory_map, file_format.RESCALERS, dimension_count, memory_map.point, stage
        )
    if layout.metric == file_format.COSINE:
        from .normalize import bind_normalize

        stage, normalize = 0, bind_normalize(memory, memory_map, stage)
    if layout.projection_width:
        stage = encoder.build_product(
            memory, memory_map, file_format.PROJECTION, (dimension_count, feature_count),
            layout.projection_width, 0, memory_map.scaled, memory_map.transformed, stage,
        )  # fmt: skip
    arguments = memory, memory_map, file_format.SCALERS, feature_count, memory_map.scaled, stage
    stage = encoder.build_scaling(*arguments)
    if file_format.FRACTION_DIGITS in layout.sections:
        stage = encoder.build_scaling(*arguments, True)
    return stage, normalize


def _bind_predict(context: list) -> "Any":
    """Return `predict` as a closure over one list, as each name lookup would cost 1 to 2 µs."""

    @micropython.viper
    def predict(sample):  # noqa: ANN001, ANN202
        """Return the predicted index into `labels` for `sample`; see sample_reader.py."""
        (
            get_id, reader_params, reader_context, run_stages, memory, stage, normalize,
            find_neighbors, count_votes, neighbors, first_table, vote_params,
        ) = context  # fmt: skip
        # An array("i") needs no conversion. It has no typecode attribute, so this reads its header.
        params = ptr32(reader_params)
        word_size = params[WORD_SIZE]
        sample_id = get_id(sample)
        address = int(uint(int(sample_id) << 1) >> 1)
        if (
            not word_size
            or address & 3
            or ptr32(address)[0] ^ params[ARRAY_TYPE]
            or ptr8(address + word_size)[0] & TYPECODE_MASK ^ INT32_TYPECODE
            or ptr32(word_size * 2 + address)[0] ^ params[COUNT]
        ):
            read_sample, reader, readings, fixed_point_stage = reader_context
            kind = read_sample(sample_id, reader_params, sample) or reader.convert_items(sample)
            if int(kind) == FIXED_POINT:
                stage = fixed_point_stage
            sample = readings
        run_stages(memory, stage, sample)
        if normalize:
            normalize()
        class_index = find_neighbors(first_table, memory)
        if int(class_index) >> 31:
            return count_votes(vote_params, neighbors)
        return class_index

    return predict
