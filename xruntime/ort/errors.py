"""The exceptions of `onnxruntime.capi.onnxruntime_pybind11_state` that a session raises."""

# ruff: noqa: N818

from xruntime.errors import Error, GraphError, UnsupportedError

__all__ = ["Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile", "NotImplemented"]


class Fail(Error, RuntimeError):
    """A run that failed within the model, or was terminated."""


class InvalidArgument(Error, ValueError):
    """A name, a dtype, a shape or an index that the model cannot take."""


class InvalidGraph(GraphError):
    """A model that is not well formed."""


class InvalidProtobuf(GraphError):
    """Bytes that are not a model."""


class NoSuchFile(Error, FileNotFoundError):
    """A model that does not exist."""


class NotImplemented(UnsupportedError):
    """A model or an option that xruntime lacks."""
