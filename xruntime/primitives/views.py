"""Views: primitives that copy nothing, because an offset and strides can express them.

Rules use the functions at the end, which check their arguments or merge a view with the one under it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import Dim, Shape, assume, equal, key, keys, product, require
from xruntime.graph.value import Value, ValueOf
from xruntime.program.layout import Layout, Region


class View(Value):
    __slots__ = ()
    repeats = False  # it may show an element of its operand at several positions

    def strided(self, layout: Layout) -> Layout:
        """The view's layout, from its operand's."""
        raise NotImplementedError


class Transpose(View):
    __slots__ = ("order",)

    def __init__(self, x: Value, order: tuple[int, ...]) -> None:
        super().__init__([x.shape[axis] for axis in order], x.dtype, x)
        self.order = order

    def attributes(self) -> Hashable:
        return self.order

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].transpose(self.order)

    def strided(self, layout: Layout) -> Layout:
        return layout.along(self.order)


class Slice(View):
    __slots__ = ("region",)

    def __init__(self, x: Value, region: Region, shape: Shape) -> None:
        super().__init__(shape, x.dtype, x)
        self.region = region

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.region))

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0][region_index(self.region, self.shape, value_of)]

    def sizes_used(self) -> Iterable[Dim]:
        return [*self.shape, *[dim for axis in self.region for dim in axis]]

    def strided(self, layout: Layout) -> Layout:
        return layout.window(self.region, self.shape)


class Broadcast(View):
    """Repeats axes whose size is known to be 1. It keeps the rank."""

    __slots__ = ()
    repeats = True

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.broadcast_to(operands[0], [value_of(dim) for dim in self.shape])

    def strided(self, layout: Layout) -> Layout:
        return layout.stretched(self.shape)


class Windows(View):
    """Sliding windows of `width` elements along an axis. The position within a window is a new last axis."""

    __slots__ = ("axis",)
    repeats = True

    def __init__(self, x: Value, axis: int, width: Dim) -> None:
        super().__init__((*x.shape[:axis], x.shape[axis] - width + 1, *x.shape[axis + 1 :], width), x.dtype, x)
        self.axis = axis

    def attributes(self) -> Hashable:
        return self.axis

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.lib.stride_tricks.sliding_window_view(operands[0], value_of(self.shape[-1]), self.axis)

    def strided(self, layout: Layout) -> Layout:
        return Layout(layout.storage, self.shape, (*layout.strides, layout.strides[self.axis]), layout.offset)


class Reshape(View):
    __slots__ = ()

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].reshape([value_of(dim) for dim in self.shape])

    def strided(self, layout: Layout) -> Layout:
        reshaped = layout.reshaped(self.shape, even=True)
        assert reshaped is not None  # the compiler copies an operand whose strides would not do
        return reshaped


def base_of(value: Value) -> Value:
    """What lies under all of a value's views."""
    while isinstance(value, View):
        value = value.operands[0]
    return value


def unstretched(value: Value) -> Value:
    return value.operands[0] if isinstance(value, Broadcast) else value


def split_views(value: Value) -> tuple[Value, list[View]]:
    """What lies under a value's views, and those views from the innermost on."""
    views = []
    while isinstance(value, View):
        views.append(value)
        value = value.operands[0]
    return value, views[::-1]


def viewed(x: Value, views: Sequence[View]) -> Value:
    """`views` were of a value of the same shape, and perhaps of another dtype."""
    for view in views:
        other = view.with_operands([x])
        other.dtype, other.known, x = x.dtype, None, other
    return x


def viewed_if_possible(layout: Layout, views: Sequence[View]) -> Layout | None:
    """The layout after these views, or None if a reshape needs a copy. It puts no condition on a caller's strides."""
    for view in views:
        viewed = layout.reshaped(view.shape, commit=False) if isinstance(view, Reshape) else view.strided(layout)
        if viewed is None:
            return None
        layout = viewed
    return layout


def region_index(region: Region, shape: Shape, value_of: ValueOf) -> tuple[Any, ...]:
    """A region as a NumPy index."""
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


def swap_last_axes(x: Value) -> Value:
    return permute(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def strided_slice(x: Value, region: Sequence[tuple[Dim, Dim]], shape: Sequence[Dim]) -> Value:
    """`region` has a start and a step for each axis, and `shape` a count. The elements must all lie within `x`."""
    if keys(shape) == keys(x.shape) and all(keys(axis) == (0, 1) for axis in region):
        return x
    return Slice(x, tuple(region), tuple(shape))


def narrow(x: Value, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Value:
    """A `strided_slice` along one axis."""
    region: list[tuple[Dim, Dim]] = [(0, 1)] * x.ndim
    region[axis] = (start, step)
    return strided_slice(x, region, (*x.shape[:axis], length, *x.shape[axis + 1 :]))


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
    if x.ndim > len(shape):
        raise ShapeError(f"shape {x.shape} does not broadcast to {tuple(shape)}, which has fewer axes")
    source = (1,) * (len(shape) - x.ndim) + x.shape
    for axis, (have, want) in enumerate(zip(source, shape, strict=True)):
        if key(have) != 1 and not assume(equal(have, want), True):
            clash = f"{have} cannot become the {want} of axis {axis}"
            require(equal(have, 1), f"shape {x.shape} does not broadcast to {tuple(shape)}: {clash}")
    if isinstance(x, Broadcast) and x.ndim == len(shape):
        return Broadcast(shape, x.dtype, x.operands[0])
    x = with_shape(x, source)
    return x if keys(source) == keys(shape) else Broadcast(shape, x.dtype, x)
