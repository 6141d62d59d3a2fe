"""Means, variances and covariances."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import DTypeError, ShapeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOATS, INT64, DType, result_dtype
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import assume, product, require
from xruntime.graph.value import Value
from xruntime.ops import numeric, reductions
from xruntime.ops.arguments import (
    as_dim,
    as_operand,
    as_value,
    as_whole,
    float_type,
    only_default,
    plain,
    reduced_axes,
    result_type,
    widened,
)
from xruntime.ops.joining import concatenate
from xruntime.ops.layout import moveaxis, squeeze, transpose, with_rank
from xruntime.ops.reductions import as_mask, kept_or_dropped, masked, reduce_over
from xruntime.ops.triangles import diagonal
from xruntime.ops.ufuncs import equal, isnan, maximum, sqrt, square
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, size_value
from xruntime.primitives.views import stretch

if TYPE_CHECKING:
    from xruntime.api.results import Out
    from xruntime.api.types import Ints, TensorLike


def _count(x: Value, axes: Sequence[int], where: Any) -> Value:
    if where is True:
        return size_value(product(x.shape[axis] for axis in axes))
    return reduce_over("sum", cast(as_mask(where, x), INT64), axes)


def mean_over(x: Value, axes: Sequence[int], where: Any = True) -> Value:
    """The axes stay, as 1."""
    return reduce_over("sum", masked(x, where, 0), axes) / cast(_count(x, axes, where), float_type(x))


def _sample(a: Any, dtype: Any, where: Any, skips_nan: bool) -> tuple[Value, DType, Any]:
    """The elements in the dtype to work in, the result's dtype, and which elements count."""
    x = as_value(a)
    if skips_nan and x.dtype in FLOATS:
        where = ~isnan(x) if where is True else ~isnan(x) & as_mask(where, x)
    dtype = float_type(x) if dtype is None else result_dtype(dtype)
    return widened(cast(x, dtype)), dtype, where


def _mean(name: str, *, skips_nan: bool = False) -> Op:
    def rule(
        a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
    ) -> Value:
        x, dtype, where = _sample(a, dtype, where, skips_nan)
        axes = reduced_axes(x, axis)
        return kept_or_dropped(cast(mean_over(x, axes, where), dtype), axes, keepdims)

    return define(name, rule)


def _variance(name: str, *, root: bool = False, skips_nan: bool = False) -> Op:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Value:
        if correction is not None and not _is_zero(ddof):
            raise ShapeError("give ddof or correction, but not both")
        if dtype is None and mean is not None and not skips_nan:
            dtype = result_type(float_type(a).type(0), mean)
        x, dtype, where = _sample(a, dtype, where, skips_nan)
        if dtype not in FLOATS:
            raise UnsupportedError(f"dtype={dtype} is not supported; compute in a float and cast the result")
        axes, lost = reduced_axes(x, axis), ddof if correction is None else correction
        centre = mean_over(x, axes, where) if mean is None else as_operand(mean, x.dtype)
        freedom = _count(x, axes, where)
        freedom = cast(freedom if _is_zero(lost) else maximum(freedom - lost, 0), x.dtype)
        if skips_nan and as_value(a).dtype in FLOATS:
            freedom = numeric.where(freedom > 0, freedom, np.nan)
        variance = reduce_over("sum", masked(square(x - centre), where, 0), axes) / freedom
        return kept_or_dropped(cast(sqrt(variance) if root else variance, dtype), axes, keepdims)

    return define(name, rule)


def _is_zero(number: Any) -> bool:
    return isinstance(number, (int, float, np.number)) and number == 0


mean = _mean("mean")
nanmean = _mean("nanmean", skips_nan=True)
var = _variance("var")
std = _variance("std", root=True)
nanvar = _variance("nanvar", skips_nan=True)
nanstd = _variance("nanstd", root=True, skips_nan=True)


def _aligned(weights: Value, x: Value, axis: Any) -> Value:
    """Weights have the shape of `x`, or that of the averaged axes."""
    if weights.ndim == x.ndim and all(assume(a == b, True) for a, b in zip(weights.shape, x.shape, strict=True)):
        return weights
    if axis is None:
        raise DTypeError("an axis must be given when the shapes of the tensor and the weights differ")
    axes = reduced_axes(x, axis)
    message = f"weights of shape {weights.shape} do not match axes {axes} of shape {x.shape}"
    require(weights.ndim == len(axes), message)
    for dim, index in zip(weights.shape, axes, strict=True):
        require(dim == x.shape[index], message)
    return moveaxis(with_rank(weights, x.ndim), range(x.ndim - len(axes), x.ndim), axes)


def _average(a: Any, axis: Any, weights: Any, *, keepdims: bool) -> tuple[Value, Value]:
    x = as_value(a)
    axes = reduced_axes(x, axis)
    if weights is None:
        result = mean(x, axes, keepdims=keepdims)
        return result, stretch(cast(_count(x, axes, True), result.dtype), result.shape)
    weights = _aligned(as_value(weights), x, axis)
    dtype = result_type(as_operand(x, float_type(x)), weights)
    total = reductions.sum(weights, axes, dtype, keepdims=keepdims)
    refuse(equal(total, 0), ZeroDivisionError, "the weights sum to zero")
    result = reductions.sum(cast(x, dtype) * cast(weights, dtype), axes, keepdims=keepdims) / total
    return result, stretch(total, result.shape)


_weighted_mean = define("average.mean", lambda *args, keepdims=False: _average(*args, keepdims=keepdims)[0])
_total_weight = define("average.weight", lambda *args, keepdims=False: _average(*args, keepdims=keepdims)[1])


@plain
def average(
    a: TensorLike,
    axis: Ints | None = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    out: Out = None,
) -> Any:
    """The weighted mean. With `returned`, a pair of that and the sum of the weights."""
    result = _weighted_mean(a, axis, weights, keepdims=keepdims, out=out)
    return (result, _total_weight(a, axis, weights, keepdims=keepdims)) if returned else result


@op
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: None = None,
    aweights: None = None,
    *,
    dtype: Any = None,
) -> Value:
    """With one variable the result is a scalar, so the plan guards on whether there is only one."""
    only_default("fweights", fweights, None)
    only_default("aweights", aweights, None)
    parts, dtype = [as_value(part) for part in (m, y) if part is not None], result_dtype(dtype)
    require(all(part.ndim <= 2 for part in parts), "it needs a rank of at most 2")
    # Whatever `rowvar` says, NumPy takes a `y` of one row as one variable.
    by_row = [rowvar, *[rowvar or (part.ndim == 2 and assume(part.shape[0] == 1, False)) for part in parts[1:]]]
    parts = [with_rank(part if as_it_is else transpose(part), 2) for part, as_it_is in zip(parts, by_row, strict=True)]
    require(y is None or parts[0].shape[0] > 0, "the first tensor has no variables; pass y alone", UnsupportedError)
    rows = widened(cast(concatenate(parts), dtype))
    deviations = rows - mean_over(rows, [1])
    freedom = sizes.maximum(rows.shape[1] - (int(not bias) if ddof is None else as_dim(as_whole(ddof))), 0)
    return cast(squeeze(deviations @ transpose(deviations) / freedom), dtype)


@op
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Value:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = sqrt(diagonal(covariance))
    return numeric.clip(covariance / spread[:, None] / spread, -1, 1)
