"""An emulated Pico with a preloaded filesystem, which avoids minutes of emulated USB transfers."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from littlefs import LittleFS

from knnlet.board.transport.repl import Repl
from knnlet.firmware import build_firmware_files
from knnlet.simulators.emulator import run_pico_emulator
from knnlet.targets import PICO

_BLOCK_SIZE, _BLOCK_COUNT = 4096, 352  # the Pico's 1,408 KB filesystem


def build_littlefs_image(files: dict[str, bytes]) -> bytes:
    """Return a Pico filesystem image that contains `files`, a mapping of path to content."""
    filesystem = LittleFS(
        block_size=_BLOCK_SIZE, block_count=_BLOCK_COUNT, prog_size=256, disk_version=0x20000
    )
    for path, content in files.items():
        filesystem.makedirs(f"/{PurePosixPath(path).parent}".removesuffix("."), exist_ok=True)
        with filesystem.open(path, "wb") as file:
            file.write(content)
    filesystem.unmount()
    return bytes(filesystem.context.buffer)


@contextlib.contextmanager
def run_preloaded_pico(files: dict[str, bytes]) -> Iterator[Repl]:
    """Yield the REPL of a Pico with `files` and the firmware that `bundle --board pico` writes."""
    with tempfile.TemporaryDirectory() as directory:
        image_path = Path(directory, "littlefs.img")
        firmware_files = build_firmware_files(PICO.architecture)
        image_path.write_bytes(build_littlefs_image(firmware_files | files))
        with run_pico_emulator(filesystem=image_path) as url, Repl(url) as repl:
            yield repl
