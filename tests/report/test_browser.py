"""The report's layout in a browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from report_pages import SPECIAL_CLASS_NAMES, SPECIAL_COLUMN_NAMES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
VIEWPORT_WIDTHS = (1280, 375)
MIN_TEXT_HEIGHT_PX = 8

# For each plot: its width, its minimum text height, and the texts that its edges clip.
MEASURE_PLOTS_SCRIPT = """plots => plots.map(plot => {
  const box = plot.getBoundingClientRect();
  const texts = [...plot.querySelectorAll("text")]
    .map(text => [text, text.getBoundingClientRect()]);
  const isClipped = ([, rect]) => Math.max(
    box.left - rect.left, rect.right - box.right, box.top - rect.top, rect.bottom - box.bottom) > 1;
  return [
    box.width,
    Math.min(...texts.map(([, rect]) => rect.height)),
    texts.filter(isClipped).map(([text]) => text.textContent),
  ];
})"""


@pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
def test_pages_fit_desktop_and_phone_viewports(
    get_page, books_page, window_page, special_names_page
):
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        unexpected_events = []
        for event in "request", "console", "pageerror", "dialog":
            tab.on(event, lambda payload: unexpected_events.append(payload))
        for page in (
            get_page("iris"),
            books_page,
            get_page("digits"),
            window_page,
            special_names_page,
        ):
            tab.set_content(page.html)
            for width in VIEWPORT_WIDTHS:
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
                plots = tab.locator("figure > svg").evaluate_all(MEASURE_PLOTS_SCRIPT)
                assert len(plots) >= 4
                for plot_width, text_height, clipped_texts in plots:
                    assert plot_width >= 300
                    assert text_height >= MIN_TEXT_HEIGHT_PX
                    assert clipped_texts == []

        body_text = tab.inner_text("body")
        assert all(name in body_text for name in (*SPECIAL_CLASS_NAMES, *SPECIAL_COLUMN_NAMES))
        last_card = tab.locator("details").last
        assert not last_card.locator("table").is_visible()
        last_card.locator("summary").click()
        assert last_card.locator("table").is_visible()
        assert unexpected_events == []
