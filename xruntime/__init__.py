"""A CPU runtime for tensor graphs whose shapes change from call to call."""

import importlib as _importlib
import typing as _typing

from xruntime.collector import collector_paused as _collector_paused

with _collector_paused(ages=True):
    from xruntime.backends import backends as backends
    from xruntime.errors import DTypeError as DTypeError
    from xruntime.errors import Error as Error
    from xruntime.errors import GraphError as GraphError
    from xruntime.errors import NaNError as NaNError
    from xruntime.errors import ShapeError as ShapeError
    from xruntime.errors import StateError as StateError
    from xruntime.errors import UnsupportedError as UnsupportedError
    from xruntime.graph.constants import constant as constant
    from xruntime.graph.subgraph import Subgraph as Subgraph
    from xruntime.graph.subgraph import Tensor as Tensor
    from xruntime.onnx import load_onnx as load_onnx
    from xruntime.ops.numpy_op import numpy_op as numpy_op
    from xruntime.runtime import Runtime as Runtime
    from xruntime.stream import Stream as Stream

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:  # editors and type checkers see the ops as their stubs declare them
    from xruntime import onnx as onnx
    from xruntime import ort as ort
    from xruntime.api import linalg as linalg
    from xruntime.api.numpy_ops import *  # noqa: F403
    from xruntime.api.other_ops import *  # noqa: F403
    from xruntime.api.ufuncs import *  # noqa: F403
    from xruntime.ops.control import cond as cond
    from xruntime.ops.control import scan as scan
    from xruntime.ops.control import while_loop as while_loop
    from xruntime.ops.creation import linspace as linspace
    from xruntime.ops.layout import ndim as ndim
    from xruntime.ops.layout import shape as shape
    from xruntime.ops.layout import size as size
    from xruntime.ops.numeric import iscomplexobj as iscomplexobj
    from xruntime.ops.selection import unique as unique
    from xruntime.ops.sequences import gradient as gradient
    from xruntime.ops.statistics import average as average
    from xruntime.ort import InferenceSession as InferenceSession
    from xruntime.tracing.compiled import compile as compile
else:
    from xruntime.ops import *  # noqa: F403

    _ON_FIRST_USE = {"compile": "xruntime.tracing.compiled", "InferenceSession": "xruntime.ort"}
    __all__ = [*[name for name in globals() if not name.startswith("_")], "compile"]

    def __getattr__(name: str) -> object:
        if name != "ort" and name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _collector_paused(ages=True):
            module = _importlib.import_module(_ON_FIRST_USE.get(name, "xruntime.ort"))
        return globals().setdefault(name, module if name == "ort" else getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_ON_FIRST_USE, "ort"})
