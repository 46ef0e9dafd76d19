"""The top-level names of the firmware's source files, and their resolution for the linker."""

import ast
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = "knnlet_device"
FUNCTION_TYPES = ast.FunctionDef, ast.AsyncFunctionDef

# MicroPython searches all of sys.path for these at every import, unless the name has a "u" prefix.
_EXTENSIBLE_BUILTINS = ("array", "binascii", "errno", "os", "select", "struct", "time")


class Symbol(NamedTuple):
    """A name in a source file. With no `name` it is the file; with no `source`, a library's."""

    source: str
    name: str = ""


class SymbolTable:
    """The constants and other definitions of the source files in `directory`."""

    def __init__(self, directory: Path, is_micropython: bool) -> None:
        paths = sorted(directory.glob("*.py"))
        self.trees = {path.stem: ast.parse(path.read_bytes()) for path in paths}
        scripts = directory.glob("scripts/*.py")
        self.script_trees = [ast.parse(path.read_bytes()) for path in scripts]
        self.constants: dict[Symbol, Any] = {}
        self.definitions: dict[Symbol, ast.stmt] = {}  # in a valid order of execution
        self._aliases: dict[Symbol, Symbol] = {}
        self.is_micropython = is_micropython
        self._scanned_sources: set[str] = set()
        for source in self.trees:
            self._scan_source(source)

    def resolve_symbol(self, symbol: Symbol) -> Symbol | None:
        """Follow imports to the origin of `symbol`. Return None for a builtin."""
        while symbol in self._aliases:
            symbol = self._aliases[symbol]
        is_known = symbol in self.constants or symbol in self.definitions or not symbol.name
        return symbol if is_known else None

    def rewrite_node[Node: ast.AST](
        self, node: Node, source: str, get_name: Callable[[Symbol], str]
    ) -> Node:
        """Return a copy of `node` with constants inlined, and `get_name` of every other global."""
        node_copy = pickle.loads(pickle.dumps(node))  # faster than copy.deepcopy
        return _Rewriter(self, source, get_name).visit(node_copy)

    def _scan_source(self, source: str) -> None:
        if source in self._scanned_sources:
            return
        self._scanned_sources.add(source)
        for node in self.trees[source].body:
            if imports := get_firmware_imports(node):
                for name, target in imports.items():
                    if target.source not in self.trees:  # it is a name in the package itself
                        target = Symbol("__init__", target.source)
                    self._scan_source(target.source)
                    self._aliases[Symbol(source, name)] = target
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    self._add_library_import(source, node, alias)
            elif isinstance(node, (*FUNCTION_TYPES, ast.ClassDef)):
                self.definitions[Symbol(source, node.name)] = node
            elif isinstance(node, ast.Assign):
                self._add_assignment(source, node.targets[0], node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                self._add_assignment(source, node.target, node.value)
            elif not (_is_docstring(node) or ast.unparse(node).startswith("if TYPE_CHECKING:")):
                raise SyntaxError(f"{source}.py:{node.lineno}: expected an import or a definition")

    def _add_library_import(
        self, source: str, node: ast.Import | ast.ImportFrom, alias: ast.alias
    ) -> None:
        name = alias.asname or alias.name
        module = node.module if isinstance(node, ast.ImportFrom) else alias.name
        prefix = "u" * (self.is_micropython and module in _EXTENSIBLE_BUILTINS)
        if isinstance(node, ast.ImportFrom):
            statement = ast.parse(f"from {prefix}{module} import {alias.name} as {name}").body[0]
        else:
            statement = ast.parse(f"import {prefix}{module} as {name}").body[0]
        symbol = self._aliases[Symbol(source, name)] = Symbol("", name)
        if not ast.compare(self.definitions.setdefault(symbol, statement), statement):
            raise SyntaxError(f"{source}.py: another file imports {name} from a different module")

    def _add_assignment(self, source: str, target: ast.expr, expression: ast.expr) -> None:
        """Add constants if `expression` yields integers or strings, and otherwise a definition."""
        names = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
        text = ast.unparse(self.rewrite_node(expression, source, lambda symbol: symbol.name))
        try:
            value = eval(text, {"__builtins__": {"const": int, "range": range}})
            values = list(value) if len(names) > 1 else [value]
        except NameError:
            values = [None]
        if names[0].isupper() and all(isinstance(item, int | str | bytes) for item in values):
            for name, item in zip(names, values, strict=True):
                self.constants[Symbol(source, name)] = item
        else:
            (name,) = names
            self.definitions[Symbol(source, name)] = ast.Assign([target], expression, lineno=0)


def get_firmware_imports(node: ast.AST) -> dict[str, Symbol]:
    """Return the target of each name that `node` binds, if it imports from the firmware."""
    if not isinstance(node, ast.ImportFrom):
        return {}
    package, _, source = (node.module or "").partition(".")
    if node.level:
        source = package
    elif package != PACKAGE:
        return {}
    return {
        alias.asname or alias.name: Symbol(source, alias.name) if source else Symbol(alias.name)
        for alias in node.names
    }


def find_local_names(function: ast.AST) -> set[str]:
    """Return the names that are bound anywhere in `function`, except by a firmware import."""
    names, global_names = set(), set()
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if node is not function:
                names.add(name)
            case ast.Global():
                global_names.update(node.names)
    return names - global_names


def is_native_function(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
    return any(ast.unparse(decorator).startswith("micropython.") for decorator in decorators)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Rewriter(ast.NodeTransformer):
    """Replaces references to globals, and removes the annotations that viper does not read."""

    def __init__(self, table: SymbolTable, source: str, get_name: Callable[[Symbol], str]) -> None:
        self._table, self._source, self._get_name = table, source, get_name
        self._local_names: set[str] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if not is_native_function(node):
            node.returns = None
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
        lazy_names = {name for item in ast.walk(node) for name in get_firmware_imports(item)}
        outer_names = self._local_names
        self._local_names = outer_names | find_local_names(node) | lazy_names
        self.generic_visit(node)
        self._local_names = outer_names
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        return self.generic_visit(ast.Assign([node.target], node.value, lineno=0))

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self._get_name(Symbol(self._source, name)) for name in node.names])

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        symbol = self._resolve_expression(node)
        if symbol is None:
            return self.generic_visit(node)
        if symbol in self._table.constants:
            return ast.parse(repr(self._table.constants[symbol]), mode="eval").body
        if not symbol.name:
            raise SyntaxError(f"{self._source}.py:{node.lineno}: expected {symbol.source}.NAME")
        return ast.Name(self._get_name(symbol), node.ctx)

    visit_Attribute = visit_Name

    def _resolve_expression(self, node: ast.expr) -> Symbol | None:
        if isinstance(node, ast.Name) and node.id not in self._local_names:
            return self._table.resolve_symbol(Symbol(self._source, node.id))
        if isinstance(node, ast.Attribute):
            module = self._resolve_expression(node.value)
            if module and not module.name:
                return self._table.resolve_symbol(Symbol(module.source, node.attr))
        return None
