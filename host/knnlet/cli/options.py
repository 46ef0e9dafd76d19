"""Options that several commands share, and their validation."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from knnlet.training.options import DEFAULT_SCALING, METRICS, SCALINGS, TASKS, WEIGHTS, Options

type OptionDecorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_DEFAULTS = Options()
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def _combine_options(*options: OptionDecorator) -> OptionDecorator:
    """Return one decorator that adds `options` to a command, in the order given."""

    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _parse_neighbor_count(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> int | str:
    """Parse the value of -k: an integer, "auto", or "default" if the option is absent."""
    if text is None:
        return "default"
    try:
        return "auto" if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter(f"expected an integer or 'auto', got {text!r}.") from None


def _make_choice_option(name: str, choices: tuple[str, ...], help_text: str) -> OptionDecorator:
    """Return the option `--name`, whose default is the `Options` field of that name."""
    return click.option(
        f"--{name}",
        type=click.Choice(choices, case_sensitive=False),
        default=getattr(_DEFAULTS, name),
        show_default=True,
        help=help_text,
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

reading_options = _combine_options(
    click.option("--encoding", metavar="NAME", help="The file's encoding, such as cp1251."),
    click.option(
        "--decimal",
        type=click.Choice(list(_DECIMAL_MARKS)),
        callback=lambda ctx, param, name: _DECIMAL_MARKS.get(name),
        help="The decimal mark, for a file in which it is ambiguous.",
    ),
)

table_options = _combine_options(
    click.option(
        "--label",
        metavar="COL",
        help="The label column, or a regression's COL,...; by name or number.",
    ),
    click.option("--features", metavar="COL,...", multiple=True, help="Use only these columns."),
    click.option("--drop", metavar="COL,...", multiple=True, help="Exclude these columns."),
    click.option(
        "--group",
        metavar="COL",
        help="Hold out the rows that share a value of this column, such as a person, together.",
    ),
    reading_options,
)

model_options = _combine_options(
    _make_choice_option("task", TASKS, "What to predict: a class, numbers, or normal or anomaly."),
    click.option(
        "-k",
        metavar="N|auto",
        callback=_parse_neighbor_count,
        help="The number of neighbors; auto selects it by cross-validation.  "
        f"[default: {_DEFAULTS.k}, or auto with --tune and for prototypes]",
    ),
    _make_choice_option("metric", METRICS, "The distance metric."),
    click.option(
        "--weights",
        type=click.Choice(WEIGHTS, case_sensitive=False),
        callback=lambda ctx, param, name: name or "default",
        help="The weighting of each neighbor.  [default: uniform; selected for a tuned regression]",
    ),
    _make_choice_option("scaling", SCALINGS, f"The feature scaling.  [default: {DEFAULT_SCALING}]"),
    click.option(
        "--missing",
        metavar="VALUE",
        type=float,
        help="The value that replaces a missing reading.  [default: selected for each column]",
    ),
    click.option("--tune", is_flag=True, help="Select the scaling or a learned projection, and k."),
    click.option(
        "--unknown", is_flag=True, help="Predict 'unknown' for samples far from every stored row."
    ),
    click.option(
        "--false-alarm-rate",
        metavar="1%",
        help="The share of normal samples that --task anomaly (by default 1%) or --unknown flags.",
    ),
    click.option(
        "--normal",
        metavar="LABEL",
        multiple=True,
        help="With --task anomaly, the label to train on; others test it.  [default: normal]",
    ),
    click.option(
        "--budget",
        metavar="SIZE",
        help="The maximum file size, such as 2048 or 16KB; 8KB with --window. A table that does "
        "not fit is replaced by a learned projection and prototypes.",
    ),
    click.option("--seed", default=_DEFAULTS.seed, show_default=True, help="The random seed."),
)

window_options = _combine_options(
    click.option(
        "--window",
        metavar="N|2s",
        help="Classify each N consecutive readings of a sensor stream, or each such duration.",
    ),
    click.option(
        "--hop",
        metavar="N|1s",
        help="The readings from one window to the next.  [default: 1/2 window; 1/8 with --events]",
    ),
    click.option("--events", is_flag=True, help="Report each one-off gesture once, and no rest."),
    click.option(
        "--idle", metavar="LABEL", help="The class that is no event.  [default: detected]"
    ),
)


def build_options(values: dict[str, Any]) -> Options:
    """Build Options from the `model_options` entries of a command's parameter `values`."""
    names = [field.name for field in fields(Options) if field.name in values]
    return Options(**{name: values[name] for name in names})
