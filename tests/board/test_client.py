"""The serial protocol: typed lines on a board, and frames between the client and the server."""

import importlib
import random
import re
import shutil
import time
import zlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import knnlet_device
from knnlet.board.client import format_readings, parse_prediction
from knnlet.board.transport.repl import Repl
from knnlet.board.transport.rpc import parse_reply
from knnlet.errors import BoardError
from knnlet.model import load
from knnlet_device import protocol

SETOSA = b"5.1,3.5,1.4,0.2\n"


@pytest.fixture
def flashed_iris(model_file, flash_model):
    flash_model(model_file("iris"))


@pytest.fixture
def server_terminal(flashed_iris, board, open_terminal):
    with open_terminal(board) as terminal:
        terminal.send(b"5.1,3.5,1.4,0.2\r", expect=b"setosa\r\n")
        yield terminal


def test_invalid_line_returns_error_and_server_continues(server_terminal):
    replies = {
        b"1,2,3\n": b"error: expected 4 values, got 3",
        b"1,nan,3,4\r\n": b"error: value 2 is not a number",
        b"\xff\x00\xfe\r": b"error: value 1 is not a number",
        b"1," * 1000 + b"\r": (
            b"error: the line is too long: the limit is 358 bytes. Send fewer digits."
        ),
        b"@0001P1,2,3,400000000\n": (
            b"error: damaged frame: 21 bytes with no valid CRC-32. Resend it."
        ),
        b"\r\n6.7 3.0 5.2 2.3\r\n": b"virginica",
        b"7,3,500,200\n": b"virginica (out of range)",
    }
    for line, reply in replies.items():
        assert server_terminal.send(line, expect=b"\r\n") == reply + b"\r\n"


def test_typed_input_is_echoed_and_editable(server_terminal):
    assert server_terminal.send(b"5.1,3.5,1.49", expect=b"9") == b"5.1,3.5,1.49"
    assert server_terminal.send(b"\x7f", expect=b" \b") == b"\b \b"
    assert server_terminal.send(b",0.2\r", expect=b"setosa\r\n") == b",0.2\r\nsetosa\r\n"


def test_ctrl_c_stops_the_server(server_terminal):
    assert b"KeyboardInterrupt" in server_terminal.send(b"\x03", expect=b">>> ")


def test_frames_execute_once_and_in_sequence(server_terminal):
    def send_frame(sequence, code, payload=b""):
        line = server_terminal.send(
            protocol.pack_frame(sequence, code, payload) + b"\n", expect=b"\r\n"
        )
        return protocol.unpack_frame(line.strip())[1:]

    assert send_frame(7, protocol.PREDICT, b"0,0,0,0")[0] == protocol.OUT_OF_SEQUENCE
    assert send_frame(0xFFFF, protocol.HELLO)[0] == protocol.OK
    for _ in range(2):
        assert send_frame(0, protocol.CONTINUATION, b"1,2,") == (protocol.OK, b"")
    assert send_frame(2, protocol.PREDICT, b"3,4")[0] == protocol.OUT_OF_SEQUENCE
    assert send_frame(1, protocol.PREDICT, b"3") == (protocol.REJECTED, b"expected 4 values, got 3")
    reason = b"unknown request code 0x7a. Update the firmware."
    assert send_frame(2, ord("z")) == (protocol.REJECTED, reason)


def test_bit_flip_or_truncation_invalidates_frame():
    frame = protocol.pack_frame(0x1234, protocol.PREDICT, b"51,-35")
    assert protocol.unpack_frame(frame) == (0x1234, protocol.PREDICT, b"51,-35")
    for index, byte in enumerate(frame):
        assert protocol.unpack_frame(frame[:index]) is None
        for bit in range(8):
            assert (
                protocol.unpack_frame(frame[:index] + bytes([byte ^ 1 << bit]) + frame[index + 1 :])
                is None
            )


def test_negative_sequence_number_is_invalid():
    body = b"@-001P1,2,3,4"  # the server uses -1 for 'no session'
    assert protocol.unpack_frame(body + b"%08x" % zlib.crc32(body)) is None


SAMPLE_LIKE = st.text("0123456789+-.eE,; []", max_size=40).map(str.encode)
NOISE = SAMPLE_LIKE | st.binary(max_size=200)
READINGS = st.lists(st.integers(-(2**31), 2**31 - 1), min_size=4, max_size=4).map(format_readings)
HEX_LABELS = (st.sampled_from(["setosa", "new", "NEW "]) | st.text(max_size=5)).map(
    lambda label: label.encode(errors="replace").hex().encode()
)
# Valid payloads reach each handler's logic, and noise reaches its validation.
VALID_PAYLOADS = {
    protocol.HELLO: st.just(b""),
    protocol.CONTINUATION: SAMPLE_LIKE,
    protocol.PREDICT: READINGS,
    protocol.EXPLAIN: READINGS,
    protocol.LEARN: st.tuples(HEX_LABELS | SAMPLE_LIKE, READINGS).map(b";".join),
    protocol.FORGET: HEX_LABELS.map(b"%b;".__mod__) | st.integers(148, 152).map(b";%d".__mod__),
    protocol.ROOM: st.integers(-1, 5000).map(b"%d".__mod__),
    protocol.SAVE: st.just(b""),
    ord("z"): st.just(b""),
}
REQUESTS = st.one_of(
    st.tuples(st.just(code), payloads | NOISE) for code, payloads in VALID_PAYLOADS.items()
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(NOISE, REQUESTS), max_size=8))
@example([(b"", (protocol.LEARN, b"78;1,2,3,4")), (b"", (protocol.SAVE, b""))])
def test_any_input_gets_one_reply_line_and_leaves_valid_file(
    server_module, model_file, tmp_path_factory, steps
):
    """The viper shim also fails on an out-of-bounds access."""
    path = shutil.copy(model_file("iris"), tmp_path_factory.mktemp("fuzz"))
    session = server_module.Session(knnlet_device.load(path))
    session.handle_line(protocol.pack_frame(0, protocol.HELLO, b""))
    saved_checksum = load(path).checksum
    for sequence, (noise, (code, payload)) in enumerate(steps, start=1):
        assert not noise or re.fullmatch(rb"[^\0-\x1f]+", session.handle_line(noise))
        reply = session.handle_line(protocol.pack_frame(sequence, code, payload))
        assert re.fullmatch(rb"[^\0-\x1f]+", reply)
        reply_sequence, status, text = protocol.unpack_frame(reply)
        assert (reply_sequence, status in (protocol.OK, protocol.REJECTED)) == (sequence, True)
        if (code, status) == (protocol.SAVE, protocol.OK):
            saved_checksum = int(text)
    assert load(path).checksum == knnlet_device.load(path).checksum == saved_checksum


@pytest.fixture(scope="module")
def server_module():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "ticks_us", lambda: 0, raising=False)
        patch.setattr(time, "ticks_diff", int.__sub__, raising=False)
        return importlib.import_module("knnlet_device.server")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.binary() | st.text("0123456789 ;-", max_size=30).map(str.encode))
@example(b"1 0")
@example(b"1 0 5;;;;")
def test_any_payload_parses_or_raises_board_error(payload):
    try:
        prediction, _ = parse_prediction(payload)
    except BoardError:
        return
    assert prediction.label == int(payload.split()[0])


def test_bit_flip_or_truncation_never_changes_rpc_reply():
    text = repr([(7, b"\x04'\\")]).encode()
    line = b"@ %d %a\r\n" % (zlib.crc32(text, 99), text)
    assert parse_reply(line, 99) == [(7, b"\x04'\\")]
    assert parse_reply(line, 98) is None
    for index, byte in enumerate(line):
        assert parse_reply(line[:index], 99) is None
        for bit in range(8):
            corrupted = line[:index] + bytes([byte ^ 1 << bit]) + line[index + 1 :]
            assert parse_reply(corrupted, 99) in (None, parse_reply(line, 99))


# Serves as usual, but replies to "?" with the allocated heap bytes.
SERVE_AND_MEASURE = """
import gc, knnlet_device
from knnlet_device.server import Session
handle_line = Session.handle_line
def measure(session, line):
    if line != b"?":
        return handle_line(session, line)
    gc.collect()
    return b"used %d." % gc.mem_alloc()
Session.handle_line = measure
knnlet_device.serve(knnlet_device.load("iris.knn"))
"""


def test_noise_long_lines_and_predictions_leak_no_memory(flashed_iris, board, is_long_run):
    with Repl(board) as repl:

        def measure_heap_after(traffic):
            for start in range(0, len(traffic), 1000):
                repl.write(traffic[start : start + 1000])
                repl.port.read_until(b"(?s).+", 0.001 if b"\n" in traffic else 0)
            # The final lines are constant, as the server retains the last request.
            repl.write(
                b"\n" + protocol.pack_frame(0, protocol.HELLO, b"") + b"\n" + SETOSA + b"?\n"
            )
            output = repl.port.read_until(rb"setosa\r+\nused \d+\.", 60)
            return int(output.split()[-1][:-1])

        repl.start(SERVE_AND_MEASURE)
        noise = random.Random(0).randbytes(100_000).replace(b"\x03", b"")  # all but Ctrl-C
        before = measure_heap_after(noise[:20_000])
        assert measure_heap_after(noise) == before
        assert measure_heap_after(b"1" * (300_000 if is_long_run else 50_000)) == before
        count = 100_000 if is_long_run else 5000
        assert measure_heap_after(SETOSA * count) == before
        frames = [protocol.pack_frame(0, protocol.HELLO, b"")] + [
            protocol.pack_frame(
                sequence & protocol.SEQUENCE_MASK, protocol.PREDICT, b"%d,0,0,0" % sequence
            )
            for sequence in range(1, count + 1)
        ]
        assert measure_heap_after(b"\n".join(frames)) == before
