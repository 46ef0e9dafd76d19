"""Sample conversion test driver, for MicroPython or for CPython with the viper shim."""

from array import array

import knnlet_device
from knnlet_device.sample_parser import SampleParser
from predict_on_board import get_full_prediction


def read_floats(path, count):
    with open(path, "rb") as file:
        return [array("f", row) for row in split_rows(file.read(), 4 * count)]


def split_rows(content, size):
    return (content[offset : offset + size] for offset in range(0, len(content), size))


def convert_samples(model_path, samples):
    model = knnlet_device.load(model_path)
    out = array("i", range(model.n_features))
    return [list(model.sample(sample, out)) for sample in samples]


def convert_floats(model_path, floats_path, count):
    """Return the readings for each row of floats, which every container must give."""
    rows = read_floats(floats_path, count)
    samples = (item for row in rows for item in (row, list(row), tuple(row), array("d", list(row))))
    readings = convert_samples(model_path, samples)
    assert all(readings[index] == readings[index & -4] for index in range(len(readings)))
    return [readings[4 * index] for index in range(len(rows))]


def predict_floats(model_path, floats_path, lines):
    """Return the predictions for lists of floats and for `lines`, after learning the first two."""
    model = knnlet_device.load(model_path)
    samples = [list(row) for row in read_floats(floats_path, model.n_features)]
    for sample in samples[:2]:
        model.learn(sample, "new")
    model.save()
    model = knnlet_device.load(model_path)
    predictions = [get_full_prediction(model, sample) for sample in samples]
    for sample in map(SampleParser(model).parse_line, lines):
        predictions.append(get_full_prediction(model, sample))
    return model.checksum, predictions
