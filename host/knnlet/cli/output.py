"""Terminal output: results on stdout and diagnostics on stderr, never interpreted as markup."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_message(text: str) -> None:
    """Print `text` to stderr, with control characters escaped."""
    click.echo(_escape_control_characters(text), err=True)


def print_result(text: str) -> None:
    """Print `text` to stdout, with control characters escaped."""
    click.echo(_escape_control_characters(text))


def print_json(value: object) -> None:
    """Print `value` to stdout as one line of JSON."""
    click.echo(json.dumps(value))


def print_fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Print (name, value) `pairs` to stdout as two aligned columns."""
    rows = list(pairs)
    name_width = max(len(name) for name, _ in rows)
    print_result("\n".join(f"{name:<{name_width}}  {value}" for name, value in rows))


def _escape_control_characters(text: str) -> str:
    """Hex-escape control characters, so that a file or a board cannot inject terminal commands."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def make_output_option(name: str, metavar: str, help_text: str, **path_options: Any) -> Callable:
    """Return a required -o option stored as parameter `name`; `path_options` go to click.Path."""
    parameter_type = click.Path(path_type=Path, **path_options)
    return click.option(
        "-o", "--output", name, metavar=metavar, required=True, type=parameter_type, help=help_text
    )
