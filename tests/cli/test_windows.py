"""Arguments and pipes as Windows delivers them, simulated on any platform."""

import errno
import os
import sys
from types import SimpleNamespace

import click
import pytest

from knnlet import cli


def test_label_is_not_expanded_as_a_wildcard(monkeypatch, tmp_path):
    (tmp_path / "file.csv").touch()
    received = {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("knnlet.cli.command.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(sys, "argv", ["knnlet", "teach", "*.csv", "*.txt", "--as", "*"])
    monkeypatch.setattr(cli.main.get_command(None, "teach"), "callback", received.update)
    cli.main(standalone_mode=False)
    assert (received["label"], received["sources"]) == ("*", ("file.csv", "*.txt"))


def test_einval_from_a_closed_pipe_exits_with_141(monkeypatch, tmp_path):
    with (tmp_path / "stdout").open("w") as stdout:
        windows = SimpleNamespace(platform="win32", stdout=stdout, exit=sys.exit)
        monkeypatch.setattr(cli, "sys", windows)
        with pytest.raises(SystemExit, match="141"), cli._exit_on_error():
            raise OSError(errno.EINVAL, "Invalid argument")
        with pytest.raises(OSError, match="name"), cli._exit_on_error():
            raise OSError(errno.EINVAL, "Invalid argument", "file?name")
