"""`connect` and `Board`: the public interface to a board."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnlet.board import ports, samples, streams
from knnlet.board.client import Prediction, ProtocolClient
from knnlet.board.install import download, resources
from knnlet.board.install.bundle import get_board_filename
from knnlet.board.install.deployment import Deployment, DeploymentResult
from knnlet.board.learning import LearningTransaction
from knnlet.board.session import Session
from knnlet.board.status import BoardStatus, list_models
from knnlet.board.transport.filesystem import RemoteFilesystem
from knnlet.board.transport.identity import read_identity
from knnlet.board.transport.repl import Repl
from knnlet.board.transport.timeouts import Timeouts
from knnlet.board.verification import MismatchError, VerificationResult, compare_predictions
from knnlet.callbacks import MessageCallback, ProgressCallback, discard_message, discard_progress
from knnlet.errors import InputError
from knnlet.model import Model, load
from knnlet_device import protocol
from knnlet_device.file_format import BACKUP_SUFFIX

DEFAULT_MODEL_NAME = "model.knn"
DEFAULT_PROBE_COUNT = 500
_FLASH_PROBE_COUNT = 5

type ModelSource = Model | str | os.PathLike[str]


@dataclass(frozen=True)
class FlashResult:
    deployment: DeploymentResult
    verification: VerificationResult


@dataclass(frozen=True)
class _Selection:
    """The model file that a Board operates on, with a private copy of its content."""

    name: str
    model: Model
    client: ProtocolClient


def connect(
    port: str | os.PathLike[str] | None = None,
    *,
    timeouts: Timeouts | None = None,
    on_message: MessageCallback = discard_message,
) -> Board:
    """Stop the program on `port` and return its Board. Closing that restarts the program.

    `port` is a serial device, a pyserial URL, "virtual", "virtual:DIR" or "pico-emulator". The
    default is KNNLET_PORT, else the only USB serial port. `on_message` receives notes for the user.
    """
    port = ports.choose_port(port)
    with contextlib.ExitStack() as stack:
        repl = Repl(stack.enter_context(ports.open_port(port, on_message)), timeouts)
        stack.callback(repl.close)
        board = Board(repl, port, on_message)
        board._session.exit_stack = stack.pop_all()
    return board


class Board:
    """An open connection. `flash`, `verify` and `pull` select the model for later calls.

    Until one is selected, it is the board's only model, or else the one that its main.py serves.
    """

    def __init__(
        self, repl: Repl, port: str, on_message: MessageCallback = discard_message
    ) -> None:
        self.port = port
        self.model_name: str | None = None  # the selected model's file on the board
        self._on_message = on_message
        self._session = Session(repl, port, on_message)
        self._rpc, self._run_with_restarts = self._session.rpc, self._session.run_with_restarts
        self._filesystem = RemoteFilesystem(self._rpc)
        self._selection: _Selection | None = None
        self.identity = self._run_with_restarts(partial(read_identity, self._rpc))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<knnlet board on {self.port}: {self.identity}>"

    def close(self) -> None:
        """Restart the board's program and close the port."""
        self._session.close()

    def flash(
        self,
        model: ModelSource,
        name: str | None = None,
        *,
        serve: bool = True,
        replace_main: bool = False,
        progress: ProgressCallback = discard_progress,
    ) -> FlashResult:
        """Install the firmware and `model` as the file `name`, then verify a few samples.

        With `serve`, a main.py serves the model at power-up. A main.py of the user's is kept
        unless `replace_main` is set.
        """
        if replace_main and not serve:
            raise InputError("serve=False writes no main.py, so replace_main must be False.")
        model, name = _resolve_model(model, name)
        deployment = self._install_model(model, name, serve, replace_main, progress)
        verification = self.verify(count=_FLASH_PROBE_COUNT)
        if not verification:
            raise MismatchError(verification)
        return FlashResult(deployment, verification)

    def select_model(self, model: ModelSource, name: str | None = None) -> None:
        """Select the board's copy of `model`: the file `name`, or else one with its checksum.

        This writes only to a temporary simulated board that is still blank.
        """
        model, name = _resolve_model(model, name)
        if self._selection and self._selection.model.checksum == model.checksum:
            return
        checksums = self._get_checksums()
        if not checksums and self.port in ports.TEMPORARY_PORTS:
            self._install_model(model, name, serve=False)
            return
        if checksums.get(name) != model.checksum:
            matches = (stored for stored in checksums if checksums[stored] == model.checksum)
            name = next(matches, name)
        client = ProtocolClient(self._rpc, name, model.checksum)
        self._run_with_restarts(client.start_server)
        self._set_selection(name, model, client)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the board's label for each row of `X`, (samples, features), as `Model.predict`."""
        model = self._get_selection().model
        return model.task.decode_outputs(self.predict_indices(X)[0])

    def predict_indices(self, X: ArrayLike) -> tuple[NDArray, NDArray]:
        """Return the label index and the saturated flag for each row of `X`."""
        rows = samples.convert_rows(self._get_selection().model, X)
        predictions = [reply[0] for reply in self._request_predictions(protocol.PREDICT, rows)]
        indices = np.array([prediction.label for prediction in predictions], np.intp)
        return indices, np.array([prediction.saturated for prediction in predictions], bool)

    def predict_scores(self, X: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
        """As `predict_indices` for an anomaly model, followed by each row's score."""
        model = self._get_selection().model
        if not model.data.anomaly:
            raise InputError("this model has no score. Export it with --task anomaly.")
        replies = self._request_predictions(protocol.EXPLAIN, samples.convert_rows(model, X))
        values = [(reply.label, reply.saturated, reply.shares[0]) for reply, _ in replies]
        indices, saturated, scores = np.array(values, np.intp).reshape(-1, 3).T
        return indices, saturated.astype(bool), scores

    def verify(
        self,
        model: ModelSource | None = None,
        X: ArrayLike | None = None,
        *,
        count: int | None = None,
        progress: ProgressCallback = discard_progress,
    ) -> VerificationResult:
        """Compare the board with the host's `model`, bit for bit, on the first `count` rows of `X`.

        Without `X`, generate `count` samples: stored rows, class boundaries, ties and extremes.
        """
        if count is not None and count < 1:
            raise InputError(f"count must be at least 1, got {count}.")
        if model is not None:
            self.select_model(model)
        reference = self._get_selection().model
        if X is None:
            count = count or DEFAULT_PROBE_COUNT
        return self.verify_rows(samples.create_verification_rows(reference, X, count), progress)

    def verify_rows(
        self, rows: Sequence[NDArray], progress: ProgressCallback = discard_progress
    ) -> VerificationResult:
        """As `verify`, for the selected model and `rows` in the forms of samples.py."""
        if not len(rows):
            raise InputError("X has 0 rows. Pass at least one sample to verify.")
        selection = self._get_selection()
        replies = self._request_predictions(protocol.EXPLAIN, rows, progress)
        return compare_predictions(
            selection.model,
            rows,
            replies,
            name=selection.name,
            port=self.port,
            identity=self.identity,
        )

    def teach(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        room: int | None = None,
        progress: ProgressCallback = discard_progress,
    ) -> Model:
        """Teach all rows of `X` or none, save them on the board, and return the updated model.

        `y` has one label per row, or is the single label of all rows; an anomaly model needs none.
        A `room` bounds the learned rows from now on, and 0 removes the bound.
        """
        selection = self._get_selection()
        if y is None and not selection.model.data.anomaly:
            raise InputError("y is missing. Pass a label for each row, or one for all.")
        raw = selection.model.to_fixed_point(X)
        labels = list(y) if isinstance(y, Iterable) and not isinstance(y, str) else [y] * len(raw)
        if len(labels) != len(raw):
            raise InputError(f"X has {len(raw)} rows, but y has {len(labels)}. Label each row.")
        transaction = LearningTransaction(selection.name, selection.model)
        if room is not None:
            transaction.set_room(room)
        for readings, label in zip(raw.tolist(), labels, strict=True):
            transaction.learn_row(readings, label)
        self._commit_transaction(transaction, progress)
        return transaction.result

    def forget(self, label: object = None, *, row: int | Iterable[int] | None = None) -> int:
        """Remove the learned rows of class `label`, or those numbered `row`; return their count.

        The board saves the change.
        """
        if (label is None) == (row is None):
            raise InputError("forget needs either a label or row=N.")
        selection = self._get_selection()
        transaction = LearningTransaction(selection.name, selection.model)
        if row is None:
            removed_count = transaction.forget_label(label)
        else:  # in descending order, as a removal renumbers the later rows
            rows = sorted(set(row), reverse=True) if isinstance(row, Iterable) else [row]
            removed_count = sum(map(transaction.forget_row, rows))
        if removed_count:
            self._commit_transaction(transaction, discard_progress)
        return removed_count

    def pull(
        self, name: str | None = None, *, progress: ProgressCallback = discard_progress
    ) -> Model:
        """Download and return the board's model file `name`, with its learned rows."""
        selection = self._download_selection(name, progress)
        model = (self._session.unsaved_models or {}).get(selection.name, selection.model)
        return Model.from_bytes(model.to_bytes())

    def get_status(self) -> BoardStatus:
        """Return the board's identity, free RAM and flash in bytes, and model files."""
        return self._run_with_restarts(
            lambda: BoardStatus(
                self.port,
                ports.describe_port(self.port),
                self.identity,
                resources.get_free_ram(self._rpc),
                self._filesystem.get_free_space()[1],
                list_models(self._rpc),
            )
        )

    def _install_model(
        self,
        model: Model,
        name: str,
        serve: bool,
        replace_main: bool = False,
        progress: ProgressCallback = discard_progress,
    ) -> DeploymentResult:
        deployment = Deployment(
            self._rpc, self.identity, model, name, serve, replace_main, progress, self._on_message
        )
        self._selection = None
        result = self._run_with_restarts(deployment.install_files)
        self._set_selection(name, model)
        return result

    def _commit_transaction(
        self, transaction: LearningTransaction, progress: ProgressCallback
    ) -> None:
        spare_bytes = transaction.reserve_ram(self._session.spare_ram_bytes)
        self._selection = None  # after a failure, the file may have either content
        self._run_with_restarts(partial(transaction.commit, self._rpc, progress))
        self._set_selection(transaction.name, transaction.result)
        self._session.spare_ram_bytes = spare_bytes
        if self._session.unsaved_models:  # they remain in their backup file
            self._session.unsaved_models.pop(transaction.name, None)

    def _request_predictions(
        self, code: int, rows: Sequence[NDArray], progress: ProgressCallback = discard_progress
    ) -> list[tuple[Prediction, int]]:
        selection, replies = self._get_selection(), []

        def request_row(row: NDArray) -> list[tuple[Prediction, int]]:
            if row.ndim == 2 and selection.model.window:
                return streams.push_stream(selection.client, selection.model.window, row)
            if row.dtype == np.float32 and not selection.client.accepts_floats():
                row = selection.model.to_fixed_point([row])[0]
            payload = samples.format_payload(selection.model, row)
            return [selection.client.request_prediction(code, payload)]

        for index, row in enumerate(rows):
            replies += self._run_with_restarts(partial(request_row, row))
            progress(index + 1, len(rows))
        return replies

    def _get_checksums(self) -> dict[str, int]:
        """Map the name under which each stored model loads to its checksum."""
        stored_models = self._run_with_restarts(partial(list_models, self._rpc))
        return {
            stored.name.removesuffix(BACKUP_SUFFIX): int(stored.checksum, 16)
            for stored in stored_models
        }

    def _get_selection(self) -> _Selection:
        return self._selection or self._download_selection(None, discard_progress)

    def _download_selection(self, name: str | None, progress: ProgressCallback) -> _Selection:
        names = sorted(self._get_checksums())
        choose = partial(download.choose_model_name, self._filesystem, names)
        name = self._run_with_restarts(partial(choose, name or self.model_name))
        model = self._run_with_restarts(
            partial(download.download_model, self._filesystem, name, progress)
        )
        return self._set_selection(name, model)

    def _set_selection(
        self, name: str, model: Model, client: ProtocolClient | None = None
    ) -> _Selection:
        client = client or ProtocolClient(self._rpc, name, model.checksum)
        self._selection = _Selection(name, Model.from_bytes(model.to_bytes()), client)
        self.model_name = name
        return self._selection


def _resolve_model(model: ModelSource, name: str | None) -> tuple[Model, str]:
    """Return the Model, loaded if `model` is a path, and its file name on the board."""
    if isinstance(model, Model):
        return model, get_board_filename(name or DEFAULT_MODEL_NAME)
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"model must be a knnlet.Model or a path, got {type(model).__name__}. "
            "Pass a fitted estimator's model_, or the result of knnlet.from_sklearn."
        )
    return load(model), get_board_filename(name or model)
