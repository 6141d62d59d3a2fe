"""The ONNX front end. Only `xruntime.onnx.backend` needs the `onnx` package."""

import importlib
from types import ModuleType

from xruntime.onnx.loader import load_onnx as load_onnx


def __getattr__(name: str) -> ModuleType:
    if name != "backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
