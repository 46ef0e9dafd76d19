"""Options and fixtures for every test: built-in models, simulated boards and the command line."""

import functools

import pytest
from click.testing import CliRunner

from array_models import fit_model
from knnlet.cli import main
from knnlet.simulators import viper_shim
from knnlet.simulators.emulator import IMAGE_HINT, find_local_image
from knnlet.simulators.virtual import find_micropython, run_virtual_board
from knnlet.tables.datasets import load_table
from knnlet.training.options import Options
from tools.emulation.preloaded_pico import run_preloaded_pico
from user_board import open_user_board

pytest_plugins = ["emulator_summary"]

LONG_TEST_TIMEOUT_S = 3600  # with --long or --port; pyproject.toml has the default

viper_shim.install()


def pytest_addoption(parser):
    parser.addoption("--port", help="run only the parity tests, on the board at this port")
    parser.addoption("--long", action="store_true", help="include slow tests, at full size")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: runs only with --long")


def pytest_itemcollected(item):
    if "open_board" in item.fixturenames and not item.config.getoption("--port"):
        item.add_marker("emulated_pico")


def pytest_collection_modifyitems(config, items):
    def is_selected(item):
        if config.getoption("--port"):
            return not {"user_board", "open_board"}.isdisjoint(item.fixturenames)
        return config.getoption("--long") or not item.get_closest_marker("long")

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)
    if config.getoption("--long") or config.getoption("--port"):
        for item in items:
            item.add_marker(pytest.mark.timeout(LONG_TEST_TIMEOUT_S))


@pytest.fixture(scope="session")
def is_long_run(request):
    """Return whether tests run at full size, as they do with --long or --port."""
    return bool(request.config.getoption("--long") or request.config.getoption("--port"))


@pytest.fixture(scope="session")
def user_board(request):
    """Yield the UserBoard of --port, or a virtual one."""
    with open_user_board(request.config.getoption("--port") or "virtual") as board:
        yield board


@pytest.fixture
def open_board(request):
    """`with open_board(files) as repl` uses the board of --port, or else an emulated Pico."""
    if request.config.getoption("--port"):
        return request.getfixturevalue("user_board").open_with_files
    request.getfixturevalue("pico_image")
    return run_preloaded_pico


@pytest.fixture(scope="session")
def is_full_size(request):
    """Return whether `open_board` tests run every case: with --long, or on the board of --port."""
    return bool(request.config.getoption("--long") or request.config.getoption("--port"))


@pytest.fixture(autouse=True)
def _disable_port_discovery(monkeypatch):
    """Prevent tests from discovering a physical board that the user has connected."""
    monkeypatch.delenv("KNNLET_PORT", raising=False)
    monkeypatch.setattr("serial.tools.list_ports.comports", list)
    monkeypatch.setattr("knnlet.board.transport.usb.BOOTSEL_DRIVES", [])


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """Return a function that maps a built-in data set's name to the path of its default model."""

    @functools.cache
    def export_model(dataset_name):
        table = load_table(dataset_name)
        path = tmp_path_factory.mktemp("models") / f"{dataset_name}.knn"
        fit_model(table.X, table.y, Options(), feature_names=table.feature_names).save(path)
        return path

    return export_model


@pytest.fixture(scope="session")
def knnlet():
    """Return a function that runs a command in-process: `knnlet("info", path)` is a click Result.

    Its keyword `input` is the text for stdin.
    """

    def run_command(*arguments, input=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)

    return run_command


@pytest.fixture(scope="session")
def micropython():
    """Return the path of MicroPython's unix port, or skip the test."""
    return find_micropython() or pytest.skip("no MicroPython with viper is available")


@pytest.fixture
def board_root(tmp_path):
    """Return the directory that is the filesystem root of `board`."""
    root = tmp_path / "board"
    root.mkdir()
    return root


@pytest.fixture
def board(board_root):
    """Yield the URL of a virtual board with an empty filesystem."""
    with run_virtual_board(root=board_root) as url:
        yield url


@pytest.fixture(scope="session")
def pico_image():
    """Return the path of the emulator's MicroPython image, or skip the test. Never download it.

    Every test that runs the emulated Pico requests this fixture, and is counted by it.
    """
    return find_local_image() or pytest.skip(f"no Pico image is available. {IMAGE_HINT}")
