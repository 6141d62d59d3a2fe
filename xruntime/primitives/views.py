"""Primitives that strides can express."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import Dim, Shape, assume, equal, key, keys, product, require
from xruntime.graph.value import Value, ValueOf

Region = tuple[tuple[Dim, Dim], ...]  # the start and step along each axis


class View(Value):
    __slots__ = ()


class Transpose(View):
    __slots__ = ("order",)

    def __init__(self, x: Value, order: tuple[int, ...]) -> None:
        super().__init__([x.shape[axis] for axis in order], x.dtype, x)
        self.order = order

    def attributes(self) -> Hashable:
        return self.order

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].transpose(self.order)


class Slice(View):
    __slots__ = ("region",)

    def __init__(self, x: Value, region: Region, shape: Shape) -> None:
        super().__init__(shape, x.dtype, x)
        self.region = region

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.region))

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0][region_index(self.region, self.shape, value_of)]


class Broadcast(View):
    """Stretches axes that are known to be 1, and keeps the rank."""

    __slots__ = ()

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.broadcast_to(operands[0], [value_of(dim) for dim in self.shape])


class Reshape(View):
    __slots__ = ()

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].reshape([value_of(dim) for dim in self.shape])


def base_of(value: Value) -> Value:
    while isinstance(value, View):
        value = value.operands[0]
    return value


def region_index(region: Region, shape: Shape, value_of: ValueOf) -> tuple[Any, ...]:
    index = []
    for (first, stride), dim in zip(region, shape, strict=True):
        start, step, length = value_of(first), value_of(stride), value_of(dim)
        stop = start + step * length
        index.append(slice(start, stop if stop >= 0 else None, step) if length else slice(0))
    return (*index, ...)


def permute(x: Value, order: Sequence[int]) -> Value:
    """`order` holds each axis once."""
    if isinstance(x, Transpose):
        order, x = [x.order[axis] for axis in order], x.operands[0]
    return x if list(order) == sorted(order) else Transpose(x, tuple(order))


def window(x: Value, region: Sequence[tuple[Dim, Dim]], shape: Sequence[Dim]) -> Value:
    """Along each axis, `shape` elements from a start by a step. They must all lie within `x`."""
    if keys(shape) == keys(x.shape) and all(keys(axis) == (0, 1) for axis in region):
        return x
    return Slice(x, tuple(region), tuple(shape))


def narrow(x: Value, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Value:
    """A `window` on one axis."""
    region: list[tuple[Dim, Dim]] = [(0, 1)] * x.ndim
    region[axis] = (start, step)
    return window(x, region, (*x.shape[:axis], length, *x.shape[axis + 1 :]))


def with_shape(x: Value, shape: Sequence[Dim]) -> Value:
    """The same elements in C order. The caller knows that their count is the same."""
    if isinstance(x, Reshape) and not x.operands[0].weak:
        x = x.operands[0]
    return x if keys(shape) == keys(x.shape) else Reshape(shape, x.dtype, x)


def flat(x: Value) -> Value:
    return with_shape(x, (product(x.shape),))


def stretch(x: Value, shape: Sequence[Dim]) -> Value:
    """NumPy's `broadcast_to`, checked."""
    if x.shape is shape or keys(x.shape) == keys(shape):
        return x
    message = f"shape {x.shape} does not broadcast to {tuple(shape)}"
    require(x.ndim <= len(shape), f"{message}, which has fewer axes")
    source = (1,) * (len(shape) - x.ndim) + x.shape
    for axis, (have, want) in enumerate(zip(source, shape, strict=True)):
        if key(have) != 1 and not assume(equal(have, want), True):
            require(equal(have, 1), f"{message}: {have} cannot become the {want} of axis {axis}")
    if isinstance(x, Broadcast) and x.ndim == len(shape):
        return Broadcast(shape, x.dtype, x.operands[0])
    x = with_shape(x, source)
    return x if keys(source) == keys(shape) else Broadcast(shape, x.dtype, x)
