"""Each connection failure is reported with its cause and remedy."""

import errno
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
import serial

from faulty_link import FaultyLink
from knnlet.board.transport.serial_port import SerialPort

UNINTERRUPTIBLE_MAIN = """
import time
while True:
    try:
        print("busy")
        time.sleep(9)
    except KeyboardInterrupt:
        pass
"""
FAKE_MODULE = """
import sys
class Module:
    modules = sys.modules
    class implementation:
        {members}
sys.modules["{name}"] = Module
"""


@pytest.fixture
def get_flash_error(get_error_message, model_file, set_timeouts):
    set_timeouts(interrupt_s=(0.2, 0.2))
    return lambda *options: get_error_message(3, "flash", model_file("iris"), *options)


@pytest.fixture
def start_device():
    """start_device(reply) is the URL of a port that replies to any input with `reply`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve_client(reply):
            with listener.accept()[0] as client:
                while client.recv(100):
                    client.sendall(reply)

        def start_server(reply):
            threading.Thread(target=serve_client, args=[reply], daemon=True).start()
            return f"socket://127.0.0.1:{listener.getsockname()[1]}"

        yield start_server


def test_missing_port(get_flash_error, tmp_path):
    assert "no such port" in get_flash_error("-p", tmp_path / "ttyACM9")
    assert "cannot open" in get_flash_error("-p", "nonsense://port")


def test_busy_port(get_flash_error, board):
    with serial.Serial(board, exclusive=True):
        assert "busy" in get_flash_error("-p", board)


def test_permission_denied(get_flash_error, monkeypatch, tmp_path):
    def deny_access(_):  # the tests may run as root, which has every permission
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial.Serial, "open", deny_access)
    assert "dialout" in get_flash_error("-p", tmp_path / "ttyACM0")


def test_bootsel_mode(get_flash_error, monkeypatch, tmp_path):
    monkeypatch.setattr("knnlet.board.transport.usb.BOOTSEL_DRIVES", [tmp_path])
    assert "BOOTSEL" in get_flash_error()
    assert "BOOTSEL" in get_flash_error("-p", tmp_path / "ttyACM0")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "sends no data"),
        (b"T=21.5\r\n", "prints 'T=21.5' but no MicroPython prompt"),
        (b"Press any key to enter the REPL. Use CTRL-D to reload.\r\n", "runs CircuitPython"),
        (b"waiting for download\r\n", "bootloader"),
        (b"invalid header: 0xffffffff\r\n", "has no firmware"),
    ],
)
def test_port_without_micropython(reply, cause, get_flash_error, start_device):
    assert cause in get_flash_error("-p", start_device(reply))


def test_unresponsive_port_times_out_within_15_seconds(
    get_error_message, model_file, start_device, monkeypatch
):
    timeouts_s = []
    monkeypatch.setattr(
        SerialPort, "read_until", lambda _, pattern, timeout_s: timeouts_s.append(timeout_s)
    )
    assert "sends no data" in get_error_message(
        3, "verify", model_file("iris"), "-p", start_device(b"")
    )
    assert 5 < sum(timeouts_s) < 15


def test_main_that_catches_keyboard_interrupt(
    get_flash_error, add_usb_port, board, board_root, open_terminal, micropython
):
    with open_terminal(board) as terminal:
        terminal.send(b"\x02", expect=b">>> ")
        (board_root / "main.py").write_text(UNINTERRUPTIBLE_MAIN)
        terminal.send(b"\x04", expect=b"busy")
    add_usb_port(board)
    assert "does not stop for Ctrl-C" in get_flash_error()


def test_ctrl_c_is_repeated_until_main_stops(
    flash_model, model_file, board, board_root, open_terminal, micropython
):
    with open_terminal(board) as terminal:
        terminal.send(b"\x02", expect=b">>> ")
        (board_root / "main.py").write_text(
            UNINTERRUPTIBLE_MAIN.replace("while True", "for _ in 1, 2, 3")
        )
        terminal.send(b"\x04", expect=b"busy")
    assert "5/5 samples match" in flash_model(model_file("iris"))


@pytest.mark.parametrize(
    ("name", "members", "cause"),
    [
        ("sys", "name='circuitpython'; version=(9, 2, 0)", "runs CircuitPython 9.2.0"),
        ("sys", "name='micropython'; version=(1, 19, 1)", "1.19.1 is too old"),
        ("binascii", "pass", "no binascii.crc32"),
    ],
)
def test_unsupported_interpreter(
    name, members, cause, get_flash_error, board, board_root, micropython
):
    (board_root / "boot.py").write_text(FAKE_MODULE.format(name=name, members=members))
    line = get_flash_error("-p", board)
    assert cause in line
    assert "micropython.org/download" in line
    assert [path.name for path in board_root.iterdir()] == ["boot.py"]


def test_boot_timeout(get_flash_error, board, board_root, open_terminal, set_timeouts, micropython):
    with open_terminal(board) as terminal:
        terminal.send(b"\x02", expect=b">>> ")
    (board_root / "boot.py").write_text("import time\nwhile 1: time.sleep(9)")
    set_timeouts(boot_s=(0.2,), control_s=(0.5,))
    assert "boot.py" in get_flash_error("-p", board)


def start_verify(model_path, port):
    # A shell's background job ignores SIGINT, which a child would inherit.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, "-m", "knnlet", "verify", model_path, "-n", "5000", "-p", port]
    try:
        return subprocess.Popen(command, stderr=subprocess.PIPE)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_ctrl_c_leaves_the_board_serving(
    flash_model, model_file, board, open_terminal, micropython
):
    flash_model(model_file("iris"))
    with FaultyLink(board, events={100: lambda _: host.send_signal(signal.SIGINT)}) as link:
        host = start_verify(model_file("iris"), link.url)
        assert (host.communicate(timeout=60)[1], host.returncode) == (b"", 130)
    with open_terminal(board) as terminal:
        terminal.send(b"5.1,3.5,1.4,0.2\r", expect=b"setosa")


def test_ctrl_c_terminates_simulator(knnlet, model_file, monkeypatch, micropython):
    pids = []
    popen = subprocess.Popen.__init__

    def start_and_record(process, *arguments, **options):
        popen(process, *arguments, **options)
        pids.append(process.pid)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_and_record)
    monkeypatch.setattr(
        "knnlet.board.client.ProtocolClient.request_prediction",
        lambda *_: signal.default_int_handler(2, None),
    )
    assert knnlet("verify", model_file("iris"), "-p", "virtual").exit_code == 130
    assert pids
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
