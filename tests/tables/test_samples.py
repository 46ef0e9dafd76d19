"""Reading samples and matching their columns to a model."""

import pytest

from knnlet.errors import InputError
from knnlet.tables.samples import read_samples, stream_samples

FEATURE_NAMES = ("width (cm)", "height (cm)")


def read_model_samples(source, feature_names=FEATURE_NAMES, labels=("cat", "dog")):
    return read_samples(source, feature_names, label_name="kind", labels=labels)


@pytest.mark.parametrize("text", ["-1.5,2", " -1.5, 2", "-1.5 2", "-1,5;2", "[-1.5, 2e0]"])
def test_sample_literal_is_parsed(text):
    assert read_model_samples(text).X.tolist() == [[-1.5, 2]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("1,2,3", "3 values, but the model expects 2"),
        ("1,abc", r"'height \(cm\)' must be a number, got 'abc'"),
        ("nan,1", r"'width \(cm\)' must be a number, got 'nan'"),
        ("1,", r"'height \(cm\)' must be a number, got ''"),
        ("1,234;2", "ambiguous decimal or thousands separator"),
        ("absent 1.csv", "cannot read absent 1.csv"),
    ],
)
def test_invalid_sample_literal_raises_input_error(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_model_samples(text)


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("1,2", None),
        ("height (cm),width (cm)\n2,1", None),
        ("Height,other,WIDTH\n2,,1", None),
        ("kind,height_cm,width.cm\nCat,2,1", ["cat"]),
        ("width,height,animal\n1,2,dog", ["dog"]),
        ("width,height,kind\n1,2,", None),
        ("dog,1,2", ["dog"]),
    ],
)
def test_feature_and_label_columns_are_matched(text, expected_labels, write_csv):
    samples = read_model_samples(write_csv(text))
    assert samples.X.tolist() == [[1, 2]]
    assert (None if samples.y is None else samples.y.tolist()) == expected_labels


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("width,height\n1,2\n3,\n4,5", "line 3, column 'height': missing value"),
        ("width,height\n1,2\n3,4\nabc,", "line 4, column 'width': 'abc'"),
        ("width,height\n1,2\n3,4\nabc,def\n5,6", "line 4, column 'width': 'abc'"),
        ("width,height\n1,abc", "line 2, column 'height': 'abc'"),
        ("width,height\n1,", "line 2, column 'height': missing value"),
        ("width,height,kind\n,,a\n1,2,b", "line 2, column 'width': missing value"),
        ("1,abc,2", "3 values, but the model expects 2"),
        ("?,?\n1,2\n3,4", "line 1, column 1: missing value"),
        ("1,abc\n1,2\n3,4", "line 1, column 2: 'abc'"),
        ("1,\n1,2\n3,4", "line 1, column 2: missing value"),
        ("width (mm),height (cm)\n1,2", r"no column for 'width \(cm\)'"),
        ("1,2,3\n4,5,6", "line 1 has 3 values, but the model expects 2"),
        ("1,cat\n2,dog", "line 1, column 2: 'cat' is not a number"),
    ],
)
def test_invalid_sample_raises_instead_of_being_skipped(text, expected_message, write_csv):
    with pytest.raises(InputError, match=expected_message):
        read_model_samples(write_csv(text))


def test_first_sample_of_consecutive_integers_is_not_a_header(write_csv):
    assert len(read_model_samples(write_csv("0,1\n" + "2.5,3.5\n" * 20)).X) == 21


def test_built_in_dataset_columns_are_matched_by_name(iris):
    samples = read_model_samples("iris", ("Petal.Width", "sepal_length"), ("setosa",))
    assert samples.X.tolist() == iris.X[:, [3, 0]].tolist()
    assert samples.y.tolist() == iris.y.tolist()


def test_large_file_is_streamed_in_blocks(write_csv, monkeypatch):
    monkeypatch.setattr("knnlet.tables.sheet._CELLS_PER_BLOCK", 200)
    blocks = list(
        stream_samples(write_csv("".join(f"{n},0.5\n" for n in range(1000))), FEATURE_NAMES)
    )
    assert len(blocks) == 10
    assert [x for block in blocks for x in block.X[:, 0]] == list(range(1000))


def test_empty_row_is_skipped_unless_file_has_one_column(write_csv):
    samples = read_model_samples(write_csv("1,2\n,\n3,4\n"))
    assert samples.X.tolist() == [[1, 2], [3, 4]]
    assert "line 2" in samples.notes[0]
    with pytest.raises(InputError, match="line 3: missing value"):
        read_model_samples(write_csv("width\n1\n\n3\n"), ["width"])
