"""Conversion between `ModelData` and the bytes of a model file. See docs/format.md."""

import io
import json
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet.errors import ModelFileError
from knnlet.model.codebook import Codebook
from knnlet.model.encoder import (
    GAIN_BITS,
    MAX_SCALED,
    SCALER_DTYPE,
    Encoder,
    Matrix,
    get_scaled_bounds,
)
from knnlet.model.label_types import LABEL_TYPES
from knnlet.model.model_data import Index, ModelData
from knnlet.model.names import pack_names
from knnlet.model.tasks.anomaly import AnomalySettings
from knnlet.model.tasks.classification import VoteRule
from knnlet.model.tasks.regression import Regression
from knnlet.model.units import INT32_MAX, INT32_MIN, from_raw, get_max_fraction_digits, to_raw
from knnlet.model.window import Window
from knnlet_device import file_format, regression_format, validation
from knnlet_device.anomaly_format import MAX_SQUARED_DISTANCE
from knnlet_device.file_format import METRICS, WEIGHTS, Layout, require, require_range
from knnlet_device.names import unpack_names

_INDEX_KINDS = range(file_format.INDEX, file_format.SKETCHES + 1)
_PARSED_KINDS = {
    *range(file_format.LEARNED + 1),
    file_format.FRACTION_DIGITS,
    file_format.FILL_VALUES,
    file_format.CODEBOOK,
    file_format.ANOMALY,
    file_format.NORMS,
    file_format.WINDOW,
    file_format.TREND,
    file_format.TARGETS,
}
_METADATA_TYPES = {
    "step": float,
    "agreement": float,
    "label_name": str,
    "label_type": str,
    "false_alarm_rate": float,
}
_FORMAT_1_METADATA_KEYS = {"step", "agreement", "label_name", "label_type"}  # never extend
_UPGRADE_MESSAGE = "the model needs a newer knnlet (%s). Upgrade knnlet."

type _Sections = dict[int, memoryview]


def serialize_model(model_data: ModelData) -> bytes:
    """Return the model file for `model_data`, in the lowest format version that can hold it."""
    rule, projection = model_data.rule, model_data.encoder.projection
    sections = _pack_sections(model_data)
    flags = file_format.LOWEST_CLASS_WINS_TIES if rule.lowest_class_wins_ties else 0
    content = bytearray(
        struct.pack(
            file_format.HEADER_FORMAT,
            file_format.MAGIC,
            _choose_version(model_data, max(sections), flags),
            len(model_data.feature_names),
            model_data.points.shape[1],
            model_data.origin,
            len(model_data.points),
            model_data.rejection_threshold,
            len(model_data.class_names),
            rule.k,
            METRICS.index(rule.metric),
            WEIGHTS.index(rule.weights),
            model_data.width,
            projection.width if projection else 0,
            flags,
        )
    )
    for kind, section in sorted(sections.items()):
        content += struct.pack("<I", len(section) << file_format.KIND_BITS | kind)
        content += section + bytes(-len(section) % 4)
    return bytes(content + struct.pack("<I", zlib.crc32(content)))


def _choose_version(model_data: ModelData, max_kind: int, flags: int) -> int:
    """Return 2 if the file has anything that a format 1 reader would report as damage, or 1."""
    is_format_1 = (
        max_kind <= file_format.LEARNED
        and (not model_data.index or model_data.index.has_row_sketches)
        and flags <= file_format.LOWEST_CLASS_WINS_TIES
        and METRICS.index(model_data.rule.metric) <= file_format.COSINE
        and WEIGHTS.index(model_data.rule.weights) <= file_format.BALANCED
        and model_data.metadata.keys() <= _FORMAT_1_METADATA_KEYS
    )
    return 1 if is_format_1 else 2


def _pack_sections(model_data: ModelData) -> dict[int, bytes]:
    encoder, index, row_numbers = model_data.encoder, model_data.index, model_data.row_numbers
    order = index.order if index else slice(None)
    units = (model_data.decimals + file_format.UNIT_BIAS).astype(np.uint8)
    stored_rows = (model_data.points[order] - model_data.origin).astype(f"<u{model_data.width}")
    metadata = json.dumps(model_data.metadata, separators=(",", ":"), sort_keys=True)
    sections = {
        file_format.LABELS: "\n".join(model_data.class_names).encode(),
        file_format.UNITS: _pack_column_entries(units),
        file_format.SCALERS: _pack_column_entries(encoder.scalers),
        file_format.ROWS: stored_rows.tobytes(),
        file_format.CLASSES: model_data.classes[order].astype(np.uint8).tobytes(),
        file_format.NAMES: pack_names(model_data.feature_names),
        file_format.METADATA: metadata.encode(),
    }
    skipped_rows = np.setdiff1d(np.arange(row_numbers[-1]), row_numbers, assume_unique=True)
    if len(skipped_rows):
        sections[file_format.SKIPPED_ROWS] = skipped_rows.astype("<u4").tobytes()
    if index and index.stores_norms:
        sections[file_format.NORMS] = _pack_norms(model_data.points[order])
    if encoder.projection:
        sections[file_format.PROJECTION] = pack_matrix(encoder.projection)
    if window := model_data.window:
        sections[file_format.WINDOW] = window.to_bytes()
        sections[file_format.NAMES] = pack_names(window.channel_names)
    if model_data.anomaly:
        sections[file_format.ANOMALY] = model_data.anomaly.to_bytes()
    if regression := model_data.regression:
        sections[file_format.TARGETS] = regression.to_bytes()
        if regression.trend:
            sections[file_format.TREND] = pack_matrix(regression.trend)
    if model_data.codebook:
        sections[file_format.CODEBOOK] = model_data.codebook.to_bytes()
    if encoder.rescalers is not None:
        sections[file_format.RESCALERS] = _pack_column_entries(encoder.rescalers)
    fraction_digits = model_data.fraction_digits
    if fraction_digits.any():
        sections[file_format.FRACTION_DIGITS] = _pack_column_entries(fraction_digits.astype("u1"))
    if model_data.fill_values is not None:
        fill_readings = to_raw(model_data.fill_values, model_data.decimals + fraction_digits)
        sections[file_format.FILL_VALUES] = _pack_column_entries(fill_readings.astype("<i4"))
    return sections | (index.sections if index else {}) | model_data.extension_sections


def _pack_column_entries(entries: NDArray) -> bytes:
    """Return the bytes of `entries`, or of one entry if all are equal."""
    return (entries[:1] if (entries == entries[0]).all() else entries).tobytes()


def _pack_norms(points: NDArray) -> bytes:
    """Return each row's Σ v * (v + 1) modulo 2**31, the constant term of its distances."""
    values = points.astype(np.int64)
    return ((values * (values + 1)).sum(axis=1) % 2**31).astype("<u4").tobytes()


def pack_matrix(matrix: Matrix) -> bytes:
    """Return the int32 biases, then the weights in offset binary."""
    unsigned = matrix.weights + (1 << 8 * matrix.width - 1)  # viper has no signed narrow loads
    return matrix.bias.astype("<i4").tobytes() + unsigned.astype(f"<u{matrix.width}").tobytes()


def read_layout(content: bytes) -> Layout:
    """Return the layout of the file `content`, or raise ValueError."""
    return validation.read_layout(io.BytesIO(content), len(content), _UPGRADE_MESSAGE)


def deserialize_model(content: bytes) -> ModelData:
    """Return the exported model in `content`, without learned rows, or raise ModelFileError."""
    try:
        layout, view = read_layout(content), memoryview(content)
        validation.verify_checksum(io.BytesIO(content), len(content))
        validation.check_content(layout, view, _find_max)
        model_data = _unpack_model_data(layout, view)
        check_arithmetic(model_data)
    except ValueError as error:
        raise ModelFileError(str(error)) from None
    return model_data


def _find_max(data: memoryview, stride: int, width: int) -> int:
    return int(np.frombuffer(data, f"<u{width}")[:: stride // width].max())


def _unpack_model_data(layout: Layout, view: memoryview) -> ModelData:
    sections = {kind: layout.get_section(view, kind) for kind in layout.sections}
    index = _unpack_index(sections, layout.row_count) if layout.index else None
    training_order = np.argsort(index.order) if index else slice(None)
    stored_values = np.frombuffer(sections[file_format.ROWS], f"<u{layout.width}")
    stored_rows = stored_values.reshape(layout.row_count, -1)
    if norms := sections.get(file_format.NORMS):
        require(norms == _pack_norms(stored_rows.astype(np.int64) + layout.origin), "row norms")
    classes = np.frombuffer(sections[file_format.CLASSES], np.uint8)
    units = np.frombuffer(sections[file_format.UNITS], np.uint8).astype(np.int64)
    decimals = np.broadcast_to(units - file_format.UNIT_BIAS, layout.feature_count)
    packed_digits = np.frombuffer(sections.get(file_format.FRACTION_DIGITS, b"\0"), np.uint8)
    fraction_digits = np.broadcast_to(packed_digits.astype(np.int64), layout.feature_count)
    fill_values = None
    if file_format.FILL_VALUES in sections:
        fill_readings = np.frombuffer(sections[file_format.FILL_VALUES], "<i4")
        fill_values = from_raw(fill_readings, decimals + fraction_digits)
    codebook = None
    if layout.codebook:
        codebook = Codebook.from_bytes(sections[file_format.CODEBOOK], layout.feature_count)
    names, window = unpack_names(bytes(sections[file_format.NAMES]), layout.name_count), None
    if layout.window:
        window = Window.from_bytes(sections[file_format.WINDOW], layout.window, names)
    tie_flag = bool(layout.flags & file_format.LOWEST_CLASS_WINS_TIES)
    return ModelData(
        feature_names=window.feature_names if window else names,
        decimals=decimals,
        encoder=_unpack_encoder(sections, layout),
        rule=VoteRule(layout.k, METRICS[layout.metric], WEIGHTS[layout.weights], tie_flag),
        class_names=tuple(validation.read_labels(layout, view)),
        points=stored_rows[training_order].astype(np.int32) + layout.origin,
        classes=classes[training_order].astype(np.int64),
        row_numbers=_unpack_row_numbers(sections, layout.row_count),
        width=layout.width,
        origin=layout.origin,
        rejection_threshold=layout.rejection_threshold,
        index=index,
        codebook=codebook,
        window=window,
        anomaly=AnomalySettings(*layout.anomaly) if layout.anomaly else None,
        regression=_unpack_regression(layout, view) if file_format.TARGETS in sections else None,
        metadata=_unpack_metadata(sections[file_format.METADATA]),
        extension_sections={
            kind: bytes(section) for kind, section in sections.items() if kind not in _PARSED_KINDS
        },
        fill_values=fill_values,
        stored_fraction_digits=fraction_digits,
    )


def _unpack_encoder(sections: _Sections, layout: Layout) -> Encoder:
    projection = rescalers = None
    if layout.projection_width:
        packed = sections[file_format.PROJECTION]
        projection = _unpack_matrix(packed, layout.dimension_count, layout.projection_width)
    if file_format.RESCALERS in sections:
        rescalers = np.frombuffer(sections[file_format.RESCALERS], SCALER_DTYPE)
    scalers = np.frombuffer(sections[file_format.SCALERS], SCALER_DTYPE)
    return Encoder(scalers, projection, layout.metric == file_format.COSINE, rescalers)


def _unpack_regression(layout: Layout, view: memoryview) -> Regression:
    trend = None
    if file_format.TREND in layout.sections:
        packed = layout.get_section(view, file_format.TREND)
        trend = _unpack_matrix(packed, layout.class_count, regression_format.TREND_WIDTH)
    return Regression.from_section(regression_format.read_section(layout, view), trend)


def _unpack_matrix(packed: memoryview, output_count: int, width: int) -> Matrix:
    bias = np.frombuffer(packed, "<i4", output_count).astype(np.int64)
    unsigned = np.frombuffer(packed, f"<u{width}", offset=4 * output_count).astype(np.int64)
    return Matrix(unsigned.reshape(output_count, -1) - (1 << 8 * width - 1), bias, width)


def _unpack_index(sections: _Sections, row_count: int) -> Index:
    ranks = np.frombuffer(sections[file_format.SKETCHES], "<u2").reshape(row_count, -1)[:, 0]
    require(np.array_equal(np.sort(ranks), np.arange(row_count)), "row ranks")
    index_sections = {kind: bytes(sections[kind]) for kind in _INDEX_KINDS}
    return Index(ranks, index_sections, file_format.NORMS in sections)


def _unpack_row_numbers(sections: _Sections, row_count: int) -> NDArray:
    packed = sections.get(file_format.SKIPPED_ROWS, b"")
    skipped = np.frombuffer(packed, "<u4").astype(np.int64)
    row_numbers = np.setdiff1d(np.arange(row_count + len(skipped)), skipped, assume_unique=True)
    require(len(row_numbers) == row_count and (np.diff(skipped) > 0).all(), "invalid skipped rows")
    return row_numbers


def _unpack_metadata(packed: memoryview) -> dict[str, Any]:
    """Return the metadata object. Known keys are type-checked, and unknown keys are kept."""
    try:
        metadata = json.loads(bytes(packed))
    except ValueError, RecursionError:
        metadata = None
    require(isinstance(metadata, dict) and "step" in metadata, "invalid metadata")
    for key, expected_type in _METADATA_TYPES.items():
        is_valid = key not in metadata or type(metadata[key]) is expected_type
        require(is_valid, f"metadata {key} is not a {expected_type.__name__}")
    require(metadata.get("label_type", "bool") in LABEL_TYPES, "invalid metadata label_type")
    return metadata


def check_arithmetic(model_data: ModelData) -> None:
    """Raise ValueError if any sample could overflow the board's 32-bit arithmetic."""
    encoder, points = model_data.encoder, model_data.points
    for scalers in (encoder.scalers, encoder.rescalers):
        if scalers is not None:
            span = scalers["span"].astype(np.uint64)
            require_range("scaler shift", scalers["shift"].max(), 0, 31)
            max_inputs = scalers["low"] + span.astype(np.int64)
            require_range("scaler low + span", max_inputs.max(), INT32_MIN, INT32_MAX)
            ranges = (span >> scalers["shift"]) * scalers["gain"] >> GAIN_BITS
            require_range("scaler output", (ranges + scalers["offset"]).max(), 0, MAX_SCALED)
    max_digits = get_max_fraction_digits(encoder.scalers) * (model_data.decimals == 0)
    require((model_data.fraction_digits <= max_digits).all(), "fraction digits exceed the scalers")
    input_bounds = get_scaled_bounds(encoder.scalers, len(model_data.feature_names))
    if regression := model_data.regression:
        require_range("maximum output", regression.get_max_output(*input_bounds), 0, INT32_MAX)
    if encoder.projection:
        max_output = encoder.projection.get_max_output(*input_bounds)
        require_range("projection output", max_output, 0, INT32_MAX)
    low, high = encoder.get_bounds(points.shape[1])
    is_in_bounds = (points.min(axis=0) >= low).all() and (points.max(axis=0) <= high).all()
    require(is_in_bounds, "a stored row is outside the scalers' output range")
    exponent = 1 if model_data.rule.metric == "manhattan" else 2
    max_distance = ((high - low) ** exponent).sum()
    limit = MAX_SQUARED_DISTANCE if model_data.anomaly else file_format.MAX_DISTANCE - 1
    require_range("maximum distance", max_distance, 0, limit)
