"""Convolutions and pools that are spelled out as a sum, a maximum or a matmul over sliding windows.

Each axis of a view of windows steps along one axis of the array under it. Where a kept axis and a reduced one step
along the same axis, that is a spatial axis: the first gives the stride, and the second the kernel and its dilation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xruntime.compiler.patterns.reading import either_order
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.sizes import Dim, Shape, key, keys, product
from xruntime.graph.value import Value
from xruntime.primitives.convolution import Conv
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.pooling import Pool
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.stencil import WindowAxis
from xruntime.primitives.views import (
    Broadcast,
    Reshape,
    Slice,
    Transpose,
    View,
    Windows,
    permute,
    split_views,
    stretch,
    strided_slice,
    swap_last_axes,
    unstretched,
    with_shape,
)
from xruntime.program.layout import axis_groups, joins_axes, long_axes

_MOST_TAPS_IN_TURN = 32  # with channels last, kernels add their taps one by one, not pairwise


class _Walk(NamedTuple):
    axis: int  # of the source
    step: int


class _Sliding(NamedTuple):
    """A view of windows, in terms of the array under it."""

    source: Value
    starts: list[Dim]  # for each axis of the source
    walks: list[_Walk | None]  # for each axis of the view; None if it stays in place


class Found(NamedTuple):
    stencil: Conv | Pool
    axes: list[int]  # of the windows, as its result has them
    sizes: list[Dim]

    def as_result(self, computed: Value, shape: Shape) -> Value:
        """The stencil's result, laid out as that of the value which it replaces."""
        order = sorted(range(len(self.axes)), key=self.axes.__getitem__)
        return with_shape(permute(with_shape(computed, self.sizes), order), shape)


def find_sliding(value: Value) -> Found | None:
    if value.dtype not in FLOATS:
        return None
    if isinstance(value, MatMul):
        return _in_matmul(*value.operands) if _has_windows(value.operands[0]) else None
    if not isinstance(value, Reduce) or value.combine not in ("sum", "max", "min"):
        return None
    if _has_windows(terms := value.operands[0]):
        return _stencil(value.combine, terms, None, value.axes)
    pairs = [pair for pair in either_order(terms, "multiply") if value.combine == "sum" and _has_windows(pair[0])]
    return _weighted(pairs[0][0], pairs[0][1], value.axes) if pairs else None


def _has_windows(value: Value) -> bool:
    return isinstance(value, View) and any(isinstance(view, Windows) for view in split_views(value)[1])


def _in_matmul(a: Value, b: Value) -> Found | None:
    """As a sum over the last axes of a product of shape (..., m, n, K...)."""
    rows, k_shape, n = a.shape[: b.ndim - 1], a.shape[b.ndim - 1 :], b.shape[-1]
    matrices = unstretched(b)
    if keys(matrices.shape[-2:]) != keys(b.shape[-2:]):
        return None
    columns = swap_last_axes(matrices)
    weights = with_shape(columns, (*matrices.shape[:-2], 1, n, *k_shape))
    shape = (*rows, n, *k_shape)
    windows = stretch(with_shape(a, (*rows, 1, *k_shape)), shape)
    return _weighted(windows, stretch(weights, shape), range(len(rows) + 1, len(shape)))


def _weighted(windows: Value, weights: Value, reduced: Sequence[int]) -> Found | None:
    """Undoes a reshape that has joined the windows' axes."""
    joined, weights = unstretched(windows), unstretched(weights)
    if not (isinstance(joined, Reshape) and joins_axes(joined)):
        return _stencil("sum", windows, weights, reduced)
    pieces: list[Shape] = [(dim,) for dim in joined.shape]
    for old, new in axis_groups(joined.operands[0].shape, joined.shape):
        if len(new) != 1:
            return None
        pieces[new[0]] = tuple([joined.operands[0].shape[axis] for axis in old])

    def split(shape: Shape) -> list[Dim]:
        return [size for dim, piece in zip(shape, pieces, strict=True) for size in _cut(dim, piece)]

    owners = [axis for axis, piece in enumerate(pieces) for _ in piece]
    windows = stretch(with_shape(joined, split(joined.shape)), split(windows.shape))
    reduced = [axis for axis, owner in enumerate(owners) if owner in reduced]
    return _stencil("sum", windows, with_shape(weights, split(weights.shape)), reduced)


def _cut(dim: Dim, piece: Shape) -> Shape:
    return (dim,) * len(piece) if len(piece) == 1 or key(dim) == 1 else piece


def _follow(windows: Value) -> _Sliding | None:
    views = split_views(windows)[1]
    views = views[[isinstance(view, Windows) for view in views].index(True) :]
    source = views[0].operands[0]
    starts: list[Dim] = [0] * source.ndim
    walks: list[_Walk | None] = [_Walk(axis, 1) for axis in range(source.ndim)]
    for view in views:
        before = view.operands[0].shape
        if isinstance(view, Windows):
            walks = [*walks, walks[view.axis]]
        elif isinstance(view, Transpose):
            walks = [walks[axis] for axis in view.order]
        elif isinstance(view, Slice):
            for axis, (start, step) in enumerate(view.region):
                if not isinstance(step, int) or step < 1:
                    return None
                if walk := walks[axis]:
                    starts[walk.axis] += start * walk.step
                    walks[axis] = _Walk(walk.axis, walk.step * step)
        else:
            old = long_axes(before)
            new = old if isinstance(view, Broadcast) else long_axes(view.shape)
            if keys(before[axis] for axis in old) != keys(view.shape[axis] for axis in new):
                return None
            moved = {target: walks[axis] for axis, target in zip(old, new, strict=True)}
            walks = [moved.get(axis) for axis in range(view.ndim)]
    return _Sliding(source, starts, walks)


class _Roles:
    """The long axes of a view of windows, by what they are to a convolution."""

    def __init__(self, sliding: _Sliding, shape: Shape, varying: Sequence[int], reduced: Sequence[int]) -> None:
        """`varying` are the axes along which the weights do."""
        along: dict[int, list[int]] = {}
        for axis in sorted(long_axes(shape), key=lambda axis: axis in reduced):
            walk = sliding.walks[axis]
            along.setdefault(walk.axis if walk else -1, []).append(axis)
        self.outputs = along.pop(-1, [])
        groups = [along[source_axis] for source_axis in sorted(along)]
        pairs = [group for group in groups if [axis in reduced for axis in group] == [False, True]]
        alone = [group[0] for group in groups if len(group) == 1]
        self.pixels, self.taps = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self.inputs = [axis for axis in alone if axis in reduced]
        self.are_valid = (
            1 <= len(pairs) <= 3
            and len(pairs) + len(alone) == len(groups)
            and not set(self.pixels) & set(varying)
            and all(axis in varying and axis not in reduced for axis in self.outputs)
        )
        # Axes that lie inside the spatial ones are channels, which vectors can run along.
        self.inner = [group[0] for group in groups[groups.index(pairs[-1]) + 1 :]] if pairs else []
        plain = [axis for axis in alone if axis not in reduced]
        self.groups = [axis for axis in plain if axis in varying or axis in self.inner]
        self.images = [axis for axis in plain if axis not in self.groups]


def _stencil(combine: str, windows: Value, weights: Value | None, reduced: Sequence[int]) -> Found | None:
    """`weights` broadcast to the windows' shape."""
    sliding, shape = _follow(windows), windows.shape
    if sliding is None:
        return None
    roles = _Roles(sliding, shape, [] if weights is None else long_axes(weights.shape), reduced)

    def sizes(*groups: list[int]) -> list[Dim]:
        return [shape[axis] for group in groups for axis in group]

    if not roles.are_valid or (weights is None and roles.inputs) or not product(shape) > 0:
        return None
    if combine == "sum" and roles.inner and not roles.outputs and product(sizes(roles.taps)) > _MOST_TAPS_IN_TURN:
        return None
    x, axes = _image(sliding, shape, roles)
    if weights is None:
        y: Conv | Pool = Pool(combine, x, axes)
    else:
        order = [*roles.groups, *roles.outputs, *roles.inputs, *roles.taps]
        full = stretch(weights, [dim if axis in order else 1 for axis, dim in enumerate(shape)])
        filters = product(sizes(roles.groups, roles.outputs)), product(sizes(roles.inputs)), *sizes(roles.taps)
        y = Conv(x, with_shape(_in_front(full, order), filters), axes, product(sizes(roles.groups)))
    kept = [*roles.images, *roles.groups, *roles.outputs, *roles.pixels]
    return Found(y, kept, sizes(kept))


def _in_front(x: Value, axes: list[int]) -> Value:
    """The others all have size 1."""
    return permute(x, [*axes, *[axis for axis in range(x.ndim) if axis not in axes]])


def _image(sliding: _Sliding, shape: Shape, roles: _Roles) -> tuple[Value, list[WindowAxis]]:
    """The part of the source that the windows cover, as (N, C, *spatial)."""
    walks = {axis: walk for axis, walk in enumerate(sliding.walks) if walk}
    region: list[tuple[Dim, Dim]] = [(start, 1) for start in sliding.starts]
    extents: list[Dim] = [1] * sliding.source.ndim
    for axis in (*roles.images, *roles.groups, *roles.inputs):
        at, step = walks[axis]
        region[at], extents[at] = (sliding.starts[at], step), shape[axis]
    axes = []
    for pixel, tap in zip(roles.pixels, roles.taps, strict=True):
        at = walks[pixel].axis
        axes.append(WindowAxis(shape[tap], walks[pixel].step, walks[tap].step, -sliding.starts[at], shape[pixel]))
        region[at], extents[at] = (0, 1), sliding.source.shape[at]
    order = [walks[axis].axis for axis in (*roles.images, *roles.groups, *roles.inputs, *roles.pixels)]
    images, channels = (product(shape[axis] for axis in some) for some in (roles.images, roles.groups + roles.inputs))
    spatial = [extents[walks[pixel].axis] for pixel in roles.pixels]
    covered = strided_slice(sliding.source, region, extents)
    return with_shape(_in_front(covered, order), (images, channels, *spatial)), axes
