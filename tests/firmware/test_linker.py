"""Linking of the firmware's source files into a board's modules."""

import ast
import builtins
import symtable
from collections import Counter

import pytest

from knnlet.firmware import SOURCE_DIR, compile_module, minifier
from knnlet.firmware.deferred_strings import defer_strings
from knnlet.firmware.linker import Linker
from knnlet.firmware.symbols import SymbolTable


@pytest.fixture(scope="module")
def linker():
    return Linker(SymbolTable(SOURCE_DIR, is_micropython=True))


def link_sources(directory, **sources):
    for name, text in sources.items():
        (directory / f"{name}.py").write_text(text)
    modules = Linker(SymbolTable(directory, is_micropython=False)).modules
    return {name: module.text for name, module in modules.items()}


def find_global_reads(table):
    symbols = table.get_symbols()
    names = {item.get_name() for item in symbols if item.is_global() and item.is_referenced()}
    return names.union(*map(find_global_reads, table.get_children()))


def test_every_global_that_a_module_reads_is_defined(linker):
    for name, module in linker.modules.items():
        table = symtable.symtable(module.text, name, "exec")
        symbols = table.get_symbols()
        defined = {item.get_name() for item in symbols if item.is_assigned() or item.is_imported()}
        undefined = find_global_reads(table) - defined - set(vars(builtins))
        assert not {name for name in undefined if not name.startswith("__")}, name


def test_classes_and_native_code_have_one_copy(linker):
    counts = Counter(symbol for module in linker.modules.values() for symbol in module.symbols)
    copied_symbols = [symbol for symbol, count in counts.items() if count > 1]
    assert list(filter(linker.is_permanent, copied_symbols)) == []


def test_static_names_take_no_space_in_a_module():
    names = minifier.STATIC_NAMES + minifier.STATIC_PARAMETER_NAMES
    text = "".join(f"x.{name}\n" for name in (*names, "not_static"))
    content = compile_module("names", text, "armv6m")
    assert [name for name in (*names, "not_static") if f"{name}\0".encode() in content] == [
        "not_static"
    ]


def test_star_import_replaces_no_builtin(linker):
    table = symtable.symtable(linker.modules["__init__"].text, "__init__", "exec")
    defined = {item.get_name() for item in table.get_symbols() if item.is_assigned()}
    assert not defined & {*minifier.STATIC_NAMES, *vars(builtins)} - {"__doc__"}


def test_loader_builds_a_message_only_for_a_failed_check():
    source = "def check(count):\n require(count, 'count is %d' % log.pop())"
    namespace = {"require": lambda *arguments: failures.append(arguments), "log": [0, 7]}
    exec(ast.unparse(defer_strings(ast.parse(source).body[0])), namespace)
    failures = []
    namespace["check"](1)
    namespace["check"](0)
    assert failures == [(False, "count is 7")]


def test_constants_are_inlined_and_unused_definitions_removed(tmp_path):
    modules = link_sources(
        tmp_path,
        limits="LOW, HIGH = range(-1, 1)\ndef get_unused():\n    return LOW",
        model="from . import limits\ndef get_square():\n    return limits.LOW**2",
    )
    assert "limits" not in modules
    assert modules["__init__"].startswith("def get_square():\n    return (-1) ** 2\nimport sys")


def test_equal_names_and_locals_do_not_collide(tmp_path):
    modules = link_sources(
        tmp_path,
        first="def get_value():\n    return 1",
        second="def get_value():\n    return 20\ndef get_offset():\n    return 300",
        model="from . import first, second\n"
        "def get_sum(get_offset):\n"
        "    return first.get_value() + second.get_value() + second.get_offset() + get_offset\n"
        "def get_length(first):\n"
        "    return len(first)",
    )
    namespace = {}
    exec(modules["__init__"].partition("import sys")[0], namespace)
    assert (namespace["get_sum"](4000), namespace["get_length"]("ab")) == (4321, 2)


def test_statement_with_side_effects_is_rejected(tmp_path):
    with pytest.raises(SyntaxError, match=r"model\.py:2: expected an import or a definition"):
        link_sources(tmp_path, model="import gc\ngc.collect()")
