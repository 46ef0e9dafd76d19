"""Imports go from higher layers to lower ones, between packages and within the large ones."""

import pytest

from source_imports import FIRMWARE_PACKAGE, HOST_PACKAGE, collect_imports, parse_imports

# Each package's layers, highest first; a package's __init__ is above them all. Members of one
# layer may import each other, unless INDEPENDENT_PAIRS lists them.
LAYERS = {
    "knnlet": [
        "__main__",
        "cli",
        "report",
        "estimators",
        "training board",
        "simulators",
        "tables",
        "model",
        "firmware",
        "errors files messages callbacks targets",
    ],
    "knnlet.training": [
        "anomaly regression",
        "builder windows",
        "caveats imputation",
        "prototypes",
        "index",
        "quantization codebook rejection",
        "clustering thresholds",
        "dataset discriminant evaluation feature_transform imbalance labels options selection "
        "outliers splits",
        "dependence holdout",
    ],
    "knnlet.board": [
        "connection capture",
        "session",
        "learning ports status unsaved_rows",
        "verification install",
        "samples",
        "streams",
        "client",
        "transport",
    ],
}
INDEPENDENT_PAIRS = {
    "knnlet": [{"board", "training"}],
    "knnlet.board": [{"verification", "install"}],
}


def get_member(module, package):
    """Return the direct child of `package` that contains `module`; None if it is outside."""
    if module == package:
        return "__init__"
    if module.startswith(f"{package}."):
        return module.removeprefix(f"{package}.").partition(".")[0]
    return None


def get_layer_indices(package):
    """Map each member of `package` to the index of its layer; 0 is the highest."""
    layers = ["__init__", *LAYERS[package]]
    return {member: index for index, layer in enumerate(layers) for member in layer.split()}


def find_unassigned_modules(imports_by_module, package):
    """Return the modules of `package` that are in no layer."""
    known_members = {None, *get_layer_indices(package)}
    return [name for name in imports_by_module if get_member(name, package) not in known_members]


def find_violations(imports_by_module, package):
    """Return "a imports b" for each import within `package` that its layers forbid."""
    layer_indices = get_layer_indices(package)
    violations = set()
    for importer, names in imports_by_module.items():
        for name in names:
            # A name that is not a module is an attribute of its parent.
            imported = name if name in imports_by_module else name.rpartition(".")[0]
            source, target = get_member(importer, package), get_member(imported, package)
            if source in layer_indices and target in layer_indices:
                is_upward = layer_indices[target] < layer_indices[source]
                if is_upward or {source, target} in INDEPENDENT_PAIRS.get(package, []):
                    violations.add(f"{importer} imports {imported}")
    return sorted(violations)


@pytest.mark.parametrize("package", LAYERS)
def test_every_module_is_in_a_layer(package):
    assert find_unassigned_modules(collect_imports(HOST_PACKAGE), package) == []


@pytest.mark.parametrize("package", LAYERS)
def test_imports_follow_the_layer_order(package):
    assert find_violations(collect_imports(HOST_PACKAGE), package) == []


def test_firmware_never_imports_the_host():
    violations = [
        f"{module} imports {name}"
        for module, names in collect_imports(FIRMWARE_PACKAGE).items()
        for name in names
        if get_member(name, "knnlet")
    ]
    assert violations == []


@pytest.mark.parametrize(
    ("source", "imported"),
    [
        ("import knnlet.cli", "knnlet.cli"),
        ("from knnlet import cli", "knnlet.cli"),
        ("from knnlet import Model", "knnlet"),
        ("from ..cli import main", "knnlet.cli"),
        ("lazy from knnlet.cli import main", "knnlet.cli"),
        ("if TYPE_CHECKING: from knnlet.cli import main", "knnlet.cli"),
        ("def run(): from knnlet.cli import main", "knnlet.cli"),
        ("from knnlet.training import builder", "knnlet.training"),
    ],
)
def test_forbidden_import_is_detected_in_every_form(source, imported):
    imports_by_module = dict.fromkeys(["knnlet", "knnlet.cli", "knnlet.training"], ())
    imports_by_module["knnlet.board.client"] = parse_imports(source, "knnlet.board")
    expected = [f"knnlet.board.client imports {imported}"]
    assert find_violations(imports_by_module, "knnlet") == expected


def test_module_in_no_layer_is_detected():
    imports_by_module = dict.fromkeys(["knnlet.cli", "knnlet.board.client", "knnlet.board.new"], ())
    assert find_unassigned_modules(imports_by_module, "knnlet.board") == ["knnlet.board.new"]
