"""Joining tensors, and splitting them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from xruntime.errors import BoundsError, ShapeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import result_dtype
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value
from xruntime.ops import installed
from xruntime.ops.arguments import (
    as_axis,
    as_dim,
    as_dims,
    as_operand,
    as_value,
    as_whole,
    check_cast,
    is_weak,
    result_type,
)
from xruntime.ops.casting import converted
from xruntime.ops.indexing import getitem, part, position
from xruntime.ops.layout import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    expand_dims,
    moveaxis,
    ndim,
    resized,
    shape,
    with_rank,
)
from xruntime.ops.taking import flat_or_along
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import flat, narrow, stretch, with_shape
from xruntime.program.layout import Region


def region_along(rank: int, axis: int, start: Dim, step: Dim = 1) -> Region:
    return tuple((start, step) if index == axis else (0, 1) for index in range(rank))


def joined(pieces: Sequence[Value], axis: int) -> Value:
    """Concatenates values of one dtype whose other sizes are known to agree."""
    kept = [piece for piece in pieces if sizes.key(piece.shape[axis]) != 0] or pieces[:1]
    if len(kept) == 1:
        return kept[0]
    *starts, total = itertools.accumulate((piece.shape[axis] for piece in kept), initial=0)
    regions = [region_along(kept[0].ndim, axis, start) for start in starts]
    return Assemble(resized(kept[0].shape, axis, total), list(zip(kept, regions, strict=True)))


def _each(arrays: Any, add_axes: Callable[[Any], Value]) -> Any:
    """Applies `add_axes` to each tensor. Given one tensor's rows, it reshapes the whole, so their count stays open."""
    if isinstance(arrays, Value) and arrays.ndim:
        row = stretch(as_value(0), arrays.shape[1:])
        return with_shape(arrays, (arrays.shape[0], *add_axes(row).shape))
    return [add_axes(x) for x in arrays]


def _joined_rows(x: Value, axis: Any) -> Value:
    require(x.shape[0] > 0, "it needs at least one tensor")
    if axis is None:
        return flat(x)
    axis = as_axis(axis, x.ndim - 1)
    return with_shape(moveaxis(x, 0, axis), resized(x.shape[1:], axis, x.shape[0] * x.shape[axis + 1]))


def _require_alike(first: Value, other: Value, free_axis: int | None) -> None:
    if first.ndim != other.ndim:
        raise ShapeError(f"shapes {first.shape} and {other.shape} differ in rank")
    for axis, (have, want) in enumerate(zip(other.shape, first.shape, strict=True)):
        if axis != free_axis and not sizes.assume(have == want, True):
            raise ShapeError(f"shapes {first.shape} and {other.shape} differ in axis {axis}")


def _concatenate(
    arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Value:
    arrays = [_joined_rows(arrays, axis)] if isinstance(arrays, Value) and arrays.ndim else list(arrays)
    pieces = [flat(as_value(x)) if axis is None else as_value(x) for x in arrays]
    if not pieces:
        raise ShapeError("it needs at least one tensor")
    first = pieces[0]
    axis = as_axis(0 if axis is None else axis, first.ndim)
    dtype = result_type(*arrays) if dtype is None else result_dtype(dtype)
    for given, piece in zip(arrays, pieces, strict=True):
        check_cast(result_type(given, dtype.type(0)) if is_weak(given) else piece.dtype, dtype, casting)
        _require_alike(first, piece, axis)
        if is_weak(given) and not installed.CONCATENATE_WRAPS:
            as_operand(given, dtype)  # raises if it does not fit
    return joined([converted(piece, dtype) for piece in pieces], axis)


concatenate = concat = define("concatenate", _concatenate, "concat")


@op
def stack(arrays: Any, axis: Any = 0, out: None = None, **options: Any) -> Value:
    if not isinstance(arrays, Value):
        arrays = [as_value(x) for x in arrays]
        for other in arrays[1:]:
            _require_alike(arrays[0], other, None)
    return concatenate(_each(arrays, lambda x: expand_dims(x, as_dim(axis))), axis, **options)


@op
def hstack(tup: Any, **options: Any) -> Value:
    pieces = _each(tup, atleast_1d)
    are_vectors = pieces.ndim == 2 if isinstance(pieces, Value) else all(x.ndim == 1 for x in pieces[:1])
    return concatenate(pieces, 0 if are_vectors else 1, **options)


@op
def vstack(tup: Any, **options: Any) -> Value:
    return concatenate(_each(tup, atleast_2d), 0, **options)


@op
def dstack(tup: Any) -> Value:
    return concatenate(_each(tup, atleast_3d), 2)


def _as_columns(array: Any) -> Value:
    x = as_value(array)
    return with_shape(x, (x.size, 1)) if x.ndim < 2 else x


@op
def column_stack(tup: Any) -> Value:
    return concatenate(_each(tup, _as_columns), 1)


@op
def append(arr: Any, values: Any, axis: Any = None) -> Value:
    return concatenate([as_value(arr), as_value(values)], axis)


def _one_index(obj: Any) -> Dim:
    if isinstance(obj, slice) or ndim(obj):
        raise UnsupportedError("it takes one integer index; for more, concatenate slices or index with an array")
    return as_dim(obj)


@op
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Value:
    (x, axis), index = flat_or_along(arr, axis), _one_index(obj)
    require(abs(index) <= x.shape[axis], f"index {index} is out of bounds for axis {axis}", BoundsError)
    new = moveaxis(with_rank(as_operand(values, x.dtype), x.ndim), 0, axis)
    new = stretch(new, resized(x.shape, axis, new.shape[axis]))
    return joined([part(x, axis, None, index), new, part(x, axis, index, None)], axis)


@op
def delete(arr: Any, obj: Any, axis: Any = None) -> Value:
    x, axis = flat_or_along(arr, axis)
    index = position(_one_index(obj), x.shape[axis], axis)
    return joined([narrow(x, axis, 0, index), narrow(x, axis, index + 1, x.shape[axis] - index - 1)], axis)


@op
def roll(a: Any, shift: Any, axis: Any = None) -> Value:
    x = as_value(a)
    if axis is None:
        return with_shape(roll(flat(x), shift, 0), x.shape)
    shifts, axes = as_dims(as_whole(shift)), as_dims(axis)
    shifts *= len(axes) if len(shifts) == 1 else 1
    axes *= len(shifts) if len(axes) == 1 else 1
    require(len(shifts) == len(axes), f"{len(shifts)} shifts do not pair up with {len(axes)} axes")
    for distance, given in zip(shifts, axes, strict=True):
        index = as_axis(given, x.ndim)
        length = x.shape[index]
        wrapped = distance % sizes.maximum(length, 1)
        x = joined([narrow(x, index, length - wrapped, wrapped), narrow(x, index, 0, length - wrapped)], index)
    return x


def _part_count(ary: Any, indices_or_sections: Any, axis: Any = 0) -> int:
    dims = shape(indices_or_sections)
    return int(dims[0]) + 1 if dims else int(indices_or_sections)


def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Value]:
    x = as_value(ary)
    axis = as_axis(axis, x.ndim)
    if ndim(indices_or_sections):
        cuts = [None, *as_dims(indices_or_sections), None]
        return [part(x, axis, *ends) for ends in itertools.pairwise(cuts)]
    count = int(as_dim(as_whole(indices_or_sections)))
    if count <= 0:
        raise ShapeError(f"the number of sections must be positive, not {count}")
    least, longer = divmod(x.shape[axis], count)
    lengths = [least + (number < longer) for number in range(count)]
    return _parts(x, axis, lengths)


def _parts(x: Value, axis: int, lengths: Sequence[Dim]) -> list[Value]:
    starts = itertools.accumulate(lengths, initial=0)
    return [narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Value]:
    if ndim(indices_or_sections) or (count := int(as_dim(as_whole(indices_or_sections)))) <= 0:
        return _array_split(ary, indices_or_sections, axis)
    x = as_value(ary)
    axis = as_axis(axis, x.ndim)
    require(x.shape[axis] % count == 0, f"axis {axis} of size {x.shape[axis]} has no {count} equal parts")
    return _parts(x, axis, [x.shape[axis] // count] * count)


def _split_along(name: str, least_rank: int, axis: Callable[[int], int]) -> Op:
    def rule(ary: Any, indices_or_sections: Any) -> list[Value]:
        require(ndim(ary) >= least_rank, f"it needs a rank of {least_rank} or more")
        return _split(ary, indices_or_sections, axis(ndim(ary)))

    return define(name, rule, results=_part_count)


def _unstack(x: Any, *, axis: Any = 0) -> tuple[Value, ...]:
    """The size of the axis is guarded."""
    x = as_value(x)
    axis = as_axis(axis, x.ndim)
    return tuple(getitem(x, (*[slice(None)] * axis, index)) for index in range(x.shape[axis]))


array_split = define("array_split", _array_split, results=_part_count)
split = define("split", _split, results=_part_count)
vsplit = _split_along("vsplit", 2, lambda rank: 0)
hsplit = _split_along("hsplit", 1, lambda rank: min(1, rank - 1))
dsplit = _split_along("dsplit", 3, lambda rank: 2)
unstack = define("unstack", _unstack, results=lambda x, axis=0: int(shape(x)[axis]))
