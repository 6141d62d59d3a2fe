"""Gathers and scatters."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import require
from xruntime.graph.value import Constant, Value
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis, widened
from xruntime.primitives.known import from_items
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow, stretch

_COMBINE = {"none": "replace", "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}
_REDUCTIONS = (*_COMBINE, "mean")


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    if x.known is not None and x.ndim == 1 and axis in (0, -1) and isinstance(indices, Constant):
        return from_items(x.known[indices.array.ravel()].reshape(indices.array.shape), x.dtype)
    return ops.take(x, indices, axis)


@operator("GatherElements", 11)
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


@operator("GatherND", 11)
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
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
    wide = widened(x) if x.dtype.kind == "f" or x.itemsize == 8 else cast(x, INT64)
    totals, counts = ops.setitem(wide, index, updates, combine="add"), ops.ones_like(wide)
    counts = ops.setitem(counts, index, 1, combine="add")
    return cast(totals / counts if x.dtype.kind == "f" else totals // counts, x.dtype)


@operator("ScatterND", 11, reduction=_REDUCTIONS)
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return _scatter(x, _columns(indices, x.ndim), updates, reduction)


@operator("Scatter", 9, reduction=("none",))
@operator("ScatterElements", 11, reduction=_REDUCTIONS)
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    axis = as_axis(axis, x.ndim)
    coordinates = [positions(indices.shape, other) for other in _other_axes(x, indices, axis)]
    coordinates.insert(axis, indices)
    return _scatter(x, coordinates, updates, reduction)


@operator("TensorScatter", 24, mode=("linear", "circular"))
def tensor_scatter(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis = as_axis(axis, cache.ndim)
    lookups, length = update.shape[: axis + 1], cache.shape[axis]
    _other_axes(cache, update, axis)
    *leading, places = [positions(lookups, other) for other in range(axis + 1)]
    if starts is not None:
        places = places + starts.reshape(lookups[0], *[1] * axis)
    places = places % length if mode == "circular" else places
    return _scatter(cache, [*leading, places], update, "none")


@operator("ReverseSequence", 10, batch_axis=(0, 1), time_axis=(0, 1))
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    steps = positions(x.shape, time_axis)
    ends = lengths.reshape(positions(x.shape, batch_axis).shape)
    return ops.take_along_axis(x, ops.where(steps < ends, ends - 1 - steps, steps), time_axis)
