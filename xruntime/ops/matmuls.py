"""`matmul`, and the ops built on it or like it: `dot`, `tensordot`, `outer`, `kron`, `cross`."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import ShapeError, UnsupportedError
from xruntime.graph.dtypes import FLOATS, INT8, UINT8, result_dtype
from xruntime.graph.op import op
from xruntime.graph.sizes import assume, broadcast_shapes, hint, product, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import (
    as_axes,
    as_axis,
    as_dim,
    as_list,
    as_operand,
    as_value,
    check_cast,
    result_type,
    ufunc_options,
    widened,
    working_type,
)
from xruntime.ops.joining import stack
from xruntime.ops.layout import expand_dims, matrix_transpose, moveaxis, ndim, with_rank, without_axes
from xruntime.ops.reductions import kept_or_dropped, reduce_over
from xruntime.primitives.maps import Map, cast, constant
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.narrow_matmul import LONGEST_EXACT_K, IntegerMatMul, kernel_zeros
from xruntime.primitives.views import flat, split_views, stretch, viewed, with_shape

_FEWEST_COLUMNS = 4  # for which the kernel for bytes beats a fused loop


class _PlaneVectorsError(UnsupportedError, ShapeError):
    """A cross product of vectors of 2, which only some releases of NumPy have."""


def in_common_dtype(*operands: Any, dtype: Any = None, casting: str = "same_kind") -> list[Value]:
    """Operands in one dtype. Python numbers are not weak here, as in NumPy."""
    values = [as_value(x) for x in operands]
    dtype = result_type(*values) if dtype is None else result_dtype(dtype)
    for x in values:
        check_cast(x.dtype, dtype, casting)
    return [cast(x, dtype) for x in values]


def _require_inner(a: Value, left: int, b: Value, right: int) -> None:
    """`left` and `right` are the axes that are summed over."""
    if not assume(a.shape[left] == b.shape[right], True):
        raise ShapeError(
            f"the inner sizes {a.shape[left]} and {b.shape[right]} differ: "
            f"axis {left} of the first operand, and axis {right} of the second"
        )


def _multiply_and_sum(a: Value, b: Value, axis: int, keepdims: bool = False) -> Value:
    """`axis` counts from the end."""
    terms = widened(a) * widened(b)
    axes = [terms.ndim + axis]
    return cast(kept_or_dropped(reduce_over("sum", terms, axes), axes, keepdims), a.dtype)


@op
def matmul(
    x1: Any, x2: Any, out: None = None, *, dtype: Any = None, casting: str = "same_kind", **options: Any
) -> Value:
    ufunc_options(**options)
    a, b = in_common_dtype(x1, x2, dtype=dtype, casting=casting)
    if not a.ndim or not b.ndim:
        raise ShapeError("a scalar has no matrix product; use `*`")
    _require_inner(a, a.ndim - 1, b, max(b.ndim - 2, 0))
    if b.ndim == 1:
        return _multiply_and_sum(a, b, -1)
    if a.ndim == 1:
        return without_axes(matmul(with_rank(a, 2), b), [b.ndim - 2])
    x, w = _narrowest(a), _narrowest(b)
    are_bytes = {x.dtype, w.dtype} <= {INT8, UINT8} and assume(b.shape[-1] >= _FEWEST_COLUMNS, True)
    if are_bytes and (
        a.itemsize <= 4 or assume(a.shape[-1] <= LONGEST_EXACT_K, True)
    ):  # sums that wrap have the right low bits
        return cast(matmul_of_bytes(x, constant(0, x.dtype), w, constant(0, w.dtype)), a.dtype)
    if a.dtype not in FLOATS:
        return _multiply_and_sum(expand_dims(a, -1), expand_dims(b, -3), -2)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return cast(MatMul(*[stretch(widened(x), (*batch, *x.shape[-2:])) for x in (a, b)]), a.dtype)


def _narrowest(x: Value) -> Value:
    """An integer operand as it was before a cast to a wider integer."""
    base, views = split_views(x)
    is_widened = isinstance(base, Map) and base.functor == "cast" and base.dtype.kind in "iu" and base.itemsize > 1
    return viewed(base.operands[0], views) if is_widened and np.can_cast(base.operands[0].dtype, base.dtype) else x


def matmul_of_bytes(a: Value, a_zero: Value, b: Value, b_zero: Value) -> Value:
    """Exactly, in int32. The operands have two axes or more; `a_zero` may differ by row, and `b_zero` by column."""
    _require_inner(a, a.ndim - 1, b, b.ndim - 2)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return IntegerMatMul(*[stretch(x, (*batch, *x.shape[-2:])) for x in (a, b)], *kernel_zeros(a_zero, b, b_zero))


@op
def fully_connected(x: Any, weight: Any, bias: Any = None) -> Value:
    x, weight = as_value(x), as_value(weight)
    require(weight.ndim == 2, f"the weight has shape [outputs, inputs], not {weight.shape}")
    dtype = result_type(x, weight, *([] if bias is None else [bias]))
    wide = working_type(dtype)
    result = matmul(cast(x, wide), matrix_transpose(cast(weight, wide)))
    return cast(result if bias is None else result + as_operand(bias, wide), dtype)


@op
def vecdot(
    x1: Any,
    x2: Any,
    out: None = None,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
    casting: str = "same_kind",
    **options: Any,
) -> Value:
    ufunc_options(**options)
    a, b = in_common_dtype(x1, x2, dtype=dtype, casting=casting)
    _require_inner(a, as_axis(axis, a.ndim), b, as_axis(axis, b.ndim))
    result = _multiply_and_sum(moveaxis(a, axis, -1), moveaxis(b, axis, -1), -1, keepdims)
    return moveaxis(result, -1, axis) if keepdims else result


@op
def matvec(x1: Any, x2: Any, out: None = None, **options: Any) -> Value:
    require(ndim(x1) >= 2 and ndim(x2) >= 1, "it needs a matrix and a vector")
    return vecdot(x1, expand_dims(x2, -2), axis=-1, keepdims=False, **options)


@op
def vecmat(x1: Any, x2: Any, out: None = None, **options: Any) -> Value:
    require(ndim(x1) >= 1 and ndim(x2) >= 2, "it needs a vector and a matrix")
    result = matmul(expand_dims(x1, -2), x2, **options)
    return without_axes(result, [result.ndim - 2])


@op
def vdot(a: Any, b: Any) -> Value:
    return matmul(flat(as_value(a)), flat(as_value(b)))


@op
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    a, b = in_common_dtype(a, b)
    if not isinstance(axes, (list, tuple)) and not ndim(axes):
        count = int(as_dim(axes))
        axes = range(-count, 0), range(count)
    left, right = (as_axes(given, x.ndim) for given, x in zip(as_list(axes), (a, b), strict=True))
    require(len(left) == len(right), f"axes {left} and {right} do not pair up")
    for i, j in zip(left, right, strict=True):
        _require_inner(a, i, b, j)
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(right)))
    rows, inner, columns = a.shape[: a.ndim - len(left)], product(b.shape[: len(right)]), b.shape[len(right) :]
    if not left:
        return with_shape(a, (*rows, *[1] * b.ndim)) * b
    b = with_shape(b, (inner, product(columns)) if columns else (inner,))
    return with_shape(matmul(with_shape(a, (*rows, inner)), b), (*rows, *columns))


@op
def dot(a: Any, b: Any, out: None = None) -> Value:
    return tensordot(a, b, (-1, -min(ndim(b), 2)) if ndim(a) and ndim(b) else 0)


@op
def inner(a: Any, b: Any) -> Value:
    return tensordot(a, b, (-1, -1) if ndim(a) and ndim(b) else 0)


@op
def outer(a: Any, b: Any, out: None = None) -> Value:
    return tensordot(flat(as_value(a)), flat(as_value(b)), 0)


@op
def kron(a: Any, b: Any) -> Value:
    rank = max(ndim(a), ndim(b))
    a, b = (with_rank(x, rank) for x in in_common_dtype(a, b))
    blocks = expand_dims(a, range(1, 2 * rank, 2)) * expand_dims(b, range(0, 2 * rank, 2))
    return with_shape(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@op
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Value:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = in_common_dtype(moveaxis(a, axisa, -1), moveaxis(b, axisb, -1))
    for x in (a, b):
        message = f"it needs vectors of 3, not {x.shape[-1]}; in the plane, write ax * by - ay * bx"
        require(x.shape[-1] == 3, message, _PlaneVectorsError if hint(x.shape[-1]) == 2 else ShapeError)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
