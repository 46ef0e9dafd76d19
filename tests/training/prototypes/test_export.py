"""`knnlet export --budget`, and the `mnist` data set."""

import json
import re
from dataclasses import replace
from urllib.error import URLError

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.utils import Bunch

from knnlet import Model, load
from knnlet.tables.datasets import load_table
from knnlet.training.builder import build_model
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.knn"


@pytest.fixture
def mnist(monkeypatch):
    """Mock the OpenML response: 300 of scikit-learn's digits, upscaled to 28 by 28."""
    digits = load_digits()
    images = np.kron(digits.images[:300].astype(np.int64) * 15, np.ones((3, 3), np.int64))
    data = Bunch(
        data=np.pad(images, [(0, 0), (2, 2), (2, 2)]).reshape(-1, 784),
        target=digits.target[:300].astype(str).astype(object),
        feature_names=[f"pixel{number}" for number in range(1, 785)],
    )
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **query: data)
    return data


def test_export_prints_prototype_and_full_knn_accuracy(knnlet, model_path):
    summary = json.loads(
        knnlet("export", "wine", "-o", model_path, "--budget", "1KB", "--json").stdout
    )
    assert summary["bytes"] == model_path.stat().st_size <= 1024
    stdout = knnlet("export", "wine", "-o", model_path, "--budget", "1KB").stdout
    assert re.search(rf"Accuracy +{summary['accuracy']:.1%}, on 36 held-out rows", stdout)
    assert re.search(rf"Full KNN +{summary['full_accuracy']:.1%} on the same rows", stdout)
    assert f"{summary['rows']} prototypes" in stdout


def test_sufficient_budget_gives_the_default_model(knnlet, model_path):
    knnlet("export", "iris", "-o", model_path)
    expected = model_path.read_bytes()
    assert (
        "hold the whole table"
        in knnlet("export", "iris", "-o", model_path, "--budget", "16KB").stdout
    )
    assert model_path.read_bytes() == expected


@pytest.mark.parametrize("weights", ["distance", "balanced"])
def test_prototypes_respect_the_other_options(knnlet, model_path, weights):
    options = "-k", 3, "--weights", weights, "--unknown", "--drop", 1
    assert knnlet("export", "iris", "-o", model_path, "--budget", 400, *options).exit_code == 0
    model = load(model_path)
    assert (model.k, model.weights, model.n_features) == (3, weights, 3)
    assert model.predict([[3.5, 1.4, 0.2], [90, 90, 90]]).tolist() == ["setosa", "unknown"]


@pytest.mark.parametrize("budget", ["100", "lots"])
def test_invalid_budget_prints_one_line_and_preserves_the_output_file(knnlet, model_path, budget):
    model_path.write_bytes(b"old")
    result = knnlet("export", "iris", "-o", model_path, "--budget", budget)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert model_path.read_bytes() == b"old"


def test_search_progress_is_monotonic():
    fractions = []
    build_model(
        Dataset.from_table(load_table("iris")),
        Options(budget=400),
        progress=lambda completed, total: fractions.append(completed / total),
    )
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 5
    assert 0.75 < fractions[-1] <= 1


def test_oversized_model_keeps_every_row_and_suggests_a_budget(knnlet, model_path, mnist):
    result = knnlet("export", "mnist", "-o", model_path)
    assert load(model_path).n_rows == 300
    assert re.search("will not fit a Pico .* ESP32 .* --budget", result.stderr)
    assert "--budget" not in knnlet("export", "iris", "-o", model_path).stderr


def test_mnist_prototypes_classify_a_digit_on_a_board(knnlet, model_path, mnist):
    assert knnlet("export", "mnist", "-o", model_path, "--budget", "8KB").exit_code == 0
    model = load(model_path)
    assert model.feature_names == tuple(mnist.feature_names)
    value_count = model.data.encoder.projection.weights.size + model.data.points.size + model.n_rows
    unindexed = Model(replace(model.data, index=None, codebook=None))
    assert len(unindexed.to_bytes()) - value_count < 300  # no per-pixel names or scalers
    sample = ",".join(map(str, mnist.data[0]))
    assert knnlet("predict", model_path, sample, "-p", "virtual").stdout == "0\n"


def test_mnist_download_failure_prints_one_line(knnlet, model_path, monkeypatch):
    def raise_url_error(**query):
        raise URLError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", raise_url_error)
    result = knnlet("export", "mnist", "-o", model_path)
    assert result.exit_code == 2
    assert re.fullmatch("error: cannot download mnist .* Check the connection.*\n", result.stderr)
