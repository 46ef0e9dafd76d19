"""An anomaly model's section, and the rules of its learning. The host uses this module too."""

from . import file_format

NORMAL_LABEL, ANOMALY_LABEL = "normal", "anomaly"
MAX_SQUARED_DISTANCE = (1 << 30) - 1  # leaves bit 30 free to exclude a learned row from a search
MAX_SCORE = 1 << 17
FRACTION_BITS = 8  # of `tail_steps`, and of the gain for scores near exported rows

_MAX_TAIL_STEPS = 16 << FRACTION_BITS
_MIN_CALIBRATION_ROWS = 16
_MAX_TAIL_RATIO = 3  # so that a few isolated rows cannot raise the threshold without limit
_MAX_TIGHTENING = 4
_ROOM_BYTES = 32768
_MIN_ROOM, _MAX_ROOM = 32, 128


def is_valid_layout(layout: file_format.Layout) -> bool:
    """Return whether the file's search leaves the k nearest rows, in the scaled input space."""
    threshold, fixed_threshold, tail_steps, _ = layout.anomaly
    return (
        (layout.metric, layout.weights) == (file_format.EUCLIDEAN, file_format.DISTANCE)
        and (layout.class_count, layout.projection_width) == (1, 0)
        and layout.rejection_threshold == file_format.MAX_DISTANCE
        and file_format.TARGETS not in layout.sections
        and max(threshold, fixed_threshold - 1) <= MAX_SCORE
        and tail_steps <= _MAX_TAIL_STEPS
    )


def get_default_room(feature_count: int) -> int:
    """Return the learned row count beyond which `learn` evicts, unless the user sets another."""
    return max(_MIN_ROOM, min(_MAX_ROOM, _ROOM_BYTES // (6 * feature_count + 8)))


def calibrate_threshold(scores: list[int], exported: int, tail_steps: int) -> tuple[int, int]:
    """Return the threshold for the learned rows' held-out `scores`, and the gain.

    The tail is extrapolated from the top quarter and the top sixteenth, by `tail_steps` times their
    ratio. Below the `exported` threshold, the gain scales the scores near exported rows to match.
    """
    count, one = len(scores), 1 << FRACTION_BITS
    if count < _MIN_CALIBRATION_ROWS:
        return exported, one
    scores = sorted(scores)
    threshold = base = scores[-(count // 4)] + 1
    top = min(scores[-(count // 16)] + 1, _MAX_TAIL_RATIO * base)
    for remaining in range(tail_steps, 0, -one):
        increase = threshold * (top - base) * min(remaining, one) // base >> FRACTION_BITS
        threshold = min(threshold + increase, MAX_SCORE)
    threshold = max(threshold, exported // _MAX_TIGHTENING)
    return threshold, (threshold << FRACTION_BITS) // exported if threshold < exported else one


def encode_threshold(threshold: "int | None") -> int:
    """Return the section's field for a fixed `threshold`, or for None, which is automatic."""
    if threshold is None:
        return 0
    if not isinstance(threshold, int) or not 0 <= threshold <= MAX_SCORE:
        message = "threshold must be an int from 0 to %d, or None for automatic; got %s."
        raise ValueError(message % (MAX_SCORE, repr(threshold)))
    return threshold + 1


def check_sample(label: object, is_saturated: bool, has_window: bool) -> None:
    """Raise ValueError unless a sample with this `label` can be learned."""
    if label is not None and str(label).strip().lower() != NORMAL_LABEL:
        message = "an anomaly model learns only normal samples, got the label %s. Omit the sample."
        raise ValueError(message % repr(label))
    # Every value beyond the same limit would become normal too. A window has many other features.
    if is_saturated and not has_window:
        raise ValueError(
            "the sample saturates, so it cannot be learned as normal. Check the units, or export "
            "again with such rows."
        )


def check_room(room: "int | None") -> None:
    if room is None:
        raise ValueError("an anomaly model always bounds its learned rows. Set room to 1 or more.")
