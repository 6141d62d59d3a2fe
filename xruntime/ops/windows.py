"""Sliding windows and convolution, as one shifted view for each place in the window. Its width is guarded."""

from __future__ import annotations

import functools
from typing import Any

from xruntime.errors import DomainError, UnsupportedError
from xruntime.graph.op import define, op
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_axis, as_dims, as_shape, as_value, only_default, widened
from xruntime.ops.joining import stack
from xruntime.ops.layout import with_rank
from xruntime.ops.padding import pad
from xruntime.ops.products import factors
from xruntime.ops.ufuncs import add
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow

_WIDEST = 1024


def _shifted(x: Value, axis: int, width: Dim) -> list[Value]:
    require(width > 0, "a window cannot be empty")
    require(width <= x.shape[axis], f"a window of {width} does not fit an axis of size {x.shape[axis]}")
    require(width <= _WIDEST, f"a window of {width} is wider than the limit of {_WIDEST}", UnsupportedError)
    return [narrow(x, axis, start, x.shape[axis] - width + 1) for start in range(width)]


def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Value:
    only_default("writeable", writeable, False)
    x, widths = as_value(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(index, x.ndim) for index in as_dims(axis)]
    require(len(axes) == len(widths), f"{len(widths)} widths do not pair up with {len(axes)} axes")
    for index, width in zip(axes, widths, strict=True):
        x = stack(_shifted(x, index, width), -1)
    return x


sliding_window_view = define("sliding_window_view", _sliding_window_view, "lib.stride_tricks.sliding_window_view")


def _vectors(a: Any, v: Any) -> list[Value]:
    vectors = [with_rank(x, 1) for x in factors(a, v)]
    require(all(x.ndim == 1 for x in vectors), "it needs two tensors of rank 1")
    return vectors


def _correlated(signal: Value, taps: Value, mode: str) -> Value:
    width = taps.shape[0]
    margins = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1, width - 1)}
    if mode not in margins:
        raise DomainError(f"mode is 'valid', 'same' or 'full', not {mode!r}")
    require(width > 0, "an operand is empty")
    views = _shifted(pad(widened(signal), margins[mode]), 0, width)
    terms = [view * tap for view, tap in zip(views, widened(taps), strict=True)]
    return cast(functools.reduce(add, terms), signal.dtype)


@op
def correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    a, v = _vectors(a, v)
    return _correlated(a, v, mode) if a.shape[0] >= v.shape[0] else _correlated(v, a, mode)[::-1]


@op
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    a, v = _vectors(a, v)
    signal, taps = (a, v) if a.shape[0] >= v.shape[0] else (v, a)
    return _correlated(signal, taps[::-1], mode)
