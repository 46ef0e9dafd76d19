"""`knnlet info`: the contents of a model file, and the input units that a board expects."""

import math
from collections.abc import Iterable
from decimal import Decimal
from itertools import zip_longest

import click

from knnlet.cli import model_summary, options, output
from knnlet.cli.command import StrictCommand
from knnlet.model import load
from knnlet.model.regression_model import RegressionModel
from knnlet.model.time_bound import compute_max_predict_us


@click.command("info", cls=StrictCommand)
@click.argument("model_path", metavar="MODEL")
@options.json_option
def command(model_path: str, as_json: bool) -> None:
    """Show a model's features, units, classes and size.

    A board takes each feature as an integer multiple of its unit: 5.1 is 5100 in units of 0.001.
    """
    model = load(model_path)
    model_summary.warn_if_ram_exceeds_targets(model)
    max_us = compute_max_predict_us(model)
    if as_json:
        output.print_json(model_summary.build_json_summary(model) | {"max_predict_us": max_us})
        return
    time_bound = f"at most {math.ceil(max_us / 100) / 10:,} ms per prediction on an emulated Pico"
    time_bound += ", after a window's features" * bool(model.window)
    fields = [("Time", time_bound), ("Checksum", f"{model.checksum:08x}")]
    output.print_fields([*model_summary.build_summary_fields(model), *fields])

    _print_units("Channel" if model.window else "Feature", model.input_names, model.input_decimals)
    if isinstance(model, RegressionModel):
        _print_units("Target", model.target_names, model.target_decimals)
        return
    output.print_result(f"\nIndex  {'Rows':>7}  Class")
    classes = zip_longest(model.class_sizes, model.labels, fillvalue=0)  # "unknown" has no rows
    for index, (row_count, label) in enumerate(classes):
        output.print_result(f"{index:>5}  {row_count:>7,}  {label}")


def _print_units(heading: str, names: Iterable[str], decimals: Iterable[int]) -> None:
    # Names are the last column, because their display width depends on the terminal.
    units = [f"{Decimal(1).scaleb(-int(count)):f}" for count in decimals]
    unit_width = max(map(len, ["Unit", *units]))
    output.print_result(f"\nIndex  {'Unit':<{unit_width}}  {heading}")
    for index, (unit, name) in enumerate(zip(units, names, strict=True)):
        output.print_result(f"{index:>5}  {unit:<{unit_width}}  {name}")
