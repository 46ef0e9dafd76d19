"""Loading of a model file. `load` frees this module afterward, so no result may refer to it."""

from binascii import crc32

from micropython import const

from . import file_format, heap, persistence, rows, validation, vote
from .memory_map import plan_memory
from .model import Model, unsaved_models
from .pipeline import create_pipeline, set_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_UNPACKED_BYTES = const(100_000)  # a smaller block skips a collection, of about 12 ms


def load_exported_model(path: str) -> "tuple[Model, str | None]":
    """Return the model without its learned rows, and the path of the file if it has any."""
    unsaved_models.pop(path, None)  # a model that is being replaced must not hold its RAM
    try:
        return _read_model(path, path)
    except (OSError, ValueError):
        valid_path = persistence.select_valid_file(path)
        if valid_path == path:
            raise
    return _read_model(path, valid_path)


def _read_model(path: str, valid_path: str) -> "tuple[Model, str | None]":
    with open(valid_path, "rb") as file:
        model = _read_file(file)
    model._path = path
    has_learned_rows = file_format.LEARNED in model._pipeline.memory_map.layout.sections
    return model, valid_path if has_learned_rows else None


def _read_file(file: "Any") -> Model:
    size = file.seek(0, 2)
    file.seek(0)
    layout = validation.read_layout(file, size)
    model_class = Model
    if layout.window:
        heap.import_module("stream")  # before the block, as all other code is
        from .stream import WindowModel

        model_class = WindowModel
    if layout.anomaly:
        heap.import_module("anomaly")
    if file_format.TARGETS in layout.sections:
        heap.import_module("regression")
    count_votes = _import_vote(layout)
    memory_map = plan_memory(layout)
    if memory_map.size > _MAX_UNPACKED_BYTES:
        heap.collect_garbage()  # so that the objects that precede the block do not split the heap
    memory = memoryview(bytearray(memory_map.size))
    content = memory[memory_map.file : memory_map.file + layout.exported_size]
    file.seek(0)
    file.readinto(content)
    checksum = persistence.finish_checksum(file, len(content), crc32(content))
    file_format.require(checksum is not None, "wrong checksum")
    validation.check_content(layout, content, rows.find_max)

    model = model_class()
    model.checksum, model.n_features, model.k = checksum or 0, layout.feature_count, layout.k
    model.labels = validation.read_labels(layout, content)
    if layout.rejection_threshold < file_format.MAX_DISTANCE:
        model.labels.append(file_format.UNKNOWN_LABEL)
    model._exported_content = content
    model._exported_sizes = rows.prepare_rows(memory, memory_map)
    model._skipped_rows = model._learner = None
    if file_format.SKIPPED_ROWS in layout.sections:
        model._skipped_rows = layout.get_section(content, file_format.SKIPPED_ROWS)
    model.has_unsaved_rows = False
    model._pipeline = pipeline = create_pipeline(memory, memory_map, count_votes)
    model.predict, model._flags = pipeline.predict, pipeline.scale_params
    _attach_task(model)
    set_params(pipeline, pipeline.search_params, vote.build_params(layout, model._exported_sizes))
    return model


def _import_vote(layout: file_format.Layout) -> "Any":
    is_classifier = not layout.anomaly and file_format.TARGETS not in layout.sections
    has_rejection = layout.rejection_threshold < file_format.MAX_DISTANCE
    if is_classifier and (has_rejection or layout.weights != file_format.UNIFORM):
        from .vote_weights import count_weighted_votes

        return count_weighted_votes
    return vote.count_votes


def _attach_task(model: Model) -> None:
    """Add the parts of an anomaly, regression or window model."""
    pipeline = model._pipeline
    memory, memory_map, layout = pipeline.memory, pipeline.memory_map, pipeline.memory_map.layout
    model.detector = model.regressor = model.stream = None
    if layout.anomaly:
        from .anomaly import Detector

        model.detector = Detector(memory, memory_map, pipeline, model.labels)
    if file_format.TARGETS in layout.sections:
        from .regression import attach_regressor

        attach_regressor(model)
    if layout.window:
        from .stream import attach_stream

        attach_stream(model)
