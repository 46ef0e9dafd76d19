import csv
import functools

import numpy as np
import pytest

from knnlet.report.page import render_page
from knnlet.report.report_data import build_report_data
from knnlet.tables.datasets import load_table
from knnlet.training.dataset import Dataset
from knnlet.training.options import Options
from report_pages import SPECIAL_CLASS_NAMES, SPECIAL_COLUMN_NAMES, Page


@pytest.fixture(scope="session", autouse=True)
def _limit_split_count():
    """Limit the splits of the k curve, which dominate the time to build a report."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("knnlet.report.k_curve._MAX_SPLITS", 5)
        yield


@pytest.fixture(scope="session")
def get_report():
    return functools.cache(
        lambda name: build_report_data(Dataset.from_table(load_table(name)), Options())
    )


@pytest.fixture(scope="session")
def get_page(get_report):
    return functools.cache(lambda name: Page(render_page(get_report(name), name, [])))


@pytest.fixture(scope="session")
def books_page(knnlet, tmp_path_factory):
    path = tmp_path_factory.mktemp("books") / "books.html"
    assert knnlet("report", "books", "-o", path).exit_code == 0
    return Page(path.read_text("utf-8"))


@pytest.fixture(scope="session")
def special_names_report(knnlet, tmp_path_factory):
    """Return (directory, result) for special names, imbalanced classes and a missing label."""
    directory = tmp_path_factory.mktemp("special_names")
    class_indices = np.repeat(range(len(SPECIAL_CLASS_NAMES)), [90, 12, 12, 12, 12])
    X = np.random.default_rng(0).normal(size=(len(class_indices), 2)) + class_indices[:, None] / 2
    rows = [
        [*row, SPECIAL_CLASS_NAMES[index]]
        for row, index in zip(X.round(3), class_indices, strict=True)
    ]
    rows[3][-1] = ""
    table_path = directory / "a&b.csv"
    with table_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*SPECIAL_COLUMN_NAMES, "<u>kind</u>"], *rows])
    result = knnlet(
        "report", table_path, "-k", 15, "-o", directory / "report.html", "--matrices", directory
    )
    assert result.exit_code == 0
    return directory, result


@pytest.fixture(scope="session")
def special_names_page(special_names_report):
    return Page((special_names_report[0] / "report.html").read_text("utf-8"))


@pytest.fixture(scope="session")
def window_page(knnlet, tmp_path_factory):
    """Report 16 channels and a frequency per class. The last person has two labels swapped."""
    path, rng = tmp_path_factory.mktemp("windows") / "a&b.csv", np.random.default_rng(0)
    channel_names = [f"{SPECIAL_COLUMN_NAMES[index % 2]} {index}" for index in range(16)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*channel_names, "person", "label"])
        for person, class_index in np.ndindex(6, 3):
            phases = np.arange(100)[:, None] * 0.5 * 2**class_index + np.arange(16)
            readings = np.sin(phases) + rng.normal(0, 0.1, phases.shape)
            label = SPECIAL_CLASS_NAMES[(1, 0, 2)[class_index] if person == 5 else class_index]
            writer.writerows([*row, f"<i>{person}", label] for row in readings.round(2))
    page_path = path.with_suffix(".html")
    result = knnlet("report", path, "--window", 32, "--group", "person", "-o", page_path)
    assert result.exit_code == 0
    return Page(page_path.read_text("utf-8"))
