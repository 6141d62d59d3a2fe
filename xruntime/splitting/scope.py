"""What a function's names mean, as far as that is known before it runs."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from xruntime.splitting.syntax import dotted, loaded_names, statements_in, stored_names

UNKNOWN: Any = object()
_READ_FRAMES = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint", "f_locals", "set_trace"})
_LIBRARIES = frozenset({"numpy", "math", "scipy", "xruntime"})


class Scope:
    def __init__(self, function: FunctionType, body: list[ast.stmt]) -> None:
        code = function.__code__
        self.globals, self._builtins = function.__globals__, cast(Any, function).__builtins__
        self.variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        nodes = [node for statement in body for node in ast.walk(statement)]
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self.shared = {*code.co_cellvars, *code.co_freevars, *declared}  # other code can read and rebind these
        self.reads_own_frame = not _READ_FRAMES.isdisjoint(set(code.co_names))
        self._stored = stored_names(body)
        # pandas and numexpr look up the names in a string among their caller's variables.
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        quoted = set(re.findall(r"\w+", " ".join(texts[_has_docstring(body) :])))
        self.always_live = self.shared | (quoted & self._stored) | self._stored.difference(*map(loaded_names, body))
        self._modules = _modules_in_cells(function) | _modules_imported(body)

    def resolve(self, node: ast.expr, variables: Mapping[str, Any] | None = None) -> Any:
        """What a global name, or an attribute of a module, holds now. Other code may rebind it later."""
        names = dotted(node)
        if not names or names[0] in self._stored:
            return UNKNOWN
        if names[0] in self.variables:
            found = (self._modules if variables is None else variables).get(names[0], UNKNOWN)
        else:
            found = self.globals.get(names[0], self._builtins.get(names[0], UNKNOWN))
        for name in names[1:]:
            if type(found) is np.ufunc and name == "outer":
                found = _outer(found)
            else:
                found = vars(found).get(name, UNKNOWN) if type(found) is ModuleType else UNKNOWN
        return found

    def is_in_library(self, node: ast.expr) -> bool:
        """Whether it is spelled like `np.pi` or `np.fft.rfft`."""
        while isinstance(node, ast.Attribute):
            node = node.value
        root = self.resolve(node)
        return type(root) is ModuleType and root.__name__.partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=128)
def _outer(ufunc: np.ufunc) -> Any:
    """Always the same object, which a bound method is not."""
    return ufunc.outer


def _has_docstring(body: list[ast.stmt]) -> bool:
    match body[0]:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _modules_in_cells(function: FunctionType) -> dict[str, Any]:
    modules = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is empty
            if type(cell.cell_contents) is ModuleType:
                modules[name] = cell.cell_contents
    return modules


def _modules_imported(body: list[ast.stmt]) -> dict[str, Any]:
    aliases = [alias for node in statements_in(body) if isinstance(node, ast.Import) for alias in node.names]
    return {alias.asname or alias.name: sys.modules.get(alias.name, UNKNOWN) for alias in aliases}
