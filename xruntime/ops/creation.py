"""New tensors, of sizes that may be symbolic. `order` is accepted, and changes no value."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOATS, INT64, NARROW_FLOATS, result_dtype
from xruntime.graph.op import Op, define, op
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.value import Constant, Value
from xruntime.ops import installed, reductions
from xruntime.ops.arguments import (
    as_dim,
    as_operand,
    as_shape,
    as_value,
    float_type,
    holds_tensors,
    only_default,
    plain,
    result_type,
    widened,
)
from xruntime.ops.indexing import assignable
from xruntime.ops.joining import stack
from xruntime.ops.layout import along, moveaxis, with_rank
from xruntime.ops.numeric import where
from xruntime.ops.ufuncs import ceil, equal, floor, power
from xruntime.primitives.callback import computed, may_call_numpy
from xruntime.primitives.known import holds_data
from xruntime.primitives.maps import Iota, cast, constant
from xruntime.primitives.views import flat, stretch

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from xruntime.api.results import Out
    from xruntime.api.types import IntLike, TensorLike


@op
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: str | None = None) -> Value:
    only_default("device", device, None, "cpu")
    return assignable(asarray(fill_value, dtype), as_shape(shape))


@op
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, **options: Any
) -> Value:
    x = as_value(a)
    return full(x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype, **options)


def _filled_with(name: str, number: int) -> tuple[Op, Op]:
    def of_shape(shape: Any, dtype: Any = None, order: str = "C", **options: Any) -> Value:
        return full(shape, number, result_dtype(dtype), **options)

    def like(a: Any, *args: Any, **options: Any) -> Value:
        return full_like(a, number, *args, **options)

    return define(name, of_shape), define(f"{name}_like", like)


zeros, zeros_like = _filled_with("zeros", 0)
ones, ones_like = _filled_with("ones", 1)
empty, empty_like = _filled_with("empty", 0)


def _asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: str | None = None, copy: bool | None = None
) -> Value:
    only_default("device", device, None, "cpu")
    if dtype is None:
        return as_value(a)
    if isinstance(a, (list, tuple)) and a:
        # Each item converts on its own, so that large integers do not pass through a float.
        return stack([_asarray(item, dtype) for item in a]) if holds_tensors(a) else constant(a, result_dtype(dtype))
    return as_operand(a, result_dtype(dtype))


asarray = asanyarray = define("asarray", _asarray, "asanyarray")


@op
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str = "K",
    subok: bool = False,
    ndmin: Any = 0,
    ndmax: Any = 0,
) -> Value:
    only_default("ndmax", ndmax, 0)
    return with_rank(asarray(object, dtype), int(ndmin))


@op
def ascontiguousarray(a: Any, dtype: Any = None) -> Value:
    return array(a, dtype, ndmin=1)


@op
def copy(a: Any, order: str = "K", subok: bool = False) -> Value:
    return as_value(a)


def _scalar(x: Any) -> Any:
    """A bound of a range as a Python number or a size, if possible. A computed float stays a tensor."""
    if isinstance(x, np.generic) or (isinstance(x, Constant) and x.array.size == 1):
        return (x.array if isinstance(x, Constant) else x).item()
    return as_dim(x) if isinstance(x, Value) and x.dtype not in FLOATS else x


def _range_length(start: Any, stop: Any, step: Any) -> Dim:
    bounds = [_scalar(x) for x in (start, stop, step)]
    if any(isinstance(x, Size) for x in bounds) and any(isinstance(x, float) for x in bounds):
        # Binary fractions such as 0.5 scale to integers exactly, so the length stays symbolic.
        scaled = [x if isinstance(x, Value) else x * 1024 for x in bounds]
        bounds = [int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 2**53 else x for x in scaled]
    if all(isinstance(x, (int, Size)) for x in bounds):
        start, stop, step = bounds
        return sizes.maximum(-((start - stop) // step), 0)
    steps = (stop - start) / step  # in the bounds' own dtype, whose rounding decides NumPy's length
    if not isinstance(steps, Value):
        return sizes.maximum(math.ceil(steps), 0)
    count = cast(ceil(steps), INT64)
    return sizes.maximum(as_dim(computed(count) if may_call_numpy() and holds_data(count) else count), 0)


@op
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: str | None = None
) -> Value:
    """The length stays symbolic, except where floats decide it in a trace."""
    only_default("device", device, None, "cpu")
    if stop is None:
        start, stop = None, start
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    dtype = result_type(np.int64(0), *bounds) if dtype is None else result_dtype(dtype)
    counter = Iota(_range_length(*bounds))
    start, _, step = map(_scalar, bounds)
    if isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1):
        return cast(counter, dtype)
    if dtype not in FLOATS and all(isinstance(x, (int, Size)) for x in (start, step)):
        return cast(counter * step + start, dtype)
    # As in NumPy, the step is the difference of the first two elements.
    first, second = (widened(cast(as_value(x), dtype)) for x in (start, bounds[0] + bounds[2]))
    return cast(first + cast(counter, first.dtype) * (second - first), dtype)


def _spaced(start: Any, stop: Any, num: Any, endpoint: bool) -> tuple[Value, Value]:
    dtype = float_type(start, stop)
    start, stop, (count,) = as_operand(start, dtype), as_operand(stop, dtype), as_shape(num)
    intervals = count - 1 if endpoint else count
    span = where(equal(start, stop), 0, stop - start) if installed.LINSPACE_REPEATS_INFINITY else stop - start
    step = span / sizes.maximum(intervals, 1)
    counter = along(Iota(count), 0, step.ndim + 1)
    offsets = cast(counter, dtype) * step
    if dtype in NARROW_FLOATS:  # the step may underflow to 0, and NumPy then scales the span instead
        fractions = cast(counter, dtype) / sizes.maximum(intervals, 1)
        offsets = where(reductions.any(equal(step, 0)), fractions * span, offsets)
    samples = offsets + start
    if endpoint:
        samples = where(equal(counter, sizes.maximum(intervals, 1)), stop, samples)
    return samples, where(intervals > 0, step, np.nan)


def _linspace(start: Any, stop: Any, num: Any, endpoint: bool, dtype: Any, axis: Any) -> Value:
    samples = moveaxis(_spaced(start, stop, num, endpoint)[0], 0, axis)
    dtype = samples.dtype if dtype is None else result_dtype(dtype)
    return cast(floor(samples) if dtype.kind in "iu" else samples, dtype)


_samples = define("linspace.samples", _linspace)
_step = define("linspace.step", lambda *args: _spaced(*args)[1])


@plain
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntLike = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: IntLike = 0,
    *,
    device: str | None = None,
    out: Out = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`. With `retstep`, a pair of those and their spacing."""
    only_default("device", device, None, "cpu")
    samples = _samples(start, stop, num, endpoint, dtype, axis, out=out)
    return (samples, _step(start, stop, num, endpoint)) if retstep else samples


@op
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Value:
    exponents = linspace(start, stop, num, endpoint)
    rank = max(exponents.ndim, as_value(base).ndim + 1)
    exponents = moveaxis(with_rank(moveaxis(exponents, 0, -1), rank), -1, 0)
    return asarray(moveaxis(power(base, exponents), 0, axis), dtype)


def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Value, ...]:
    if indexing not in ("xy", "ij"):
        raise ShapeError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    swapped = {0: 1, 1: 0} if indexing == "xy" and len(xi) > 1 else {}
    lines = [along(flat(as_value(x)), swapped.get(axis, axis), len(xi)) for axis, x in enumerate(xi)]
    shape = sizes.broadcast_shapes(*[line.shape for line in lines])
    return tuple(line if sparse else stretch(line, shape) for line in lines)


meshgrid = define("meshgrid", _meshgrid, results=lambda *xi, **options: len(xi))
