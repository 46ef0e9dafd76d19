"""The options of a model build. This module avoids slow imports, so that `--help` is fast."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral, Real

from knnlet.errors import InputError
from knnlet_device.file_format import MAX_K, METRICS, WEIGHTS

DEFAULT_FALSE_ALARM_RATE = 0.01
DEFAULT_K = 5
DEFAULT_SCALING = "minmax"
DEFAULT_WINDOW_BUDGET = 8192
SCALINGS = ("minmax", "standard", "none")
TASKS = ("classification", "regression", "anomaly")

__all__ = [
    "DEFAULT_K",
    "DEFAULT_SCALING",
    "METRICS",
    "SCALINGS",
    "TASKS",
    "WEIGHTS",
    "Options",
    "parse_byte_size",
]

_SIZE_PATTERN = re.compile(
    r"([0-9]{1,15}(?:\.[0-9]{1,15})?) *(?:([km])i?)?(?:b|bytes)?", re.IGNORECASE
)
_GROUPED_SIZE_PATTERN = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+( *(b|bytes))?", re.IGNORECASE)
_MAX_READING = 1e9
_MIN_RATE, _MAX_RATE = 1e-6, 0.5
_UNSET_CHOICES = ("scaling", None), ("weights", "default")
_UNIT_BYTES = {"": 1, "k": 1024, "m": 1024**2}


def parse_byte_size(size: object) -> int:
    """Convert a `size` such as 2048, "2,048", "16KB" or "1.5 MB" to bytes. A KB is 1,024."""
    text = str(size).strip()
    match = _SIZE_PATTERN.fullmatch(
        text.replace(",", "") if _GROUPED_SIZE_PATTERN.fullmatch(text) else text
    )
    if not match or (Fraction(match[1]) % 1 and not match[2]):
        raise InputError(f"the budget must be a size, such as 2048, 16KB or 1.5MB; got {size!r}.")
    return int(Fraction(match[1]) * _UNIT_BYTES[(match[2] or "").lower()])


def parse_rate(rate: object) -> float:
    """Convert a false-alarm `rate` such as "1%" or 0.01 to a fraction."""
    text = str(rate).strip()
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = 0
    # Without a percent sign, 0.5 more likely means 0.5% than half of all samples.
    if not _MIN_RATE <= fraction < _MAX_RATE:
        raise InputError(
            "the false-alarm rate must be a percentage or a fraction, such as 1% or 0.01, from "
            f"0.0001% to below 50%; got {rate!r}."
        )
    return fraction


@dataclass(frozen=True)
class Options:
    """Validated hyperparameters, as given to `export` or an estimator."""

    k: int | str = "default"  # "auto" with tune or for prototypes, and otherwise DEFAULT_K
    metric: str = "euclidean"
    weights: str = "default"  # "uniform", unless a regression model selects its own
    scaling: str | None = None  # selected with tune, and otherwise DEFAULT_SCALING
    unknown: bool | float = False  # validation replaces True with any `false_alarm_rate`
    tune: bool = False
    seed: int = 0
    budget: int | None = None  # the maximum file size in bytes
    prefers_speed: bool = False  # among equally accurate models; set by tune with a budget
    missing: float | None = None  # replaces missing readings; None selects a value per column
    window: int | str | None = None  # readings, or a duration such as "2s"; None for a table
    hop: int | str | None = None  # as `window`; by default half of it, or an eighth for events
    events: bool = False
    idle: str | None = None  # the label that is no event
    task: str = "classification"
    false_alarm_rate: float | None = None  # of an anomaly model, or with `unknown`
    normal: tuple[str, ...] = ()  # the labels of an anomaly model's training rows

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"task must be one of {', '.join(TASKS)}; got {self.task!r}.")
        self._validate_anomaly_options()
        if self.task == "regression":
            self._validate_regression_options()
        elif self.weights == "default":
            object.__setattr__(self, "weights", "uniform")
        self._validate_window_options()
        if self.window is not None and self.budget is None:
            object.__setattr__(self, "budget", DEFAULT_WINDOW_BUDGET)
        if self.budget is not None:
            object.__setattr__(self, "budget", parse_byte_size(self.budget))
            object.__setattr__(self, "prefers_speed", self.tune)
        elif self.k == "default" and self.task == "classification":
            object.__setattr__(self, "k", "auto" if self.tune else DEFAULT_K)
        is_valid_k = isinstance(self.k, Integral) and 1 <= int(self.k) <= MAX_K
        if not is_valid_k and self.k not in ("auto", "default"):
            raise InputError(f"k must be an integer from 1 to {MAX_K}, or auto; got {self.k}.")
        for name, choices in ("metric", METRICS), ("weights", WEIGHTS), ("scaling", SCALINGS):
            value = getattr(self, name)
            if value not in choices and (name, value) not in _UNSET_CHOICES:
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(f"seed must be an integer from 0 to {2**32 - 1}; got {self.seed}.")
        if self.missing is not None and not (
            isinstance(self.missing, Real) and abs(self.missing) <= _MAX_READING
        ):
            raise InputError(
                f"missing must be a number from -1e9 to 1e9, such as -100; got {self.missing!r}."
            )
        if self.tune and self.scaling and self.explicit_k and self.task != "regression":
            raise InputError(
                "tune has nothing to select, as both k and the scaling are given. Omit one of them."
            )

    def _validate_anomaly_options(self) -> None:
        """Raise InputError for an option that an anomaly model, or else another, would ignore."""
        is_anomaly = self.task == "anomaly"
        if self.false_alarm_rate is not None:
            if not (is_anomaly or self.unknown):
                raise InputError(
                    "a false-alarm rate applies only with task anomaly, or with unknown. "
                    "Add one of them, or omit the rate."
                )
            object.__setattr__(self, "false_alarm_rate", parse_rate(self.false_alarm_rate))
            object.__setattr__(self, "unknown", self.unknown and self.false_alarm_rate)
        if self.normal and not is_anomaly:
            raise InputError("normal applies only with task anomaly. Add that, or omit normal.")
        for name, is_given in {
            "unknown": self.unknown,
            "metric": self.metric != "euclidean",
            "weights": self.weights not in ("default", "uniform"),
            "tune": self.tune,
            "k=auto": self.k == "auto",
            "events": self.events,
        }.items():
            if is_given and is_anomaly:
                raise InputError(f"{name} does not apply to an anomaly model. Omit it.")

    def _validate_regression_options(self) -> None:
        """Raise InputError for an option that needs classes."""
        for name, is_given in {
            "unknown": self.unknown,
            "weights=balanced": self.weights == "balanced",
            "window": self.window is not None,
        }.items():
            if is_given:
                raise InputError(f"{name} does not apply to a regression model. Omit it.")

    def _validate_window_options(self) -> None:
        """Raise InputError for an option that a table, or else a window model, would ignore."""
        for name, required in ("hop", "window"), ("events", "window"), ("idle", "events"):
            if getattr(self, name) not in (None, False) and not getattr(self, required):
                raise InputError(f"{name} applies only with {required}. Add that, or omit {name}.")
        reasons = {
            "metric": (self.metric != "euclidean", "learns a Euclidean projection"),
            "scaling": (self.scaling is not None, "learns its own scaling"),
            "tune": (self.tune, "is always tuned"),
            "k=auto": (self.k == "auto", "uses the nearest prototype unless k is a number"),
            "missing": (self.missing is not None, "repeats the last reading in a gap"),
        }
        for name, (is_given, reason) in reasons.items():
            if is_given and self.window is not None:
                raise InputError(
                    f"{name} does not apply to a window model, which {reason}. Omit it."
                )

    @property
    def explicit_k(self) -> int | None:
        """The value of k, or None if it is still to be selected."""
        return None if isinstance(self.k, str) else int(self.k)

    @property
    def without_budget(self) -> Options:
        """The same options for a model that stores every row."""
        return replace(self, budget=None)
