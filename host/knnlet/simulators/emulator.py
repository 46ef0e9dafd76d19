"""`pico-emulator`: rp2040py running an official MicroPython image for the Raspberry Pi Pico."""

import contextlib
import importlib.util
import os
import runpy
from collections.abc import Iterator
from pathlib import Path

from knnlet.errors import BoardError
from knnlet.simulators.child_process import ChildStartError, exit_with_parent, run_child_process

MICROPYTHON_VERSION = "1.25.0"  # rp2040py's own default is too old for the firmware
IMAGE_HINT = "Set KNNLET_PICO_IMAGE to a .uf2 file from micropython.org/download/RPI_PICO."


def find_local_image() -> Path | None:
    """Return $KNNLET_PICO_IMAGE, else the cached default image, else None. Never download."""
    if configured_path := os.environ.get("KNNLET_PICO_IMAGE"):
        return Path(configured_path).expanduser().resolve()
    cache_directory = Path.home() / ".cache" / "rp2040py"
    return next(cache_directory.glob(f"RPI_PICO-*-v{MICROPYTHON_VERSION}.uf2"), None)


@contextlib.contextmanager
def run_pico_emulator(image: Path | None = None, filesystem: Path | None = None) -> Iterator[str]:
    """Run an emulated Pico and yield its socket URL.

    `image` is a MicroPython .uf2 file; by default a local one is used, or one is downloaded.
    `filesystem` is a littlefs image to preload; by default the filesystem is empty.
    """
    if importlib.util.find_spec("rp2040py") is None:
        raise BoardError("pico-emulator requires rp2040py. Run `pip install 'rp2040py<0.4'`.")
    image = image or find_local_image()
    if image and not image.is_file():
        raise BoardError(f"the Pico image {image} is not a file. {IMAGE_HINT}")
    arguments = ["micropython", "--board", "pico", "--tcp-port", "0", "--image"]
    arguments.append(str(image.resolve()) if image else MICROPYTHON_VERSION)
    arguments += ["--littlefs", str(filesystem)] if filesystem else []
    try:
        with run_child_process("the Pico emulator", __name__, *arguments) as url:
            yield url
    except ChildStartError as error:
        raise BoardError(f"{error} {IMAGE_HINT}") from None


if __name__ == "__main__":
    exit_with_parent()
    runpy.run_module("rp2040py", run_name="__main__")
