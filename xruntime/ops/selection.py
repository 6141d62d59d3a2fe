"""Sorting, and choosing elements by their values. NumPy has most of the kernels, and nothing could fuse with them."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOATS, INT32, INT64, UINT8, NDArray
from xruntime.graph.op import define, op
from xruntime.graph.sizes import Dim, assume, product, require
from xruntime.graph.value import Value
from xruntime.ops import ufuncs
from xruntime.ops.arguments import as_axis, as_dim, as_value, only_default, plain, widened
from xruntime.ops.layout import moveaxis, with_rank
from xruntime.ops.numeric import where
from xruntime.ops.taking import flat_or_along, take, take_along_axis
from xruntime.primitives.callback import ResultType, call_numpy, may_call_numpy, task, true_positions
from xruntime.primitives.maps import Iota, bitcast, cast, size_value
from xruntime.primitives.top_k import ROW_SORTED_WHOLE, TopK, best_places
from xruntime.primitives.views import flat, with_shape

if TYPE_CHECKING:
    from xruntime.api.types import IntLike, TensorLike

_ALWAYS_FEW = 32  # results of top_k
_INFINITY_BITS = 0x7F800000


def _nonzero(a: Any) -> tuple[Value, ...]:
    x = as_value(a)
    if not x.ndim:
        raise ShapeError("a scalar has no axis to give positions on; use np.atleast_1d(x)")
    positions = true_positions(x)
    return tuple(positions[axis] for axis in range(x.ndim))


nonzero = define("nonzero", _nonzero, results=lambda a: a.ndim)


@op
def flatnonzero(a: Any) -> Value:
    return flat(true_positions(flat(as_value(a))))


@op
def argwhere(a: Any) -> Value:
    x = as_value(a)
    return moveaxis(true_positions(with_rank(x, 1))[: x.ndim], 0, 1)


@op
def compress(condition: Any, a: Any, axis: Any = None, out: None = None) -> Value:
    require(as_value(condition).ndim == 1, "the condition must have rank 1")
    return take(a, flatnonzero(condition), axis)


@op
def extract(condition: Any, arr: Any) -> Value:
    return take(arr, flatnonzero(condition))


def _sorted_by(function: Any, x: Value, axis: int, kind: str | None, order: None, stable: bool | None) -> Value:
    only_default("order", order, None)
    function([], kind=kind, stable=stable)  # raises for options that NumPy refuses
    dtype = INT64 if function is np.argsort else x.dtype
    return call_numpy(lambda array: [function(array, axis, kind, stable=stable)], [x], (x.shape, dtype))[0]


@op
def sort(a: Any, axis: Any = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None) -> Value:
    require(axis is None or as_value(a).ndim > 0, "a scalar has no axis to sort along")
    return _sorted_by(np.sort, *flat_or_along(a, axis), kind, order, stable)


@op
def argsort(
    a: Any, axis: Any = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
) -> Value:
    return _sorted_by(np.argsort, *flat_or_along(a, axis), kind, order, stable)


@task
def _top_of_rows(rows: NDArray, k: NDArray, *, largest: bool) -> list[NDArray]:
    places = best_places(rows, int(k), largest)
    return [rows[np.arange(len(rows))[:, None], places], places]


def _keys(rows: Value, largest: bool) -> Value:
    """Distinct integers whose upper halves sort the best first, and whose lower halves are positions."""
    if rows.dtype in FLOATS:
        bits = bitcast(cast(rows, FLOAT32), INT32)
        magnitude = bits & (2**31 - 1)
        is_nan = ufuncs.greater(magnitude, _INFINITY_BITS)
        rows = where(is_nan, 2**31 - 1, where(ufuncs.less(bits, 0), -magnitude, magnitude))
    ranks = cast(rows, INT64) - (2**31 if rows.dtype.kind == "u" else 0)
    return (~ranks if largest else ranks) << 32 | Iota(rows.shape[1])


@task
def _least_keys(keys: NDArray, k: NDArray) -> list[NDArray]:
    count = int(k)
    if count and keys.shape[1] > max(ROW_SORTED_WHOLE, 2 * count):
        keys = np.partition(keys, count - 1)[:, :count]
    return [np.sort(keys)[:, :count]]


def _top_of(rows: Value, count: Dim, largest: bool) -> list[Value]:
    """A heap is quickest for a few. For many, NumPy sorts plain integers with vectors, which a stable sort cannot."""
    if not may_call_numpy() or assume((count <= _ALWAYS_FEW) | (count <= rows.shape[1] // 256), True):
        places: Value = TopK(cast(rows, UINT8) if rows.dtype is BOOL else widened(rows), count, largest)
        return [take_along_axis(rows, places, 1), places]
    shape, k = (rows.shape[0], count), size_value(count)
    if rows.itemsize <= 4 and assume(rows.shape[1] <= 2**32, True):
        places = call_numpy(_least_keys, [_keys(rows, largest), k], (shape, INT64))[0] & (2**32 - 1)
        return [take_along_axis(rows, places, 1), places]
    function = functools.partial(_top_of_rows, largest=largest)
    return call_numpy(function, [rows, k], (shape, rows.dtype), (shape, INT64))


def _top_k(x: Any, k: Any, *, axis: Any = -1, largest: bool = True) -> tuple[Value, Value]:
    x, count = as_value(x), as_dim(k)
    axis = as_axis(axis, x.ndim)
    moved = moveaxis(x, axis, -1)
    *others, length = moved.shape
    require(count >= 0, f"k is {count}, but cannot be negative")
    require(count <= length, f"k is {count}, but axis {axis} has {length} elements")
    found = _top_of(with_shape(moved, (product(others), length)), count, bool(largest))
    values, indices = (moveaxis(with_shape(result, (*others, count)), -1, axis) for result in found)
    return values, indices


top_k = define("top_k", _top_k, results=lambda *args, **kwargs: 2)


def unique_parts(x: Value, axis: int | None, wanted: tuple[bool, bool, bool], **options: Any) -> list[Value]:
    """The distinct items, and those wanted of their first places, each item's number, and their counts."""
    shape: list[Dim | None] = [None] if axis is None else [None if at == axis else n for at, n in enumerate(x.shape)]
    inverse = x.shape if axis is None else (x.shape[axis],)
    others: list[ResultType] = [((None,), INT64), (inverse, INT64), ((None,), INT64)]
    find = functools.partial(_distinct, axis, *wanted, **options)
    return call_numpy(find, [x], (shape, x.dtype), *itertools.compress(others, wanted))


@task
def _distinct(
    axis: int | None, firsts: bool, inverse: bool, counts: bool, array: NDArray, **options: Any
) -> list[NDArray]:
    found = np.unique(array, firsts, inverse, counts, axis=axis, **options)  # type: ignore[call-overload]
    parts = list(found) if firsts or inverse or counts else [found]
    if inverse:  # its shape differs between versions of NumPy
        parts[1 + firsts] = parts[1 + firsts].reshape(array.shape if axis is None else -1)
    return parts


def _unique(x: Any, axis: Any, wanted: tuple[bool, bool, bool], equal_nan: bool) -> tuple[Value, ...]:
    x = as_value(x)
    return tuple(unique_parts(x, None if axis is None else as_axis(axis, x.ndim), wanted, equal_nan=equal_nan))


_unique_op = define("unique.parts", _unique, results=lambda x, axis, wanted, equal_nan: 1 + sum(wanted))


@plain
def unique(
    ar: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: IntLike | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, always sorted. Each `return_` option adds a result, as in NumPy."""
    found = _unique_op(ar, axis, (bool(return_index), bool(return_inverse), bool(return_counts)), equal_nan)
    return found[0] if len(found) == 1 else tuple(found)
