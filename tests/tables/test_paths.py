"""Tables of several files and directories."""

import numpy as np
import pytest

from csv_tables import MEASUREMENTS, ROW_COUNT, build_csv
from knnlet.errors import InputError
from knnlet.tables.datasets import load_table
from knnlet.tables.samples import read_samples

OTHER_MEASUREMENTS = [value + 10 for value in MEASUREMENTS]


def write_files(directory, text_by_path):
    for name, text in text_by_path.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.mark.parametrize(
    "class_by_path",
    [
        {"punch-1.csv": "punch", "wave_2.csv": "wave", "wave_10.txt": "wave"},
        {"pose_1.csv": "pose_1", "pose_2.csv": "pose_2"},
        {"pose2.7.csv": "pose2", "pose2.8.csv": "pose2", "pose3.1.csv": "pose3"},
        {"punch000.csv": "punch", "punch100.csv": "punch", "wave001.csv": "wave"},
        {"pose01.csv": "pose01", "pose02.csv": "pose02"},
        {"punch_take1.csv": "punch", "wave-trial-2.csv": "wave"},
        {"punch_test.csv": "punch", "wave_train.csv": "wave"},
        {"bus.csv": "bus", "freight_train.csv": "freight_train"},
        {"a/raw/1.csv": "a", "b/raw/1.csv": "b"},
        {"a/1.csv": "a", "a/2.csv": "a", "b/1.csv": "b"},
        {"testing/idle.2.csv": "idle", "training/wave.1.csv": "wave"},
        {"test/a/z.csv": "a", "train/b/y.csv": "b"},
        {"a/day1/x.csv": "a", "a/day2/x.csv": "a", "b/day1/x.csv": "b"},
        {"day1/punch.csv": "punch", "day1/wave.csv": "wave", "day2/wave.csv": "wave"},
    ],
)
def test_class_is_derived_from_path(class_by_path, tmp_path):
    text = build_csv(a=MEASUREMENTS, b=OTHER_MEASUREMENTS)
    write_files(tmp_path, dict.fromkeys([*class_by_path, ".hidden.csv", "README.txt"], text))
    table = load_table(tmp_path)
    assert table.y.tolist() == np.repeat([*class_by_path.values()], ROW_COUNT).tolist()
    assert table.groups.tolist() == np.repeat(range(len(class_by_path)), ROW_COUNT).tolist()
    samples = read_samples(tmp_path, ["a", "b"], labels=sorted(set(table.y)))
    assert samples.y.tolist() == table.y.tolist()


@pytest.mark.parametrize(
    "class_by_path",
    [
        {"old/wave.csv": "wave", "old/punch.csv": "punch", "new/flex.csv": "flex"},
        {"wave/slow1.csv": "wave", "wave/fast1.csv": "wave", "punch/left1.csv": "punch"},
    ],
)
def test_class_of_file_arguments_in_several_directories(class_by_path, tmp_path):
    write_files(tmp_path, dict.fromkeys(class_by_path, "a\n1.5"))
    table = load_table([tmp_path / path for path in class_by_path])
    assert table.y.tolist() == list(class_by_path.values())


@pytest.mark.parametrize(
    "template",
    [
        "{label}/{person}.csv",
        "{person}/{label}.csv",
        "{label}/{person}/1.csv",
        "{person}/{label}/1.csv",
    ],
)
def test_readings_decide_between_recurring_names_and_directories(template, tmp_path):
    rng, paths = np.random.default_rng(0), []
    for label, deviation in ("idle", 1), ("wave", 5):
        for offset, person in enumerate(["alice", "bob"]):
            paths.append(template.format(label=label, person=person))
            write_files(tmp_path, {paths[-1]: build_csv(a=rng.normal(offset, deviation, 40))})
    arguments = tmp_path if template.count("/") > 1 else [tmp_path / path for path in paths]
    table = load_table(arguments)
    assert table.X[table.y == "idle"].std() < 2 < 4 < table.X[table.y == "wave"].std()


def test_counter_that_restarts_in_each_short_file_is_dropped(tmp_path):
    text = "".join(f"{index},{value}\n" for index, value in enumerate(MEASUREMENTS[:15]))
    write_files(tmp_path, dict.fromkeys(["up.csv", "down.csv"], text))
    assert load_table(tmp_path).feature_names == ("column 2",)


@pytest.mark.parametrize(
    ("pause_ms", "offset", "group_count"), [(0, 0, 2), (5000, 0, 6), (0, 10, 6)]
)
def test_files_that_continue_one_recording_are_one_group(pause_ms, offset, group_count, tmp_path):
    for class_index, label in enumerate(["down", "up"]):
        for part in range(3):
            indices = np.arange(10) + 10 * part
            clock, values = indices * 100 + part * pause_ms, indices / 8 + part * offset
            text = build_csv(timestamp=clock, a=values % 50 + 100 * class_index)
            write_files(tmp_path, {f"{label}.{part}.csv": text})
    assert len(load_table(tmp_path).group_names) == group_count


def test_columns_are_matched_by_name(tmp_path):
    up, down = build_csv(a=[1.5], b=[2.5]), build_csv(B=[4.5], A=[3.5])
    write_files(tmp_path, {"up.csv": up, "down.csv": down})
    table = load_table([tmp_path / "up.csv", tmp_path / "down.csv"])
    assert (table.X.tolist(), table.y.tolist()) == ([[1.5, 2.5], [3.5, 4.5]], ["up", "down"])


def test_file_listed_twice_is_read_once(tmp_path):
    write_files(tmp_path, dict.fromkeys(["up.csv", "down.csv"], build_csv(a=MEASUREMENTS)))
    assert len(load_table([tmp_path, tmp_path / "up.csv"]).X) == 2 * ROW_COUNT


def test_label_column_overrides_paths(tmp_path):
    texts = [build_csv(a=MEASUREMENTS, kind=[name] * ROW_COUNT) for name in ("up", "down")]
    write_files(tmp_path, dict(zip(["first.csv", "second.csv"], texts, strict=True)))
    assert load_table(tmp_path).y[[0, -1]].tolist() == ["up", "down"]


@pytest.mark.parametrize(
    ("text_by_path", "expected_message"),
    [
        ({"photo.jpg": ""}, "has no table file"),
        ({"a.csv": "p,q\n1.5,2.5", "b.csv": "p,r\n1.5,2.5"}, "Use the same column names"),
        ({"a.csv": "p,q\n1.5,2.5", "b.csv": "1.5,2.5,3.5"}, "b.csv has no header and 3 columns"),
        ({"a.1.csv": "p\n1.5", "a.2.csv": "p\n2.5"}, "single class 'a'"),
    ],
)
def test_inconsistent_files_are_rejected(text_by_path, expected_message, tmp_path):
    write_files(tmp_path, text_by_path)
    with pytest.raises(InputError, match=expected_message):
        load_table(tmp_path)
