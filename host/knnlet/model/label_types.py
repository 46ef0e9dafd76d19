"""Conversion between stored label strings and the numeric or boolean labels used in training."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnlet_device.file_format import UNKNOWN_LABEL

LABEL_TYPES = {
    np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
}


def parse_labels(names: Sequence[str], label_type: str | None) -> NDArray:
    """Return `names` as an array of dtype `label_type`, or of strings if that is None.

    The dtype is `object` if a name, such as a learned one, does not parse as `label_type`.
    """
    if label_type is None:
        return np.array(names)
    values = [_parse_label(name, label_type) for name in names]
    has_strings = any(isinstance(value, str) for value in values)
    return np.array(values, object if has_strings else label_type)


def append_unknown_label(labels: NDArray) -> NDArray:
    """Return `labels`, followed by the value of their type that marks a rejected sample.

    That is "unknown" for text. For numbers it is the first of -1, -2, ... that is not a label,
    which wraps around in an unsigned type. Booleans have no unused value, and become integers.
    """
    if labels.dtype.kind not in "biuf":
        return np.append(labels, UNKNOWN_LABEL)
    dtype = np.dtype(np.int8) if labels.dtype.kind == "b" else labels.dtype
    candidates = (-1 - np.arange(len(labels) + 1)).astype(dtype)
    return np.append(labels, candidates[~np.isin(candidates, labels)][:1])


def format_label(label: Any, label_type: str | None) -> Any:
    """Return the stored name of a numeric `label` of `label_type`, or else `label` unchanged."""
    label = label.item() if isinstance(label, np.generic) else label
    if label_type is None or not isinstance(label, int | float):
        return label
    with contextlib.suppress(ValueError, OverflowError):
        converted = np.dtype(label_type).type(label)
        label = converted if converted == label else label
    return str(label)


def _parse_label(name: str, label_type: str) -> Any:
    """Return `name` as a `label_type` scalar if the conversion round-trips, or else unchanged."""
    with contextlib.suppress(ValueError, TypeError, OverflowError, RecursionError):
        value = np.dtype(label_type).type(json.loads(name.lower()))
        if np.isscalar(value) and str(value) == name:
            return value
    return name
