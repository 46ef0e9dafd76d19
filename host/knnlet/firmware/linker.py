"""Static linking of the firmware's source files into the few modules that a board imports.

An import costs a board milliseconds, and every name that it reads stays in RAM. A source file
therefore becomes a module only if a function imports it. A module gets a copy of each definition
that it reaches in the other files, unless a module that it imports has one.
"""

import ast
from collections import Counter
from dataclasses import dataclass, field

from knnlet.firmware import minifier
from knnlet.firmware.deferred_strings import defer_strings
from knnlet.firmware.symbols import (
    FUNCTION_TYPES,
    PACKAGE,
    Symbol,
    SymbolTable,
    find_local_names,
    get_firmware_imports,
    is_native_function,
)

RESIDENT_MODULE = "__init__"
_RESIDENT_SOURCES = RESIDENT_MODULE, "model"
# `load` frees this module. Its classes and native code outlive it, so they go to RESIDENT_MODULE.
TRANSIENT_MODULE = "loading"
_TRANSIENT_KERNELS = "rows", "expansion"  # the exceptions: their native code runs only in a load
# main.py imports the first. The second has native code that two unrelated modules share.
_EXTRA_MODULES = "startup", "sample_parser"
# Programs, and the host's scripts, find the Model class under this name in every firmware version.
_MODEL_ALIAS = f"import sys\nsys.modules['{PACKAGE}.model'] = sys.modules[__name__]"


@dataclass
class LinkedModule:
    symbols: set[Symbol] = field(default_factory=set)  # those that it defines
    imported_modules: set[str] = field(default_factory=set)  # by its top level, transitively
    text: str = ""


class Linker:
    """Links the definitions in `table`. `modules` is the result, by module name.

    `frees_native_code` is false for a port on which each import of native code would leak it.
    `short_names` maps a linked name to the one that the board sees.
    """

    def __init__(self, table: SymbolTable, frees_native_code: bool = False) -> None:
        self._table = table
        nodes = [node for tree in table.trees.values() for node in ast.walk(tree)]
        functions = [node for node in nodes if isinstance(node, FUNCTION_TYPES)]
        self._entry_sources = {*_RESIDENT_SOURCES, *_EXTRA_MODULES} | {
            symbol.source
            for function in functions
            for node in ast.walk(function)
            for symbol in get_firmware_imports(node).values()
        }
        self._name_counts = Counter(symbol.name for symbol in table.definitions)
        self._name_counts.update(self._entry_sources.union(*map(find_local_names, functions)))
        self._references = {symbol: self._find_references(symbol) for symbol in table.definitions}

        loaded_symbols = self._find_reachable(self._get_exports(TRANSIENT_MODULE))
        roots = set(filter(self.is_permanent, loaded_symbols))
        if frees_native_code:
            roots = {symbol for symbol in roots if symbol.source not in _TRANSIENT_KERNELS}
        roots = roots.union(*map(self._get_exports, _RESIDENT_SOURCES))
        self.modules = {RESIDENT_MODULE: LinkedModule(self._find_reachable(roots))}
        for source in sorted(self._entry_sources.difference(_RESIDENT_SOURCES)):
            self._link_module(source)
        trees = {name: self._generate_tree(name) for name in self.modules}
        self.short_names: dict[str, str] = {}
        if table.is_micropython:
            self._shorten_names(
                trees, {node.arg for node in nodes if isinstance(node, ast.keyword)}
            )
        for name, tree in trees.items():
            self.modules[name].text = _unparse_module(tree)

    def is_permanent(self, symbol: Symbol) -> bool:
        """Return whether `symbol` is a class or has native code, and so must have one copy."""
        nodes = ast.walk(self._table.definitions[symbol])
        return any(isinstance(node, ast.ClassDef) or is_native_function(node) for node in nodes)

    def _get_exports(self, source: str) -> set[Symbol]:
        symbols = self._table.definitions
        return {symbol for symbol in symbols if symbol.source == source and symbol.name[0] != "_"}

    def _find_references(self, symbol: Symbol) -> set[Symbol]:
        references = set()

        def add_reference(reference: Symbol) -> str:
            references.add(reference)
            return reference.name

        self._table.rewrite_node(self._table.definitions[symbol], symbol.source, add_reference)
        return references - {symbol}

    def _find_reachable(self, roots: set[Symbol]) -> set[Symbol]:
        reachable, pending = set(), set(roots)
        while pending:
            reachable.add(symbol := pending.pop())
            pending |= self._references[symbol] - reachable
        return reachable

    def _link_module(self, source: str) -> LinkedModule:
        if source not in self.modules:
            symbols = self._find_reachable(self._get_exports(source))
            imported_modules = {RESIDENT_MODULE} | (
                {symbol.source for symbol in symbols} & self._entry_sources
            ).difference([source, *_RESIDENT_SOURCES])
            for name in sorted(imported_modules):
                imported_modules |= self._link_module(name).imported_modules
            symbols = symbols.difference(*(self.modules[name].symbols for name in imported_modules))
            self.modules[source] = LinkedModule(symbols, imported_modules)
        return self.modules[source]

    def _get_linked_name(self, symbol: Symbol, module_name: str) -> str:
        """Qualify a name that is not unique, except where the board's code imports it by name."""
        keeps_name = symbol.source in ("", module_name, *_RESIDENT_SOURCES)
        if keeps_name or self._name_counts[symbol.name] == 1:
            return symbol.name
        return f"{symbol.source}_{symbol.name}"

    def _generate_tree(self, module_name: str) -> ast.Module:
        module = self.modules[module_name]
        body: list[ast.stmt] = []

        def get_name(symbol: Symbol) -> str:
            return self._get_linked_name(symbol, module_name)

        references = set().union(*(self._references[symbol] for symbol in module.symbols))
        for owner in sorted(module.imported_modules):
            symbols = references & self.modules[owner].symbols
            references -= symbols
            names = [
                f"{self._get_linked_name(symbol, owner)} as {get_name(symbol)}"
                for symbol in sorted(symbols)
            ]
            if names:
                body += ast.parse(f"from {_get_import_path(owner)} import {', '.join(names)}").body
        for symbol, definition in self._table.definitions.items():
            if symbol in module.symbols:
                statement = self._table.rewrite_node(definition, symbol.source, get_name)
                if isinstance(statement, (*FUNCTION_TYPES, ast.ClassDef)):
                    statement.name = get_name(symbol)
                _redirect_imports(statement)
                if module_name == TRANSIENT_MODULE and self._table.is_micropython:
                    statement = defer_strings(statement)
                body.append(statement)
        if module_name == RESIDENT_MODULE:
            body += ast.parse(_MODEL_ALIAS).body
        return ast.Module(body)

    def _shorten_names(self, trees: dict[str, ast.Module], keywords: set[str | None]) -> None:
        """Rename all that neither a program, a script nor an import by name can refer to."""
        kept_names = set().union(*map(minifier.find_identifiers, self._table.script_trees))
        kept_names |= {symbol.name for symbol in self._table.definitions if not symbol.source}
        identifiers = {name: minifier.find_identifiers(tree) for name, tree in trees.items()}
        startup_names = identifiers[RESIDENT_MODULE] | identifiers[TRANSIENT_MODULE]
        exports = set().union(*map(self._get_exports, self._entry_sources))
        resident_names: list[str] = []
        global_names: list[str] = []
        attribute_names: list[str] = []
        model_names: list[str] = []  # attributes of a public class
        for module_name, module in self.modules.items():
            for symbol in sorted(module.symbols):
                definition = self._table.definitions[symbol]
                name = self._get_linked_name(symbol, module_name)
                if is_class := isinstance(definition, ast.ClassDef):
                    kept_names |= minifier.find_public_attributes(definition)
                    names = model_names if name in minifier.PUBLIC_CLASSES else attribute_names
                    names += minifier.find_internal_attributes(definition, startup_names)
                is_api = symbol in exports and symbol.source in _RESIDENT_SOURCES
                if is_api or ((is_class or symbol in exports) and name not in startup_names):
                    kept_names.add(name)
                (resident_names if module_name == RESIDENT_MODULE else global_names).append(name)

        # Each name costs an import time and RAM, so the two namespaces share the short names, and
        # those of every program's start-up take the first ones.
        def sort_names(names: list[str]) -> list[str]:
            return sorted(
                set(names) - kept_names, key=lambda name: (name not in startup_names, name)
            )

        source_names = set().union(*identifiers.values())
        resident_names = sort_names(resident_names)
        short_globals = minifier.assign_short_names(
            resident_names + sort_names(global_names), source_names, len(resident_names)
        )
        model_names = sort_names(model_names)
        short_attributes = minifier.assign_short_names(
            model_names + sort_names(attribute_names), source_names, len(model_names)
        )
        self.short_names = short_attributes | short_globals
        kept_parameters = {*filter(None, keywords), "self", "path", "model", "sample"}  # of the API
        for tree in trees.values():
            for statement in tree.body:
                minifier.shorten_parameters(statement, kept_parameters)
            minifier.rename_globals(tree, short_globals)
            minifier.rename_attributes(tree, short_attributes)


def _unparse_module(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Tuple()], ast.Tuple()):
                # ast.unparse adds parentheses, with which MicroPython allocates the tuple.
                node.value = ast.Name(ast.unparse(node.value)[1:-1])
    return ast.unparse(tree) + "\n"


def _get_import_path(source: str) -> str:
    """Return the relative path of the linked module that has the definitions of `source`."""
    return "." if source in _RESIDENT_SOURCES else f".{source}"


def _redirect_imports(statement: ast.stmt) -> None:
    """Point the imports within the functions of `statement` at the linked modules."""
    for node in ast.walk(statement):
        symbols = list(get_firmware_imports(node).values())
        if isinstance(node, ast.ImportFrom) and symbols and symbols[0].name:
            node.module, node.level = _get_import_path(symbols[0].source)[1:], 1
