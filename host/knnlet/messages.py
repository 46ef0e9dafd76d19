"""Formatting users' names and counts in messages, and validating that text is printable."""

import unicodedata
from collections.abc import Iterable

from knnlet.errors import InputError

_MAX_QUOTED_LENGTH = 40
_MAX_LISTED_NAMES = 8


def quote_text(text: str) -> str:
    """Return the repr of `text`, truncated to `_MAX_QUOTED_LENGTH` characters."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "...")


def format_names(names: Iterable[str]) -> str:
    """Join the first `_MAX_LISTED_NAMES` of `names`, quoted, and count the rest."""
    quoted = [quote_text(name) for name in names]
    omitted_count = len(quoted) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(quoted[:_MAX_LISTED_NAMES]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`: "1 row", "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_printable(texts: Iterable[str], description: str) -> None:
    """Raise InputError if one of `texts` has a control character, as they are stored as lines.

    `description` says what a text is, such as "label".
    """
    for text in texts:
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
            raise InputError(f"the {description} {text!r} contains a control character. Rename it.")
