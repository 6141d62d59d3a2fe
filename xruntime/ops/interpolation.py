"""Reading a tensor between its elements: the filters and gathers that resizing and sampling share.

A coordinate counts elements along one axis, so element `i` lies at `i`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOATS, INT64, DType
from xruntime.graph.sizes import Dim, key
from xruntime.graph.value import Value
from xruntime.ops.layout import along, with_rank, without_axes
from xruntime.ops.numeric import clip, where
from xruntime.ops.reductions import reduce_over
from xruntime.ops.taking import take_along_axis
from xruntime.ops.ufuncs import floor, maximum, not_equal, rint
from xruntime.primitives.maps import Iota, Map, cast
from xruntime.primitives.movement import Assemble
from xruntime.primitives.stencil import Stencil
from xruntime.primitives.views import Broadcast, Reshape, Slice, Transpose, permute

_FEWEST_CHANNELS_LAST = 8  # fewer do not fill a vector
_LONGEST_SEARCH = 32


class Filter(NamedTuple):
    radius: int
    weight: Callable[[Value], Value]  # of an element at a distance, which is not negative


LINEAR = Filter(1, lambda distance: maximum(1 - distance, 0))


def cubic_filter(a: float) -> Filter:
    """Keys's cubic convolution."""

    def weight(distance: Value) -> Value:
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = (((distance - 5) * distance + 8) * distance - 4) * a
        return where(distance >= 2, 0, where(distance >= 1, far, near))

    return Filter(2, weight)


class Taps(NamedTuple):
    """The elements that each result reads, and their weights. The first axis counts one result's taps."""

    place: Value
    weight: Value


def counted(length: Dim, axis: int, rank: int, dtype: DType) -> Value:
    """0, 1, 2, ... along one axis."""
    return along(cast(Iota(length), dtype), axis, rank)


def taps_around(coordinates: Value, kernel: Filter) -> Taps:
    """Their indices may lie outside the axis."""
    below = floor(coordinates)
    offsets = counted(2 * kernel.radius, 0, coordinates.ndim + 1, coordinates.dtype) - (kernel.radius - 1)
    return Taps(cast(below + offsets, INT64), kernel.weight(abs(coordinates - below - offsets)))


def wide_taps_around(coordinates: Value, kernel: Filter, step: Value, count: Dim) -> Taps:
    """For antialiasing: the filter is widened by the `step` between results. The weights are not normalised."""
    width = maximum(step, 1)
    places = floor(coordinates - width * kernel.radius) + 1 + counted(count, 0, coordinates.ndim + 1, step.dtype)
    return Taps(cast(places, INT64), kernel.weight(abs(places - coordinates) / width))


def wide_tap_count(kernel: Filter, length: Dim, results: Dim) -> Dim:
    """Enough for a step of up to `length / results`."""
    return sizes.maximum(2 * kernel.radius * length // sizes.maximum(results, 1) + 1, 2 * kernel.radius)


def only_inside(taps: Taps, length: Dim) -> Taps:
    return Taps(taps.place, where((taps.place >= 0) & (taps.place < length), taps.weight, 0))


def normalized(taps: Taps) -> Taps:
    total = reduce_over("sum", taps.weight, [0])
    return Taps(taps.place, taps.weight / where(not_equal(total, 0), total, 1))


def picked(x: Value, axis: int, index: Value) -> Value:
    """The edge stands in for all beyond it. `index` broadcasts against `x`, and may have more leading axes."""
    inside = clip(index, 0, x.shape[axis] - 1)
    return take_along_axis(with_rank(x, index.ndim), inside, axis - x.ndim)


def weighted(values: Value, weight: Value) -> Value:
    """A weight of 0 gives 0, even of an infinity or a NaN."""
    return where(not_equal(weight, 0), values * weight, 0)


def blended(x: Value, axis: int, coordinates: Value, kernel: Filter, spacing: Dim = 1) -> Value:
    """`filtered` by `taps_around`, spelled out tap by tap so that it fuses with what reads it.

    A tap of weight 0 takes part, as in PyTorch. With a `spacing` of 0, all taps read the same element.
    """
    below = floor(coordinates)
    first, *others = [
        picked(x, axis, cast(below, INT64) + offset * spacing) * kernel.weight(abs(coordinates - below - offset))
        for offset in range(1 - kernel.radius, kernel.radius + 1)
    ]
    return sum(others, first)


def filtered(x: Value, axis: int, taps: Taps) -> Value:
    """The weighted sum of any number of taps. Those of weight 0 take no part."""
    return without_axes(reduce_over("sum", weighted(picked(x, axis, taps.place), taps.weight), [0]), [0])


def rounded_to(x: Value, dtype: DType) -> Value:
    """An integer is the nearest that its dtype holds."""
    return cast(x if dtype in FLOATS else rint(x), dtype)


def in_memory_order(x: Value, compute: Callable[[Value, list[int]], Value]) -> Value:
    """Calls `compute` on `x`, or on a view of it with axis 1 last if that is how it lies, and on where each axis went.

    A gather then copies whole pixels, and its result lies as the next convolution wants it.
    """
    axes = list(range(x.ndim))
    if not _has_channels_last(x):
        return compute(x, axes)
    order = [0, *axes[2:], 1]
    places = np.argsort(order).tolist()
    return permute(compute(permute(x, order), places), places)


def _has_channels_last(x: Value) -> bool:
    if x.ndim < 3 or (isinstance(x.shape[1], int) and x.shape[1] < _FEWEST_CHANNELS_LAST):
        return False
    for _ in range(_LONGEST_SEARCH):
        if isinstance(x, Stencil):
            return True
        if isinstance(x, Transpose):
            return x.order[1] == x.ndim - 1
        if isinstance(x, Reshape) and x.operands[0].ndim > 2 and key(x.operands[0].shape[1]) == key(x.shape[1]):
            x = x.operands[0]  # as from tokens to an image
            continue
        sources = [source for source in x.operands if source.ndim == x.ndim and not isinstance(source, Broadcast)]
        if not (sources and isinstance(x, (Map, Assemble, Slice, Reshape))):
            break
        x = sources[0]
    return False
