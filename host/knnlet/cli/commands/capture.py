"""`knnlet capture`: append the readings that a board prints to a CSV file."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from knnlet.board.capture import SampleReader, open_sample_reader
from knnlet.cli import output
from knnlet.cli.board_options import port_option
from knnlet.cli.command import StrictCommand
from knnlet.cli.output import make_output_option
from knnlet.messages import format_count, quote_text
from knnlet.tables.appending import CsvAppender
from knnlet.tables.capture_timing import CaptureTiming

# The default length suits both a stream for windows and a sensor that prints once a second.
DEFAULT_DURATION_S = 10
DEFAULT_MIN_ROW_COUNT = 50

_PROGRESS_UPDATES_PER_S = 20


@click.command("capture", cls=StrictCommand)
@port_option
@click.option("--label", metavar="NAME", required=True, help="The class label of the rows.")
@click.option(
    "-n",
    "row_count",
    metavar="ROWS",
    type=click.IntRange(1, 1_000_000),
    help="The number of rows to capture.",
)
@click.option(
    "--seconds",
    "duration_s",
    metavar="SECONDS",
    type=click.FloatRange(0, 86_400, min_open=True),
    help="The duration, from the first row.  "
    f"[default: {DEFAULT_DURATION_S}, or longer to reach {DEFAULT_MIN_ROW_COUNT} rows]",
)
@make_output_option("output_path", "CSV", "The file to create or append to.", readable=False)
@click.option("--columns", metavar="NAME,...", help="The feature names, in the order printed.")
@click.option(
    "--wait",
    "timeout_s",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=15,
    show_default=True,
    help="The timeout for each row.",
)
def command(
    port: str | None,
    label: str,
    row_count: int | None,
    duration_s: float | None,
    output_path: Path,
    columns: str | None,
    timeout_s: float,
) -> None:
    """Append the readings that a board prints to a CSV file, as one recording with a label.

    The board's program keeps running, and nothing is sent to it. Each row is written as it
    arrives, so Ctrl-C or a disconnection loses no rows.
    """
    if row_count and duration_s:
        raise click.UsageError("-n and --seconds both set the length. Give only one.")
    if not (row_count or duration_s):
        row_count, duration_s = DEFAULT_MIN_ROW_COUNT, DEFAULT_DURATION_S
    appender = CsvAppender(output_path, label, [] if columns is None else columns.split(","))
    timing = CaptureTiming()
    with open_sample_reader(port, timeout_s, len(appender.matcher.names)) as reader:
        try:
            _record_samples(reader, appender, timing, row_count or 1, duration_s or 0)
        except BaseException:
            if appender.appended_count:
                saved = format_count(appender.appended_count, "row")
                if row_count and not duration_s:
                    saved = f"{appender.appended_count:,} of {format_count(row_count, 'row')}"
                output.print_message(
                    f"Stopped early. Saved {saved} of {quote_text(label)} to {output_path}"
                    f"{_format_recording(appender, timing)}."
                )
            raise
        finally:
            if appender.appended_count:
                _finish_recording(reader, appender, timing)
    output.print_result(
        f"Added {format_count(appender.appended_count, 'row')} of {quote_text(label)} to "
        f"{output_path}{_format_recording(appender, timing)}."
    )


def _record_samples(
    reader: SampleReader,
    appender: CsvAppender,
    timing: CaptureTiming,
    min_row_count: int,
    min_duration_s: float,
) -> None:
    """Append samples until both `min_row_count` and `min_duration_s` are reached."""
    start_s, update_count = None, 0
    with _open_status_line() as show_status:
        show_status("Waiting for a line of readings")
        for sample in reader.read_samples():
            start_s = start_s or sample.arrival_s
            elapsed_s = sample.arrival_s - start_s
            if timing.row_count >= min_row_count and elapsed_s > min_duration_s:
                return
            timing.add_row(appender.append_sample(sample, elapsed_s), elapsed_s)
            if timing.row_count >= min_row_count:
                if not min_duration_s:
                    return
                reader.stop_time_s = start_s + min_duration_s
            if update_count <= (time.monotonic() - start_s + 1) * _PROGRESS_UPDATES_PER_S:
                update_count += 1
                status = f"Captured {format_count(timing.row_count, 'row')}"
                if elapsed_s < min_duration_s:
                    status += f" in {elapsed_s:.1f} of {min_duration_s:g} s"
                elif min_row_count > 1:
                    status = f"Captured {timing.row_count:,} of {min_row_count:,} rows"
                show_status(status + _format_sample_rate(timing))


def _finish_recording(reader: SampleReader, appender: CsvAppender, timing: CaptureTiming) -> None:
    """Name the board's clock column, and report what is missing from the recording."""
    if skipped_count := reader.skipped_line_count - reader.damaged_line_count:
        output.print_message(f"Skipped {format_count(skipped_count, 'line')}.")
    if not appender.has_recording_column:
        output.print_message(
            "The file is not a plain header and rows, so it gains no 'recording' column. "
            "To number the recordings, capture to a new file and export both."
        )
    causes = []
    if reader.damaged_line_count:
        causes.append(format_count(reader.damaged_line_count, "cut or corrupted line"))
    if clock_name := timing.find_clock_name():
        if appender.name_clock_column(clock_name):
            output.print_message("The board prints a clock, saved as the column 'timestamp'.")
        gap_count, missing_count = timing.count_gaps(clock_name)
        if gap_count:
            gaps, rows = format_count(gap_count, "gap"), format_count(missing_count, "row")
            causes.append(f"{gaps} in the board's clock (about {rows})")
    if causes:
        output.print_message(
            f"Readings were dropped: {' and '.join(causes)}. "
            "Print fewer characters per line, or lower the sample rate."
        )


def _format_recording(appender: CsvAppender, timing: CaptureTiming) -> str:
    number = f" as recording {appender.recording_number}" if appender.has_recording_column else ""
    return number + _format_sample_rate(timing)


def _format_sample_rate(timing: CaptureTiming) -> str:
    rate_hz = timing.get_sample_rate()
    if rate_hz is None:
        return ""
    return f", at {rate_hz:,.0f} Hz" if rate_hz >= 100 else f", at {rate_hz:.3g} Hz"


@contextlib.contextmanager
def _open_status_line() -> Iterator[Callable[[str], None]]:
    """Yield a callback that overwrites one line of a terminal. Clear the line on exit."""

    def overwrite_line(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{text:<60}\r{text}", nl=False, err=True)

    try:
        yield overwrite_line
    finally:
        overwrite_line("")
