"""The report of a window model."""

from dataclasses import replace

import numpy as np
import pytest

from knnlet.report.window_data import select_examples
from knnlet.report.window_page import render_window_page
from knnlet.tables.motion import generate_motion
from knnlet.training.options import Options
from knnlet.training.windows.builder import build_window_model, evaluate_window_build
from report_pages import SPECIAL_CLASS_NAMES, Page, get_cell_texts, get_plot_texts, get_text


@pytest.fixture(scope="module")
def event_build():
    return build_window_model(generate_motion(has_pauses=True), Options(window=128, events=True))


def test_mislabeled_group_is_listed_first_and_has_the_error_timeline(window_page):
    _, first_row, *other_rows = get_cell_texts(window_page.find_section("groups").find(".//table"))
    assert first_row[:4] == ["<i>5", "54", "36", "33.3%"]
    error_counts = [int(row[2]) for row in other_rows]
    assert len(error_counts) == 5
    assert error_counts == sorted(error_counts, reverse=True)
    summary = get_text(window_page.find_section("results").find("p"))
    assert summary.startswith(f"{36 + sum(error_counts)} errors in 324 windows")
    typical, most_errors = map(get_text, window_page.find_section("timeline").iter("figcaption"))
    assert "<i>5" not in typical
    assert most_errors == "Shown: <i>5 (data rows 1,501 to 1,800)."


def test_each_class_has_a_plot_and_names_stay_text(window_page):
    section = window_page.find_section("signals")
    assert list(map(get_text, section.iter("figcaption"))) == sorted(SPECIAL_CLASS_NAMES[:3])
    for texts in get_plot_texts(section):
        assert len({text for text in texts if "…" in text}) == 16
    assert not [element for element in window_page.root.iter() if element.tag in ("script", "i")]


def test_examples_contain_the_gesture_of_their_class(event_build):
    examples = dict(zip(event_build.model.labels, select_examples(event_build), strict=True))
    assert all(windows.shape == (4, 128, 3) for windows in examples.values())
    deviations = {label: windows[0].std(axis=0) for label, windows in examples.items()}
    assert deviations["idle"].max() < 0.06
    assert deviations["wave"].argmax() == 0
    assert deviations["shake"].argmax() == 2


def test_events_in_an_idle_test_recording_are_false_alarms(event_build):
    table = generate_motion(seed=1, has_pauses=True)
    test_table = replace(table, y=np.where(table.groups == 3, "idle", table.y))
    result = evaluate_window_build(event_build, test_table=test_table)
    page = Page(render_window_page(event_build, result, "title", [], False))

    _, first_row, *_, last_row = get_cell_texts(page.find_section("groups").find(".//table"))
    assert first_row[:4] == ["recording 4", "idle", "0", "0"]
    assert int(first_row[4]) >= 5
    assert last_row[1:6] == ["idle", "0", "0", "0", "none"]
    confusion, recall = map(get_cell_texts, page.find_section("results").iter("table"))
    assert confusion[2][0] == "idle"
    assert confusion[2][confusion[0].index("shake")] == first_row[4]
    assert [row[0] for row in recall[1:]] == ["circle", "shake", "wave"]
    assert "Shown: recording 4 " in get_text(page.find_section("timeline").findall("figure")[1])


def test_single_recording_is_reported_with_a_warning(knnlet, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "stream.csv"
    lines = [f"{rng.normal(0, 1 + 9 * (row // 300)):.2f},{'ab'[row // 300]}" for row in range(600)]
    path.write_text("\n".join(["x,label", *lines]))
    assert knnlet("report", path, "--window", 16, "-o", tmp_path / "page.html").exit_code == 0
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert "on new recordings is not known" in get_text(page.root.find(".//p[@class='warning']"))
    assert len(get_cell_texts(page.find_section("groups").find(".//table"))) == 3


@pytest.mark.parametrize(("option", "value"), [("--test-size", "0.2"), ("--matrices", "matrices")])
def test_table_options_are_refused(knnlet, tmp_path, option, value):
    result = knnlet("report", "motion", "--window", 128, option, value, "-o", tmp_path / "a.html")
    assert result.exit_code == 2
    assert f"{option} " in result.stderr
    assert not list(tmp_path.iterdir())
