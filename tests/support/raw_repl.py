"""Direct access to a board's raw REPL and files, below the Board class."""

import contextlib

from knnlet.board.ports import open_port
from knnlet.board.transport.filesystem import RemoteFilesystem
from knnlet.board.transport.identity import read_identity
from knnlet.board.transport.repl import Repl
from knnlet.board.transport.rpc import RpcClient


@contextlib.contextmanager
def open_repl(port):
    """Yield the raw REPL of `port`, after a soft reset."""
    with open_port(port) as url, Repl(url) as repl:
        yield repl


def open_filesystem(repl):
    return RemoteFilesystem(RpcClient(repl))


def get_architecture(repl):
    return read_identity(RpcClient(repl)).architecture
