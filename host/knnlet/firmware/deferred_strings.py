"""Deferral of the loader's strings to their use, as most are messages that are never shown.

MicroPython looks up each str constant when it imports a module, which takes a Pico 60 µs, and
never frees a short one. A bytes constant has neither cost.
"""

import ast

_CHECK_NAMES = "require", "require_supported"  # their first argument is the condition
_RANGE_CHECK_NAME = "require_range"


def defer_strings(definition: ast.stmt) -> ast.stmt:
    """Make `definition` decode each message from bytes, and only if its check fails."""
    return ast.fix_missing_locations(_StringDeferrer().visit(definition))


class _StringDeferrer(ast.NodeTransformer):
    def __init__(self) -> None:
        self._is_in_failure = False

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if self._is_in_failure and isinstance(node.value, str):
            return ast.Call(ast.Attribute(ast.Constant(node.value.encode()), "decode"))
        if isinstance(node.value, str) and node.value.startswith("<"):  # `struct` accepts bytes
            return ast.Constant(node.value.encode())
        return node

    def visit_Raise(self, node: ast.stmt) -> ast.AST:
        self._is_in_failure = True
        self.generic_visit(node)
        self._is_in_failure = False
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Name(name), [condition, *_]) if name in _CHECK_NAMES:
                node.value.args[0] = ast.Constant(False)
            case ast.Call(ast.Name(name), [_, value, low, high]) if name == _RANGE_CHECK_NAME:
                condition = ast.Compare(low, [ast.LtE(), ast.LtE()], [value, high])
            case _:
                return self.generic_visit(node)
        failure = self.visit_Raise(node)
        assert isinstance(failure, ast.stmt)
        return ast.If(ast.UnaryOp(ast.Not(), condition), [failure])
