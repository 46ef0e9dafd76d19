"""The files that make a board serve a model, and writing them to a host directory."""

import json
import os
import zlib
from pathlib import Path

from knnlet.errors import InputError
from knnlet.files import write_atomically
from knnlet.firmware import FIRMWARE_DIR, SOURCE_DIR, build_firmware_files
from knnlet.model import Model

MAIN = "main.py"
MAIN_HEADING = b"# Written by knnlet (%08x). Edit this file and knnlet will leave it alone.\n"
MAX_MAIN_BYTES = 1024  # of a generated main.py


def get_board_filename(model_path: str | os.PathLike[str]) -> str:
    """Return the file name of `model_path`, if it is a valid model name on a board."""
    name = Path(model_path).name
    if name.lower().endswith((".py", ".mpy")) or name.lower() in Path(FIRMWARE_DIR).parts:
        raise InputError(f"a board would import {name} as code. Rename the model to end in .knn.")
    if not name.strip(".") or not name.isprintable():
        raise InputError(f"a board cannot store a file named {name!a}. Rename the model.")
    return name


def generate_main(model_name: str) -> bytes:
    """Return a main.py that serves `model_name`. Its first line has a checksum of the rest."""
    template = (SOURCE_DIR / "scripts" / MAIN).read_text(encoding="utf-8")
    body = template.replace('"model.knn"', json.dumps(model_name, ensure_ascii=False)).encode()
    return MAIN_HEADING % zlib.crc32(body) + body


def is_generated_main(content: bytes) -> bool:
    """Return whether `content` is an unedited result of `generate_main`."""
    heading, newline, body = content.replace(b"\r\n", b"\n").partition(b"\n")
    return heading + newline == MAIN_HEADING % zlib.crc32(body.rstrip(b"\n") + b"\n")


def write_bundle(
    model: Model, name: str, architecture: str | None, output_directory: Path, serve: bool = True
) -> dict[str, bytes]:
    """Write the files of a flash to `output_directory`, and return them by their board paths."""
    files = {**build_firmware_files(architecture), name: model.to_bytes()}
    main = output_directory / MAIN
    try:
        (output_directory / FIRMWARE_DIR).mkdir(parents=True, exist_ok=True)
        if not main.exists() or is_generated_main(main.read_bytes()):
            if serve:
                files[MAIN] = generate_main(name)
            else:
                main.unlink(missing_ok=True)
        for path, content in files.items():
            write_atomically(output_directory / path, content)
        for module in (output_directory / FIRMWARE_DIR).glob("*.mpy"):
            if f"{FIRMWARE_DIR}/{module.name}" not in files:  # from another firmware version
                module.unlink()
    except OSError as error:
        raise InputError(
            f"cannot write {output_directory}: {error.strerror}. Choose another path."
        ) from None
    return files
