"""The `knnlet` command: subcommand dispatch, and the mapping of exceptions to exit codes."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from knnlet.cli.output import print_message
from knnlet.errors import BoardError, InputError

EXIT_BAD_INPUT = 2
EXIT_BOARD_ERROR = 3
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE

# The summaries are defined here so that `knnlet --help` imports no command module, hence no numpy.
COMMAND_SUMMARIES = {
    "demo": "Export an Iris model, flash it and verify the board.",
    "export": "Build a model file from a labeled table.",
    "info": "Show a model's features, units, classes and size.",
    "predict": "Print a label for each sample.",
    "flash": "Install the firmware and a model on a board.",
    "verify": "Check that a board's predictions match the host's.",
    "bundle": "Write the files that flash would install on a board.",
    "report": "Write an HTML report of a model's predictions and accuracy.",
    "capture": "Record the readings that a board prints, with a label.",
    "teach": "Add labeled rows to a board's model.",
    "forget": "Remove learned rows from a board's model.",
    "pull": "Download a board's model, including its learned rows.",
    "boards": "List the connected boards.",
}


class LazyGroup(click.Group):
    """A group that imports `knnlet.cli.commands.<name>` only when that command is invoked."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, click would expand wildcards and variables in every argument, labels included.
        kwargs["windows_expand_args"] = False
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_SUMMARIES:
            return None
        return importlib.import_module(f"knnlet.cli.commands.{cmd_name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_on_error():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_on_error():
            super().invoke(ctx)
            sys.stdout.flush()  # raise BrokenPipeError here, not during interpreter shutdown


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Convert an expected exception to an exit code and at most one line on stderr."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        print_message(f"error: {' '.join(error.format_message().split())}{hint}")
        sys.exit(EXIT_BAD_INPUT)
    except InputError as error:
        print_message(f"error: {error}")
        sys.exit(EXIT_BAD_INPUT)
    except BoardError as error:
        print_message(f"error: {error}")
        sys.exit(EXIT_BOARD_ERROR)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except OSError as error:
        if not _is_broken_pipe(error):
            raise
        # Python flushes stdout again at exit, which would print a second BrokenPipeError.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)


def _is_broken_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as EINVAL, with no file name."""
    is_invalid_write = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid_write)


@click.group("knnlet", cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="knnlet", message="knnlet %(version)s")
def main() -> None:
    """Integer-only nearest neighbors for MicroPython boards, verified against the host."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every label
        sys.stdout.reconfigure(errors="backslashreplace")
