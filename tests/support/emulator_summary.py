"""A pytest plugin that marks the emulated Pico's tests, and reports how many ran and skipped."""

import pytest

MARKER = "emulated_pico"


def pytest_configure(config):
    config.addinivalue_line("markers", f"{MARKER}: added to tests that use the pico_image fixture")


def pytest_itemcollected(item):
    # xdist's controller collects no items, but it receives their markers in `report.keywords`.
    if "pico_image" in item.fixturenames:
        item.add_marker(MARKER)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, so it prints after the other summaries
def pytest_terminal_summary(terminalreporter):
    def count_tests(*outcomes):
        reports = [*terminalreporter.stats.get(outcome, []) for outcome in outcomes]
        # The report of a collection error has no keywords.
        return len(
            {report.nodeid for report in reports if MARKER in getattr(report, "keywords", ())}
        )

    result = yield
    run_count = count_tests("passed", "failed", "xpassed", "xfailed")
    line = f"Emulator tests: {run_count} ran, {count_tests('skipped')} skipped"
    if error_count := count_tests("error"):
        line += f", {error_count} had a fixture error"
    terminalreporter.write_line(line)
    return result
