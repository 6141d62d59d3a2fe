"""Sums, products, extremes and counts over axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xruntime.errors import DomainError, ShapeError
from xruntime.graph.dtypes import BOOL, FLOATS, INT64, UINT64, DType, result_dtype
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import assume, product, require
from xruntime.graph.value import Value
from xruntime.ops import numeric, ufuncs
from xruntime.ops.arguments import as_operand, as_value, check_mask, reduced_axes, widened
from xruntime.ops.casting import converted
from xruntime.ops.joining import joined
from xruntime.ops.layout import moveaxis, without_axes
from xruntime.ops.taking import flat_or_along
from xruntime.primitives.along_axis import AlongAxis
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.views import flat, stretch, with_shape

_PAIRWISE = {
    "sum": ufuncs.add,
    "prod": ufuncs.multiply,
    "fmax": ufuncs.fmax,
    "fmin": ufuncs.fmin,
    "max": ufuncs.maximum,
    "min": ufuncs.minimum,
}


def reduce_over(combine: str, x: Value, axes: Sequence[int]) -> Value:
    """`Reduce` for every dtype. The axes stay, as 1."""
    if x.dtype is BOOL:
        combine = {"sum": "max", "prod": "min"}.get(combine, combine)
    return cast(Reduce(combine, widened(x), sorted(axes)), x.dtype) if axes else x


def kept_or_dropped(x: Value, axes: Sequence[int], keepdims: Any) -> Value:
    """Applies `keepdims` to a result whose reduced axes still have size 1."""
    return x if keepdims else without_axes(x, axes)


def as_mask(where: Any, x: Value) -> Value:
    check_mask(where)
    return stretch(as_operand(where, BOOL), x.shape)


def masked(x: Value, where: Any, fill: Any) -> Value:
    return x if where is True else numeric.where(as_mask(where, x), x, as_operand(fill, x.dtype))


def accumulator_type(x: Value, dtype: Any) -> DType:
    """Unless told otherwise, NumPy sums and multiplies integers in 64 bits."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(x.dtype.kind, x.dtype) if dtype is None else result_dtype(dtype)


def nan_as(fill: Any, a: Any) -> Value:
    x = as_value(a)
    return numeric.where(ufuncs.isnan(x), fill, x) if x.dtype in FLOATS else x


def _reduction(combine: str, x: Value, axis: Any, keepdims: Any, initial: Any, where: Any) -> Value:
    axes, neutral = reduced_axes(x, axis), {"sum": 0, "prod": 1}.get(combine, initial)
    if neutral is None:
        if where is not True:
            raise ShapeError(f"{combine} has no identity, so where= needs initial=")
        for index in axes:
            require(x.shape[index] != 0, f"axis {index} is empty, and {combine} has no identity; give initial=")
    x = masked(x, where, neutral)
    if initial is None:
        return kept_or_dropped(reduce_over(combine, x, axes), axes, keepdims)
    return kept_or_dropped(
        cast(_starting_from(as_initial(initial, x.dtype), combine, x, axes), x.dtype), axes, keepdims
    )


def as_initial(initial: Any, dtype: DType) -> Value:
    start = as_operand(initial, dtype)
    require(not start.ndim, f"initial= is one number, not a tensor of shape {start.shape}")
    return start


def _starting_from(start: Value, combine: str, x: Value, axes: Sequence[int]) -> Value:
    start, x = widened(start), widened(x)
    if combine != "prod" or x.dtype not in FLOATS or not axes:
        return _PAIRWISE[combine](start, reduce_over(combine, x, axes))
    # NumPy multiplies from `initial` on, so a small one keeps the product from overflowing. Put it first in each row.
    kept = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    rows = moveaxis(x, axes, range(len(kept), x.ndim))
    rows = with_shape(rows, (*kept, product(rows.shape[len(kept) :])))
    total = reduce_over(combine, joined([stretch(start, (*kept, 1)), rows], len(kept)), [len(kept)])
    return with_shape(total, [1 if axis in axes else dim for axis, dim in enumerate(x.shape)])


def _accumulation(name: str, combine: str, instead_of_nan: int | None = None) -> Op:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Value:
        x = as_value(a) if instead_of_nan is None else nan_as(instead_of_nan, a)
        return _reduction(combine, converted(x, accumulator_type(x, dtype)), axis, keepdims, initial, where)

    return define(name, rule)


def _extreme(name: str, combine: str, *aliases: str, skips_nan: bool = False) -> Op:
    def rule(
        a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Value:
        x = as_value(a)
        how = f"f{combine}" if skips_nan and x.dtype in FLOATS else combine
        return _reduction(how, x, axis, keepdims, initial, where)

    return define(name, rule, *aliases)


def _truth(name: str, combine: str) -> Op:
    def rule(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True) -> Value:
        return _reduction(combine, as_operand(a, BOOL), axis, keepdims, None, where)

    return define(name, rule)


def _position_of(name: str, function: str, instead_of_nan: float | None = None) -> Op:
    def rule(a: Any, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Value:
        given = as_value(a)
        x, index = flat_or_along(given, axis)
        require(x.shape[index] != 0, f"there is no {function} of an empty axis")
        if instead_of_nan is not None and x.dtype in FLOATS:
            refuse(all(ufuncs.isnan(x), index), DomainError, "a slice holds nothing but NaN")
            x = nan_as(instead_of_nan, x)
        found = AlongAxis(function, widened(x), index)
        if keepdims and found.ndim != given.ndim:
            return with_shape(found, (1,) * given.ndim)
        return kept_or_dropped(found, [index], keepdims)

    return define(name, rule)


sum = _accumulation("sum", "sum")
prod = _accumulation("prod", "prod")
nansum = _accumulation("nansum", "sum", 0)
nanprod = _accumulation("nanprod", "prod", 1)
max = amax = _extreme("max", "max", "amax")
min = amin = _extreme("min", "min", "amin")
nanmax = _extreme("nanmax", "max", skips_nan=True)
nanmin = _extreme("nanmin", "min", skips_nan=True)
any = _truth("any", "sum")
all = _truth("all", "prod")
argmax = _position_of("argmax", "argmax")
argmin = _position_of("argmin", "argmin")
nanargmax = _position_of("nanargmax", "argmax", -np.inf)
nanargmin = _position_of("nanargmin", "argmin", np.inf)


@op
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    x = as_value(a)
    if axis is not None or not x.ndim:
        return sum(as_operand(x, BOOL), axis, keepdims=keepdims)
    row = flat(x if x.itemsize == 1 else as_operand(x, BOOL))
    # A sum fuses with the test, but widens what is narrow.
    count = sum(row) if x.itemsize >= 4 else AlongAxis("count_nonzero", row, 0)
    return with_shape(count, (1,) * x.ndim if keepdims else ())


@op
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Value:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


@op
def allclose(a: Any, b: Any, *args: Any, **options: Any) -> Value:
    return all(numeric.isclose(a, b, *args, **options))


@op
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Value:
    a, b = as_value(a1), as_value(a2)
    if a.ndim != b.ndim or False in [assume(have == want, True) for have, want in zip(a.shape, b.shape, strict=True)]:
        return constant(False)
    same = ufuncs.equal(a, b)
    return all(same | ufuncs.isnan(a) & ufuncs.isnan(b) if equal_nan else same)
