"""Logs of printed lines load as the table of their readings."""

import json

import numpy as np
import pytest

from knnlet.errors import InputError
from knnlet.tables.datasets import load_table
from knnlet.tables.printed_lines import parse_line
from knnlet.tables.source import open_source

READINGS = np.random.default_rng(0).integers(-900, 900, (12, 3)) / 10
UNNAMED = None

# Each form prints the readings {0}, {1} and {2}; the value is the expected header.
FORMS = {
    "R = {0} G = {1} B = {2}": ["R", "G", "B"],
    "pitch:{0},roll:{1},yaw:{2}": ["pitch", "roll", "yaw"],
    "AcX = {0} | AcY = {1} | AcZ = {2}": ["AcX", "AcY", "AcZ"],
    "accX : {0}\taccY : {1}\taccZ : {2}\t": ["accX", "accY", "accZ"],
    "ax {0} \t ay {1} \t az {2}": ["ax", "ay", "az"],
    "12:34:56.789 -> x={0}; y={1}; z={2};": ["x", "y", "z"],
    "[2024-05-01 12:34:56.789] x={0} y={1} z={2}": ["x", "y", "z"],
    "\x1b[32mx={0} y={1} z={2}\x1b[0m": ["x", "y", "z"],
    "imu pitch={0} roll={1} yaw={2}": ["pitch", "roll", "yaw"],
    "IMU: pitch={0} roll={1} yaw={2}": ["pitch", "roll", "yaw"],
    "Acceleration: X:{0}, Y: {1}, Z: {2} m/s^2": ["X", "Y", "Z"],
    "Acceleration X: {0}, Y: {1}, Z: {2} m/s^2": ["X", "Y", "Z"],
    "Accel X: {0} Accel Y: {1} Accel Z: {2}": ["Accel X", "Accel Y", "Accel Z"],
    "Humidity: {0}%  Temperature: {1}°C  Heat index: {2}°F": [
        "Humidity",
        "Temperature",
        "Heat index",
    ],
    "Temp: {0} C Pressure: {1} hPa Gas: {2} kOhm": ["Temp", "Pressure", "Gas"],
    "Temp = {0} *C, Humidity = {1} %RH, Light = {2} lx": ["Temp", "Humidity", "Light"],
    "Temp (C): {0} - Hum (%): {1} - CO2: {2}ppm": ["Temp (C)", "Hum (%)", "CO2"],
    "{{'r': {0}, 'g': {1}, 'b': {2}}}": ["r", "g", "b"],
    '{{"r":"{0}","gr\\u00fcn":{1},"b":{2}}}': ["r", "grün", "b"],
    '{{"a": {{"x": {0}}}, "g": {{"x": {1}}}, "t": {2}}}': ["a x", "g x", "t"],
    '{{"accel": [{0}, {1}], "temp": {2}}}': ["accel_0", "accel_1", "temp"],
    "{{1: {0}, 6: {1}, 'all': {2}}}": ["1", "6", "all"],
    "OrderedDict({{'r': {0}, 'g': {1}, 'b': {2}}})": ["r", "g", "b"],
    "Vector(x={0}, y={1}, z={2})": ["x", "y", "z"],
    "aa:bb:cc:00:11:22={0} 10:20:30:40:50:60={1} home={2}": [
        "aa:bb:cc:00:11:22",
        "10:20:30:40:50:60",
        "home",
    ],
    ">x:{0}\n>y:{1}\n>z:{2}": ["x", "y", "z"],
    "Gyro X:{0} rad/s\nAccel X:{1} m/s^2\nTemperature: {2} C\n": [
        "Gyro X",
        "Accel X",
        "Temperature",
    ],
    "MPU-6050\naccel = ({0}, {1})\ntemp = {2}": ["accel_0", "accel_1", "temp"],
    "Sensor 1: {0}, Sensor 2: {1}, 415nm: {2}": ["Sensor 1", "Sensor 2", "415nm"],
    "Temp {0}C Hum {1}% Gas {2} ppm": ["Temp", "Hum", "Gas"],
    "b'{0},{1},{2}\\r\\n'": UNNAMED,
    "accel x,y,z: {0}, {1}, {2}": UNNAMED,
    "({0}, {1}, {2})": UNNAMED,
    "[({0}, {1}), {2}]": UNNAMED,
    "array('f', [{0}, {1}, {2}])": UNNAMED,
    "array([{0}, {1}, {2}], dtype=float32)": UNNAMED,
    "a/g:\t{0}\t{1}\t{2}": UNNAMED,
    "{0}V {1}mA {2}mW": UNNAMED,
    "<{0},{1},{2}>": UNNAMED,
    "${0},{1},{2}#": UNNAMED,
    "{0},{1},{2};": UNNAMED,
    "{0} {1} {2} #": UNNAMED,
}


def format_log(form, readings=READINGS):
    return "".join(form.format(*row) + "\n" for row in readings.tolist())


def read_cells(path, **options):
    with open_source(str(path), None, **options) as source:
        return [row.cells for row in source.rows], source.notes


@pytest.mark.parametrize("form", FORMS)
def test_form_is_read_as_header_and_readings(form, write_csv):
    rows, _ = read_cells(write_csv(format_log(form)))
    if FORMS[form]:
        assert rows.pop(0) == FORMS[form]
    assert np.array(rows, dtype=float).tolist() == READINGS.tolist()


@pytest.mark.parametrize(
    "form",
    [
        "R={0},G={1},B={2},LABEL",
        "LABEL R={0} G={1} B={2}",
        "LABEL: {0} {1} {2}",
        "adc R={0} G={1} B={2} -> LABEL",
        "({0}, {1}, {2}, 'LABEL')",
        '{{"label": "LABEL", "r": {0}, "g": {1}, "b": {2}}}',
        "Class: LABEL\nR: {0}\nG: {1}\nB: {2}",
        "10:00:01 R={0} G={1} B={2} LABEL",
        "LABEL,{0},{1},{2},;",
    ],
)
@pytest.mark.parametrize("labels", [("brick", "moss"), ("A", "C")])
def test_printed_label_is_read(form, labels, write_csv):
    text = "".join(format_log(form.replace("LABEL", label)) for label in labels)
    table = load_table(write_csv(text))
    assert table.X.tolist() == READINGS.tolist() * 2
    assert table.y.tolist() == [labels[0]] * 12 + [labels[1]] * 12


@pytest.mark.parametrize(
    "line",
    [
        *("", "()", ",", "1, 2)", "[1, 2", "(1, 2]", "1e999", ">>> 5", "1_0", "0x10", "1.2.3"),
        *("1-2", "1,5;2,5", "１,２", "1\x002,3", "1\ufffd,3", "array([1, ..., 9])", "R=1 G="),
    ],
)
def test_line_without_valid_readings_is_rejected(line):
    assert parse_line(line) is None


def test_prompts_and_damaged_lines_are_skipped_and_counted(write_csv):
    lines = format_log("R={0} G={1} B={2} mV").splitlines()
    lines[3:3] = ["Hold tile 2 still", "R=5 G=1", lines[0] + lines[1], "R=1 G=2 B=3 uV"]
    rows, notes = read_cells(write_csv("\n".join(["=7 B=3 mV", *lines])))
    assert np.array(rows[1:], dtype=float).tolist() == READINGS.tolist()
    assert notes[0].startswith("Skipped 5 lines")


def test_line_noise_is_skipped(tmp_path):
    log = format_log("R={0} G={1} B={2}").encode()
    (tmp_path / "log.txt").write_bytes(log + b"R=\xf3\x81 G=2 B=3\n" + log)
    assert len(read_cells(tmp_path / "log.txt")[0]) == 1 + 2 * len(READINGS)


def test_table_whose_header_fits_its_cells_is_not_a_log(write_csv):
    rows, _ = read_cells(write_csv("sex length kind mass\n" + "M 1 cat 2\nF 3 dog 4\n" * 3))
    assert rows[1] == ["M", "1", "cat", "2"]


def test_label_that_ends_in_a_number_is_text(write_csv):
    table = load_table(write_csv(format_log("R={0},G={1},idle\nR={2},G={1},level 2")))
    assert table.y.tolist() == ["idle", "level 2"] * 12


def test_interleaved_lines_of_another_format_are_an_error(write_csv):
    with pytest.raises(InputError, match="line 3"):
        read_cells(write_csv(format_log("{0}V {1}mA\n{1}V {0}mA\n{2}V {1}uA")))


def test_change_of_format_is_an_error(write_csv):
    text = format_log("R={0} G={1} B={2}") * 30 + format_log("x={0} y={1}")
    with pytest.raises(InputError, match="many lines that differ from its samples, such as line"):
        read_cells(write_csv(text))


def test_header_above_tuples_is_kept(write_csv):
    assert read_cells(write_csv("ax,ay,az\n" + format_log("({0}, {1}, {2})")))[0][0] == [
        "ax",
        "ay",
        "az",
    ]


@pytest.mark.parametrize(
    "format_scan", [str, json.dumps, lambda scan: str(scan)[1:-1].replace("'", "")]
)
def test_varying_names_give_empty_cells(format_scan, write_csv):
    scans = [{"hall": -50, "porch": -60}, {"attic": -70, "hall": -51}, {"porch": -61, "shed": -80}]
    path = write_csv("\n".join(map(format_scan, scans * 2)))
    assert read_cells(path, expected_names=["hall", "cellar"])[0][:4] == [
        ["hall", "porch", "attic", "shed", "cellar"],
        ["-50", "-60", "", "", ""],
        ["-51", "", "-70", "", ""],
        ["", "-61", "", "-80", ""],
    ]


@pytest.mark.parametrize("label", ["a=1", "5 kg", "(none)", "C#", "note: 3, 4", "(1, 2)"])
def test_csv_with_markup_in_a_label_stays_csv(label, write_csv):
    table = load_table(write_csv("x,y,kind\n" + f'1,2,"{label}"\n' * 9 + "3,4,other\n"))
    assert (table.feature_names, table.y[0]) == (("x", "y"), label)


@pytest.mark.parametrize("header", ["", "u,v\n"])
@pytest.mark.parametrize("row_count", [3, 30])
def test_boot_log_is_not_the_header_of_plain_rows(header, row_count, write_csv):
    boot_log = (
        "ets Jul 29 2019 12:21:46\nrst:0x1 (POWERON_RESET),boot:0x13\nmode:DIO, clock div:1\n"
    )
    rows = "".join(f"{index},5\n" for index in range(row_count))
    cells = [row for row in read_cells(write_csv(boot_log + header + rows))[0] if any(row)]
    assert cells == [line.split(",") for line in (header + rows).split()]
