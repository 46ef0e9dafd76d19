"""The callbacks through which long operations report to their caller, and their defaults."""

from collections.abc import Callable

type ProgressCallback = Callable[[int, int], None]  # (completed, total), in any one unit
type MessageCallback = Callable[[str], None]  # one line for the user


def discard_progress(completed: int, total: int) -> None:
    """Ignore a progress update. This is the default for every `progress` parameter."""


def discard_message(message: str) -> None:
    """Ignore `message`. This is the default for every `on_message` parameter."""
