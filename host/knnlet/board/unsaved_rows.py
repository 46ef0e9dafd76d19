"""The state of a board's program that a soft reset discards: its unsaved rows and free RAM."""

import base64
import posixpath

from knnlet.board.install.download import write_backup
from knnlet.board.install.resources import get_free_ram
from knnlet.board.transport.repl import ProgramError
from knnlet.board.transport.rpc import RpcClient
from knnlet.callbacks import MessageCallback
from knnlet.errors import BoardError
from knnlet.messages import format_count
from knnlet.model import Model

_SCRIPT = "unsaved_rows"
_CHUNK_BYTES = 768  # the program's objects still occupy the heap
_LOAD_RESERVE_BYTES = 8_000  # for a load's temporary objects, and partly filled blocks
_LEARNER_BYTES = 17_000  # the learning and codebook code, which a model with learned rows imports


def save_unsaved_rows(rpc: RpcClient, on_message: MessageCallback) -> dict[str, Model]:
    """Stop the board's program, and save each of its models that has unsaved rows.

    A model that the board cannot save is backed up on the host; return those by file name.
    If that fails too, the board is left stopped, with the rows in RAM.
    """
    rpc.interrupt()
    if not _is_imported(rpc, "model"):
        return {}
    rpc.repl.restarts_on_close = False
    downloaded, saved_names = {}, set()
    for index, (path, row_count) in enumerate(rpc.call(_SCRIPT, "find_models")):
        name, rows = posixpath.normpath(path).lstrip("/"), format_count(row_count, "learned row")
        is_duplicate = name in saved_names  # saving it would overwrite the other model's rows
        reason = "the program loaded it twice" if is_duplicate else _save_model(rpc, index)
        if reason is None:
            saved_names.add(name)
            on_message(f"Saved the board's {name}, with {rows}, before restarting its program.")
            continue
        content = _download_model(rpc, index, name, reason)
        backup = write_backup(name, content)
        if not is_duplicate:
            downloaded[name] = Model.from_bytes(content)
        on_message(
            f"The board cannot save {name} ({reason}). Its backup, with {rows}, is {backup}."
        )
    rpc.repl.restarts_on_close = True
    return downloaded


def measure_spare_ram(rpc: RpcClient) -> int | None:
    """Return the bytes that the stopped program can spare for more learned rows.

    Return None if it uses no model. Its local variables are already freed, so this is a maximum.
    """
    if not _is_imported(rpc, "model"):
        return None
    code_bytes = 0 if _is_imported(rpc, "learner") else _LEARNER_BYTES
    return get_free_ram(rpc) - code_bytes - _LOAD_RESERVE_BYTES


def _is_imported(rpc: RpcClient, module: str) -> bool:
    return rpc.eval(f"'knnlet_device.{module}' in __import__('sys').modules")


def _save_model(rpc: RpcClient, index: int) -> str | None:
    """Return the board's error, or None if it saved the model."""
    try:
        rpc.call(_SCRIPT, "save_model", index)
    except ProgramError as error:
        return error.reason
    return None


def _download_model(rpc: RpcClient, index: int, name: str, save_error: str) -> bytes:
    content = b""
    try:
        while chunk := base64.b64decode(
            rpc.call(_SCRIPT, "read_model", index, len(content), _CHUNK_BYTES)
        ):
            content += chunk
    except ProgramError as error:
        raise BoardError(
            f"the board's {name} has learned rows that it can neither save ({save_error}) nor "
            f"send ({error.reason}). Its program is stopped, with the rows in RAM. Free flash or "
            "RAM from its REPL and try again, or reset the board to discard them."
        ) from None
    return content
