"""Normalization, tokenization and spreadsheet formula escaping of cell text."""

import re
import unicodedata

_NON_PRINTING_PATTERN = re.compile(
    r"\x1b\[[\d;]*[A-Za-z]|"  # ANSI escape sequences, from a captured terminal log
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)


def normalize_text(text: str) -> str:
    """Return `text` in NFC form, with non-printing characters removed and whitespace collapsed."""
    return unicodedata.normalize("NFC", " ".join(_NON_PRINTING_PATTERN.sub("", text).split()))


def tokenize_name(name: str) -> list[str]:
    """Split a column name into lowercase tokens: `SampleID` and `sample_id` have the same ones."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _needs_escaping(text) else text


def unescape_formula(cell: str) -> str:
    """Remove the prefix that `escape_formula` added to `cell`, if any."""
    return cell.removeprefix("'") if _needs_escaping(cell) else cell


def _needs_escaping(text: str) -> bool:
    """Return whether `text` is a formula, ignoring leading apostrophes.

    Text that already starts with one is escaped again, so that unescaping preserves it.
    """
    stripped = text.lstrip("'")
    return stripped.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", stripped)
