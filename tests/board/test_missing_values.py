"""Missing values and named readings, from a table with gaps to the host's and the board's API."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import knnlet
from array_models import fit_model
from knnlet.board.transport.repl import ProgramError
from knnlet.model import Model
from knnlet.training.options import Options
from raw_repl import get_architecture

NAMES = ("aa:01", "aa:02", "aa:03")
FILL_VALUE = -100.0
CENTERS = {"hall": [-40, -70, FILL_VALUE], "lab": [FILL_VALUE, -70, -40], "yard": [-40, -70, -40]}
SAMPLES = [[-41, -70, None], [np.nan, -69.5, -42], [-41, -70, -42]]
SCANS = [{"aa:01": -41, "aa:02": -70, "other": -30}, {"aa:03": -42, "aa:02": -69.5}]
PREDICT_WITH_LOCKED_HEAP = """
micropython.heap_lock()
index = model.predict(sample)
micropython.heap_unlock()
"""


@pytest.fixture(scope="module")
def complete_model():
    X = np.repeat(list(CENTERS.values()), 10, axis=0)
    X += np.random.default_rng(0).integers(-4, 5, X.shape) * (X != FILL_VALUE)
    return fit_model(X, np.repeat(list(CENTERS), 10), Options(), NAMES)


@pytest.fixture
def model(complete_model):
    model_data = replace(complete_model.data, fill_values=np.full(3, FILL_VALUE))
    return Model.from_bytes(Model(model_data).to_bytes())


def test_host_fills_missing_values_and_absent_names(model):
    assert model.predict(SAMPLES).tolist() == list(CENTERS)
    assert model.predict(SCANS).tolist() == ["hall", "lab"]
    assert model.predict(SCANS[1]).tolist() == ["lab"]
    assert model.predict(pd.DataFrame(SCANS[:1])).tolist() == ["hall"]
    model.learn(SCANS[0], "attic")
    assert model.learned()[0].tolist() == [[-41, -70, FILL_VALUE]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (SAMPLES, r"X\[0, 2\] is nan"),
        (SCANS[1], "no value for 'aa:01'"),
        (dict.fromkeys([*NAMES, "other"], -40), "no feature 'other'"),
    ],
)
def test_model_trained_without_gaps_rejects_them(complete_model, X, message):
    with pytest.raises(knnlet.InputError, match=message):
        complete_model.predict(X)


def test_infinity_is_never_a_missing_value(model):
    with pytest.raises(knnlet.InputError, match="is inf"):
        model.predict([[np.inf, -70, -40]])


def test_board_predicts_learns_and_verifies_missing_values(model):
    with knnlet.connect("virtual") as board:
        board.flash(model)
        assert board.predict(SAMPLES).tolist() == list(CENTERS)
        assert board.predict(np.array(SAMPLES, np.float32)).tolist() == list(CENTERS)
        assert board.predict(SCANS).tolist() == ["hall", "lab"]
        taught = board.teach([[None, -50.25, None]] * 3, "attic")
        assert taught.learned()[0][0].tolist() == [FILL_VALUE, -50.25, FILL_VALUE]
        assert board.predict({"aa:02": -50}).tolist() == ["attic"]
        assert board.verify(X=SAMPLES * 2).matching == 6
        assert board.verify(count=60).matching == 60


def test_verify_command_reads_samples_with_gaps(model, tmp_path, request):
    run_command, port = request.getfixturevalue("knnlet"), f"virtual:{tmp_path / 'board'}"
    model.save(tmp_path / "rooms.knn")
    (tmp_path / "scans.csv").write_text("aa:01,aa:02,aa:03\n-41,-70,\nnan,-69,-42\n")
    assert run_command("flash", tmp_path / "rooms.knn", "-p", port).exit_code == 0
    result = run_command("verify", tmp_path / "rooms.knn", tmp_path / "scans.csv", "-p", port)
    assert result.exit_code == 0, result.output


def test_firmware_takes_dicts_and_text_with_gaps(model, user_board):
    if get_architecture(user_board) is None:
        pytest.skip("no MicroPython with viper is available")
    with user_board.open_with_files({"rooms.knn": model.to_bytes()}) as repl:
        repl.exec("import knnlet_device, micropython\nmodel = knnlet_device.load('rooms.knn')")
        assert repl.eval("model.feature_names") == NAMES
        repl.exec("model.predict({})")  # imports the code for dicts
        for sample, label in [
            *zip(map(repr, SCANS), ["hall", "lab"], strict=True),
            ("[-41, -70, None]", "hall"),
            ("(float('nan'), -70, -42)", "lab"),
            ("model.sample('-41,-70,')", "hall"),
            ("model.sample('NaN -70 -42')", "lab"),
            ("model.sample([None, -70, -42])", "lab"),
        ]:
            repl.exec(f"sample = {sample}\nindex = 0")
            repl.exec(PREDICT_WITH_LOCKED_HEAP)
            assert repl.eval("model.labels[index]") == label, sample
        with pytest.raises(ProgramError, match="keys must be str"):
            repl.exec("model.predict({b'aa:01': -41})")
