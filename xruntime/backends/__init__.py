"""The native kernel sets and the NumPy reference."""

from xruntime import _native

PRECISIONS = ("bfloat16", "int8", "int4")


def backends() -> list[str]:
    """The backends that this CPU can run, best first."""
    return [*_native.Backend.names(), "reference"]
