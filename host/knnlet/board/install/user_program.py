"""Finding the model files that the user's program on a board names in its source."""

import ast
import posixpath
from collections.abc import Collection

from knnlet.board.install.bundle import MAIN
from knnlet.board.install.download import RemoteFile
from knnlet.board.transport.filesystem import RemoteFilesystem
from knnlet.callbacks import discard_progress


def find_named_models(filesystem: RemoteFilesystem, stored_names: Collection[str]) -> list[str]:
    """Return the model paths in boot.py, main.py and the root's modules that they import.

    A model path is a string literal that ends in .knn or is one of `stored_names`.
    """
    scripts, paths = ["boot.py", MAIN], set()
    for script in scripts:  # the list grows during the loop
        nodes = _parse_script(filesystem, script)
        imported = {f"{module}.py" for node in nodes for module in _get_imported_modules(node)}
        scripts += sorted(imported.difference(scripts))
        fragments = {  # of a computed string, or a docstring
            child
            for node in nodes
            if isinstance(node, ast.JoinedStr | ast.BinOp | ast.Attribute | ast.Expr)
            for child in ast.iter_child_nodes(node)
        }
        paths |= {
            posixpath.normpath(node.value).lstrip("/")
            for node in nodes
            if isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node not in fragments
        }
    return sorted(
        path for path in paths if path in stored_names or posixpath.splitext(path)[1] == ".knn"
    )


def _parse_script(filesystem: RemoteFilesystem, path: str) -> list[ast.AST]:
    """Return the script's nodes, or none if it is missing or invalid."""
    if not filesystem.has_any_path(path):
        return []
    try:
        return list(ast.walk(ast.parse(RemoteFile(filesystem, path).read_all(discard_progress))))
    except SyntaxError, ValueError:
        return []


def _get_imported_modules(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
