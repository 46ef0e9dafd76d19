"""The serial protocol on the board of `pytest --port=PORT`, and the isolation of its files."""

import pytest

from knnlet.board.client import ProtocolClient
from knnlet.board.samples import format_payload
from knnlet.board.transport.identity import read_identity
from knnlet.board.transport.repl import ProgramError
from knnlet.board.transport.rpc import RpcClient
from knnlet.board.verification import compare_predictions
from knnlet.model import load
from knnlet.model.probes import generate_probe_samples
from knnlet.simulators.virtual import run_cpython_board, run_virtual_board
from knnlet_device import protocol
from random_models import write_files
from user_board import open_user_board

MODEL_NAMES = ["iris", "wine", "breast_cancer"]  # small enough for every board


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_board_matches_host(name, user_board, model_file):
    model = load(model_file(name))
    raw = generate_probe_samples(model, 200)
    with user_board.open_with_files({"model.knn": model.to_bytes()}) as repl:
        rpc = RpcClient(repl)
        identity, client = read_identity(rpc), ProtocolClient(rpc, "model.knn", model.checksum)
        payloads = [format_payload(model, row) for row in raw]
        replies = [client.request_prediction(protocol.EXPLAIN, payload) for payload in payloads]
    result = compare_predictions(model, raw, replies, name=name, port="", identity=identity)
    assert result.matching == 200


def test_typed_lines_and_noise_between_frames(user_board, model_file):
    model = load(model_file("iris"))
    readings = format_payload(model, generate_probe_samples(model, 1)[0])
    with user_board.open_with_files({"model.knn": model.to_bytes()}) as repl:
        client = ProtocolClient(RpcClient(repl), "model.knn", model.checksum)
        expected, _ = client.request_prediction(protocol.EXPLAIN, readings)
        for line, reply in ((b"5.1,3.5,1.4,0.2", b"setosa"), (b"\xff\x00", b"is not a number")):
            repl.write(line + b"\r")
            assert repl.port.read_until(reply, 10)
        assert client.request_prediction(protocol.EXPLAIN, readings)[0] == expected


@pytest.mark.parametrize(
    "start_simulator", [lambda root: run_virtual_board(root=root), run_cpython_board]
)
def test_failed_test_leaves_the_files_of_the_board_unchanged(start_simulator, board_root):
    files = {"model.knn": b"mine", "knnlet_device.py": b"", "boot.py": b"import knnlet_device"}
    write_files(files, board_root)
    with (
        pytest.raises(ProgramError, match="ValueError"),
        start_simulator(board_root) as url,
        open_user_board(url) as user_board,
        user_board.open_with_files({"model.knn": b"test"}) as repl,
    ):
        repl.reset()
        repl.exec(f"open('model.knn', 'w').write({'é' * 300!r})")
        repl.exec("import knnlet_device; knnlet_device.load('model.knn')")
    assert {path.name: path.read_bytes() for path in board_root.iterdir()} == files
