"""Operators that make a tensor from sizes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xruntime import ops
from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOAT64, FLOATS, INT64, DType, NDArray
from xruntime.graph.sizes import Dim, Size, require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.operators.bounds import bounded, dim_of, dims_of
from xruntime.onnx.operators.float16 import as_given, moves
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.ops.layout import along
from xruntime.primitives.callback import computed
from xruntime.primitives.checks import refuse
from xruntime.primitives.known import holds_data, items_of
from xruntime.primitives.maps import Iota, cast, constant


def positions(shape: tuple[Dim, ...], axis: int) -> Value:
    """0, 1, 2, ... along one axis, to be broadcast along the others."""
    return along(Iota(shape[as_axis(axis, len(shape))]), axis, len(shape))


@operator("ConstantOfShape", 9)
def constant_of_shape(shape: Value, *, value: NDArray | None = None) -> Value:
    require(value is None or value.size == 1, "its value must have one element")
    return ops.broadcast_to(constant(np.float32(0) if value is None else value.reshape(())), dims_of(shape))


@operator("Range", 11)
def range_of(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    for x in (start, limit, delta):
        require(x.size == 1, "start, limit and delta must each have one element")
    if start.dtype in FLOATS and any(map(holds_data, (start, limit, delta))):
        return _range_of_floats(start.dtype, *[cast(ops.reshape(x, ()), FLOAT64) for x in (start, limit, delta)])
    bounds = [items_of(bounded(x), whole_floats=True).item() for x in (start, limit, delta)]
    require(bounds[2] != 0, "delta is 0")
    if all(isinstance(x, (int, Size)) or (x.is_integer() and abs(x) <= 2**53) for x in bounds):
        return cast(ops.arange(*[x if isinstance(x, Size) else int(x) for x in bounds]), start.dtype)
    first, last, step = map(float, bounds)
    # In halves, the distance from one end of float64 to the other still fits.
    half = 1 if math.isfinite(last - first) else 0.5
    steps = (last * half - first * half) / step / half
    require(steps < 2**63, f"there is no range from {first} to {last} by {step}")
    counts = cast(Iota(math.ceil(max(steps, 0))), FLOAT64)
    return cast((counts * (step * half) + first * half) / half, start.dtype)


def _range_of_floats(dtype: DType, first: Value, last: Value, step: Value) -> Value:
    """A run counts the elements, so that the plan does not depend on the bounds."""
    half = ops.where(ops.isfinite(last - first), 1.0, 0.5)
    steps = (last * half - first * half) / step / half
    refuse(ops.equal(step, 0), ShapeError, "delta is 0")
    refuse(~(steps < 2.0**63), ShapeError, "there is no range with these bounds")
    counts = cast(Iota(sizes.maximum(dim_of(computed(cast(ops.ceil(steps), INT64))), 0)), FLOAT64)
    return cast((counts * (step * half) + first * half) / half, dtype)


@operator("EyeLike", 9, float16=as_given)
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    require(x.ndim == 2, "it takes a matrix")
    return ops.eye(*x.shape, k, DTYPE_OF.get(dtype, x.dtype))


@operator("OneHot", 9, float16=moves)
def one_hot(indices: Value, depth: Value, values: Value, *, opset: int, axis: int = -1) -> Value:
    axis, length = as_axis(axis, indices.ndim + 1), dim_of(cast(depth, INT64))
    require(length >= 0, f"the depth is {length}")
    wanted = ops.expand_dims(cast(indices, INT64), axis)
    places = positions((*indices.shape[:axis], length, *indices.shape[axis:]), axis)
    if opset >= 11:  # before that, a negative index chose nothing
        wanted = ops.where(wanted < 0, wanted + length, wanted)
    return ops.where(ops.equal(wanted, places), values[1], values[0])


def _cosine_window(size: Value, weights: tuple[float, ...], periodic: int, element_type: int) -> Value:
    length = dim_of(size)
    angles: Any = cast(Iota(sizes.maximum(length, 0)), FLOAT64) * (2 * math.pi) / (length if periodic else length - 1)
    window: Any = weights[0] + sum(weight * ops.cos(k * angles) for k, weight in enumerate(weights[1:], 1))
    return cast(window, DTYPE_OF[element_type])


@operator("HannWindow", 17)
def hann_window(size: Value, *, periodic: int = 1, output_datatype: int = 1) -> Value:
    return _cosine_window(size, (0.5, -0.5), periodic, output_datatype)


@operator("BlackmanWindow", 17)
def blackman_window(size: Value, *, periodic: int = 1, output_datatype: int = 1) -> Value:
    return _cosine_window(size, (0.42, -0.5, 0.08), periodic, output_datatype)


@operator("HammingWindow", 17)
def hamming_window(
    size: Value, *, opset: int, alpha: float = 0.54, beta: float = 0.46, periodic: int = 1, output_datatype: int = 1
) -> Value:
    return _cosine_window(size, (alpha, -beta) if opset >= 29 else (25 / 46, -21 / 46), periodic, output_datatype)
