"""Tables whose names or layout mislead: each is read correctly or rejected as ambiguous."""

import numpy as np
import pytest

from csv_tables import build_csv
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table
from knnlet.tables.samples import read_samples

RNG = np.random.default_rng(0)
CODES = np.repeat([0, 1, 2], 20)
CLASSES = np.array(["red", "green", "blue"])[CODES]
NOISE = RNG.normal(50, 2, 60).round(1)
SIGNAL = (RNG.normal(50, 2, 60) + 20 * CODES).round(1)
COUNTS = (SIGNAL * 10).astype(int)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tile_code", CODES * 10 + 10),
        ("y", CODES),
        ("sample", range(101, 161)),
        ("board_ms", 5000 + np.cumsum(RNG.integers(95, 106, 60))),
        ("x0", 5000 + np.cumsum(RNG.integers(20, 400, 60))),
        ("x0", 5000 + np.cumsum(RNG.choice([0, 1, 1, 1, 2], 60))),
        ("tag", ["imu"] * 60),
    ],
)
def test_column_that_is_no_measurement_is_dropped(name, values, write_csv):
    table = load_table(write_csv(build_csv(**{name: values}, a=SIGNAL, kind=CLASSES)))
    assert (table.feature_names, table.label_name) == (("a",), "kind")
    assert f"Dropped {name!r}" in table.notes[-1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SIGNAL) for name in ("s", "t", "ms", "recording")),
        *((name, COUNTS) for name in ("n", "no", "index")),
        ("angle", range(60)),
        ("x0", (20 + np.arange(60) / 100 + RNG.normal(0, 0.01, 60)).round(2)),
    ],
)
def test_measurement_is_kept_whatever_its_name(name, values, write_csv):
    table = load_table(write_csv(build_csv(**{name: values}, a=NOISE, kind=CLASSES)))
    assert table.feature_names == (name, "a")


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"plant": range(101, 161), "a": NOISE, "kind": CLASSES}, "'plant' may be a measurement"),
        ({"a": NOISE, "q": CODES * 10 + 10, "kind": CLASSES}, "numeric code of the label"),
        ({"a": SIGNAL, "sex": ["f", "m"] * 30, "outcome": CODES}, "any of 'sex', 'outcome'"),
        ({"species": CODES, "a": SIGNAL, "indoor": [0, 1] * 30}, "any of 'species', 'indoor'"),
        ({"ax": NOISE, "ay": NOISE[::-1], "az": RNG.integers(0, 4, 60)}, "no column of classes"),
        ({"ax": NOISE, "temp": CODES + 24}, "no column of classes"),
        ({"661": COUNTS, "939": COUNTS[::-1], "state": CLASSES}, "first row is ambiguous"),
    ],
)
def test_ambiguous_table_is_rejected(columns, expected_message, write_csv):
    with pytest.raises(InputError, match=expected_message):
        load_table(write_csv(build_csv(**columns)))


@pytest.mark.parametrize(
    "columns",
    [
        {"id": CODES + 1},
        {"id": CODES + 1, "Remarks": ["checked"] * 60},
        {"tag": ["imu"] * 60, "label": CODES + 1},
    ],
)
def test_numeric_label_is_found_beside_constant_text(columns, write_csv):
    table = load_table(write_csv(build_csv(a=SIGNAL, **columns)))
    assert table.y.tolist() == (CODES + 1).astype(str).tolist()


@pytest.mark.parametrize("labels", [CLASSES, CODES])
def test_numeric_header_is_not_data(labels, write_csv):
    text = build_csv(**{"450": SIGNAL, "550": NOISE, "650": SIGNAL, "fruit": labels})
    table = load_table(write_csv(text))
    assert (table.feature_names, len(table.X)) == (("450", "550", "650"), 60)


@pytest.mark.parametrize(
    "names", [("CM7", "Cm7", "G7"), ("AA", "Aa", "aa"), ("1", "-", "."), ("1", "2", "none")]
)
def test_labels_whose_rows_lie_apart_are_classes(names, write_csv):
    labels = np.array(names)[CODES].tolist()
    path = write_csv(build_csv(a=SIGNAL, label=labels))
    assert load_table(path).y.tolist() == labels
    assert read_samples(path, ["a"], labels=names).y.tolist() == labels


@pytest.mark.parametrize(
    ("name", "values"), [("quality", CODES * 2 + 3), ("room", CODES + 101), ("fault", CODES // 2)]
)
def test_overlapping_numeric_classes_are_the_label(name, values, write_csv):
    rng = np.random.default_rng(1)
    order = rng.permutation(60)
    columns = {"a": rng.normal(CODES, 0.7)[order], "b": NOISE, name: values[order]}
    table = load_table(write_csv(build_csv(timestamp=range(60), **columns)))
    assert (table.label_name, table.feature_names) == (name, ("a", "b"))


@pytest.mark.parametrize("starts", [(4000, 19_000, 52_000), (2100, 2300, 1900)])
def test_clock_of_short_captures_is_dropped(starts, write_csv):
    clock = np.add.outer(starts, [0, 100, 201]).ravel()
    text = build_csv(x0=clock, x1=NOISE[:9], label=np.repeat(["a", "b", "c"], 3))
    assert load_table(write_csv(text)).feature_names == ("x1",)


@pytest.mark.parametrize("decimals", [0, 2])
def test_noiseless_rising_sensor_is_not_dropped_as_a_clock(decimals, write_csv):
    values = (3000 - 2000 * np.exp(-np.arange(60) / 20)).round(decimals)
    table = load_table(write_csv(build_csv(x0=values, x1=NOISE, label=["a", "b"] * 30)))
    assert table.feature_names == ("x0", "x1")
    with pytest.raises(InputError, match="'x0' may be a measurement"):
        load_table(write_csv(build_csv(x0=values, x1=NOISE, label=CLASSES)))


@pytest.mark.parametrize(
    "form",
    [
        "2024-01-05 10:11:{n:02},250 - INFO - {a},{b},{label}",
        "10:11:{n:02} {a},{b},{label}",
        "[00:00:{n:02}.250,000] <inf> app: a: {a} b: {b} {label}",
        "Sample {n}: {a}, {b}, {label}",
        "$IMU,{label},{a},{b}*{n:02X}",
        "{a},{b} -> {label}",
    ],
)
def test_reading_that_shares_a_cell_with_text_is_kept(form, write_csv):
    rows = enumerate(zip(SIGNAL, NOISE, CLASSES, strict=True))
    lines = [form.format(n=n, a=a, b=b, label=label) for n, (a, b, label) in rows]
    table = load_table(write_csv("\n".join(lines)))
    assert table.X.T.tolist() == [SIGNAL.tolist(), NOISE.tolist()]
    assert table.y.tolist() == CLASSES.tolist()


def test_case_variants_whose_rows_overlap_are_merged(write_csv):
    labels = [name.title() if index % 3 == 0 else name for index, name in enumerate(CLASSES)]
    assert load_table(write_csv(build_csv(a=SIGNAL, label=labels))).y.tolist() == CLASSES.tolist()


def test_prompts_and_corrupt_lines_are_skipped_and_counted(write_csv):
    lines = build_csv(a=SIGNAL, b=NOISE, kind=CLASSES).split("\n")
    lines[30:32] = [lines[30] + lines[31]]
    lines[10] = lines[10][:6]
    lines.insert(21, "Next tile, please")
    table = load_table(write_csv("\n".join(lines)))
    assert table.X[:, 0].tolist() == np.delete(SIGNAL, [9, 29, 30]).tolist()
    assert "Skipped 3 " in table.notes[0]


def test_mostly_corrupt_lines_are_rejected(write_csv):
    lines = build_csv(a=SIGNAL, b=NOISE, kind=CLASSES).split("\n")
    with pytest.raises(InputError, match="line 2"):
        load_table(write_csv("\n".join(f"{line}\nwait\nretry" for line in lines[1:])))


@pytest.mark.parametrize("text", ["a,b,kind\n-,-,-\n1,2,x\n", 'a,b,c\n1,2,"x\ny"\n3,4,z\n'])
def test_units_row_and_multiline_cell_are_not_missing_samples(text, write_csv):
    samples = read_samples(write_csv(text), ["a", "b"])
    assert samples.X[0].tolist() == [1, 2]
    assert not any("no prediction" in note for note in samples.notes)


@pytest.mark.parametrize(
    ("source", "option"),
    [("iris", {"decimal": ","}), ("1,2", {"encoding": "utf-8"}), ("a=1 b=2", {"decimal": ","})],
)
def test_reading_option_without_effect_is_rejected(source, option):
    with pytest.raises(InputError, match="does not apply"):
        read_samples(source, ["a", "b"], **option)
