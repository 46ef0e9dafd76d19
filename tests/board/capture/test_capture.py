"""`knnlet capture`: row selection, timeouts and interruption."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time

import pytest
from serial.tools.list_ports_common import ListPortInfo

from knnlet.board.capture import SampleReader
from knnlet.tables.datasets import load_table
from pty_board import (
    BOOT_LOG,
    DATA_LINES,
    TRUNCATED_LINE,
    PtyBoard,
    get_error_message,
    read_without_timing,
)

resource = pytest.importorskip("resource")

WAIT_TIMEOUT_S = 30


def wait_until(condition):
    deadline = time.monotonic() + WAIT_TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_boot_log_and_first_line_are_skipped_and_nothing_is_sent(run_capture, pty_board, csv_path):
    result = run_capture(
        TRUNCATED_LINE + BOOT_LOG + DATA_LINES + b"saving\r\n7\r\n13,22\r\n14,24\r\n", row_count=4
    )
    assert result.exit_code == 0, result.output
    assert (
        read_without_timing(csv_path) == "x0,x1,label\n10,20,red\n11,23,red\n12,21,red\n13,22,red\n"
    )
    assert result.stdout == f"Added 4 rows of 'red' to {csv_path} as recording 1.\n"
    assert result.stderr.startswith("Skipped 10 lines.\nReadings were dropped: 1 cut or corrupted")
    assert not pty_board.has_input()


@pytest.mark.parametrize("line_ending", [b"\n", b"\r", b"\r\r\n"])
def test_all_line_endings_are_accepted(run_capture, csv_path, line_ending):
    board_output = (TRUNCATED_LINE + DATA_LINES).replace(b"\r\n", line_ending)
    assert run_capture(board_output, "--columns", "a, b").exit_code == 0
    assert read_without_timing(csv_path) == "a,b,label\n10,20,red\n11,23,red\n12,21,red\n"


def test_rows_interleaved_with_text_are_captured(run_capture, csv_path):
    run_capture(
        TRUNCATED_LINE + b"".join(b"reading\r\n%d 5\r\n" % n for n in range(10)), row_count=2
    )
    assert read_without_timing(csv_path) == "x0,x1,label\n0,5,red\n1,5,red\n"


def test_stale_usb_output_is_discarded(run_capture, pty_board, csv_path, monkeypatch):
    monkeypatch.setattr("knnlet.board.capture.find_usb_port", ListPortInfo)
    restart_timeout = SampleReader._restart_timeout

    def write_rows_after_drain(reader):
        monkeypatch.setattr(SampleReader, "_restart_timeout", restart_timeout)
        pty_board.write_output(TRUNCATED_LINE + DATA_LINES)
        restart_timeout(reader)

    monkeypatch.setattr(SampleReader, "_restart_timeout", write_rows_after_drain)
    run_capture(b"1,1\r\n" * 20)
    assert read_without_timing(csv_path) == "x0,x1,label\n10,20,red\n11,23,red\n12,21,red\n"


@pytest.mark.parametrize(
    ("board_output", "expected_message"),
    [
        (b"", "increase --wait"),
        (TRUNCATED_LINE + b"no sensor\r\n" * 5, "the last line was 'no sensor'"),
        (TRUNCATED_LINE + b"1,2\r\n3\r\n" * 5, "the same number of readings"),
    ],
)
def test_timeout_error_describes_last_line(run_capture, csv_path, board_output, expected_message):
    message = get_error_message(run_capture(board_output, "--wait", 0.2), 3)
    assert "timed out after 0.2 s waiting for a row" in message
    assert expected_message in message
    assert not csv_path.exists()


def test_simulated_board_is_rejected(run_capture):
    assert "starts blank" in get_error_message(run_capture(b"", "-p", "virtual"), 2)


def test_disconnection_preserves_complete_rows(run_capture, pty_board, csv_path):
    def disconnect_board():
        wait_until(lambda: csv_path.exists() and csv_path.read_text().count("\n") == 4)
        pty_board.close()

    disconnect_thread = threading.Thread(target=disconnect_board)
    disconnect_thread.start()
    result = run_capture(
        TRUNCATED_LINE + DATA_LINES + b"13,2", "--wait", WAIT_TIMEOUT_S, row_count=50
    )
    disconnect_thread.join()
    assert result.exit_code == 3
    assert f"Saved 3 of 50 rows of 'red' to {csv_path} as recording 1." in result.stderr
    assert "lost the link" in result.stderr
    assert read_without_timing(csv_path) == "x0,x1,label\n10,20,red\n11,23,red\n12,21,red\n"


@contextlib.contextmanager
def spawn_capture(pty_board, csv_path, **options):
    command = ["capture", "-p", pty_board.port, "--label", "red", "-o", csv_path, "-n50"]
    with subprocess.Popen([sys.executable, "-m", "knnlet", *command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_progress_is_shown_and_sigint_preserves_rows(pty_board, csv_path):
    terminal, terminal_output = PtyBoard(), bytearray()

    def has_displayed(text):
        while terminal.has_input():
            terminal_output.extend(os.read(terminal.board_fd, 4096))
        return text in terminal_output

    def restore_sigint_handler():  # a background test run ignores SIGINT, and children inherit that
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with (
        open(terminal.port, "wb") as stderr,  # noqa: PTH123
        spawn_capture(
            pty_board, csv_path, stderr=stderr, preexec_fn=restore_sigint_handler
        ) as process,
    ):
        wait_until(lambda: has_displayed(b"Waiting"))
        pty_board.write_output(TRUNCATED_LINE + DATA_LINES + b"13,2")
        wait_until(lambda: has_displayed(b"\rCaptured 3 of 50"))
        process.send_signal(signal.SIGINT)
        assert process.wait(WAIT_TIMEOUT_S) == 130
        assert has_displayed(b"Saved 3 of 50 rows")
    terminal.close()
    assert read_without_timing(csv_path) == "x0,x1,label\n10,20,red\n11,23,red\n12,21,red\n"
    assert not pty_board.has_input()


def test_full_disk_leaves_no_partial_row(pty_board, csv_path):
    expected_text = "x0,x1,label,recording,host_timestamp_s\n" + "10,20,red,1,0.0000\n" * 2

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected_text) + 7,) * 2)

    # The size limit would truncate .pyc files.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    options = {"stderr": subprocess.PIPE, "preexec_fn": limit_file_size, "env": environment}
    with spawn_capture(pty_board, csv_path, **options) as process:
        wait_until(lambda: pty_board.write_output(b"10,20\r\n") or process.poll() is not None)
        assert process.returncode == 2
        assert b"Saved 2 of 50 rows" in process.stderr.read()
    assert csv_path.stat().st_size == len(expected_text)


def format_lines(form, row_count=24):
    """Return `form` for each row: {t} is a clock, and {a} and {b} are readings."""
    lines = (form.format(t=52_000 + 20 * n, a=n * 7 % 11, b=-n % 5) for n in range(row_count))
    return "".join(line + "\n" for line in lines).replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("preamble", "form", "expected_header"),
    [
        ("", "R = {a} G = {b}", "R,G"),
        ("", "adc {a} {b}", "x0,x1"),
        ("", "{a};{b};", "x0,x1"),
        ("", "({a},) [{b}]", "x0,x1"),
        ("", "10:00:01 {a} {b}", "x0,x1"),
        ("", '{{"ax": {a}, "state": "on", "ay": {b}}}', "ax,ay"),
        ("", "Accel X: {a} m/s^2\nGyro X: {b} rad/s\n", '"Accel X","Gyro X"'),
        ("", "acc {a}\ngyr {b}", "acc_0,gyr_0"),
        ("red,green\n", "{a},{b}", "red,green"),
        ("ax ay\nHold still\n", "{a} {b}", "ax,ay"),
        ("Sensor ready\nStarting in 3\nStarting in 2\nStarting in 1\n", "{a} {b}", "x0,x1"),
    ],
)
def test_printed_names_become_columns(run_capture, csv_path, preamble, form, expected_header):
    result = run_capture(TRUNCATED_LINE + preamble.encode() + format_lines(form), row_count=12)
    assert "dropped" not in result.output
    rows = [f"{n * 7 % 11},{-n % 5},red" for n in range(12)]
    assert read_without_timing(csv_path).splitlines() == [f"{expected_header},label", *rows]


@pytest.mark.parametrize(
    ("preamble", "form", "expected_features"),
    [
        (b"", "{t},{a},{b}", ("x0", "x1")),
        (b"", "t={t} a={a} b={b}", ("a", "b")),
        (b"timestamp,a,b\n", "{t},{a},{b}", ("a", "b")),
    ],
)
def test_clock_is_not_a_feature(run_capture, csv_path, preamble, form, expected_features):
    run_capture(preamble + TRUNCATED_LINE + format_lines(form), row_count=16)
    run_capture(TRUNCATED_LINE + format_lines(form), label="blue", row_count=16)
    table = load_table(csv_path)
    assert (table.feature_names, len(table.X)) == (expected_features, 32)


def test_dropped_readings_are_reported(run_capture):
    lines = format_lines("{t},{a},{b}", 60).splitlines(keepends=True)
    lines[20:24] = [lines[20][:7] + b"\r\n"]
    result = run_capture(TRUNCATED_LINE + b"".join(lines), row_count=50)
    assert "1 cut or corrupted line and 1 gap in the board's clock (about 4 rows)" in result.stderr


@pytest.mark.parametrize("options", [(), ("--seconds", 0.5)])
def test_duration_ends_capture_and_rate_is_measured(
    run_capture, pty_board, csv_path, monkeypatch, options
):
    monkeypatch.setattr("knnlet.cli.commands.capture.DEFAULT_DURATION_S", 0.5)
    stop_event = threading.Event()

    def print_at_200_hz():
        start_s = time.monotonic()
        for index in itertools.count():
            if stop_event.wait(start_s + index / 200 - time.monotonic()):
                return
            if index > 3 and not csv_path.exists():
                start_s = time.monotonic() - index / 200
            pty_board.write_output(b"1,2\n")

    thread = threading.Thread(target=print_at_200_hz)
    thread.start()
    result = run_capture(b"", *options, row_count=None)
    stop_event.set()
    thread.join()
    times_s = [float(line.rpartition(",")[2]) for line in csv_path.read_text().splitlines()[1:]]
    rate_hz = (len(times_s) - 1) / times_s[-1]
    assert times_s[-1] == pytest.approx(0.5, abs=0.2)
    assert rate_hz == pytest.approx(200, rel=0.4)
    assert float(re.search(r"at (\d+) Hz", result.stdout)[1]) == pytest.approx(rate_hz, abs=1)


def test_row_count_and_duration_conflict(run_capture):
    assert "Give only one" in get_error_message(run_capture(b"", "--seconds", 1), 2)
