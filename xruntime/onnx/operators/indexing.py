"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable

from xruntime import ops
from xruntime.graph.dtypes import FLOATS, INT64
from xruntime.graph.sizes import require
from xruntime.graph.value import Constant, Value
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.float16 import moves, moves_if
from xruntime.onnx.operators.lookup import looked_up
from xruntime.onnx.operators.means import divided_total, mean_of_terms
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.primitives.known import from_items, is_settled
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow, stretch

_COMBINE = {"none": "replace", "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}
_REDUCTIONS = (*_COMBINE, "mean")


@operator("Gather", float16=moves)
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    picks_sizes = x.ndim == 1 and axis in (0, -1) and is_settled(indices)
    if picks_sizes and x.known is not None and isinstance(indices, Constant):
        return from_items(x.known[indices.array.ravel()].reshape(indices.array.shape), x.dtype)
    return looked_up(x, indices, as_axis(axis, x.ndim))


@operator("GatherElements", 11, float16=moves)
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = as_axis(axis, x.ndim)
    for other in _other_axes(x, indices, axis):
        x = narrow(x, other, 0, indices.shape[other])
    return ops.take_along_axis(x, indices, axis)


def _other_axes(x: Value, indices: Value, axis: int) -> list[int]:
    require(x.ndim == indices.ndim, "the indices and the data differ in rank")
    others = [other for other in range(x.ndim) if other != axis]
    for other in others:
        require(indices.shape[other] <= x.shape[other], f"the indices are longer than the data along axis {other}")
    return others


@operator("GatherND", 11, float16=moves)
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    require(0 <= batch_dims < min(x.ndim, indices.ndim), f"batch_dims is {batch_dims}")
    lookups = indices.shape[:-1]
    batch = [positions(lookups, axis) for axis in range(batch_dims)]
    for axis in range(batch_dims):
        require(x.shape[axis] == lookups[axis], f"the indices and the data differ along batch axis {axis}")
    coordinates = [*batch, *_columns(indices, x.ndim - batch_dims)]
    return x[tuple(coordinates)] if coordinates else stretch(x, (*lookups, *x.shape))


def _columns(indices: Value, most: int) -> list[Value]:
    require(indices.ndim > 0 and indices.shape[-1] <= most, f"an index has at most {most} coordinates")
    return [indices[..., column] for column in range(indices.shape[-1])]


def _scatter(x: Value, coordinates: list[Value], updates: Value, reduction: str) -> Value:
    if not coordinates:  # each update is for the whole of x
        return _scatter(x[None], [ops.zeros(updates.shape[: updates.ndim - x.ndim], INT64)], updates, reduction)[0]
    index = tuple(coordinates)
    if reduction != "mean":
        return ops.setitem(x, index, updates, combine=_COMBINE[reduction])
    counts = ops.setitem(ops.ones(x.shape, INT64), index, 1, combine="add")

    def total_of(part: Callable[[Value], Value]) -> Value:
        return ops.setitem(part(x), index, part(updates), combine="add")

    if x.dtype not in FLOATS:
        return cast(divided_total(total_of, counts)[0], x.dtype)
    return cast(mean_of_terms(total_of, counts), x.dtype)


@operator("ScatterND", 11, float16=moves_if("reduction", "none"), reduction=_REDUCTIONS)
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return _scatter(x, _columns(indices, x.ndim), updates, reduction)


@operator("Scatter", 9, float16=moves_if("reduction", "none"), reduction=("none",))
@operator("ScatterElements", 11, float16=moves_if("reduction", "none"), reduction=_REDUCTIONS)
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    axis = as_axis(axis, x.ndim)
    coordinates = [positions(indices.shape, other) for other in _other_axes(x, indices, axis)]
    coordinates.insert(axis, indices)
    return _scatter(x, coordinates, updates, reduction)


@operator("TensorScatter", 24, float16=moves, mode=("linear", "circular"))
def tensor_scatter(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis = as_axis(axis, cache.ndim)
    lookups, length = update.shape[: axis + 1], cache.shape[axis]
    _other_axes(cache, update, axis)
    *leading, places = [positions(lookups, other) for other in range(axis + 1)]
    if starts is not None:
        places = places + ops.reshape(starts, (lookups[0], *[1] * axis))
    places = places % length if mode == "circular" else places
    return _scatter(cache, [*leading, places], update, "none")


@operator("ReverseSequence", 10, float16=moves, batch_axis=(0, 1), time_axis=(0, 1))
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    steps = positions(x.shape, time_axis)
    ends = ops.reshape(lengths, positions(x.shape, batch_axis).shape)
    return ops.take_along_axis(x, ops.where(steps < ends, ends - 1 - steps, steps), time_axis)
