"""pyproject.toml declares every third-party package that the host imports."""

import importlib.metadata
import sys
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from source_imports import FIRMWARE_PACKAGE, HOST_PACKAGE, REPOSITORY_ROOT, collect_imports


def test_every_third_party_import_is_a_declared_dependency():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    available_packages = {HOST_PACKAGE.name, FIRMWARE_PACKAGE.name, *sys.stdlib_module_names} | {
        package
        for package, distributions in importlib.metadata.packages_distributions().items()
        if not declared.isdisjoint(map(canonicalize_name, distributions))
    }
    undeclared_imports = [
        f"{module} imports {name}"
        for module, names in collect_imports(HOST_PACKAGE).items()
        for name in sorted(names)
        if name.partition(".")[0] not in available_packages
    ]
    assert undeclared_imports == []
