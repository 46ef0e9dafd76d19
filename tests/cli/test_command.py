"""No option is silently ignored."""

import click
import pytest

from knnlet.cli import COMMAND_SUMMARIES, main

SINGLE_VALUED_OPTIONS = [
    (name, parameter.opts)
    for name in COMMAND_SUMMARIES
    for parameter in main.get_command(None, name).params
    if isinstance(parameter, click.Option) and not (parameter.is_flag or parameter.multiple)
]


@pytest.mark.parametrize(("name", "spellings"), SINGLE_VALUED_OPTIONS, ids=str)
def test_repeated_or_empty_option_is_rejected(name, spellings, knnlet):
    repeated = knnlet(name, spellings[0], "1", spellings[-1], "2")
    assert repeated.exit_code == 2
    assert f"{spellings[0]} takes one value, got 2" in repeated.stderr
    empty = knnlet(name, spellings[0], "")
    assert (empty.exit_code, f"{spellings[0]} is empty" in empty.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("predict", ["-1,2,3,4", "-p", "missing", "-p", "virtual"], "takes one value"),
        ("verify", ["-p", "virtual", "-p", ""], "-p is empty"),
        ("verify", ["-p", "virtual", "--decimal", "comma"], "apply to SAMPLES"),
        ("verify", ["-p", "virtual", "--force"], "applies to --junit"),
        ("predict", ["1,2,3,4", "--explain", "--proba"], "Omit --proba"),
    ],
)
def test_option_without_effect_is_rejected(name, arguments, expected_message, knnlet, model_file):
    result = knnlet(name, model_file("iris"), *arguments)
    assert result.exit_code == 2
    assert expected_message in result.stderr
