"""`take`, `take_along_axis` and `repeat`: choosing elements along one axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import BoundsError, DTypeError, ShapeError
from xruntime.graph.dtypes import FLOATS, INT64
from xruntime.graph.op import define, op
from xruntime.graph.sizes import Dim, Size, broadcast_shapes, require
from xruntime.graph.value import Constant, Value
from xruntime.ops.arguments import (
    as_axis,
    as_shape,
    as_value,
    as_whole,
    holds_tensors,
    index_mode,
)
from xruntime.ops.indexing import getitem
from xruntime.ops.layout import moveaxis, repeated, resized, with_rank
from xruntime.ops.numeric import clip
from xruntime.primitives.callback import call_numpy, may_call_numpy
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.movement import Gather
from xruntime.primitives.views import flat, stretch, with_shape


def flat_or_along(x: Any, axis: Any) -> tuple[Value, int]:
    """A tensor and one axis of it. NumPy takes an axis of None to mean the flattened tensor."""
    value = with_rank(as_value(x), 1)
    return (flat(value), 0) if axis is None else (value, as_axis(axis, value.ndim))


def _integers(indices: Any) -> Value:
    """NumPy converts Python's floats, but no array of them."""
    if not holds_tensors(indices):
        return constant(indices, INT64)
    value = as_value(indices)
    if value.dtype in FLOATS and value.ndim:
        raise DTypeError(f"indices are integers, not {value.dtype}")
    return cast(value, INT64)


def _places(indices: Any, length: Dim, mode: Any) -> Value:
    """Indices as `take` and `put` read them."""
    index, mode = _integers(indices), index_mode(mode)
    return index if mode == "raise" else index % length if mode == "wrap" else clip(index, 0, length - 1)


define("put.places", _places)


@op
def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Value:
    x, axis = flat_or_along(a, axis)
    is_symbolic = isinstance(indices, Size) and not indices.is_truth and index_mode(mode) == "raise"
    index = indices if is_symbolic else _places(indices, x.shape[axis], mode)
    return getitem(x, (*[slice(None)] * axis, index))


@op
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Value:
    x, axis = flat_or_along(arr, axis)
    index = as_value(indices)
    if index.dtype.kind not in "iu":
        raise BoundsError(f"indices are integers, not {index.dtype}")
    if index.ndim != x.ndim:
        raise ShapeError("the indices and the tensor must have the same rank")
    others = resized(x.shape, axis, 1)
    shape = broadcast_shapes(others, index.shape)
    table = with_shape(moveaxis(x, axis, 0), (x.shape[axis], *others))
    return Gather(stretch(table, (x.shape[axis], *shape)), stretch(cast(index, INT64), shape), axis)


@op
def repeat(a: Any, repeats: Any, axis: Any = None) -> Value:
    """One count stays symbolic, and so does the sum of a tensor of them. In a trace, several are guarded."""
    x, axis = flat_or_along(a, axis)
    is_data = isinstance(repeats, Value) and not isinstance(repeats, Constant) and repeats.dtype not in FLOATS
    if is_data and repeats.ndim == 1 and may_call_numpy():
        counts_of_each = cast(stretch(repeats, (x.shape[axis],)), INT64)
        refuse(counts_of_each < 0, ShapeError, "a count is negative")
        (places,) = call_numpy(lambda each: [np.arange(len(each)).repeat(each)], [counts_of_each], ((None,), INT64))
        return take(x, places, axis)
    counts = as_shape(as_whole(repeats))
    if len(counts) == 1:
        return repeated(x, resized((1,) * x.ndim, axis, *counts), each=True)
    require(x.shape[axis] == len(counts), f"{len(counts)} counts do not match axis {axis} of size {x.shape[axis]}")
    return take(x, constant(np.repeat(np.arange(len(counts)), [int(count) for count in counts])), axis)
