"""Ops that strides can express, and questions about a shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import Dim, Shape, Size, product, require
from xruntime.graph.symbolic import Symbolic
from xruntime.graph.value import Value
from xruntime.ops.arguments import (
    as_axes,
    as_axis,
    as_dim,
    as_dims,
    as_shape,
    as_value,
    as_whole,
    decided_now,
    only_default,
    plain,
    reduced_axes,
)
from xruntime.primitives.views import permute, stretch, strided_slice, with_shape

if TYPE_CHECKING:
    from xruntime.api.types import Ints, TensorLike


@plain
def shape(a: TensorLike) -> Shape:
    """The size of each axis. A tensor's sizes are symbolic, and ops take them wherever they take an integer."""
    if isinstance(a, Symbolic):
        return a.shape
    if isinstance(a, (list, tuple)) and a:
        return (len(a), *shape(a[0]))
    return () if isinstance(a, Size) else np.shape(a)  # type: ignore[arg-type]


@plain
def ndim(a: TensorLike) -> int:
    """The number of axes."""
    return len(shape(a))


@plain
def size(a: TensorLike, axis: Ints | None = None) -> Dim:
    """The number of elements, along the given axes or in all."""
    return product(shape(a)[index] for index in as_axes(axis, ndim(a)))


def _inferred(total: Dim, wanted: Shape) -> Shape:
    """`wanted`, with its negative size replaced by what makes `total` elements."""
    unknown = [decided_now(dim < 0) for dim in wanted]
    known = product(sizes.select(is_unknown, 1, dim) for is_unknown, dim in zip(unknown, wanted, strict=True))
    require(sum(unknown) <= 1, f"shape {wanted} has more than one unknown size")
    message = f"{total} elements do not fill the shape {wanted}"
    if any(is_unknown is True for is_unknown in unknown):
        require(known != 0, message)
    else:
        known = sizes.maximum(known, 1)
    if any(is_unknown is not False for is_unknown in unknown):
        wanted = tuple(sizes.select(u, total // known, dim) for u, dim in zip(unknown, wanted, strict=True))
    require(product(wanted) == total, message)
    return wanted


@op
def reshape(a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None) -> Value:
    only_default("order", order, "C", "F")
    x = as_value(a)
    if shape is None and newshape is None:
        return x
    dims = _inferred(x.size, as_dims(newshape if shape is None else shape))
    return with_shape(x, dims) if order == "C" else transpose(with_shape(transpose(x), dims[::-1]))


@op
def ravel(a: Any, order: str = "C") -> Value:
    x = as_value(a)
    return reshape(x, x.size, order)


def _transpose(a: Any, axes: Any = None) -> Value:
    x = as_value(a)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"axes {order} do not match rank {x.ndim}")
    return permute(x, order)


transpose = permute_dims = define("transpose", _transpose, "permute_dims")


@op
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Value:
    x = as_value(a)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return permute(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@op
def matrix_transpose(x: Any) -> Value:
    return swapaxes(x, -1, -2)


@op
def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    x = as_value(a)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ShapeError("source and destination must have the same number of axes")
    moved = dict(zip(destinations, sources, strict=True))
    others = iter(axis for axis in range(x.ndim) if axis not in sources)
    return permute(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


@op
def squeeze(a: Any, axis: Any = None) -> Value:
    """Without `axis`, the rank depends on which sizes are 1, and that is guarded."""
    x = as_value(a)
    axes = [index for index, dim in enumerate(x.shape) if dim == 1] if axis is None else reduced_axes(x, axis)
    for index in axes:
        require(x.shape[index] == 1, f"axis {index} has size {x.shape[index]}, not 1")
    return without_axes(x, axes)


def without_axes(x: Value, axes: Sequence[int]) -> Value:
    """Drops axes that are known to be 1."""
    return with_shape(x, [dim for axis, dim in enumerate(x.shape) if axis not in axes])


def with_rank(x: Value, rank: int) -> Value:
    """Adds leading axes of 1, up to `rank`."""
    return with_shape(x, (1,) * (rank - x.ndim) + x.shape)


def resized(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """`shape`, with `dims` in place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector, laid along one axis of a tensor of `rank`."""
    return with_shape(x, resized((1,) * rank, axis, *x.shape))


@op
def expand_dims(a: Any, axis: Any) -> Value:
    x, added = as_value(a), as_dims(axis)
    rank = x.ndim + len(added)
    axes, dims = as_axes(added, rank), iter(x.shape)
    return with_shape(x, [1 if index in axes else next(dims) for index in range(rank)])


@op
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Value:
    return stretch(as_value(array), as_shape(shape))


def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Value, ...]:
    values = [as_value(x) for x in args]
    common = sizes.broadcast_shapes(*[x.shape for x in values])
    return tuple(stretch(x, common) for x in values)


broadcast_arrays = define("broadcast_arrays", _broadcast_arrays, results=lambda *args, **kwargs: len(args))


class _OnEach(Op):
    """Takes several tensors, and gives a tuple if it gets more than one."""

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        return super().__call__(*args, out=out, **kwargs) if len(args) == 1 else tuple(map(self, args))


def _at_least_3d(x: Any) -> Value:
    x = with_rank(as_value(x), 2)
    return x if x.ndim > 2 else expand_dims(x, 2)


atleast_1d = plain(_OnEach("atleast_1d", lambda x: with_rank(as_value(x), 1)))
atleast_2d = plain(_OnEach("atleast_2d", lambda x: with_rank(as_value(x), 2)))
atleast_3d = plain(_OnEach("atleast_3d", _at_least_3d))


@op
def flip(m: Any, axis: Any = None) -> Value:
    x = as_value(m)
    axes = as_axes(axis, x.ndim)
    return strided_slice(x, [(dim - 1, -1) if index in axes else (0, 1) for index, dim in enumerate(x.shape)], x.shape)


@op
def flipud(m: Any) -> Value:
    return flip(m, 0)


@op
def fliplr(m: Any) -> Value:
    return flip(m, 1)


@op
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Value:
    x = as_value(m)
    first, second = as_axes(axes, x.ndim)
    turns = int(as_dim(as_whole(k)) % 4)
    flipped = flip(x, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@op
def tile(A: Any, reps: Any) -> Value:  # noqa: N803
    counts = as_shape(reps)
    x = with_rank(as_value(A), len(counts))
    return repeated(x, (1,) * (x.ndim - len(counts)) + counts, each=False)


def repeated(x: Value, counts: Shape, *, each: bool) -> Value:
    """Along every axis, repeats each element, or else the axis as a whole."""
    single: list[Dim] = []
    several: list[Dim] = []
    for length, count in zip(x.shape, counts, strict=True):
        pairs = [(length, length)] if sizes.key(count) == 1 else [(1, count), (length, length)]
        for before, after in pairs[::-1] if each else pairs:
            single.append(before)
            several.append(after)
    merged = [length * count for length, count in zip(x.shape, counts, strict=True)]
    return with_shape(stretch(with_shape(x, single), several), merged)
