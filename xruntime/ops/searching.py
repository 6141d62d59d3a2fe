"""Looking values up in other tensors."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import Any

from xruntime.errors import DomainError, DTypeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOAT64, FLOATS, INT64
from xruntime.graph.op import op
from xruntime.graph.sizes import assume, require
from xruntime.graph.value import Value
from xruntime.ops import installed, reductions
from xruntime.ops.arguments import as_operand, as_shape, as_value, only_default
from xruntime.ops.creation import zeros
from xruntime.ops.indexing import setitem
from xruntime.ops.layout import expand_dims
from xruntime.ops.matmuls import in_common_dtype
from xruntime.ops.numeric import where
from xruntime.ops.sequences import doubling_steps
from xruntime.ops.taking import take
from xruntime.ops.ufuncs import equal, isnan, not_equal
from xruntime.primitives.callback import computed, may_call_numpy
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast
from xruntime.primitives.views import flat


def _vector(x: Any, name: str) -> Value:
    value = as_value(x)
    require(value.ndim == 1, f"{name} must have rank 1, not shape {value.shape}")
    return value


def _sorts_before(a: Value, b: Value) -> Value:
    return ~(isnan(a) | (a >= b)) if a.dtype in FLOATS else a < b


@op
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Value:
    """A binary search, with one pass over `v` for each bit of the length of `a`."""
    if side not in ("left", "right"):
        raise DomainError(f"side is 'left' or 'right', not {side!r}")
    table, wanted = in_common_dtype(_vector(a if sorter is None else take(a, sorter), "the sorted tensor"), v)
    length, found = table.shape[0], zeros(wanted.shape, INT64)
    for step in doubling_steps(length + 1)[::-1] if assume(length > 0, True) else []:
        candidate = take(table, found + (step - 1), mode="clip")
        passes = _sorts_before(candidate, wanted) if side == "left" else ~_sorts_before(wanted, candidate)
        found = where(passes & (found <= length - step), found + step, found)
    return found


@op
def digitize(x: Any, bins: Any, right: bool = False) -> Value:
    edges, side = _vector(bins, "bins"), "left" if right else "right"
    # As in NumPy, a step to or from NaN counts as a fall, unless another step rises.
    falls = reductions.any(not_equal(edges[1:], edges[:-1])) & ~reductions.any(edges[1:] > edges[:-1])
    rising = where(falls, edges[::-1], edges)
    refuse(_sorts_before(rising[1:], rising[:-1]), DomainError, "bins must rise or fall throughout")
    if not installed.DIGITIZE_TAKES_NAN_BINS:
        refuse(isnan(edges[1:]) | isnan(edges[:-1]), DomainError, "bins with a NaN neither rise nor fall")
    found = searchsorted(rising, x, side)
    return where(falls, edges.shape[0] - found, found)


@op
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: None = None) -> Value:
    only_default("period", period, None)
    x, places, heights = as_operand(x, FLOAT64), cast(_vector(xp, "xp"), FLOAT64), cast(_vector(fp, "fp"), FLOAT64)
    require(places.shape[0] == heights.shape[0], "xp and fp differ in length")
    require(places.shape[0] > 0, "there are no sample points")
    after = searchsorted(places, x, "right")
    x0, x1, y0, y1 = (take(table, index, mode="clip") for table in (places, heights) for index in (after - 1, after))
    slope = (y1 - y0) / (x1 - x0)
    inside = slope * (x - x0) + y0
    # Next to an infinity this gives NaN. NumPy then tries from the other end, and then takes y0 if it equals y1.
    inside = where(isnan(inside), slope * (x - x1) + y1, inside)
    inside = where(equal(x, x0) | isnan(inside) & equal(y0, y1) & ~isnan(x), y0, inside)
    inside = y0 if assume(places.shape[0] == 1, False) else inside  # even at NaN
    below, above = y0 if left is None else left, y1 if right is None else right
    return where(x < places[0], below, where(x > places[-1], above, inside))


@op
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Value:
    """Compares every pair, so it suits few `test_elements`."""
    x, sought = as_value(element), flat(as_value(test_elements))
    # So short a row would fill no vector.
    if count := next((count for count in range(1, 5) if assume(sought.size == count, False)), 0):
        found = reduce(or_, [equal(x, sought[place]) for place in range(count)])
    else:
        found = reductions.any(equal(expand_dims(x, -1), sought), -1)
    return ~found if invert else found


@op
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Value:
    """Given a `minlength`, the result has just so many elements, and a larger value raises."""
    index, (length,) = _vector(x, "x"), as_shape(minlength)
    advice = "bincount needs a minlength above its largest value"
    if index.dtype in FLOATS:
        raise DTypeError(f"it counts integers, not {index.dtype}")
    if sizes.key(length) == 0:
        if not may_call_numpy():
            raise UnsupportedError(f"{advice}, since values cannot decide a shape")
        (length,) = as_shape(computed(reductions.max(cast(index, INT64), initial=-1) + 1))
    amounts = as_value(1) if weights is None else cast(_vector(weights, "weights"), FLOAT64)
    require(weights is None or amounts.shape[0] == index.shape[0], "the weights and x differ in length")
    index = cast(index, INT64)
    refuse(index < 0, DomainError, "a value is negative")
    refuse(index >= length, UnsupportedError, advice)
    return setitem(zeros(length, amounts.dtype), index, amounts, combine="add")
