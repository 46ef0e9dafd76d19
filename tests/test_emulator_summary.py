"""The summary line that counts the emulated Pico's tests."""

import os
import subprocess
import sys
from pathlib import Path

SUPPORT_DIRECTORY = Path(__file__).with_name("support")
SAMPLE_TESTS = """
import pytest

@pytest.fixture
def pico_image(request):
    if request.node.name == "test_missing_image":
        pytest.skip()

@pytest.fixture
def broken_pico(pico_image): raise RuntimeError

def test_passing(pico_image): pass
def test_failing(pico_image): assert False
def test_missing_image(pico_image): pass
def test_fixture_error(broken_pico): pass
def test_deselected(pico_image): pass
def test_passing_on_host(): pass
def test_skipped_on_host(): pytest.skip()
"""


def test_summary_counts_emulator_outcomes_from_an_xdist_worker(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE_TESTS)
    options = ["-p", "xdist.plugin", "-p", "emulator_summary", "-n", "1", "-k", "not deselected"]
    environment = {"PYTHONPATH": str(SUPPORT_DIRECTORY), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    expected = "Emulator tests: 2 ran, 1 skipped, 1 had a fixture error"
    assert result.stdout.splitlines()[-2] == expected, result.stdout + result.stderr
