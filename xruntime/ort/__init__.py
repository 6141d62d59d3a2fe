"""`import xruntime.ort as ort` stands in for `import onnxruntime as ort`."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from xruntime.onnx.header import ModelMetadata
from xruntime.ort import errors
from xruntime.ort.options import CPU, ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from xruntime.ort.session import InferenceSession, NodeArg
from xruntime.ort.values import IOBinding, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
]
__version__ = "1.32.0"  # of the ONNX Runtime that it follows, since libraries choose features by this


def get_available_providers() -> list[str]:
    """The one provider, which is the CPU's."""
    return [CPU]


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def get_version_string() -> str:
    """The version of ONNX Runtime whose interface this module follows."""
    return __version__


def _nothing_to_set(*args: Any, **kwargs: Any) -> None:
    """xruntime has no log, no telemetry and no libraries to preload."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _nothing_to_set
disable_telemetry_events = enable_telemetry_events = preload_dlls = _nothing_to_set


def install() -> None:
    """Makes `import onnxruntime` give xruntime's sessions in this process. Call it before importing a library.

    If ONNX Runtime is installed, its other parts stay, such as its tools for quantisation.
    """
    states = "onnxruntime.capi.onnxruntime_pybind11_state"
    if importlib.util.find_spec("onnxruntime") is None:
        vars(_new_package("onnxruntime")).update(
            {name: value for name, value in globals().items() if name == "__version__" or not name.startswith("_")}
        )
        _new_package("onnxruntime.capi")
        _new_package(states)
    vars(importlib.import_module("onnxruntime")).update({name: globals()[name] for name in __all__})
    vars(importlib.import_module(states)).update({name: getattr(errors, name) for name in errors.__all__})


def _new_package(name: str) -> ModuleType:
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module
