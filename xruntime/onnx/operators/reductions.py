"""Operators along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable

from xruntime import ops
from xruntime.graph.dtypes import FLOAT64, FLOATS
from xruntime.graph.sizes import assume, minimum
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import dim_of
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.layout import distinct_axes, flatten, input_or_attribute
from xruntime.onnx.operators.means import mean, rescaled
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_axis
from xruntime.ops.reductions import kept_or_dropped, reduce_over
from xruntime.ops.statistics import mean_over
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow, with_shape

Reducer = Callable[[Value, Integers], Value]  # keeps the reduced axes


def _floating(x: Value) -> Value:
    return x if x.dtype in FLOATS else cast(x, FLOAT64)


def _combining(combine: str) -> Reducer:
    """Unlike NumPy's `max` and `min`, ONNX's give their identity for an empty axis."""
    return functools.partial(reduce_over, combine)


_sum = _combining("sum")


def _l2_norm(x: Value, axes: Integers) -> Value:
    scaled, scale = rescaled(x, axes)
    return ops.sqrt(_sum(ops.square(scaled), axes)) / scale


def _log_sum(x: Value, axes: Integers) -> Value:
    scaled, scale = rescaled(x, axes)
    total = _sum(scaled, axes)
    return ops.where(ops.isinf(total / scale), ops.log(total) - ops.log(scale), ops.log(total / scale))


def _reduction(op_type: str, reducer: Reducer, reducer_in_norm: Reducer | None = None) -> None:
    @operator(op_type)
    def rule(
        x: Value,
        given: Value | None = None,
        *,
        in_norm: bool,
        axes: Integers | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        chosen = input_or_attribute(given, axes) or range(0 if noop_with_empty_axes else x.ndim)
        reduced = distinct_axes(chosen, x.ndim) if x.ndim else ()
        reduce = reducer_in_norm if in_norm and reducer_in_norm and x.dtype in FLOATS else reducer
        return kept_or_dropped(cast(reduce(x, reduced), x.dtype), reduced, keepdims)


_reduction("ReduceSum", _sum)
_reduction("ReduceProd", _combining("prod"))
_reduction("ReduceMax", _combining("max"))
_reduction("ReduceMin", _combining("min"))
_reduction("ReduceMean", mean, mean_over)
_reduction("ReduceL1", lambda x, axes: _sum(abs(x), axes))
_reduction("ReduceL2", _l2_norm)
_reduction("ReduceSumSquare", lambda x, axes: _sum(ops.square(x), axes))
_reduction("ReduceLogSum", _log_sum)
_reduction("ReduceLogSumExp", lambda x, axes: ops.logsumexp(_floating(x), axis=axes, keepdims=True))


def _search(op_type: str, find: Callable[..., Value]) -> None:
    @operator(op_type)
    def rule(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        if select_last_index:
            return x.shape[as_axis(axis, x.ndim)] - 1 - find(ops.flip(x, axis), axis, keepdims=bool(keepdims))
        return find(x, axis, keepdims=bool(keepdims))


_search("ArgMax", ops.argmax)
_search("ArgMin", ops.argmin)


def _scan(op_type: str, scan: Callable[..., Value], identity: int) -> None:
    @operator(op_type, 11)
    def rule(x: Value, along: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
        axis = as_axis(dim_of(along), x.ndim)
        x = ops.flip(x, axis) if reverse else x
        if exclusive:
            shifted = minimum(x.shape[axis], 1)
            first = ops.full_like(narrow(x, axis, 0, shifted), identity)
            x = ops.concatenate([first, narrow(x, axis, 0, x.shape[axis] - shifted)], axis)
        result = scan(x, axis, dtype=x.dtype)
        return ops.flip(result, axis) if reverse else result


_scan("CumSum", ops.cumsum, 0)
_scan("CumProd", ops.cumprod, 1)


def log_softmax(x: Value, axis: int) -> Value:
    """ONNX wants a log-probability near 0 to keep its digits, so the 1 of the largest term stays out of the sum."""
    shifted = x - reduce_over("max", x, [axis])
    is_largest = ops.equal(shifted, 0)
    ties = _sum(cast(is_largest, shifted.dtype), (axis,)) - 1
    return shifted - ops.log1p(_sum(ops.where(is_largest, 0, ops.exp(shifted)), (axis,)) + ties)


def _hardmax(x: Value, axis: int) -> Value:
    if assume(x.shape[axis] == 0, False):
        return x
    return cast(ops.equal(ops.argmax(x, axis, keepdims=True), positions(x.shape, axis)), x.dtype)


def _over_classes(op_type: str, function: Callable[..., Value]) -> None:
    """Before opset 13, the classes are all axes from `axis` on."""

    @operator(op_type)
    def rule(x: Value, *, opset: int, axis: int | None = None) -> Value:
        axis = as_axis((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
        if opset >= 13 or axis == x.ndim - 1:
            return function(x, axis=axis)
        return with_shape(function(flatten(x, axis=axis), axis=1), x.shape)


_over_classes("Softmax", ops.softmax)
_over_classes("LogSoftmax", log_softmax)
_over_classes("Hardmax", _hardmax)


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return mean(x, range(2, x.ndim))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return ops.max(x, tuple(range(2, x.ndim)), keepdims=True)
