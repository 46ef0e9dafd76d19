"""A window model's stream: collects readings, and classifies each complete window."""

from array import array

import micropython

from . import encoder, file_format, spectrum, window_signals
from .model import Model
from .sample_items import attach_items
from .sample_reader import create_reader, read_sample
from .window_format import NO_IDLE_CLASS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .memory_map import MemoryMap

_BLOCK_TYPES = array, memoryview


class WindowModel(Model):
    @property
    def saturated(self) -> bool:
        """Whether a reading or a feature of the last window was clamped."""
        return self._flags[4 * encoder.SATURATED] > 0 or bool(self.stream and self.stream.saturated)


def attach_stream(model: Model) -> None:
    """Add the members of a window model to `model`."""
    pipeline = model._pipeline
    model.stream = stream = Stream(
        pipeline.memory, pipeline.memory_map, model.predict, model.labels
    )
    stream.sample_reader.get_name_index = pipeline.get_name_index
    model.push, model.push_block, model.reset = stream.push, stream.push_block, stream.reset
    window = pipeline.memory_map.layout.window
    model.window_length, model.hop = window.length, window.hop
    model.sample_rate = window.sample_rate_mhz / 1000 or None


class Stream:
    """`push` and `push_block` return a class index, or None; neither allocates."""

    def __init__(
        self, memory: memoryview, memory_map: "MemoryMap", predict: "Callable", labels: list[str]
    ) -> None:
        layout = memory_map.layout
        window, section = layout.window, memory_map.get_section_offset(file_format.WINDOW)
        assert window
        self._work = work = memory[memory_map.window :]
        window_signals.build_params(work, window, section - memory_map.window, layout.feature_count)
        units = bytes(window.read_array(memory[section:], "units"))
        self.sample_reader = reader = create_reader(units, units)
        attach_items(reader)  # `push` may first run in an interrupt handler
        self._features = array("i", range(layout.feature_count))
        self._labels = labels
        self._has_rejection = layout.rejection_threshold < file_format.MAX_DISTANCE
        self._detector = None
        if window.idle_class != NO_IDLE_CLASS:
            from .events import EventDetector

            self._detector = EventDetector(window.length, window.hop, window.idle_class)
        self.window_count = 0  # since the last reset, modulo 2**16
        self._has_window = False
        self._classify_context: tuple = work, self._features, predict
        classify = self._classify_window
        # The last item is None as an object; viper gives the literal a type of its own.
        context = reader.readings, window_signals.append_reading, work, classify, None
        reader_context = id, read_sample, reader.reader_params, reader
        self.push, self.push_block = _bind_push(context, reader_context)

    @property
    def saturated(self) -> bool:
        """Whether a reading of the last window was clamped."""
        return self._has_window and bool(self._work[4 * window_signals.SATURATED])

    def get_features(self) -> array:
        """Return the last window's features, in a buffer that the next window overwrites."""
        if not self._has_window:
            raise ValueError("no window is complete yet. Push more readings first.")
        return self._features

    def reset(self) -> None:
        """Discard the readings so far, so that no window spans a gap in the stream."""
        for offset in range(4):
            self._work[4 * window_signals.FILLED_SIZE + offset] = 0
        self._has_window = False
        if self._detector:
            self._detector.reset()

    @micropython.native
    def _classify_window(self):  # noqa: ANN202
        work, features, predict = self._classify_context
        window_signals.measure_signals(work, 0)
        spectrum.transform_signals(work, work)
        spectrum.measure_bands(work, work)
        spectrum.measure_pairs(work, work)
        window_signals.select_features(work, 0, features)
        class_index = predict(features)
        self._has_window = True
        self.window_count = self.window_count + 1 & 0xFFFF
        if self._detector:
            is_unknown = self._has_rejection and class_index == len(self._labels) - 1
            if not self._detector.detect_event(class_index, is_unknown):
                return None
        return class_index


def _bind_push(context: tuple, reader_context: tuple) -> "tuple[Any, Any]":
    """Return `push` and `push_block` as closures, as each name lookup would cost 1 to 2 µs."""

    @micropython.viper
    def push(reading):  # noqa: ANN001, ANN202
        """Add one value per channel; see sample_reader.py for the units."""
        readings, append_reading, work, classify, no_class = context
        get_id, read_reading, reader_params, reader = reader_context
        if not read_reading(get_id(reading), reader_params, reading):
            reader.convert_items(reading)
        if append_reading(work, readings):
            return classify()
        return no_class

    @micropython.viper
    def push_block(block):  # noqa: ANN001, ANN202
        """Add an integer array of interleaved raw readings. Return the last class index, if any."""
        readings, append_reading, work, classify, no_class = context
        reading_ptr = ptr32(readings)
        channel_count = int(len(readings))
        if int(len(block)) % channel_count or not isinstance(block, _BLOCK_TYPES):
            _reject_block(block, channel_count)
        first_address = int(reading_ptr)
        last_address = first_address + 4 * channel_count - 4
        result = no_class
        for value in block:
            reading_ptr[0] = int(value)
            if int(reading_ptr) ^ last_address:
                reading_ptr = ptr32(int(reading_ptr) + 4)
                continue
            reading_ptr = ptr32(first_address)
            if append_reading(work, readings):
                class_index = classify()
                if class_index is not no_class:
                    result = class_index
        return result

    return push, push_block


def _reject_block(block: "Any", channel_count: int) -> None:
    if not isinstance(block, _BLOCK_TYPES):
        raise TypeError("block must be an array('h') of raw readings, got %s." % type(block))
    message = "block has %d values, which is no multiple of the %d channels. Pass whole readings."
    raise ValueError(message % (len(block), channel_count))
