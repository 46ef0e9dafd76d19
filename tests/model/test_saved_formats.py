"""Files that knnlet 0.1.0 writes, with its predictions. Users have such files: never regenerate."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

import predict_on_board
from knnlet.model import Model
from knnlet.model.serialization import deserialize_model, read_layout
from knnlet_device import file_format
from random_models import get_host_predictions

RECORDS = list(map(json.loads, Path(__file__).with_name("format_1.jsonl").read_text().splitlines()))
CONTENTS = [base64.b64decode(record["file"]) for record in RECORDS]


def write_case(index, directory):
    """Write model.knn and samples.raw to `directory`. Return the readings and their predictions."""
    raw = np.array(RECORDS[index]["raw"], "<i4")
    (directory / "model.knn").write_bytes(CONTENTS[index])
    (directory / "samples.raw").write_bytes(raw.tobytes())
    expected = list(map(tuple, RECORDS[index]["answers"]))
    # 0.1.0 let neighbors beyond the rejection threshold vote, so those votes are recounted.
    model = Model.from_bytes(CONTENTS[index])
    for sample_index, (label, *_, shares) in enumerate(get_host_predictions(model, raw)):
        distances = expected[sample_index][2]
        if distances[0] <= model.data.rejection_threshold < distances[-1]:
            expected[sample_index] = (label, *expected[sample_index][1:4], shares)
    return raw, expected


def test_files_cover_every_feature_of_format_1():
    layouts = list(map(read_layout, CONTENTS))
    kinds = {kind for layout in layouts for kind in layout.sections}
    assert kinds == set(range(1, file_format.LEARNED + 1))
    for field, expected in {
        "metric": {0, 1, 2},
        "weights": {0, 1, 2},
        "width": {1, 2},
        "projection_width": {0, 1, 2},
        "flags": {0, 1},
    }.items():
        assert {getattr(layout, field) for layout in layouts} == expected
    with_learned_rows = [model for model in map(Model.from_bytes, CONTENTS) if model.n_learned]
    assert any(model.has_rejection for model in with_learned_rows)
    assert any(model.data.encoder.projection for model in with_learned_rows)
    assert any(read_layout(model.to_bytes()).index for model in with_learned_rows)


@pytest.mark.parametrize("index", range(len(RECORDS)))
def test_host_and_firmware_reproduce_the_predictions(index, tmp_path):
    raw, expected = write_case(index, tmp_path)
    assert get_host_predictions(Model.from_bytes(CONTENTS[index]), raw) == expected
    actual = predict_on_board.predict_samples(str(tmp_path / "model.knn"), tmp_path / "samples.raw")
    assert actual == expected


@pytest.mark.parametrize("content", CONTENTS, ids=range(len(CONTENTS)))
def test_host_rebuilds_identical_bytes_from_the_parsed_file(content):
    loaded, rebuilt = Model.from_bytes(content), Model(deserialize_model(content))
    rebuilt.room = loaded.room
    for sample, label in zip(*loaded.learned(), strict=True):
        rebuilt.learn(sample, label)
    assert rebuilt.to_bytes() == content


def test_micropython_reproduces_the_predictions_and_saves_identical_bytes(board_repl, board_root):
    (board_root / "predict_on_board.py").write_bytes(Path(predict_on_board.__file__).read_bytes())
    board_repl.exec("import predict_on_board")
    for index, content in enumerate(CONTENTS):
        _, expected = write_case(index, board_root)
        assert (
            board_repl.eval("predict_on_board.predict_samples('model.knn', 'samples.raw')")
            == expected
        )
        board_repl.exec("knnlet_device.load('model.knn').save()")
        assert (board_root / "model.knn").read_bytes() == content
