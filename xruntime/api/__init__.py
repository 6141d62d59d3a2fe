"""The ops as users see them. The stubs here hold their signatures and docstrings, for editors and the API reference.

An op reads its own from the stubs when it is first asked, as by `help`, so they cost an import nothing.
"""

from __future__ import annotations

import ast
import functools
import inspect
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PREFIXES = {"ufuncs": "", "numpy_ops": "", "other_ops": "", "linalg": "linalg."}


class Declaration(NamedTuple):
    signature: inspect.Signature
    doc: str


class _Annotation(str):
    """Prints as it was written, without quotes."""

    __repr__ = str.__str__


@functools.cache
def declarations() -> dict[str, Declaration]:
    """By the op's name."""
    found = {}
    for stub, prefix in _PREFIXES.items():
        body = ast.parse(Path(__file__).with_name(f"{stub}.pyi").read_text()).body
        calls: dict[str, inspect.Signature] = {}
        for node, following in zip(body, [*body[1:], None], strict=True):
            match node, following:
                case ast.FunctionDef() as function, _:
                    found[prefix + function.name] = Declaration(_signature(function), ast.get_docstring(function) or "")
                case ast.ClassDef(name, body=[_, ast.FunctionDef() as call, *_]), _:
                    del call.args.posonlyargs[0]  # self
                    calls[name] = _signature(call)
                case ast.AnnAssign(ast.Name(name), ast.Name(kind)), ast.Expr(ast.Constant(str(doc))):
                    found[name] = Declaration(calls[kind], doc)
    return found


def _signature(node: ast.FunctionDef) -> inspect.Signature:
    # A lambda with the same parameters has their kinds and defaults, and does not evaluate their annotations.
    twin = ast.fix_missing_locations(ast.Expression(ast.Lambda(node.args, ast.Constant(None))))
    parameters = inspect.signature(eval(compile(twin, node.name, "eval"), {"np": np})).parameters
    types = {x.arg: x.annotation for x in ast.walk(node.args) if isinstance(x, ast.arg)}
    return inspect.Signature(
        [parameter.replace(annotation=_written(types[name])) for name, parameter in parameters.items()],
        return_annotation=_written(node.returns),
    )


def _written(annotation: ast.expr | None) -> object:
    return _Annotation(ast.unparse(annotation)) if annotation else inspect.Parameter.empty
