"""What patterns ask of a value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xruntime.graph.sizes import key
from xruntime.graph.value import Constant, Value
from xruntime.primitives.maps import Map
from xruntime.primitives.views import Broadcast, Reshape, base_of, with_shape


class Found(NamedTuple):
    replacement: Value
    inner: list[Value]  # what it makes needless, provided that nothing else reads them


def operands_of(value: Value, functor: str) -> tuple[Value, ...]:
    """Empty unless the value is that elementwise functor."""
    return value.operands if isinstance(value, Map) and value.functor == functor else ()


def either_order(value: Value, functor: str) -> Iterator[tuple[Value, ...]]:
    if operands := operands_of(value, functor):
        yield operands
        yield operands[::-1]


def scalar_of(value: Value) -> Value | None:
    """The scalar that every element of the value is, if it plainly is one."""
    while isinstance(value, (Broadcast, Reshape)):
        value = value.operands[0]
    return with_shape(value, ()) if all(key(dim) == 1 for dim in value.shape) else None


def number_of(value: Value) -> float | None:
    """The number that every element of the value is, if it plainly is one."""
    value = base_of(value)
    if isinstance(value, Constant) and all(dim == 1 for dim in value.shape):
        return float(value.array.flat[0])
    return None
