"""Shortening of the linked firmware's internal names, which MicroPython interns and never frees."""

import ast
import itertools
import string
from collections.abc import Iterable

from knnlet.firmware.symbols import FUNCTION_TYPES

PUBLIC_CLASSES = "Model", "ModelMethods"
_IDENTIFIER_FIELDS = "id", "attr", "arg", "name", "asname"
_BUILTIN_ATTRIBUTES = {name for kind in (str, bytes, list, dict, set, int) for name in dir(kind)}
# An .mpy file refers to these names by number, so they take a board no RAM and no lookup.
STATIC_NAMES = """
all any args builtins bytecode callable classmethod close copy count dir divmod end endswith eval
exec extend find format insert isalpha isdigit islower isspace issubclass isupper iter key keys
little locals lstrip main next ord popitem pow print readline remove replace reverse rfind rindex
round rsplit rstrip send sep setdefault sort sorted startswith staticmethod step stop throw update
upper
""".split()  # noqa: SIM905
# These too. They would mislead in a traceback, which names functions, but not parameters.
STATIC_PARAMETER_NAMES = """
ArithmeticError AssertionError Ellipsis GeneratorExit IndentationError LookupError NameError
NoneType NotImplementedError OverflowError RuntimeError SyntaxError SystemExit ZeroDivisionError
""".split()  # noqa: SIM905


def find_identifiers(tree: ast.AST) -> set[str]:
    values = (getattr(node, key, None) for node in ast.walk(tree) for key in _IDENTIFIER_FIELDS)
    return {value for value in values if isinstance(value, str)}


def find_internal_attributes(definition: ast.ClassDef, startup_names: set[str]) -> set[str]:
    """Return the attributes to rename: private ones, and those that cost every start-up."""
    names = _find_attributes(definition) - _BUILTIN_ATTRIBUTES
    return {name for name in names if (name in startup_names or name[0] == "_") and name[-1] != "_"}


def find_public_attributes(definition: ast.ClassDef) -> set[str]:
    names = _find_attributes(definition) if definition.name in PUBLIC_CLASSES else set()
    return {name for name in names if not name.startswith("_")}


def assign_short_names(
    names: Iterable[str], source_names: set[str], visible_count: int = 0
) -> dict[str, str]:
    """Map `names` to the static names that are not `source_names`, then to names such as "A0".

    The first `visible_count` get no static name, as they share a namespace with a program's names.
    """
    pairs = itertools.product(string.ascii_uppercase, string.digits + string.ascii_lowercase)
    generated_names = map("".join, pairs)
    static_names = (name for name in STATIC_NAMES if name not in source_names)
    short_names = itertools.chain(
        itertools.islice(generated_names, visible_count), static_names, generated_names
    )
    return {name: next(short_names) for name in dict.fromkeys(names)}


def rename_globals(tree: ast.AST, new_names: dict[str, str]) -> None:
    members = _find_member_nodes(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [new_names.get(name, name) for name in node.names]
        elif node not in members:
            _rename_node(node, new_names)


def rename_attributes(tree: ast.AST, new_names: dict[str, str]) -> None:
    for node in _find_member_nodes(tree):
        _rename_node(node, new_names)


def shorten_parameters(definition: ast.stmt, keywords: set[str]) -> None:
    """Give the parameters in `definition` the same few names, except `keywords` and the API's."""
    is_public = isinstance(definition, ast.ClassDef) and definition.name in PUBLIC_CLASSES
    for function in definition.body if isinstance(definition, ast.ClassDef) else [definition]:
        if not isinstance(function, FUNCTION_TYPES) or (is_public and function.name[0] != "_"):
            continue
        parameters = (node.arg for node in ast.walk(function) if isinstance(node, ast.arg))
        names = dict.fromkeys(name for name in parameters if name not in keywords)
        new_names = dict(zip(names, STATIC_PARAMETER_NAMES, strict=False))
        for node in ast.walk(function):
            if isinstance(node, ast.Name):
                node.id = new_names.get(node.id, node.id)
            elif isinstance(node, ast.arg):
                node.arg = new_names.get(node.arg, node.arg)


def _rename_node(node: ast.AST, new_names: dict[str, str]) -> None:
    for key in _IDENTIFIER_FIELDS:
        if (name := getattr(node, key, None)) in new_names:
            setattr(node, key, new_names[name])


def _find_member_nodes(tree: ast.AST) -> set[ast.AST]:
    """Return the nodes that name an attribute: accesses, and the definitions in a class."""
    nodes: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            nodes.add(node)
        elif isinstance(node, ast.ClassDef):
            nodes.update(
                item.targets[0] if isinstance(item, ast.Assign) else item for item in node.body
            )
    return nodes


def _find_attributes(definition: ast.ClassDef) -> set[str]:
    methods = {node.name for node in definition.body if isinstance(node, FUNCTION_TYPES)}
    fields = (node.target for node in definition.body if isinstance(node, ast.AnnAssign))
    accesses = (node for node in ast.walk(definition) if isinstance(node, ast.Attribute))
    stored_names = {
        node.attr
        for node in accesses
        if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }
    return methods | set(map(ast.unparse, fields)) | stored_names
