"""The class of every subcommand. It rejects the options that click would silently ignore."""

import glob
import sys
from collections import Counter
from pathlib import Path

import click


class StrictCommand(click.Command):
    """Rejects a single-valued option that is repeated or empty."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            if not isinstance(parameter, click.Option) or parameter.is_flag:
                continue
            name = parameter.opts[0]
            if count > 1 and not parameter.multiple:
                raise click.UsageError(f"{name} takes one value, got {count}. Give it once.", ctx)
            value = values.get(parameter.name or "")
            if "" in (value if isinstance(value, list) else [value]):
                raise click.UsageError(f"{name} is empty. Give it a value, or omit it.", ctx)
        remaining_args = super().parse_args(ctx, args)
        if sys.platform == "win32":  # its shells leave wildcards to the program
            for parameter in self.params:
                if parameter.nargs == -1 and parameter.name:
                    ctx.params[parameter.name] = _expand_wildcards(ctx.params[parameter.name])
        return remaining_args


def _expand_wildcards(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Replace each of `patterns` that names no file with its matches, if it has any."""
    paths: list[str] = []
    for pattern in patterns:
        matches = [] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        paths += matches or [pattern]
    return tuple(paths)
