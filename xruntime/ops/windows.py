"""Sliding windows, which are views, and the convolution of vectors."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOATS
from xruntime.graph.op import define, op
from xruntime.graph.sizes import require
from xruntime.graph.value import Constant, Value
from xruntime.ops.arguments import as_axis, as_dims, as_mode, as_shape, as_value, only_default, widened
from xruntime.ops.joining import joined
from xruntime.ops.layout import along, with_rank
from xruntime.ops.matmuls import in_common_dtype
from xruntime.ops.numeric import where
from xruntime.ops.padding import pad
from xruntime.ops.reductions import reduce_over
from xruntime.ops.ufuncs import add
from xruntime.primitives.maps import Iota, Map, cast
from xruntime.primitives.views import Windows, base_of, flat, narrow

_MOST_UNROLLED = 16  # up to this many taps, a convolution is an elementwise formula that fuses with its neighbours


def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Value:
    only_default("writeable", writeable, False)
    x, widths = as_value(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(index, x.ndim) for index in as_dims(axis)]
    require(len(axes) == len(widths), f"{len(widths)} widths do not pair up with {len(axes)} axes")
    for index, width in zip(axes, widths, strict=True):
        require(width > 0, "a window cannot be empty")
        require(width <= x.shape[index], f"a window of {width} does not fit an axis of size {x.shape[index]}")
        x = Windows(x, index, width)
    return x


sliding_window_view = define("sliding_window_view", _sliding_window_view, "lib.stride_tricks.sliding_window_view")


def _vectors(a: Any, v: Any) -> list[Value]:
    vectors = [with_rank(x, 1) for x in in_common_dtype(a, v)]
    require(all(x.ndim == 1 for x in vectors), "it needs two tensors of rank 1")
    return vectors


def _inside(signal: Value, taps: Value) -> Value:
    """The results whose windows lie within the signal."""
    width = int(taps.shape[0])
    if width > _MOST_UNROLLED:
        return flat(reduce_over("sum", _sliding_window_view(signal, width) * taps, [1]))
    count = signal.shape[0] - width + 1
    return functools.reduce(add, [narrow(signal, 0, start, count) * taps[start] for start in range(width)])


def _overhanging(end: Value, taps: Value, before: int, after: int) -> Value:
    """The results whose windows reach past one end of the signal. The taps beyond it take no part."""
    windows = _sliding_window_view(pad(end, (before, after)), taps.shape[0])
    places = along(Iota(before + after), 0, 2) + Iota(taps.shape[0])
    is_real = places >= before if before else places < end.shape[0]
    return flat(reduce_over("sum", where(is_real, windows * taps, 0), [1]))


def _is_finite(x: Value) -> bool:
    """Whether every element is known to be finite before any run."""
    source = base_of(x)
    if isinstance(source, Map) and source.functor == "cast" and np.can_cast(source.operands[0].dtype, source.dtype):
        return _is_finite(source.operands[0])
    return x.dtype not in FLOATS or (isinstance(source, Constant) and bool(np.isfinite(source.array).all()))


def _correlated(signal: Value, taps: Value, mode: Any) -> Value:
    require(taps.shape[0] > 0, "an operand is empty")
    width, dtype, may_pad = int(taps.shape[0]), signal.dtype, _is_finite(taps)
    margins = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1, width - 1)}
    before, after = margins[as_mode(mode, *margins)]
    signal, taps = widened(signal), widened(taps)
    if may_pad:
        return cast(_inside(pad(signal, (before, after)), taps), dtype)
    first = [_overhanging(signal[: width - 1], taps, before, 0)] if before else []
    last = [_overhanging(signal[1 - width :], taps, 0, after)] if after else []
    return cast(joined([*first, _inside(signal, taps), *last], 0), dtype)


@op
def correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    a, v = _vectors(a, v)
    return _correlated(a, v, mode) if a.shape[0] >= v.shape[0] else _correlated(v, a, mode)[::-1]


@op
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    a, v = _vectors(a, v)
    signal, taps = (a, v) if a.shape[0] >= v.shape[0] else (v, a)
    return _correlated(signal, taps[::-1], mode)
