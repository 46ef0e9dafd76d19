"""Groups, recordings and the clock of a table of sensor readings."""

import numpy as np
import pytest

from csv_tables import LABELS, MEASUREMENTS, ROW_COUNT, build_csv
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table

MILLIS = list(range(51_000, 51_000 + 20 * ROW_COUNT, 20))
SPARSE_LABELS = [""] * 10 + ["wave"] * 5 + [""] * 20 + ["punch"] * 5


def test_capture_columns_give_groups_and_clock(write_csv):
    text = build_csv(
        timestamp=MILLIS,
        x0=MEASUREMENTS,
        label=np.repeat(["up", "down"], 20),
        recording=np.repeat([1, 2, 3, 4], 10),
        host_timestamp_s=[1.8e9 + n // 3 for n in range(ROW_COUNT)],
    )
    table = load_table(write_csv(text))
    assert table.feature_names == ("x0",)
    assert table.groups.tolist() == table.recordings.tolist() == np.repeat(range(4), 10).tolist()
    np.testing.assert_allclose(table.clock, np.array(MILLIS) / 1000)


def test_group_column_is_neither_feature_nor_label(write_csv):
    path = write_csv(build_csv(a=MEASUREMENTS, who=list("xxyy") * 10, kind=LABELS))
    table = load_table(path, group="who")
    assert (table.feature_names, table.group_names) == (("a",), ("x", "y"))
    with pytest.raises(InputError, match="is the group column"):
        load_table(path, group="who", label="who")


def test_clock_restart_ends_a_recording(write_csv):
    table = load_table(write_csv(build_csv(millis=MILLIS[:20] * 2, a=MEASUREMENTS, kind=LABELS)))
    assert table.recordings.tolist() == [0] * 20 + [1] * 20


@pytest.mark.parametrize(
    ("corrupt_line", "row_count"),
    [
        (lambda line: line[:7], 39),
        (lambda line: line[3:], 40),
        (lambda line: "51" + line, 40),
        (lambda line: line[:-1], 40),
    ],
)
def test_corrupt_line_does_not_end_a_recording(corrupt_line, row_count, write_csv):
    lines = build_csv(millis=MILLIS, a=MEASUREMENTS, kind=LABELS).split("\n")
    lines[12] = corrupt_line(lines[12])
    table = load_table(write_csv("\n".join(lines)))
    assert table.recordings.tolist() == [0] * row_count
    assert set(table.y) == {"up", "down"}
    assert (np.diff(table.clock) > 0).all()


def test_default_label_replaces_missing_labels(write_csv):
    path = write_csv(build_csv(a=MEASUREMENTS, event=SPARSE_LABELS))
    table = load_table(path, default_label="background")
    assert table.y.tolist() == [label or "background" for label in SPARSE_LABELS]
    assert not table.recordings.any()
    assert len(load_table(path).y) == 10


def test_default_label_does_not_replace_path_label(tmp_path):
    (tmp_path / "session.csv").write_text(build_csv(a=MEASUREMENTS, event=SPARSE_LABELS))
    (tmp_path / "shake.csv").write_text(build_csv(a=MEASUREMENTS))
    expected = [label or "idle" for label in SPARSE_LABELS] + ["shake"] * ROW_COUNT
    assert load_table(tmp_path, default_label="idle").y.tolist() == expected


@pytest.mark.parametrize(("period", "recording_count"), [(30, 10), (150, 2)])
def test_empty_lines_separate_gestures_only_where_the_readings_jump(
    period, recording_count, tmp_path
):
    lines = [f"{np.sin(i % period / 20):.3f},1\n" + "\n" * (i % 30 == 29) for i in range(150)]
    for name in "punch", "flex":
        (tmp_path / f"{name}.csv").write_text("ax,ay\n" + "".join(lines))
    table = load_table(str(tmp_path), features="ax,ay", default_label="idle", is_stream=True)
    assert len(np.unique(table.recordings)) == recording_count
