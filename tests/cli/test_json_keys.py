"""The keys that --json prints are public: scripts depend on them."""

import json

import pytest

SAMPLE = "5.1,3.5,1.4,0.2"
PREDICTION_KEYS = {"label", "saturated"}


def test_info_keys(knnlet, iris_file):
    info = json.loads(knnlet("info", iris_file, "--json").stdout)
    assert info.keys() == {
        *("features", "label", "labels", "class_sizes", "rows", "learned_rows", "room"),
        *("k", "metric", "weights", "bytes", "bytes_per_value", "ram_bytes"),
        *("agreement", "checksum", "max_predict_us"),
    }
    assert [feature.keys() for feature in info["features"]] == [{"name", "decimals"}] * 4


@pytest.mark.parametrize(
    ("options", "expected_keys"),
    [([], PREDICTION_KEYS), (["--proba"], PREDICTION_KEYS | {"shares"})],
)
def test_predict_keys(options, expected_keys, knnlet, iris_file):
    prediction = json.loads(knnlet("predict", iris_file, SAMPLE, "--json", *options).stdout)
    assert prediction.keys() == expected_keys


def test_predict_explain_keys(knnlet, iris_file):
    explanation = json.loads(knnlet("predict", iris_file, SAMPLE, "--json", "--explain").stdout)
    assert explanation.keys() == PREDICTION_KEYS | {"neighbours", "shares", "tie", "rejection"}
    neighbor_keys = [neighbor.keys() for neighbor in explanation["neighbours"]]
    assert neighbor_keys == [{"row", "label", "distance", "vote"}] * 5
    assert explanation["shares"].keys() == {"setosa"}
