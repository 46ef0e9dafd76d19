"""Input handling of the board's Model, on MicroPython's unix port."""

import numpy as np
import pytest

import knnlet as host
from array_models import fit_model
from knnlet.board.install.bundle import write_bundle
from knnlet.board.transport.repl import ProgramError
from knnlet.firmware.minifier import STATIC_NAMES
from knnlet.training.options import Options
from raw_repl import get_architecture, open_repl


@pytest.fixture(scope="module")
def repl(micropython, model_file, tmp_path_factory):
    from knnlet.simulators.virtual import run_virtual_board

    root = tmp_path_factory.mktemp("board")
    with run_virtual_board(root=root) as url, open_repl(url) as repl:
        for name in ("iris", "wine"):
            model = host.load(model_file(name))
            write_bundle(model, f"{name}.knn", get_architecture(repl), root, serve=False)
        counts = fit_model(np.arange(200).reshape(-1, 2), ["low"] * 20 + ["high"] * 80, Options())
        (root / "counts.knn").write_bytes(counts.to_bytes())
        repl.exec("import knnlet_device, micropython\nfrom array import array")
        repl.exec("model = knnlet_device.load('iris.knn')")
        repl.exec("raw = list(model.sample('6.7,3.0,5.2,2.3'))")
        yield repl


@pytest.mark.parametrize(
    "sample",
    [
        "[6.7, 3, 5.2, 2.3]",
        "(6.7, 3.0, 5.2, 2.3)",
        "array('f', [6.7, 3, 5.2, 2.3])",
        "memoryview(array('f', [0, 6.7, 3, 5.2, 2.3]))[1:]",
        "array('I', raw)",
        "array('d', [6.7, 3, 5.2, 2.3])",
        "dict(zip(model.feature_names, [6.7, 3, 5.2, 2.3]))",
        "array('i', raw)",
        "array('H', raw)",
        "array('h', raw)",
        "array('q', raw)",
        "memoryview(array('i', raw))",
        "model.sample([6.7, 3, '5.2', 2.3])",
    ],
)
def test_predict_accepts_floats_and_integer_arrays(repl, sample):
    assert repl.eval(f"model.labels[model.predict({sample})]") == "virginica"
    assert repl.eval("model.saturated") is False
    expected_neighbors = repl.eval("model.kneighbors(array('i', raw))")
    assert repl.eval(f"model.kneighbors({sample})") == expected_neighbors


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("raw[:3]", "ValueError: sample needs 4 values, got 3"),
        ("array('i', raw + [0])", "ValueError: sample needs 4 values, got 5"),
        ("array('f', [6.7, 3.0, 5.2])", "ValueError: sample needs 4 values, got 3"),
        ("memoryview(array('i', raw))[1:]", "ValueError: sample needs 4 values, got 3"),
        ("None", "TypeError"),
        ("5", "TypeError"),
        ("[6.7, 3.0, 5.2]", "ValueError: sample needs 4 values, got 3"),
        ("[6, 3, 5, 2]", r"TypeError: a list of integers .*floats.*array\('i', sample\)"),
        ("tuple(raw)", "TypeError: a list of integers"),
        ("[6.7, None, 5.2, 2.3]", "ValueError: value 2 is missing"),
        ("[6.7, 3.0, float('nan'), 2.3]", "ValueError: value 3 is missing"),
        ("array('f', [1, 2, 3, float('inf')])", "ValueError: value 4 is missing or infinite"),
        ("{'x': 1.0}", "ValueError: sample has no value for 'sepal"),
        ("dict(zip(model.feature_names + ('x',), raw + [0]))", "ValueError: .*no feature 'x'"),
        ("'1234'", "TypeError: .*model.sample"),
        ("model.sample([1, 2, 3, float('nan')])", "ValueError: value 4 is not a number"),
    ],
)
def test_invalid_sample_raises_an_error(repl, sample, message):
    with pytest.raises(ProgramError, match=message):
        repl.exec(f"model.predict({sample})")


def test_reading_beyond_int32_saturates_instead_of_wrapping(repl):
    overflowing, int32_max = "array('q', [v + (1 << 32) for v in raw])", "[1e30] * 4"
    assert repl.eval(f"(model.kneighbors({overflowing}), model.saturated)") == (
        repl.eval(f"model.kneighbors({int32_max})"),
        True,
    )
    assert repl.eval("(model.predict(array('i', raw)), model.saturated)") == (2, False)


@pytest.mark.parametrize("sample", ["[6.7, 3, 5.2, 2.3]", "array('f', [6.7, 3, 5.2, 2.3])"])
def test_predict_on_floats_does_not_allocate(repl, sample):
    repl.exec(f"sample, label, other = {sample}, None, knnlet_device.load('iris.knn')")
    repl.exec("micropython.heap_lock()\nlabel = other.predict(sample)\nmicropython.heap_unlock()")
    assert repl.eval("label") == 2


@pytest.mark.parametrize("typecode", "if")
@pytest.mark.parametrize("values", ["'6.7,3,5.2,2.3'", "[6.7, 3, 5.2, 2.3]"])
def test_sample_fills_an_output_array(repl, typecode, values):
    repl.exec(f"out = array('{typecode}', [0] * 4)")
    assert repl.eval(f"model.sample({values}, out) is out")
    assert repl.eval("model.kneighbors(out) == model.kneighbors(array('i', raw))")


def test_sample_with_an_output_array_does_not_allocate(repl):
    repl.exec("out, sample = array('i', [0] * 4), [6.7, 3, 5.2, 2.3]\nmodel.sample(sample, out)")
    repl.exec(
        "out[0] = 0\nmicropython.heap_lock()\nmodel.sample(sample, out)\nmicropython.heap_unlock()"
    )
    assert repl.eval("list(out) == raw")


@pytest.mark.parametrize(
    ("out", "message"),
    [("array('i', [0])", "out must be an array"), ("array('b', [0] * 4)", "value 1 does not fit")],
)
def test_unsuitable_output_array_raises_an_error(repl, out, message):
    with pytest.raises(ProgramError, match=message):
        repl.exec(f"model.sample([6.7, 3, 5.2, 2.3], {out})")


@pytest.mark.parametrize("name", ["confidence", "distance"])
def test_reading_a_result_before_a_prediction_raises_an_error(repl, name):
    with pytest.raises(ProgramError, match="no last sample"):
        repl.exec(f"knnlet_device.load('iris.knn').{name}")


def test_first_list_of_integers_does_not_allocate(repl):
    repl.exec("counts, sample, label = knnlet_device.load('counts.knn'), [90, 80], None")
    predict = "micropython.heap_lock()\ntry: label = counts.predict(sample)\n"
    predict += "finally: micropython.heap_unlock()"
    repl.exec(predict)
    assert repl.eval("counts.labels[label]") == "high"


def test_assignment_and_unknown_attribute_on_a_new_model(repl):
    repl.exec("other = knnlet_device.load('iris.knn')\nother.room = 1")
    repl.exec("for _ in range(3): other.learn(array('i', raw), 'new')")
    assert repl.eval("other.n_learned") == 1
    with pytest.raises(ProgramError, match="no attribute 'push'"):
        repl.exec("knnlet_device.load('iris.knn').push")


def test_sample_may_be_a_keyword_argument(repl):
    repl.exec("sample = array('i', raw)")
    for method in "kneighbors", "shares", "kneighbors":
        assert repl.eval(f"model.{method}(sample=sample) == model.{method}(sample)")


def test_attributes_of_a_program_do_not_replace_internal_ones(repl):
    repl.exec("other = knnlet_device.load('iris.knn')\nother.learn(array('i', raw), 'new')")
    repl.exec(f"for name in {STATIC_NAMES}: setattr(other, name, None)")
    repl.exec("other.learn(array('i', raw), 'new')")
    assert repl.eval("other.n_learned, other.shares(array('i', raw)) != []") == (2, True)


def test_two_models_share_no_state(repl):
    repl.exec("wine = knnlet_device.load('wine.knn')\nwine.predict([1e9] * 13)")
    repl.exec("label = model.predict(array('i', raw))")
    assert repl.eval("(label, model.saturated, wine.saturated)") == (2, False, True)
