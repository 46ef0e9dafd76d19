"""The firmware's files, linked, and compiled for one architecture by the pinned mpy-cross."""

import ast
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import mpy_cross

import knnlet_device
from knnlet.errors import BoardError
from knnlet.firmware.linker import Linker
from knnlet.firmware.symbols import SymbolTable
from knnlet.targets import PICO

SOURCE_DIR = Path(knnlet_device.__file__).parent
FIRMWARE_DIR = "lib/knnlet_device"  # on the board
_COMPILE_LOCK = threading.Lock()  # so that parallel flashes compile each module once


def build_firmware_files(architecture: str | None) -> dict[str, bytes]:
    """Map each module's path on the board to its .mpy, or its source if `architecture` is None."""
    with _COMPILE_LOCK:
        modules = link_firmware(architecture).modules.items()
        if architecture is None:
            return {f"{FIRMWARE_DIR}/{name}.py": module.text.encode() for name, module in modules}
        return {
            f"{FIRMWARE_DIR}/{name}.mpy": compile_module(name, module.text, architecture)
            for name, module in modules
        }


def find_imported_modules(names: Iterable[str]) -> set[str]:
    """Return the board's modules among `names`, and those that they import unconditionally."""
    modules = link_firmware(PICO.architecture).modules  # the same on every architecture
    imported = modules.keys() & set(names)
    return imported.union(*(modules[name].imported_modules for name in imported))


@cache
def link_firmware(architecture: str | None) -> Linker:
    """Link the source for `architecture`, or readably for any Python if it is None."""
    table = SymbolTable(SOURCE_DIR, is_micropython=architecture is not None)
    return Linker(table, frees_native_code=str(architecture).startswith("arm"))  # not an ESP32


@cache
def compile_module(name: str, text: str, architecture: str) -> bytes:
    """Return the .mpy of `text`. mpy-cross's -c would select an old compiler with viper bugs."""
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, f"{name}.py"), Path(directory, "module.mpy")
        source.write_text(text, encoding="utf-8")
        # -O3 omits the line numbers, which refer to no source file.
        options = [f"-march={architecture}", "-O3", "-s", source.name]
        arguments = [*options, "-o", str(output), str(source)]
        compiler = mpy_cross.run(*arguments, stderr=subprocess.PIPE, text=True)
        error_output = " ".join(compiler.communicate()[1].split())
        if compiler.returncode:
            raise BoardError(f"mpy-cross cannot compile for {architecture}: {error_output}")
        return output.read_bytes()


@cache
def minify_script(name: str) -> str:
    """Return scripts/`name`.py without comments and annotations, for a board to compile."""
    tree = ast.parse((SOURCE_DIR / "scripts" / f"{name}.py").read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree).replace("    ", " ").replace("\n\n", "\n")
