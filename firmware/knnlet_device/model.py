"""The board's Model class. model_methods.py has the rest of it, and is imported on first use."""

from . import encoder, heap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .anomaly import Detector
    from .learner import Learner
    from .pipeline import Pipeline
    from .regression import Regressor
    from .stream import Stream

# The models with unsaved rows, by path. The host saves them before it resets the board.
unsaved_models: "dict[str, Model]" = {}


class Model:
    """A loaded model. loading.py sets its attributes, as that code is freed after the load.

    A property with a setter must be defined here, as an assignment does not call `__getattr__`.
    """

    labels: list[str]
    n_features: int
    k: int
    checksum: int
    has_unsaved_rows: bool
    predict: "Callable[[Any], Any]"
    detector: "Detector | None"
    regressor: "Regressor | None"
    stream: "Stream | None"
    # Only in a regression model
    predict_values: "Callable[[Any], list[float]]"
    output_decimals: tuple
    # Only in a window model
    push: "Callable[[Any], Any]"
    push_block: "Callable[[Any], Any]"
    reset: "Callable[[], None]"
    window_length: int
    hop: int
    sample_rate: "float | None"

    _path: str
    _pipeline: "Pipeline"
    _exported_content: memoryview
    _exported_sizes: list[int]
    _skipped_rows: "memoryview | None"
    _flags: memoryview
    _learner: "Learner | None"
    _has_methods: bool = False

    def __getattr__(self, name: str) -> "Any":
        if self._has_methods:
            raise AttributeError("'Model' object has no attribute '%s'" % name)
        heap.collect_garbage()  # so that the code does not split the heap
        from .model_methods import add_methods

        add_methods(self)
        return getattr(self, name)

    @property
    def saturated(self) -> bool:
        """Whether a value of the last sample exceeded the headroom and was clamped."""
        return self._flags[4 * encoder.SATURATED] > 0

    @property
    def score(self) -> int:
        """How strange the last sample of an anomaly model was."""
        return self._get_detector().get_score()

    @property
    def threshold(self) -> int:
        """The highest normal score. Assign an int to fix it, or None to let it follow `learn`."""
        return self._get_detector().get_threshold()

    @threshold.setter
    def threshold(self, threshold: "int | None") -> None:
        self._get_detector()
        self._get_learner().fix_threshold(threshold)

    @property
    def room(self) -> "int | None":
        """The learned row count beyond which `learn` evicts, or None if it never does."""
        return self._learner.rows.room if self._learner else None

    @room.setter
    def room(self, room: "int | None") -> None:
        self._get_learner().set_room(room)

    def _get_detector(self) -> "Detector":
        if not self.detector:
            raise ValueError("this model has no score or threshold. Export it with --task anomaly.")
        return self.detector
