"""What convolution and pooling share: windows that slide along the spatial axes of (N, C, *spatial)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import Dim, keys, maximum, minimum
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import constant
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.views import Windows, narrow, permute, stretch, strided_slice


class WindowAxis(NamedTuple):
    """Tap t of output o reads input `o * stride + t * dilation - before`. Taps outside the input are padding."""

    kernel: Dim  # at least 1
    stride: int
    dilation: int
    before: Dim  # may be negative
    count: Dim  # type: ignore[assignment]  # of outputs; may be 0

    @property
    def reach(self) -> Dim:
        """How many inputs one window stretches over."""
        reach: Dim = (self.kernel - 1) * self.dilation + 1
        return reach

    @property
    def span(self) -> Dim:
        """How many inputs all the windows stretch over, padding included."""
        span: Dim = maximum(self.count - 1, 0) * self.stride + self.reach
        return span


class Stencil(Value):
    """Its first operand is (N, C, *spatial), with 1 to 3 spatial axes."""

    __slots__ = ("axes",)

    def __init__(self, channels: Dim, axes: Sequence[WindowAxis], x: Value, *others: Value) -> None:
        super().__init__((x.shape[0], channels, *[axis.count for axis in axes]), x.dtype, x, *others)
        self.axes = tuple(axes)

    def attributes(self) -> Hashable:
        return tuple(map(keys, self.axes))

    def sizes_used(self) -> Iterable[Dim]:
        return [*self.shape, *[dim for axis in self.axes for dim in axis]]

    def taps(self, value_of: ValueOf, x: NDArray, fill: Any) -> Iterator[tuple[tuple[int, ...], NDArray]]:
        """For a reference: each tap's index, and what it reads for every output."""
        sources, targets, spans = [], [], []
        for axis, size in zip(self.axes, x.shape[2:], strict=True):
            before, span = value_of(axis.before), _span(axis, value_of)
            start, lead = max(-before, 0), max(before, 0)
            length = max(min(size - start, span - lead), 0)
            sources.append(slice(start, start + length))
            targets.append(slice(lead, lead + length))
            spans.append(span)
        padded = np.full((*x.shape[:2], *spans), fill, x.dtype)
        padded[:, :, *targets] = x[:, :, *sources]
        for index in np.ndindex(*[value_of(axis.kernel) for axis in self.axes]):
            read = [
                slice(tap * axis.dilation, tap * axis.dilation + value_of(axis.count) * axis.stride, axis.stride)
                for tap, axis in zip(index, self.axes, strict=True)
            ]
            yield index, padded[:, :, *read]


def _span(axis: WindowAxis, value_of: ValueOf) -> int:
    return int(axis._replace(kernel=value_of(axis.kernel), count=value_of(axis.count)).span)


def channels_to_end(x: Value) -> Value:
    return permute(x, [0, *range(2, x.ndim), 1])


def channels_to_front(x: Value) -> Value:
    return permute(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])


def padded_windows(x: Value, axes: Sequence[WindowAxis], fill: Any) -> Value:
    """(N, C, *spatial) as (N, *counts, *kernel, C): a view of a copy that is padded with `fill`."""
    x = _padded(channels_to_end(x), axes, fill)
    for index, axis in enumerate(axes, 1):
        x = narrow(Windows(x, index, axis.reach), index, 0, axis.count, axis.stride)
        x = narrow(x, x.ndim - 1, 0, axis.kernel, axis.dilation)
    channels = len(axes) + 1
    return permute(x, [*range(channels), *range(channels + 1, x.ndim), channels])


def _padded(x: Value, axes: Sequence[WindowAxis], fill: Any) -> Value:
    source, target, kept, shape = list(whole(x.shape)), list(whole(x.shape)), list(x.shape), list(x.shape)
    for index, axis in enumerate(axes, 1):
        start, lead = minimum(maximum(-axis.before, 0), x.shape[index]), minimum(maximum(axis.before, 0), axis.span)
        source[index], target[index] = (start, 1), (lead, 1)
        kept[index], shape[index] = minimum(x.shape[index] - start, axis.span - lead), axis.span
    inside = strided_slice(x, source, kept)
    if keys(kept) == keys(shape):
        return inside
    return Assemble(shape, [(stretch(constant(fill, x.dtype), shape), whole(x.shape)), (inside, tuple(target))])
