"""Forward compatibility: unknown required features, optional sections and metadata keys."""

import struct
from dataclasses import replace

import numpy as np
import pytest

import knnlet
import knnlet_device
from array_models import fit_model
from knnlet.model import Model
from knnlet.model.probes import generate_probe_samples
from knnlet.model.serialization import read_layout, serialize_model
from knnlet.training.options import Options
from knnlet_device import file_format, validation
from knnlet_device.file_format import MAX_VERSION, MIN_OPTIONAL_KIND
from random_models import generate_random_model, get_host_predictions

# The highest kind of each range, which is the last to be assigned.
REQUIRED_KIND, OPTIONAL_KIND = MIN_OPTIONAL_KIND - 1, (1 << file_format.KIND_BITS) - 1
OPTIONAL_SECTIONS = {MIN_OPTIONAL_KIND: b"", OPTIONAL_KIND: b"needs padding"}

GET_LOAD_ERROR = """
def get_load_error(path):
    try:
        knnlet_device.load(path)
    except ValueError as error:
        return str(error)
"""


def rewrite_model(content, **changes):
    return serialize_model(replace(Model.from_bytes(content).data, **changes))


def get_version(content):
    return struct.unpack_from("<H", content, 4)[0]


@pytest.fixture
def newer_files(valid_content, patch_bytes):
    """Return intact files that need a newer reader, by the feature that the error names."""
    files = {
        f"format version {MAX_VERSION + 1}": patch_bytes(
            valid_content, 4, bytes([MAX_VERSION + 1])
        ),
        "metric 200": patch_bytes(valid_content, 22, bytes([200])),
        "weights 200": patch_bytes(valid_content, 23, bytes([200])),
        "flags 32768": patch_bytes(valid_content, 26, b"\x00\x80"),
        f"section {REQUIRED_KIND}": rewrite_model(
            valid_content,
            extension_sections={REQUIRED_KIND: bytes(3000)},  # several checksum reads
        ),
    }
    # A new feature can make other fields valid, such as a class_count of 0.
    return {feature: patch_bytes(content, 20, b"\0") for feature, content in files.items()}


def test_unknown_required_feature_asks_for_newer_knnlet(newer_files):
    for feature, content in newer_files.items():
        with pytest.raises(knnlet.ModelFileError) as error:
            Model.from_bytes(content)
        expected = f"the model needs a newer knnlet (unsupported {feature}). Upgrade knnlet."
        assert str(error.value) == expected


def test_unknown_required_feature_asks_for_newer_firmware(newer_files, board_repl, board_root):
    board_repl.exec(GET_LOAD_ERROR)
    for feature, content in newer_files.items():
        (board_root / "newer.knn").write_bytes(content)
        assert board_repl.eval("get_load_error('newer.knn')") == (
            f"the model needs newer firmware (unsupported {feature}). "
            "Upgrade knnlet, then run `knnlet flash`."
        )


def test_newer_file_with_wrong_checksum_is_reported_as_damage(newer_files, tmp_path):
    path = tmp_path / "newer.knn"
    for content in newer_files.values():
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        for load in (knnlet.load, knnlet_device.load):
            with pytest.raises(ValueError, match=r"is damaged \(wrong checksum\)"):
                load(str(path))


def test_kind_added_to_the_schema_is_accepted_and_validated(valid_content, monkeypatch, tmp_path):
    build_schema, path = validation._build_schema, tmp_path / "model.knn"
    monkeypatch.setattr(
        validation,
        "_build_schema",
        lambda layout: build_schema(layout) | {REQUIRED_KIND: (None, 4)},
    )
    path.write_bytes(rewrite_model(valid_content, extension_sections={REQUIRED_KIND: b"1234"}))
    assert knnlet.load(path).data.extension_sections == {REQUIRED_KIND: b"1234"}
    assert knnlet_device.load(str(path)).k == 3

    path.write_bytes(rewrite_model(valid_content, extension_sections={REQUIRED_KIND: b"123"}))
    for load in (knnlet.load, knnlet_device.load):
        with pytest.raises(ValueError, match=f"length of section {REQUIRED_KIND} is 3, expected 4"):
            load(str(path))


def test_unknown_optional_sections_do_not_change_predictions(valid_content, board_repl, board_root):
    content = rewrite_model(valid_content, extension_sections=OPTIONAL_SECTIONS)
    original = Model.from_bytes(valid_content)
    raw = generate_probe_samples(original, 12)
    expected = get_host_predictions(original, raw)
    assert get_host_predictions(Model.from_bytes(content), raw) == expected

    (board_root / "extended.knn").write_bytes(content)
    board_repl.exec("model = knnlet_device.load('extended.knn')")
    for sample, (label, _, distances, rows, _) in zip(raw.tolist(), expected, strict=True):
        actual = board_repl.eval(f"(model.predict({sample}), model.kneighbors({sample}))")
        assert actual == (label, (distances, rows))


def test_unknown_sections_and_metadata_survive_learn_and_save(
    valid_content, board_repl, board_root, tmp_path
):
    metadata = Model.from_bytes(valid_content).data.metadata | {"new_key": [1, {"a": None}]}
    content = rewrite_model(valid_content, extension_sections=OPTIONAL_SECTIONS, metadata=metadata)
    host_path, board_path = tmp_path / "host.knn", board_root / "extended.knn"
    host_path.write_bytes(content)
    board_path.write_bytes(content)
    for label in ("first", "second"):  # the second save replaces a learned section
        model = knnlet.load(host_path)
        model.learn([1, 2, 3], label)
        model.save(host_path)
        board_repl.exec("model = knnlet_device.load('extended.knn')")
        board_repl.exec(f"model.learn([1, 2, 3], {label!r}); model.save()")

    assert board_path.read_bytes() == host_path.read_bytes()
    model = knnlet.load(board_path)
    assert model.learned()[1] == ["first", "second"]
    assert (model.data.extension_sections, model.data.metadata) == (OPTIONAL_SECTIONS, metadata)
    assert [model.forget("first"), model.forget("second")] == [1, 1]
    assert model.to_bytes() == content


def test_section_after_learned_rows_is_rejected(valid_content, patch_bytes, tmp_path):
    # Accepting it would lose it, as a save rewrites everything from the learned rows onward.
    model, path = Model.from_bytes(valid_content), tmp_path / "model.knn"
    model.learn([1, 2, 3], "new")
    content = model.to_bytes()
    path.write_bytes(patch_bytes(content, len(content) - 4, struct.pack("<I", OPTIONAL_KIND)))
    for load in (knnlet.load, knnlet_device.load):
        with pytest.raises(ValueError, match="section order"):
            load(str(path))


@pytest.mark.parametrize("metadata", [{}, {"step": "1"}, {"step": 1.0, "label_type": "object"}])
def test_invalid_known_metadata_is_reported_as_damage(valid_content, metadata):
    with pytest.raises(knnlet.ModelFileError, match=r"is damaged \(.*metadata"):
        Model.from_bytes(rewrite_model(valid_content, metadata=metadata))


@pytest.mark.parametrize(
    "changes",
    [
        {"extension_sections": {REQUIRED_KIND: b""}},
        {"extension_sections": {OPTIONAL_KIND: b""}},
        {"metadata": {"step": 1.0, "new_key": 1}},
    ],
)
def test_content_that_format_1_readers_reject_is_written_as_format_2(valid_content, changes):
    assert get_version(rewrite_model(valid_content, **changes)) == 2


def test_models_without_new_sections_are_written_as_format_1():
    for seed in range(18):
        model = generate_random_model(seed, 20)
        index = model.data.index
        is_extended = index and (index.stores_norms or not index.has_row_sketches)
        is_extended = is_extended or model.fraction_digits.any()
        model.learn_raw([0] * model.n_features, "new")
        assert get_version(model.to_bytes()) == (2 if is_extended else 1)


def test_only_a_large_model_stores_its_norms_and_the_host_checks_them(patch_bytes):
    X = np.random.default_rng(0).normal(size=(900, 20))
    small, large = (fit_model(rows, rows[:, 0] > 0, Options()).to_bytes() for rows in (X[:200], X))
    assert file_format.NORMS not in read_layout(small).sections
    offset = read_layout(large).get_offset(file_format.NORMS)
    assert Model(Model.from_bytes(large).data).to_bytes() == large
    with pytest.raises(knnlet.ModelFileError, match="row norms"):
        Model.from_bytes(patch_bytes(large, offset, bytes([large[offset] ^ 1])))
