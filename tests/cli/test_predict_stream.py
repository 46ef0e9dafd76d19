"""`knnlet predict MODEL -` on a pipe that stays open, and on several files."""

import os
import queue
import threading
import time

import pytest

from knnlet.errors import InputError
from knnlet.model import load
from knnlet.tables.pipe import LineDecoder
from knnlet.tables.samples import stream_samples

ANSWER_TIMEOUT_S = 30
FEATURE_NAMES = ("a", "b")


@pytest.fixture
def pipe(monkeypatch):
    """Yield the write end of a pipe that replaces standard input."""
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as reader, os.fdopen(write_descriptor, "wb", 0) as writer:
        monkeypatch.setattr("sys.stdin", reader)
        yield writer


@pytest.mark.parametrize(
    ("preamble", "form"),
    [
        ("", "{a},{b}\n"),
        ("", "{a} {b}\r"),
        ("b;a\r\n", "{b};{a}\r\n"),
        ("ets Jul 29 2019\nrst:0x1 (POWERON_RESET),boot:0x13\nReady\n", "{a},{b}\n"),
        ("ets Jul 29 2019 12:21:46\nReady\n", "{a} {b}\n"),
        ("Ready\n", "b={b} a={a}\n"),
        ("", "{{'b': {b}, 'n{a}': 0, 'a': {a}}}\n"),
        ("a: 0\nb: 0\n", "a: {a}\nb: {b}\n"),
    ],
)
def test_each_sample_is_yielded_before_the_next_is_written(pipe, preamble, form):
    pipe.write(preamble.encode())
    batches = stream_samples("-", FEATURE_NAMES)
    for a in range(3):
        pipe.write(form.format(a=a, b=a + 0.5).encode())
        assert next(batches).X[-1].tolist() == [a, a + 0.5]
    pipe.close()
    assert list(batches) == []


@pytest.mark.parametrize("line", [b"1,2\n", b"imu: 1 2\n"])
def test_message_with_as_many_numbers_as_features_is_not_a_sample(pipe, line):
    pipe.write(b"ets Jul 29 2019 12:21:46\n")
    timer = threading.Timer(0.2, pipe.write, [line])
    timer.start()
    X = next(stream_samples("-", FEATURE_NAMES)).X
    timer.join()
    assert X.tolist() == [[1, 2]]


@pytest.mark.parametrize("message", ["Calibrating axes: 10 20", "IMU 1 offset: 9", "Bias: 10, 20"])
@pytest.mark.parametrize("form", ["{},2\n", "a={} b=2\n"])
def test_startup_message_does_not_set_the_format(pipe, message, form):
    pipe.write(f"{message}\n".encode())
    timer = threading.Timer(0.1, pipe.write, [form.format(1).encode()])
    timer.start()
    batches = stream_samples("-", FEATURE_NAMES)
    assert next(batches).X.tolist() == [[1, 2]]
    timer.join()
    pipe.write(form.format(3).encode())
    assert next(batches).X.tolist() == [[3, 2]]


def test_first_line_of_a_serial_device_is_skipped(pipe, monkeypatch):
    monkeypatch.setattr("knnlet.tables.pipe.is_serial_device", lambda descriptor: True)
    pipe.write(b"12,7\n512,7\n")
    samples = next(stream_samples("-", FEATURE_NAMES))
    assert samples.X.tolist() == [[512, 7]]
    assert "first line" in samples.notes[0]


def test_corrupted_row_is_skipped_unless_it_recurs(pipe):
    pipe.write(b"1,2\n")
    batches = stream_samples("-", FEATURE_NAMES)
    next(batches)
    pipe.write(b"3,4.1.5\n5,6\n7,\xff8\n")
    samples = next(batches)
    assert samples.X.tolist() == [[5, 6]]
    assert "line 2" in samples.notes[0]
    pipe.write(b"1,2cm\n" * 4)
    with pytest.raises(InputError, match="'2cm' is not a number"):
        next(batches)


def test_header_with_other_names_is_not_a_boot_message(pipe):
    pipe.write(b"Ready\nu,v\n1,2\n")
    with pytest.raises(InputError, match="no column for 'a', 'b'"):
        next(stream_samples("-", FEATURE_NAMES))


def test_unnamed_clock_of_a_slow_stream_is_not_a_feature(pipe, monkeypatch):
    monkeypatch.setattr("knnlet.tables.live_lines._HEAD_TIMEOUT_S", 0.01)
    rows = [[index * 7 % 5, index * 3 % 7] for index in range(13)]

    def write_rows():
        for index, (a, b) in enumerate(rows):
            pipe.write(f"{52_000 + 200 * index},{a},{b}\n".encode())
            time.sleep(0.03)

    thread = threading.Thread(target=write_rows)
    thread.start()
    X = next(stream_samples("-", FEATURE_NAMES)).X
    thread.join()
    assert X[:12].tolist() == rows[:12]


def test_change_of_format_is_an_error(pipe):
    pipe.write(b"a=1 b=2\n")
    batches = stream_samples("-", FEATURE_NAMES)
    next(batches)
    pipe.write(b"u=1 v=2\n" * 5)
    pipe.close()
    with pytest.raises(InputError, match="line 2: 'u=1 v=2'"):
        list(batches)


def test_large_piped_file_is_read_whole(pipe, monkeypatch):
    monkeypatch.setattr("knnlet.tables.pipe._MAX_BATCH_BYTES", 1 << 16)
    text = "a,b,notes\n" + "".join(f'{n},1,"x\ny"\n' for n in range(20_000))

    def write_file():
        with pipe:
            pipe.write(text.encode())

    threading.Thread(target=write_file).start()
    batches = list(stream_samples("-", FEATURE_NAMES))
    assert len(batches) > 1
    assert [a for batch in batches for a in batch.X[:, 0]] == list(range(20_000))


def test_line_decoder_joins_split_characters_and_line_ends():
    decoder = LineDecoder("utf-8")
    batches = [b"1,\xc3", b"\xa9\r", b"\n2"]
    assert [decoder.decode_lines(batch, False) for batch in batches] == [[], ["1,é\n"], []]
    assert decoder.decode_lines(b"", is_final=True) == ["2\n"]


@pytest.mark.parametrize("options", [[], ["--json"], ["--proba"], ["--explain"], ["-p", "virtual"]])
def test_predict_answers_before_the_end_of_input(pipe, iris_file, options, monkeypatch):
    from knnlet.cli.commands.predict import command

    results = queue.Queue()
    monkeypatch.setattr("click.echo", lambda text, err=False: err or results.put(text))
    thread = threading.Thread(
        target=command, args=([str(iris_file), "-", *options],), kwargs={"standalone_mode": False}
    )
    thread.start()
    with pipe:
        for sample, label in [(b"5.1,3.5,1.4,0.2\n", "setosa"), (b"7.7,3,6.1,2.3\n", "virginica")]:
            pipe.write(sample)
            assert label in results.get(timeout=ANSWER_TIMEOUT_S)
    thread.join()


def test_predict_reads_several_files_and_directories(knnlet, iris_file, tmp_path):
    names = load(iris_file).feature_names
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples" / "first.txt").write_text("(5.1, 3.5, 1.4, 0.2)\n")
    (tmp_path / "second.txt").write_text(str(dict(zip(names, [7.7, 3, 6.1, 2.3], strict=True))))
    result = knnlet("predict", iris_file, tmp_path / "samples", tmp_path / "second.txt")
    assert result.stdout == "setosa\nvirginica\n"


@pytest.mark.parametrize(
    "arguments", [["iris", "--decimal", "comma"], ["1,2,3,4", "--encoding", "cp1252"]]
)
def test_inapplicable_reading_option_is_rejected(knnlet, iris_file, arguments):
    result = knnlet("predict", iris_file, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert arguments[1] in result.stderr
