"""The host and the board reject damaged files, and stay in bounds on invalid ones."""

import contextlib
from array import array

import numpy as np
import pytest

import knnlet
import knnlet_device
from knnlet.model import Model
from knnlet.model.serialization import read_layout
from knnlet_device import file_format

DAMAGE_PATTERN = "is damaged|not a knnlet model"

COUNT_DAMAGE_ERRORS = """
valid = open("valid.knn", "rb").read()
def generate_damaged_files():
    for size in range(len(valid)):
        yield valid[:size]
    for bit in range(8 * len(valid)):
        content = bytearray(valid)
        content[bit // 8] ^= 1 << bit % 8
        yield content
error_count = 0
for content in generate_damaged_files():
    with open("damaged.knn", "wb") as file:
        file.write(content)
    try:
        knnlet_device.load("damaged.knn")
    except ValueError as error:
        error_count += "is damaged" in str(error) or "not a knnlet model" in str(error)
"""


def assert_host_and_board_reject(content, directory, pattern):
    path = directory / "invalid.knn"
    path.write_bytes(content)
    for load in (knnlet.load, knnlet_device.load):
        with pytest.raises(ValueError, match=pattern):
            load(str(path))


def test_host_reports_every_truncation_and_bit_flip_as_damage(valid_content):
    size, bits = len(valid_content), int.from_bytes(valid_content, "little")
    truncated = [valid_content[:length] for length in range(size)]
    flipped = [(bits ^ 1 << bit).to_bytes(size, "little") for bit in range(8 * size)]
    for content in [*truncated, *flipped, valid_content + bytes(4)]:
        with pytest.raises(knnlet.ModelFileError, match=DAMAGE_PATTERN):
            Model.from_bytes(content)


def test_board_reports_every_truncation_and_bit_flip_as_damage(valid_content, board_repl):
    board_repl.exec(COUNT_DAMAGE_ERRORS)
    assert board_repl.eval("error_count") == 9 * len(valid_content)
    assert board_repl.eval("knnlet_device.load('valid.knn').k") == 3


def test_wrong_magic_is_reported_as_not_a_model(tmp_path):
    assert_host_and_board_reject(b"a,b,label\n1,2,x\n", tmp_path, "not a knnlet model")


@pytest.mark.parametrize(
    ("kind", "offset", "value", "reason"),
    [
        (None, 4, 0, "format version is 0"),
        (None, 6, 0, "feature_count is 0, expected 1 to 1024"),
        (None, 12, 200, "length of section . is"),
        (None, 20, 1, "class_count is 1, expected 2 to 255"),
        (None, 21, 13, "k is 13, expected 1 to 12"),
        (None, 22, file_format.EUCLIDEAN, "unexpected section 5"),
        (None, 24, 3, "width is 3"),
        (None, 25, 1, "missing section 4"),
        (file_format.CLASSES, 5, 2, "class index is 2, expected 0 to 1"),
        (file_format.LABELS, 0, 0xFF, "invalid labels"),
        (file_format.UNITS, 0, 0, "decimals is -64"),
        (file_format.INDEX, 1, 9, "sketch_word_count is 9"),
        (file_format.VISIT_ORDERS, 3, 200, "cluster index is 200"),
        (file_format.CLUSTERS, file_format.CLUSTER_ROWS_OFFSET + 4, 99, "cluster row ranges"),
        (file_format.SKETCHES, 0, 12, "row ranks"),
    ],
)
def test_invalid_field_with_valid_checksum_is_reported_as_damage(
    valid_content, patch_bytes, tmp_path, kind, offset, value, reason
):
    offset += read_layout(valid_content).get_offset(kind) if kind else 0
    content = patch_bytes(valid_content, offset, bytes([value]))
    assert_host_and_board_reject(content, tmp_path, rf"is damaged \({reason}")


def test_fuzzed_files_with_valid_checksums_stay_in_bounds(valid_content, patch_bytes, tmp_path):
    rng, path, loaded_count = np.random.default_rng(0), tmp_path / "fuzzed.knn", 0
    for _ in range(400):
        content = valid_content
        for offset in rng.integers(len(content) - 4, size=rng.integers(1, 4)):
            value = rng.choice([0, 1, 255, rng.integers(256)])
            content = patch_bytes(content, offset, bytes([value]))
        path.write_bytes(content)
        with contextlib.suppress(knnlet.ModelFileError):
            host_model = knnlet.load(path)
            assert len(host_model.predict([[9] * host_model.n_features])) == 1
        try:
            board_model = knnlet_device.load(str(path))
        except ValueError:
            continue
        loaded_count += 1
        assert 0 <= board_model.predict(array("i", [9, 20, 31])) < len(board_model.labels)
    assert loaded_count > 100
