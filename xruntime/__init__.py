"""A CPU runtime for tensor graphs whose shapes change from call to call."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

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
from xruntime.ops import *  # noqa: F403
from xruntime.ops.numpy_op import numpy_op as numpy_op
from xruntime.runtime import Runtime as Runtime
from xruntime.stream import Stream as Stream
from xruntime.tracing.compiled import compile as compile

__version__ = "0.1.0"

if _TYPE_CHECKING:
    from xruntime.ort import InferenceSession as InferenceSession
else:

    def __getattr__(name: str) -> object:
        """`xruntime.ort` is imported on first use."""
        if name not in ("ort", "InferenceSession"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import xruntime.ort as ort

        return ort if name == "ort" else ort.InferenceSession
