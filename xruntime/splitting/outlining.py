"""Turns a region into two functions: one reads its operands from the caller's variables, and one is compiled."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from xruntime.splitting import operands
from xruntime.splitting.region import Region
from xruntime.splitting.source import compile_like
from xruntime.splitting.syntax import PREFIX, Span, clone, dotted, function_def, parsed, span

_READERS = {f"{PREFIX}{read.__name__}": read for read in (operands.attribute, operands.item, operands.number)}


class Outline:
    """The function takes the region's operands, and then the modules that it reaches through variables."""

    def __init__(self, region: Region, inputs: list[str], results: list[str], code: CodeType) -> None:
        self.region, self._inputs, self._code = region, inputs, code
        roots = [(dotted(node) or [""])[0] for node in region.library_names]
        self.modules = [name for name in dict.fromkeys(roots) if name in inputs]
        names = {text: _parameter(text, position) for position, text in enumerate(region.operands)}
        self._parameters = [*names.values(), *self.modules]
        replacer = _Replacer({span(node): names[text] for text, nodes in region.operands.items() for node in nodes})
        body = [replacer.visit(clone(statement)) for statement in region.statements]
        body += parsed(f"return ({''.join(f'{name}, ' for name in results)})", body[-1])
        self.definition = function_def(f"{PREFIX}region", self._parameters, body, body[0])
        self.definition.end_lineno, self.definition.end_col_offset = span(region.statements[-1])[2:]

    @property
    def text(self) -> str:
        return "\n".join([*self.region.operands, ast.unparse(self.definition)])

    def function(self) -> FunctionType:
        code = compile_like(self._code, [self.definition])
        function = FunctionType(code, self.region.classifier.scope.globals)
        vars(function)["__xruntime_ast__"] = self.definition
        return function

    def reader(self) -> Callable[..., tuple[Any, ...]] | None:
        """None if the operands are just the variables."""
        if self._parameters == self._inputs:
            return None
        reads = [*[self._reading(nodes[0]) for nodes in self.region.operands.values()], *self.modules]
        reader = f"lambda {', '.join(self._inputs)}: ({''.join(f'{read}, ' for read in reads)})"
        return eval(f"lambda {', '.join(_READERS)}: {reader}", self.region.classifier.scope.globals)(*_READERS.values())

    def _reading(self, node: ast.expr) -> str:
        match node:
            case ast.Attribute(base, name):
                return f"{PREFIX}attribute({self._reading(base)}, {name!r})"
            case ast.Subscript(base, key):
                return f"{PREFIX}item({self._reading(base)}, {ast.unparse(key)})"
            case ast.BinOp() | ast.UnaryOp():
                return ast.unparse(self._checking_numbers(clone(node)))
        return ast.unparse(node)

    def _checking_numbers(self, node: ast.expr) -> ast.expr:
        if isinstance(node, (ast.BinOp, ast.UnaryOp)):
            for slot in self.region.classifier.arguments(node):
                slot.put(self._checking_numbers(slot.node))
        elif not isinstance(node, ast.Constant):
            return parsed(f"{PREFIX}number({self._reading(node)})", node)[0].value
        return node


def _parameter(text: str, position: int) -> str:
    return text if text.isidentifier() else f"{PREFIX}{position}_" + re.sub(r"[^a-zA-Z0-9]+", "_", text)[:24]


class _Replacer(ast.NodeTransformer):
    def __init__(self, names: dict[Span, str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name) and span(node) in self._names:
            return ast.copy_location(ast.Name(self._names[span(node)], ast.Load()), node)
        return self.generic_visit(node)
