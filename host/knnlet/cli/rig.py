"""Running `flash` or `verify` on one board or on several in parallel, and reporting the outcome."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import click

from knnlet.board.connection import Board, connect
from knnlet.board.ports import choose_ports
from knnlet.callbacks import ProgressCallback
from knnlet.cli import EXIT_BAD_INPUT, EXIT_BOARD_ERROR, output
from knnlet.cli.output_files import force_option, protect_file, validate_output_path
from knnlet.cli.progress import show_progress_bar
from knnlet.cli.verification_record import JUNIT_SIGNATURE, VerificationRecord, save_junit
from knnlet.cli.verification_summary import EXIT_MISMATCH
from knnlet.errors import BoardError, InputError
from knnlet.model import Model, load

type BoardOperation = Callable[[Board, VerificationRecord, ProgressCallback], None]

_PROGRESS_STEPS = 1000  # per board
_OPTIONS = [
    click.option(
        "-p",
        "--port",
        "ports",
        metavar="PORT",
        multiple=True,
        help="A serial device, COM3, a pyserial URL, virtual, virtual:DIR or pico-emulator. "
        "Repeat it to work on several boards in parallel.",
    ),
    click.option(
        "--all", "adds_all", is_flag=True, help="Add every port with MicroPython's USB identity."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.option(
        "--junit",
        "junit_path",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Also write the result as JUnit XML.",
    ),
    force_option,
]


def add_rig_options(command: Callable) -> Callable:
    """Add the options that are the fields of `Rig`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass
class Rig:
    """The boards of one command. Leaving a `with` block writes the reports, even after an error."""

    command_name: str
    model_path: str
    ports: tuple[str, ...]
    adds_all: bool
    as_json: bool
    junit_path: Path | None
    force: bool
    samples_path: str | None = None
    records: list[VerificationRecord] = field(default_factory=list)
    _checksum: str | None = None

    @property
    def is_parallel(self) -> bool:
        return self.adds_all or len(self.ports) > 1

    def __enter__(self) -> Self:
        if self.force and not self.junit_path:
            raise click.UsageError("--force applies to --junit. Add that, or omit --force.")
        self.records = [VerificationRecord(self.model_path, port) for port in self.ports or [None]]
        if path := self.junit_path:
            validate_output_path(path, filter(None, [self.model_path, self.samples_path]))
            if not self.force:
                protect_file(path, JUNIT_SIGNATURE, "a JUnit report")
            save_junit(path, self.command_name, self.records)  # a killed run leaves no earlier pass
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for record in self.records:
            record.checksum = self._checksum
            if isinstance(error, BoardError | InputError):
                record.error = error
        if self.junit_path:
            save_junit(self.junit_path, self.command_name, self.records)
        if self.as_json:
            values = [record.to_dict() for record in self.records]
            output.print_json(values if self.is_parallel else values[0])

    def load_model(self) -> Model:
        model = load(self.model_path)
        self._checksum = f"{model.checksum:08x}"
        return model

    def run_operation(self, title: str, operation: BoardOperation) -> None:
        """Run `operation` on each board. A board's error is stored in its record."""
        ports = choose_ports(self.ports, self.adds_all, output.print_message)
        self.records = [VerificationRecord(self.model_path, port) for port in ports]
        steps, cancel_event = [0] * len(ports), threading.Event()

        def report_progress(index: int, completed: int, total: int) -> None:
            if cancel_event.is_set():  # Ctrl-C reaches only the main thread
                raise KeyboardInterrupt
            steps[index] = _PROGRESS_STEPS * completed // max(total, 1)
            progress(sum(steps), _PROGRESS_STEPS * len(steps))

        def run_on_board(index: int) -> None:
            self._run_on_board(self.records[index], operation, partial(report_progress, index))

        with show_progress_bar(title) as progress, ThreadPoolExecutor(len(ports)) as executor:
            try:
                list((executor.map if len(ports) > 1 else map)(run_on_board, range(len(ports))))
            except KeyboardInterrupt:
                cancel_event.set()
                raise

    def report_and_exit(self, print_record: Callable[[VerificationRecord], None]) -> None:
        """Print each board's result or error, and exit with the highest of their exit codes."""
        for record in self.records:
            if record.result is None:
                self._print_message(record, f"error: {record.error}")
            elif not self.as_json:
                print_record(record)
                if self.is_parallel:
                    output.print_result("")
        if self.is_parallel and not self.as_json:
            failed_ports = [str(record.port) for record in self.records if not record.result]
            counts = f"{len(self.records) - len(failed_ports)}/{len(self.records)} boards"
            failures = [("Failed", ", ".join(failed_ports))] if failed_ports else []
            output.print_fields([("Passed", counts), *failures])
        sys.exit(max(map(_get_exit_code, self.records)))

    def _run_on_board(
        self, record: VerificationRecord, operation: BoardOperation, progress: ProgressCallback
    ) -> None:
        try:
            with connect(record.port, on_message=partial(self._print_message, record)) as board:
                record.board = board.identity
                operation(board, record, progress)
        except (BoardError, InputError) as error:
            record.error = error
        record.end_time = time.monotonic()

    def _print_message(self, record: VerificationRecord, message: str) -> None:
        output.print_message(f"{record.port}: {message}" if self.is_parallel else message)


def _get_exit_code(record: VerificationRecord) -> int:
    if record.result is None:
        return EXIT_BAD_INPUT if isinstance(record.error, InputError) else EXIT_BOARD_ERROR
    return 0 if record.result else EXIT_MISMATCH
