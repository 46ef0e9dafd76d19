"""A connection's lifetime and its one restart loop, which secures unsaved rows before a reset."""

import contextlib
from collections.abc import Callable

from knnlet.board.client import BoardMemoryError
from knnlet.board.transport.repl import Repl
from knnlet.board.transport.rpc import RpcClient
from knnlet.board.transport.serial_port import LinkError
from knnlet.board.unsaved_rows import measure_spare_ram, save_unsaved_rows
from knnlet.callbacks import MessageCallback
from knnlet.errors import BoardError
from knnlet.model import Model


class Session:
    def __init__(self, repl: Repl, port: str, on_message: MessageCallback) -> None:
        self.rpc = RpcClient(repl)
        self.exit_stack = contextlib.ExitStack()  # what `close` releases
        # The models that the board could not save; None until its unsaved rows are secured.
        self.unsaved_models: dict[str, Model] | None = None
        self.spare_ram_bytes: int | None = None  # of the interrupted program, if it had a model
        self._port, self._on_message = port, on_message
        self._needs_reset, self._is_closed = True, False

    def close(self) -> None:
        self._is_closed = True
        self.exit_stack.close()

    def run_with_restarts[Result](self, operation: Callable[[], Result]) -> Result:
        """Run `operation`; after a transient failure, reset the board and run it again.

        Any exception leaves the board's state unknown, so the next operation starts with a reset.
        """
        if self._is_closed:
            raise BoardError(f"the connection to {self._port} is closed. Call connect again.")
        for attempt in range(self.rpc.repl.timeouts.attempt_count):
            try:
                needs_reset, self._needs_reset = self._needs_reset, True
                if self.unsaved_models is None:
                    self.unsaved_models = save_unsaved_rows(self.rpc, self._on_message)
                    self.spare_ram_bytes = measure_spare_ram(self.rpc)
                if needs_reset:
                    self.rpc.reset()
                result = operation()
            except (LinkError, BoardMemoryError) as error:
                if attempt and isinstance(error, BoardMemoryError):  # the heap was empty
                    raise
                last_error = error
            else:
                self._needs_reset = False
                return result
        raise last_error
