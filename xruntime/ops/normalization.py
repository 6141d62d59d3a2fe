"""Softmax and the norms of neural networks. Integers become float64, and float16 is rounded once."""

from __future__ import annotations

from typing import Any

from xruntime.graph.dtypes import DType
from xruntime.graph.op import op
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand, as_value, float_type, reduced_axes, working_type
from xruntime.ops.numeric import where
from xruntime.ops.reductions import kept_or_dropped, reduce_over
from xruntime.ops.statistics import mean_over
from xruntime.ops.ufuncs import exp, isfinite, log, rsqrt, square
from xruntime.primitives.maps import cast
from xruntime.primitives.reductions import Softmax


def _rows(x: Any, axis: Any, *parameters: Any) -> tuple[Value, tuple[int, ...], DType]:
    """`x` in the dtype to work in, the axes of a row, and the result's dtype."""
    value = as_value(x)
    dtype = float_type(value, *parameters)
    return cast(value, working_type(dtype)), reduced_axes(value, axis), dtype


@op
def softmax(x: Any, axis: Any = -1) -> Value:
    x, axes, dtype = _rows(x, axis)
    if len(axes) == 1:
        return cast(Softmax(x, axes[0]), dtype)
    powers = exp(x - reduce_over("max", x, axes))
    return cast(powers / reduce_over("sum", powers, axes), dtype)


@op
def log_softmax(x: Any, axis: Any = -1) -> Value:
    x, axes, dtype = _rows(x, axis)
    shifted = x - reduce_over("max", x, axes)
    return cast(shifted - log(reduce_over("sum", exp(shifted), axes)), dtype)


@op
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Value:
    x, axes, dtype = _rows(x, axis)
    largest = reduce_over("max", x, axes)
    shift = where(isfinite(largest), largest, 0)
    return kept_or_dropped(cast(log(reduce_over("sum", exp(x - shift), axes)) + shift, dtype), axes, keepdims)


def _scaled(x: Value, axes: tuple[int, ...], eps: Any, gain: Any) -> Value:
    unit = x * rsqrt(mean_over(square(x), axes) + as_operand(eps, x.dtype))
    return unit if gain is None else unit * as_operand(gain, x.dtype)


@op
def layer_norm(x: Any, gain: Any = None, bias: Any = None, *, axis: Any = -1, eps: Any = 1e-5) -> Value:
    x, axes, dtype = _rows(x, axis, gain, bias)
    result = _scaled(x - mean_over(x, axes), axes, eps, gain)
    return cast(result if bias is None else result + as_operand(bias, x.dtype), dtype)


@op
def rms_norm(x: Any, gain: Any = None, *, axis: Any = -1, eps: Any = 1e-6) -> Value:
    x, axes, dtype = _rows(x, axis, gain)
    return cast(_scaled(x, axes, eps, gain), dtype)
