"""The report's measurements and command-line options."""

import json
from dataclasses import replace

import numpy as np
import pytest

from array_models import fit_model
from knnlet.report.page import render_page
from knnlet.report.projections import select_projections
from knnlet.report.report_data import build_report_data
from knnlet.tables.datasets import load_table
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from knnlet.training.splits import split_train_test


@pytest.mark.parametrize("k", [1, 5, 12])
def test_k_curve_matches_separately_built_models(get_report, k):
    iris, expected = load_table("iris"), []
    for seed in range(5):
        train, test = split_train_test(iris.y, 0.3, seed)
        model = fit_model(iris.X[train], iris.y[train], Options(k))
        expected.append(np.mean(model.predict(iris.X[test]) == iris.y[test]))
    assert get_report("iris").k_curve.accuracy[:, k - 1] == pytest.approx(expected)


def test_test_rows_do_not_affect_tuning():
    iris = Dataset.from_table(load_table("iris"))
    report = build_report_data(iris, Options(tune=True, seed=3), test_size=0.2)
    assert len(report.test_set.X) == 30
    X = iris.X.copy()
    X[report.test_set.row_numbers] = np.random.default_rng(0).permutation(report.test_set.X) + 1
    perturbed = build_report_data(replace(iris, X=X), Options(tune=True, seed=3), test_size=0.2)
    assert perturbed.model.to_bytes() == report.model.to_bytes()
    assert perturbed.evaluation.accuracy < 0.7 < report.evaluation.accuracy


def test_pair_projection_plots_the_named_columns(get_report):
    report = get_report("iris")
    for projection in select_projections(report.train_set, report.model)[:2]:
        columns = [report.dataset.feature_names.index(name) for name in projection.axis_names]
        assert np.array_equal(projection.project_rows(report.dataset), report.dataset.X[:, columns])


def test_one_feature_and_a_singleton_class_render_with_monotonic_progress():
    dataset = Dataset.from_arrays(np.arange(9.0)[:, None], [*"aaaabbbbc"], ("v",), label_name="y")
    fractions = []
    report = build_report_data(
        dataset, Options(1), progress=lambda completed, total: fractions.append(completed / total)
    )
    assert "row number" in render_page(report, "small", [])
    assert fractions == sorted(fractions)
    assert fractions[0] == 0 and 0.8 < fractions[-1] <= 1


def test_books_dataset_is_balanced_and_separable(knnlet, model_file):
    books = load_table("books")
    for column, subject in enumerate(["DS", "OS"]):
        terms = books.X[books.y == subject]
        assert len(terms) == 50
        assert np.isin(terms[:, column], range(10, 101)).all()
        assert np.isin(terms[:, 1 - column], range(11)).all()
    assert knnlet("predict", model_file("books"), "41,19").stdout == "DS\n"
    assert knnlet("predict", model_file("books"), "41,19", "-p", "virtual").stdout == "DS\n"


def test_explain_describes_the_tie_break(knnlet, tmp_path):
    model = fit_model([[0], [30], [100]], ["a", "b", "b"], Options(2))
    model.save(path := tmp_path / "tie.knn")
    explanation = json.loads(knnlet("predict", path, "20", "--explain", "--json").stdout)
    assert explanation["label"] == "b"
    assert [(neighbor["row"], neighbor["vote"]) for neighbor in explanation["neighbours"]] == [
        (1, 0.5),
        (0, 0.5),
    ]
    distances = [neighbor["distance"] for neighbor in explanation["neighbours"]]
    assert distances == pytest.approx([0.1, 0.2], abs=model.step)
    assert explanation["tie"].startswith("a and b tied; b has the smaller sum of distances")
    assert explanation["tie"] in knnlet("predict", path, "20", "--explain").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--test-size", "30"], "below 1"),
        (["--test-size", "0.001"], "no row to test"),
        (["--test-size", "0.9", "-k", "21"], "Lower k"),
        (["-o", "books.knn"], "ends in .html"),
        (["-o", "distances.csv", "--matrices", "."], "Change --matrices"),
    ],
)
def test_invalid_options_write_no_file(knnlet, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    output_arguments = [] if "-o" in arguments else ["-o", "page.html"]
    result = knnlet("report", "books", *output_arguments, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
