"""The ONNX front end. Only `xruntime.onnx.backend` needs the `onnx` package."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from xruntime.graph.subgraph import Subgraph

if TYPE_CHECKING:
    import os

    from onnx import ModelProto

Rule = TypeVar("Rule", bound=Callable[..., Any])


def load_onnx(path_or_model: str | os.PathLike[str] | bytes | ModelProto) -> Subgraph:
    """The subgraph of an ONNX model, given as a path, an `onnx.ModelProto` or the bytes of one.

    It owns its weights: the file may then be changed or deleted. A model that cannot run raises
    `UnsupportedError` with all that it lacks, and a damaged one raises `GraphError`.
    """
    from xruntime.onnx.loader import load  # only now, which takes a tenth off `import xruntime`

    return load(path_or_model)


def operator(name: str, domain: str = "") -> Callable[[Rule], Rule]:
    """A decorator that lets the models loaded from then on use an operator.

    It takes a `numpy_op`, or a function that calls xruntime's ops. The positional parameters are the node's inputs,
    and the keyword-only ones its attributes.
    """
    from xruntime.onnx.operators.table import add_operator

    def register(rule: Rule) -> Rule:
        add_operator(name, domain, rule)
        return rule

    return register


def __getattr__(name: str) -> ModuleType:
    if name != "backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
