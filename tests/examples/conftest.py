import pytest

from example_pico import EmulatedPico


@pytest.fixture
def create_pico(pico_image, tmp_path):
    return lambda example, files: EmulatedPico(pico_image, tmp_path, example, files)
