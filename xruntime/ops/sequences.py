"""Running sums and products, differences and integrals along an axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph.dtypes import BOOL, FLOAT64, FLOATS, INT64, UINT64
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import Dim, assume, key, require
from xruntime.graph.value import Value
from xruntime.ops import installed, reductions
from xruntime.ops.arguments import (
    as_axes,
    as_axis,
    as_dim,
    as_operand,
    as_shape,
    as_value,
    float_type,
    only_default,
    plain,
    result_type,
    widened,
)
from xruntime.ops.indexing import part
from xruntime.ops.joining import concatenate, joined
from xruntime.ops.layout import along, ndim, resized
from xruntime.ops.numeric import where
from xruntime.ops.padding import pad
from xruntime.ops.reductions import accumulator_type, nan_as
from xruntime.ops.taking import flat_or_along
from xruntime.ops.ufuncs import equal, not_equal
from xruntime.primitives.along_axis import AlongAxis
from xruntime.primitives.maps import Iota, cast
from xruntime.primitives.views import stretch, with_shape

if TYPE_CHECKING:
    from xruntime.api.types import Ints, TensorLike


def doubling_steps(length: Dim) -> list[int]:
    """1, 2, 4, ... to at least half of `length`. For a symbolic length the count is a multiple of 4, to save plans."""
    batch, count = 1 if isinstance(key(length), int) else 4, 0
    while assume(length > 1 << count, False):
        count += batch
    return [1 << bit for bit in range(count)]


def _running(name: str, function: str, instead_of_nan: int | None = None) -> Op:
    def rule(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Value:
        x, index = flat_or_along(a if instead_of_nan is None else nan_as(instead_of_nan, a), axis)
        x = cast(x, accumulator_type(x, dtype))
        return cast(AlongAxis(function, cast(x, INT64) if x.dtype is BOOL else widened(x), index), x.dtype)

    return define(name, rule)


def _cumulative(name: str, running: Op, identity: int) -> Op:
    def rule(x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Value:
        if axis is None and ndim(x) > 1:
            raise ShapeError("a tensor of rank 2 or more needs an axis")
        result = running(x, axis, dtype)
        widths = {0 if axis is None else int(as_dim(axis)): (1, 0)}
        return pad(result, widths, constant_values=identity) if include_initial else result

    return define(name, rule)


cumsum = _running("cumsum", "cumsum")
cumprod = _running("cumprod", "cumprod")
nancumsum = _running("nancumsum", "cumsum", 0)
nancumprod = _running("nancumprod", "cumprod", 1)
cumulative_sum = _cumulative("cumulative_sum", cumsum, 0)
cumulative_prod = _cumulative("cumulative_prod", cumprod, 1)


@op
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Value:
    x, order = as_value(a), int(as_dim(n))
    if order == 0:
        return x
    require(order > 0, f"the order must not be negative, as {order} is")
    axis = as_axis(axis, x.ndim)
    pieces = [as_value(piece) for piece in (prepend, x, append) if piece is not None]
    x = concatenate([piece if piece.ndim else stretch(piece, resized(x.shape, axis, 1)) for piece in pieces], axis)
    for _ in range(order):
        later, earlier = part(x, axis, 1, None), part(x, axis, None, -1)
        x = not_equal(later, earlier) if x.dtype is BOOL else later - earlier
    return x


@op
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Value:
    x = as_operand(p, result_type(p, period))
    index, half = as_axis(axis, x.ndim), period / 2 if x.dtype in FLOATS else period // 2
    steps = cast(diff(x if installed.UNWRAP_PROMOTES_FIRST else p, axis=index), x.dtype)
    wrapped = (steps + half) % period - half
    is_even = equal(2 * half, period) if isinstance(period, Value) else 2 * half == period
    # A step of exactly half the period keeps its direction.
    wrapped = where(equal(wrapped, -half) & (steps > 0) & is_even, half, wrapped)
    corrections = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    later = part(x, index, 1, None) + cumsum(corrections, index, x.dtype)
    return with_shape(joined([part(x, index, None, 1), later], index), x.shape)


@op
def vander(x: Any, N: Any = None, increasing: bool = False) -> Value:  # noqa: N803
    x = as_operand(x, result_type(as_value(x), np.int64(0)))
    require(x.ndim == 1, "it needs a rank of 1")
    (count,) = x.shape if N is None else as_shape(N)
    powers = cumprod(where(equal(Iota(count), 0), 1, x[:, None]), 1)
    return powers if increasing else powers[:, ::-1]


@op
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Value:
    y = as_value(y)
    index = as_axis(axis, y.ndim)
    if x is not None:
        dx = along(diff(x), index, y.ndim) if ndim(x) == 1 else diff(x, axis=axis)
    return reductions.sum((part(y, index, 1, None) + part(y, index, None, -1)) * dx / 2.0, axis)


def _distances(places: Value) -> Value:
    """From each coordinate to the next, as floats."""
    if places.dtype in FLOATS or not installed.GRADIENT_SUBTRACTS_INTEGERS:
        return diff(cast(places, float_type(places)))
    steps = diff(cast(places, UINT64))  # these wrap, so the sign comes from a comparison
    return where(places[1:] < places[:-1], -cast(-steps, FLOAT64), cast(steps, FLOAT64))


def _slope(f: Any, axis: int, spacing: Any) -> Value:
    y = as_operand(f, float_type(f))
    require(y.shape[axis] >= 2, f"axis {axis} needs at least 2 elements")
    before, here, after = part(y, axis, None, -2), part(y, axis, 1, -1), part(y, axis, 2, None)
    first, last = diff(part(y, axis, None, 2), axis=axis), diff(part(y, axis, -2, None), axis=axis)
    if not ndim(spacing):
        slopes = [first / spacing, (after - before) / (2.0 * spacing), last / spacing]
    else:
        places = as_value(spacing)
        require(places.ndim == 1 and places.shape[0] == y.shape[axis], f"coordinates must match axis {axis}")
        steps = along(_distances(places), axis, y.ndim)
        back, ahead = part(steps, axis, None, -1), part(steps, axis, 1, None)
        inner = (
            -ahead / (back * (back + ahead)) * before
            + (ahead - back) / (back * ahead) * here
            + back / (ahead * (back + ahead)) * after
        )
        # For evenly spaced coordinates NumPy uses the plain formula, which differs on overflow and on NaN in `here`.
        step = part(steps, axis, None, 1)
        inner = where(reductions.all(equal(steps, step)), (after - before) / (2.0 * step), inner)
        slopes = [first / step, inner, last / part(steps, axis, -1, None)]
    return with_shape(joined([cast(slope, y.dtype) for slope in slopes], axis), y.shape)


_gradient_along = define("gradient.along", _slope)


@plain
def gradient(f: TensorLike, *varargs: TensorLike, axis: Ints | None = None, edge_order: int = 1) -> Any:
    """The slope by central differences: a tensor for one axis, or a tuple for several. `varargs` are the spacings."""
    only_default("edge_order", edge_order, 1)
    axes = as_axes(axis, ndim(f))
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ShapeError(f"gradient needs one spacing for each of {len(axes)} axes, not {len(spacings)}")
    slopes = tuple(_gradient_along(f, *pair) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes
