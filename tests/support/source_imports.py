"""Find the imports of the repository's packages by parsing their source."""

import ast
import functools
import importlib.util
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
HOST_PACKAGE = REPOSITORY_ROOT / "host" / "knnlet"
FIRMWARE_PACKAGE = REPOSITORY_ROOT / "firmware" / "knnlet_device"


def parse_imports(source, package):
    """Return the absolute names that `source`, a module of `package`, imports anywhere.

    `from a import b` gives "a.b". Lazy, conditional and function-level imports are included.
    """
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                names.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                parent = importlib.util.resolve_name("." * level + (module or ""), package)
                names.update(f"{parent}.{alias.name}" for alias in aliases)
    return names


@functools.cache
def collect_imports(package_directory):
    """Map the name of each module under `package_directory` to the names that it imports."""
    imports_by_module = {}
    for path in sorted(package_directory.rglob("*.py")):
        parts = path.relative_to(package_directory.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        imports_by_module[module] = parse_imports(path.read_bytes(), ".".join(parts[:-1]))
    assert imports_by_module, f"{package_directory} contains no modules"
    return imports_by_module
