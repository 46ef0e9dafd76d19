"""`knnlet capture`: appended rows round-trip through the table reader."""

import csv
import re

import openpyxl
import pytest

from knnlet.model import load
from knnlet.tables.datasets import load_table
from knnlet.tables.samples import read_samples
from pty_board import BOOT_LOG, DATA_LINES, TRUNCATED_LINE, get_error_message, read_without_timing


@pytest.mark.parametrize(
    ("initial_content", "expected_suffix"),
    [
        (b"", b"x0,x1,label\n10,20,red\n"),
        (b"\xef\xbb\xbf", b"x0,x1,label\n10,20,red\n"),
        (b"a,b,label\n", b"10,20,red\n"),
        (b"a,b,label\n1,2,blue", b"\n10,20,red\n"),
        (b"\xef\xbb\xbfClass,a,b\r\nblue,1,2\r\n", b"red,10,20\r\n"),
        (b"a,color,b\r1,blue,2\r", b"10,red,20\r"),
        (b"1,2,blue\n3,4,blue\n", b"10,20,red\n"),
        (b'Bench test\n\n"a", "b", "kind"\n1, 2, "blue"\n\n', b"10,20,red\n"),
    ],
)
def test_appended_row_matches_existing_format(
    run_capture, csv_path, initial_content, expected_suffix
):
    csv_path.write_bytes(initial_content)
    result = run_capture(TRUNCATED_LINE + BOOT_LOG + DATA_LINES, row_count=1)
    content = re.sub(
        rb",recording,host_timestamp_s|,[12],(0\.0000)?(?=[\r\n])", b"", csv_path.read_bytes()
    )
    assert content == initial_content + expected_suffix, result.output
    run_capture(TRUNCATED_LINE + b"30,40\r\n", label="green", row_count=1)
    table = load_table(csv_path)
    assert table.X[-2:].tolist() == [[10, 20], [30, 40]]
    assert table.y[-2:].tolist() == ["red", "green"]


def test_columns_are_matched_by_name(run_capture, csv_path):
    csv_path.write_text("b,a,label\n")
    run_capture(TRUNCATED_LINE + DATA_LINES, "--columns", "a,b", row_count=1)
    assert read_without_timing(csv_path) == "b,a,label\n20,10,red\n"
    message = get_error_message(run_capture(b"", "--columns", "a,c"), 2)
    assert "its features are 'b', 'a', but --columns specifies 'a', 'c'" in message


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"a;b;label\n1,5;2;blue\n", "not comma-delimited"),
        (b"a;b;label\n", "not comma-delimited"),
        (b"a\tb\tlabel\n1\t2\tblue\n", "not comma-delimited"),
        ("a,b,label\n1,2,blue\n".encode("utf-16"), "not UTF-8"),
        ("a,b,label\n1,2,blue\n".encode("utf-16-le"), "not UTF-8"),
        ("a,b,label\n1,2,grün\n".encode("cp1252"), "not UTF-8"),
        (b'a,b,label\n"1,5",2,blue\n', "decimal commas"),
        (b'a,b,label\n1,2,"blue', "a quote is unterminated"),
        (b"a,b,label\n1,2,blue\n3,4,blue\n5", "line 4 has 1 cell"),
        (b"a,b,label\n1,2,blue\n3,4,blue\n4,6,Total\n", "line 4 is a total"),
        (b"a,b\n1.5,2.5\n3.5,4.5\n", "the label column is ambiguous"),
        (b"a,who,label\n1,Ann,blue\n", "'who' is a text column"),
        (b"import machine\nprint(1)\n", "cannot append"),
    ],
)
def test_incompatible_file_is_rejected_and_unmodified(
    run_capture, csv_path, content, expected_message
):
    csv_path.write_bytes(content)
    assert expected_message in get_error_message(run_capture(TRUNCATED_LINE + DATA_LINES), 2)
    assert csv_path.read_bytes() == content


def test_non_csv_output_path_is_rejected(run_capture, csv_path, tmp_path):
    openpyxl.Workbook().save(csv_path)
    workbook_bytes = csv_path.read_bytes()
    for path in (csv_path, tmp_path / "new.xlsx", tmp_path, tmp_path / "no" / "data.csv", "-"):
        assert "cannot append" in get_error_message(
            run_capture(TRUNCATED_LINE + DATA_LINES, "-o", path), 2
        )
    assert list(tmp_path.iterdir()) == [csv_path]
    assert csv_path.read_bytes() == workbook_bytes


def test_row_width_mismatch_is_rejected(run_capture, csv_path):
    csv_path.write_text("a,b,c,label\n")
    message = get_error_message(run_capture(TRUNCATED_LINE + DATA_LINES), 2)
    assert f"prints 2 numbers per line, but {csv_path} requires 3: 'a', 'b', 'c'" in message
    assert csv_path.read_text() == "a,b,c,label\n"


def test_row_width_change_stops_capture_and_preserves_rows(run_capture, csv_path):
    result = run_capture(TRUNCATED_LINE + DATA_LINES + b"1,2,3\r\n" * 3, row_count=9)
    assert result.exit_code == 2
    assert "Saved 3 of 9 rows" in result.stderr
    assert len(csv_path.read_text().splitlines()) == 4


SPECIAL_LABELS = [
    "+x",
    "-x",
    "-5",
    "=a",
    "@b",
    "'=a",
    "'tis",
    "a,b",
    'say "hi"',
    "红色",
    "a;b",
    "#1",
    "007",
]


def test_labels_are_formula_escaped_and_round_trip(run_capture, knnlet, csv_path, tmp_path):
    labels = [*SPECIAL_LABELS, "none", "label", "level 100"]
    for n, label in enumerate(labels):
        lines = (b"%d.12%d,%d\r\n" % (n, digit, 70 * n + digit) for digit in (5, 1, 7, 2, 4))
        board_output = TRUNCATED_LINE + b"".join(lines)
        result = run_capture(board_output, "--columns", "=volts,光", label=label, row_count=5)
        assert result.exit_code == 0, result.output
    cells = {cell for row in csv.reader(csv_path.read_text("utf-8").splitlines()) for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-5"}

    assert knnlet("export", csv_path, "-o", tmp_path / "m.knn").exit_code == 0
    model = load(tmp_path / "m.knn")
    assert model.feature_names == ("=volts", "光")
    assert model.predict([[n + 0.125, 70 * n] for n in range(len(labels))]).tolist() == labels
    assert read_samples(csv_path, model.feature_names).y[::5].tolist() == labels


def test_label_containing_number_does_not_change_delimiter(run_capture, csv_path):
    for label in ("level 100", "level 200"):
        run_capture(TRUNCATED_LINE + b"1\r\n" * 3, label=label)
    assert load_table(str(csv_path)).y.tolist() == ["level 100"] * 3 + ["level 200"] * 3


@pytest.mark.parametrize(
    ("label", "expected_message"),
    [
        ("", "--label is empty"),
        *((marker, "parsed as a missing value") for marker in (" ", "?", "nan", "NA")),
        ("1.0", "parsed as '1'"),
        ("Blue", "parsed as 'blue'"),
        ("a  b", "parsed as 'a b'"),
        ("1,5", "decimal mark"),
        ("a\nb", "control character"),
        ("x" * 201, "exceeds the limit of 200"),
    ],
)
def test_label_that_does_not_round_trip_is_rejected(run_capture, csv_path, label, expected_message):
    csv_path.write_text("a,b,label\n1,2,blue\n")
    assert expected_message in get_error_message(
        run_capture(TRUNCATED_LINE + DATA_LINES, label=label), 2
    )
    assert csv_path.read_text() == "a,b,label\n1,2,blue\n"


@pytest.mark.parametrize("columns", ["a,a", "a,", "a,Label", "a,b,c", ""])
def test_invalid_columns_option_creates_no_file(run_capture, csv_path, columns):
    assert "--columns" in get_error_message(
        run_capture(TRUNCATED_LINE + DATA_LINES, "--columns", columns), 2
    )
    assert not csv_path.exists()


def test_default_header_matches_named_features_by_position(run_capture, csv_path):
    run_capture(TRUNCATED_LINE + DATA_LINES, label="+x")
    samples = read_samples(csv_path, ["volts", "amps"], label_name="kind", labels=["a", "b"])
    assert (samples.X[0].tolist(), samples.y.tolist()) == ([10, 20], ["+x"] * 3)


def test_released_file_gains_recording_numbers(run_capture, csv_path):
    csv_path.write_text("x0,x1,label\n1,2,red\n3,4,red\n5,6,blue\n")
    for _ in range(2):
        run_capture(TRUNCATED_LINE + DATA_LINES, row_count=1)
    assert csv_path.read_text().splitlines() == [
        "x0,x1,label,recording,host_timestamp_s",
        *("1,2,red,1,", "3,4,red,1,", "5,6,blue,2,"),
        *("10,20,red,3,0.0000", "10,20,red,4,0.0000"),
    ]


def test_printed_names_are_matched_to_the_file(run_capture, csv_path):
    csv_path.write_text("G,R,label\n")
    run_capture(TRUNCATED_LINE + b"R=1 G=2\n" * 3, row_count=1)
    assert read_without_timing(csv_path) == "G,R,label\n2,1,red\n"
    message = get_error_message(run_capture(TRUNCATED_LINE + b"R=1 B=2\n" * 3), 2)
    assert "prints 2 numbers ('R', 'B') per line" in message


def test_columns_option_selects_printed_names(run_capture, csv_path):
    run_capture(TRUNCATED_LINE + b"R=1 G=2 B=3\n" * 3, "--columns", "B,R", row_count=1)
    assert read_without_timing(csv_path) == "B,R,label\n3,1,red\n"


def test_new_names_in_a_scan_add_columns(run_capture, csv_path):
    run_capture(TRUNCATED_LINE + b"{'a': -1, 'b': -2}\n{'b': -3}\n{'c': -4, 'a': -5}\n")
    run_capture(TRUNCATED_LINE + b"{'d': -6}\n" * 3, label="blue", row_count=1)
    rows = csv.DictReader(csv_path.read_text().splitlines())
    assert [[row[name] for name in ("a", "b", "c", "d", "recording")] for row in rows] == [
        ["-1", "-2", "", "", "1"],
        ["", "-3", "", "", "1"],
        ["-5", "", "-4", "", "1"],
        ["", "", "", "-6", "2"],
    ]
