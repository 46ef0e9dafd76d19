"""The content of the HTML report."""

import base64
import io
import re
from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from sklearn.metrics import confusion_matrix

from knnlet.model import load
from knnlet.report import palette
from knnlet.report.page import render_page
from knnlet.report.report_data import build_report_data
from knnlet.tables.datasets import load_table
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from report_pages import (
    SPECIAL_CLASS_NAMES,
    SPECIAL_COLUMN_NAMES,
    Page,
    get_cell_texts,
    get_plot_texts,
    get_text,
)

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
DICHROMACY_MATRICES = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def test_page_is_self_contained(get_page, books_page):
    for page in get_page("iris"), books_page:
        attributes = [pair for element in page.root.iter() for pair in element.items()]
        links = [value for name, value in attributes if name.endswith(("href", "src"))]
        assert links
        assert all(link.startswith(("#", "data:")) for link in links)
        assert not re.search(r"@import|url\((?!#)", page.html)


def test_rendering_is_deterministic(get_report, get_page):
    assert render_page(get_report("iris"), "iris", []) == get_page("iris").html


def test_first_iris_plot_uses_the_most_discriminative_columns(get_page):
    plots = get_plot_texts(get_page("iris").root)
    assert len(plots) >= 4
    assert {"petal length (cm)", "petal width (cm)"} <= set(plots[0])


def test_first_plot_of_a_wide_table_is_a_pca_projection(get_page):
    first_plot_texts = get_plot_texts(get_page("digits").root)[0]
    assert sum(label.startswith("principal component") for label in first_plot_texts) == 2


def test_split_preserves_row_numbers(get_report, get_page):
    grid = get_page("iris").find_section("split").find(".//div[@class='rows scroll']")
    assert [int(cell.text) for cell in grid] == list(range(150))
    test_rows = [int(cell.text) for cell in grid.iter("b")]
    assert len(test_rows) == 45
    assert np.array_equal(load_table("iris").X[test_rows], get_report("iris").test_set.X)


def test_confusion_matrix_and_recall_match_the_integer_model(get_report, get_page):
    iris, report = load_table("iris"), get_report("iris")
    counts = confusion_matrix(
        iris.y[report.test_set.row_numbers], report.model.predict(report.test_set.X)
    )
    confusion, recall = map(get_cell_texts, get_page("iris").find_section("results").iter("table"))
    assert [[int(cell or 0) for cell in row[1:]] for row in confusion[1:]] == counts.tolist()
    assert [row[2] for row in recall[1:]] == [
        f"{correct_count / 15:.1%}" for correct_count in counts.diagonal()
    ]


def test_cards_list_the_neighbors_of_each_error(get_report, get_page):
    iris, report = load_table("iris"), get_report("iris")
    rows = report.test_set.row_numbers
    error_rows = rows[report.model.predict(iris.X[rows]) != iris.y[rows]]
    cards = get_page("iris").root.findall(".//summary[@class='incorrect']/..")
    assert len(cards) == len(error_rows) > 0
    for card, row in zip(cards, error_rows, strict=True):
        assert get_text(card[0]).startswith(f"Row {row} is {iris.y[row]}, not ")
        row_numbers, classes, distances, votes = zip(*get_cell_texts(card)[1:], strict=True)
        (expected,), (neighbors,) = report.model.kneighbors(iris.X[[row]])
        assert list(map(int, row_numbers)) == neighbors.tolist()
        assert list(classes) == iris.y[neighbors].tolist()
        assert list(map(float, distances)) == pytest.approx(expected, abs=1e-4)
        assert votes == ("20.0%",) * 5


def test_tie_is_explained(special_names_page):
    assert "tied; " in get_text(special_names_page.find_section("cases"))


def test_cost_section_matches_the_exported_model(knnlet, get_page, tmp_path):
    knnlet("export", "iris", "-o", path := tmp_path / "iris.knn")
    model = load(path)
    values = [element.text for element in get_page("iris").find_section("cost").iter("b")]
    assert values[:3] == [
        f"{path.stat().st_size:,}",
        f"{model.ram_bytes:,}",
        f"{model.agreement:.1%}",
    ]


def test_books_plot_shows_the_diagonal_and_decision_regions(books_page):
    plots = get_plot_texts(books_page.root)
    assert len(plots) >= 4
    assert {"DS terms", "OS terms", "y = x"} <= set(plots[0])
    encoded = books_page.root.find(".//image").get("xlink:href").partition(",")[2]
    pixels = imread(io.BytesIO(base64.b64decode(encoded)))[..., :3]  # row 0 is the bottom row
    assert pixels[0, -1] == pytest.approx(to_rgb(palette.get_color(0)), abs=0.02)
    assert pixels[-1, 0] == pytest.approx(to_rgb(palette.get_color(1)), abs=0.02)


def test_special_characters_in_names_are_escaped(special_names_page):
    assert set(SPECIAL_COLUMN_NAMES) <= set(get_plot_texts(special_names_page.root)[0])
    legend = special_names_page.root.find(".//figure//div[@class='legend']")
    assert sorted(map(get_text, legend)) == sorted(SPECIAL_CLASS_NAMES)
    assert get_text(special_names_page.root.find(".//h1")).endswith("a&b.csv")
    assert "“<u>kind</u>”" in get_text(special_names_page.root)
    assert not {"script", "u"} & {element.tag for element in special_names_page.root.iter()}


def test_outvoted_class_warning_appears_in_the_page_and_on_stderr(
    special_names_report, special_names_page
):
    warnings = list(map(get_text, special_names_page.root.findall(".//p[@class='warning']")))
    assert any(re.search(r"'=1\+1' \(12 rows\).*recall is \d+%", warning) for warning in warnings)
    assert all(warning in special_names_report[1].stderr for warning in warnings)


def test_budget_adds_the_size_section(get_page, monkeypatch):
    monkeypatch.setattr("knnlet.report.budget_sweep._MAX_EXTRA_BUDGETS", 1)
    page = Page(
        render_page(
            build_report_data(Dataset.from_table(load_table("iris")), Options(budget=800)),
            "iris",
            [],
        )
    )
    assert {"prototypes", "full table", "budget"} <= set(
        get_plot_texts(page.find_section("size"))[0]
    )
    *prototype_rows, full_row = get_cell_texts(page.find_section("size"))[1:]
    assert "800" in [budget for budget, *_ in prototype_rows]
    assert all(int(size) <= int(budget.replace(",", "")) for budget, size, *_ in prototype_rows)
    assert (full_row[0], full_row[2]) == ("full table", "105")
    assert get_page("iris").find_section("size") is None


@pytest.mark.parametrize("deficiency", DICHROMACY_MATRICES)
def test_palette_is_colorblind_safe(deficiency):
    def compute_min_distance(colors):
        linear = np.array([to_rgb(color) for color in colors]) ** 2.2
        perceived = (linear @ np.transpose(DICHROMACY_MATRICES[deficiency])).clip(0, 1) ** (1 / 2.2)
        return min(np.linalg.norm(a - b) for a, b in combinations(perceived, 2))

    # The closest pair is Okabe and Ito's blue and green.
    assert compute_min_distance(palette.COLORS) > 0.11


def test_classes_have_distinct_color_and_marker_pairs():
    styles = {(palette.get_color(index), palette.get_marker(index)) for index in range(110)}
    assert len(styles) == 110
