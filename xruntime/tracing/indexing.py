"""`x[index]` and `x[index] = value` on traced arrays, masks included."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import BoundsError
from xruntime.graph.dtypes import BOOL, INT64, DType
from xruntime.graph.node import user_line
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size, keys, require
from xruntime.graph.value import Input, SizeScalar, in_order
from xruntime.ops.arguments import fits
from xruntime.tracing.arrays import Traced
from xruntime.tracing.masks import Masked
from xruntime.tracing.numbers import check_integer
from xruntime.tracing.places import index_items, is_basic


def select(array: Traced, index: Any) -> Any:
    mask = _leading_mask(index)
    if mask is not None and not (mask.is_static and _is_constant(mask)):
        return Masked(array.graph, _under_mask(array, index).place.read(), mask.place.read())
    result = OPS["getitem"](array, _with_known_masks(index, at_any_cost=True))
    items = index_items(index)
    if any(item is ... for item in items):
        result.scalar = False
    # An index array of rank 0 makes a copy, where a scalar makes a view.
    is_copy = result.place.link and any(isinstance(item, Traced) and not item.scalar for item in items)
    return result.copy("K") if is_copy else result


def assign(array: Traced, index: Any, value: Any) -> None:
    trace = array.graph
    link = value.place.link if isinstance(value, Traced) else None
    if link and link.parent is array.place and link.op.name == "getitem":  # noqa: SIM102
        if trace.are_same(link.arguments[0][1], index):  # the end of `x[i] += y`, which has written already
            return
    if isinstance(value, Masked):
        mask = _leading_mask(index)
        if mask is None or not trace.are_same(value.mask, mask):
            raise value.refusal()
        array = _under_mask(array, index)
        if value.whole.ndim != array.ndim:
            raise value.refusal()
        index, value = ..., OPS["where"](value.spread_mask(), value.whole.astype(array.dtype), array)
    if array.dtype.kind in "iu":
        _check_scalars(value, array.dtype, all(map(is_basic, index_items(index))))
    index = _with_known_masks(index, at_any_cost=OPS["ndim"](value) > 0)
    array.place.write(trace.snapshot(OPS["setitem"](array, index, value)))


def _check_scalars(value: Any, dtype: DType, has_basic_index: bool) -> None:
    """NumPy casts an array into an integer array, but raises for most scalars that do not fit."""
    checks_numpy_scalars = has_basic_index and dtype.kind == "i"
    if isinstance(value, (list, tuple)):
        for item in value:
            _check_scalars(item, dtype, has_basic_index)
    elif isinstance(value, Size):
        if dtype is not INT64 and not fits(value, dtype):
            raise OverflowError(f"{user_line()}: Python integer {value.hint} out of bounds for {dtype}")
    elif isinstance(value, Traced):
        if value.scalar and (value.number or checks_numpy_scalars) and not np.can_cast(value.dtype, dtype):
            check_integer(value, dtype)
    elif isinstance(value, np.generic):
        if checks_numpy_scalars:
            np.array(int(value), dtype)
    elif isinstance(value, float):
        np.array(int(value), dtype)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Traced) and item.dtype is BOOL and item.ndim > 0


def _leading_mask(index: Any) -> Traced | None:
    """The mask of `x[mask]` or of `x[mask, 1:]`."""
    first, *rest = index_items(index) or (None,)
    return first if _is_mask(first) and all(map(is_basic, rest)) else None


def _under_mask(array: Traced, index: Any) -> Traced:
    """The view that the mask chooses from."""
    mask, *rest = index_items(index)
    message = f"{user_line()}: a mask of shape {mask.shape} does not match an array of shape {array.shape}"
    require(mask.ndim <= array.ndim, message, BoundsError)
    for axis, (have, want) in enumerate(zip(mask.shape, array.shape, strict=False)):
        if have != want:
            raise BoundsError(f"{message} in axis {axis}")
    return array[(*[slice(None)] * mask.ndim, *rest)] if rest else array


def _with_known_masks(index: Any, *, at_any_cost: bool) -> Any:
    """Evaluates the masks that no input array decides: all of them, or just those that would need no guard."""

    def known(item: Any) -> Any:
        evaluates = _is_mask(item) and item.is_static and (at_any_cost or _is_constant(item))
        return item.concrete() if evaluates else item

    return tuple(map(known, index)) if isinstance(index, tuple) else known(index)


def _is_constant(array: Traced) -> bool:
    return not any(
        isinstance(value, (Input, SizeScalar)) or not all(isinstance(dim, int) for dim in keys(value.shape))
        for value in in_order([array.place.read().value])
    )
