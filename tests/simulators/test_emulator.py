"""Locating the emulator's image. If this fails silently, every emulator test is skipped."""

from knnlet.simulators.emulator import MICROPYTHON_VERSION, find_local_image


def test_image_is_found_in_the_rp2040py_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("KNNLET_PICO_IMAGE", raising=False)
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    assert find_local_image() is None
    image_path = tmp_path / ".cache" / "rp2040py" / f"RPI_PICO-20250415-v{MICROPYTHON_VERSION}.uf2"
    image_path.parent.mkdir(parents=True)
    image_path.touch()
    assert find_local_image() == image_path
