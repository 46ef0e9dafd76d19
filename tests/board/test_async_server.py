"""`serve_async` replies as `serve` does, and never blocks the program's other tasks."""

import time

import pytest

from knnlet_device import protocol

# The second task counts its steps in a file, as its output would mix with the replies.
PROGRAM = """
import asyncio, knnlet_device
async def count_steps():
    while True:
        with open("steps", "a") as file:
            file.write(".")
        await asyncio.sleep_ms(5)
async def run_tasks():
    server = knnlet_device.serve_async(knnlet_device.load("iris.knn"))
    print("started")
    await asyncio.gather(server, count_steps())
asyncio.run(run_tasks())
"""


@pytest.fixture
def terminal(micropython, flash_model, model_file, board, board_root, open_terminal):
    flash_model(model_file("iris"), "--no-serve")
    with open_terminal(board) as terminal:
        terminal.send(b"6*7\r", expect=b"42\r\n>>> ")
        (board_root / "main.py").write_text(PROGRAM)
        terminal.send(b"\x04", expect=b"started\r\n")
        yield terminal


def test_replies_to_lines_and_frames(terminal):
    replies = terminal.send(b"5.1,3.5,1.4,0.2\r\n6.7 3 5.2 2.3\n", expect=b"virginica\r\n")
    assert replies == b"setosa\r\nvirginica\r\n"
    assert b"too long" in terminal.send(b"1," * 1000 + b"\r", expect=b"\r\n")
    reply = terminal.send(protocol.pack_frame(7, protocol.HELLO, b"") + b"\n", expect=b"\r\n")
    assert protocol.unpack_frame(reply.strip())[:2] == (7, protocol.OK)
    assert b"KeyboardInterrupt" in terminal.send(b"\x03", expect=b">>> ")


def test_other_task_runs_during_a_partial_line(terminal, board_root):
    assert terminal.send(b"5.1,3.5,1.49", expect=b"9") == b"5.1,3.5,1.49"
    steps, deadline = board_root / "steps", time.monotonic() + 30
    expected_size = steps.stat().st_size + 10
    while steps.stat().st_size < expected_size:
        assert time.monotonic() < deadline, "the other task is blocked"
        time.sleep(0.01)
    assert terminal.send(b"\x7f,0.2\r", expect=b"setosa\r\n") == b"\b \b,0.2\r\nsetosa\r\n"


def test_commands_work_beside_the_program(terminal, knnlet, model_file, board):
    terminal.serial.close()
    assert knnlet("verify", model_file("iris"), "-n", 20, "-p", board).exit_code == 0
