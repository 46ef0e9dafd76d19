"""The SAMPLES argument of `predict`, `verify` and `teach`."""

import click

from knnlet.cli import output
from knnlet.cli.command import StrictCommand
from knnlet.tables.samples import Samples


class SamplesCommand(StrictCommand):
    """Parses `-0.5,1.2` as a sample, where click would parse an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(map(_escape_negative_number, args)))


def print_sample_notes(samples: Samples) -> Samples:
    """Print the reader's notes about `samples`, and return them."""
    for text in samples.notes:
        output.print_message(text)
    return samples


def _escape_negative_number(argument: str) -> str:
    is_negative = argument[:1] == "-" and argument[1:].lstrip(".")[:1].isdigit()
    return f" {argument}" if is_negative else argument
