"""Means and norms whose sums do not overflow where the answer fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xruntime import ops
from xruntime.graph.dtypes import FLOAT64, FLOATS, INT64, UINT64
from xruntime.graph.sizes import product
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand
from xruntime.ops.reductions import reduce_over
from xruntime.ops.statistics import mean_over
from xruntime.primitives.maps import cast, constant, size_value

TotalOf = Callable[[Callable[[Value], Value]], Value]  # adds up some function of each term
_LARGE, _FAR = 2.0**320, 2.0**704  # a row beyond _LARGE or its inverse is scaled back into range by _FAR


def rescaled(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """`x * scale` in float64, and `scale`: a power of two for each row, which keeps sums of squares in range."""
    one = constant(1, FLOAT64)
    if x.dtype is not FLOAT64:
        return cast(x, FLOAT64), one
    largest = reduce_over("max", abs(x), axes)
    scale = ops.where(largest > _LARGE, 1 / _FAR, ops.where(largest < 1 / _LARGE, _FAR, one))
    return x * scale, scale


def mean(x: Value, axes: Sequence[int]) -> Value:
    """The axes stay, as 1. A mean of integers is exact, and is rounded toward zero."""
    if x.dtype in FLOATS:
        scaled, scale = rescaled(x, axes)
        return cast(mean_over(scaled, axes) / scale, x.dtype)
    count = size_value(product(x.shape[axis] for axis in axes))
    floor, remainder = divided_total(lambda part: reduce_over("sum", part(x), axes), count)
    return cast(floor + cast((floor < 0) & (remainder > 0), floor.dtype), x.dtype)


def mean_of_terms(total_of: TotalOf, count: Value | int) -> Value:
    """The mean of floats. Where their total overflows, it is taken again on a smaller scale."""
    total = total_of(lambda x: x)
    divisor = as_operand(count, total.dtype)
    return ops.where(ops.isfinite(total), total / divisor, total_of(lambda x: x * 2.0**-32) / divisor * 2.0**32)


def divided_total(total_of: TotalOf, count: Value) -> tuple[Value, Value]:
    """The floor and remainder of a total of integers over their count, though the total may not fit in 64 bits.

    This is long division with two digits of 32 bits.
    """
    high = total_of(lambda x: (x if x.dtype is UINT64 else cast(x, INT64)) >> 32)
    low = total_of(lambda x: cast(x, UINT64) & 0xFFFFFFFF)
    count, unsigned = cast(count, high.dtype), cast(count, UINT64)
    rest = (cast(high % count, UINT64) << 32) + low % unsigned
    return ((high // count) << 32) + cast(low // unsigned + rest // unsigned, high.dtype), rest % unsigned
