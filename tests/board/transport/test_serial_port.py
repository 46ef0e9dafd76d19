"""Port names, URLs, control lines and USB packet boundaries, on simulated ports."""

import contextlib
import itertools
import socket
import threading
from types import SimpleNamespace

import pytest
import serial
from serial import rfc2217

from faulty_link import FaultyLink
from knnlet import connect
from knnlet.board.transport.serial_port import SerialPort
from knnlet.board.transport.usb import find_usb_port
from knnlet.model import load
from knnlet_device import protocol

PICO, CP2102, CH340, ESP32_C3 = (0x2E8A, 5), (0x10C4, 0xEA60), (0x1A86, 0x7523), (0x303A, 0x1001)
RESET_STATE = False, True  # (DTR, RTS)


class RecordingSerial(serial.SerialBase):
    """Records each (DTR, RTS) state, as the operating system and pyserial produce them."""

    def __init__(self, platform):
        super().__init__()
        self.platform, self.states = platform, [(False, False)]

    def open(self):
        self.is_open = True
        if self.platform == "win32":  # the driver may set RTS first
            self._update_rts_state()
        else:
            self.states.append((True, True))
        self._update_dtr_state()
        self._update_rts_state()

    def close(self):
        self.states += [(False, self.states[-1][1]), (False, False)]

    def _update_dtr_state(self):
        self.states.append((self.dtr, self.states[-1][1]))

    def _update_rts_state(self):
        self.states.append((self.states[-1][0], self.rts))


class PacketLink(FaultyLink):
    """Holds output that ends with a full 64-byte packet, as USB-Serial/JTAG does."""

    held_output = b""

    def _forward_line(self, line, target):
        if target == self._host:
            line, self.held_output = self.held_output + line, b""
            if len(line) % 64 == 0:
                line, self.held_output = b"", line
        super()._forward_line(line, target)


@pytest.mark.parametrize("platform", ["linux", "win32"])
@pytest.mark.parametrize(
    ("usb_id", "is_asserted"), [(PICO, True), (ESP32_C3, True), (CP2102, False), (CH340, False)]
)
def test_control_lines_never_reset_an_esp32(
    platform, usb_id, is_asserted, add_usb_port, monkeypatch
):
    connection = RecordingSerial(platform)
    add_usb_port("COM3", usb_id)
    monkeypatch.setattr(
        "knnlet.board.transport.control_lines.sys", SimpleNamespace(platform=platform)
    )
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: connection)
    with contextlib.closing(SerialPort("COM3")):
        assert connection.states[-1] == (is_asserted, is_asserted)
    assert RESET_STATE not in connection.states


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("/dev/tty.usbmodem101", "/dev/cu.usbmodem101"),
        ("com3", "COM3"),
        (r"\\.\COM10", "COM10"),
        ("//./com10", "COM10"),
    ],
)
def test_alias_names_its_usb_port(name, device, add_usb_port):
    add_usb_port("COM1")
    assert find_usb_port(name) is None
    port = add_usb_port(device)
    assert find_usb_port(name) is port


def test_missing_windows_device_is_one_line(get_error_message, monkeypatch):
    def fail_to_open(_):
        raise serial.SerialException("could not open port: FileNotFoundError(2, 'not found')")

    monkeypatch.setattr(serial.Serial, "open", fail_to_open)
    assert "no such port" in get_error_message(3, "boards", "-p", r"\\.\COM10")


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
def test_rfc2217_port_transfers_bytes():
    def echo_input(listener):
        with listener.accept()[0] as client, serial.serial_for_url("loop://") as device:
            manager = rfc2217.PortManager(device, SimpleNamespace(write=client.sendall))
            while received := client.recv(1024):
                client.sendall(b"".join(manager.escape(b"".join(manager.filter(received)))))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=echo_input, args=[listener], daemon=True).start()
        url = f"rfc2217://127.0.0.1:{listener.getsockname()[1]}"
        with contextlib.closing(SerialPort(url)) as port:
            port.write(b"a\xffb\n")
            assert port.read_until(b"\n", 10) == b"a\xffb\n"


def test_no_reply_ends_with_a_full_packet():
    for length in range(300):
        reply = protocol.terminate_reply(b"x" * length)
        assert len(reply) % 64 and reply.endswith(b"\r\n") and len(reply.strip()) == length


def test_replies_pass_a_link_that_holds_full_packets(model_file, board, open_terminal, micropython):
    model = load(model_file("iris"))
    labels = {b"9,9,9,9": "x" * 62, b"1,1,9,0": "y" * 126}
    for (sample, label), _ in itertools.product(labels.items(), range(3)):
        model.learn(list(map(float, sample.split(b","))), label)
    with PacketLink(board) as link:
        with connect(link.url) as connection:
            connection.flash(model)
            assert connection.verify(count=200)
        with open_terminal(link.url) as terminal:
            terminal.send(b"?\r", expect=b"error")
            for sample, label in labels.items():
                terminal.send(sample + b"\r", expect=label.encode() + b"\r\r\n")
