"""Fourier transforms. A last axis of 2 holds the parts of a complex number, and one of 1 a real number."""

from __future__ import annotations

import functools

import numpy as np

from xruntime import ops
from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOATS, NDArray
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import check_growth, dim_of
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.ops.layout import resized
from xruntime.primitives.callback import call_numpy, task
from xruntime.primitives.maps import size_value


def _transformed(x: Value, axis: int, length: Dim, inverse: bool, onesided: bool) -> Value:
    if x.dtype not in FLOATS:
        raise DTypeError(f"it takes floats, not {x.dtype}")
    parts = int(x.shape[-1])
    require(parts in (1, 2), f"the last axis must be 1 or 2, not {parts}")
    require(
        not onesided or parts == 1 + inverse, f"a one-sided transform takes {'complex' if inverse else 'real'} data"
    )
    require(length > 0, f"the length is {length}")
    bins = length // 2 + 1 if onesided and not inverse else length
    shape = (*resized(x.shape[:-1], axis, bins), 1 if onesided and inverse else 2)
    check_growth([Value(shape, x.dtype)], [x])
    function = f"{'i' * inverse}{'r' * onesided}fft"
    return call_numpy(functools.partial(_transform, function, axis), [x, size_value(length)], (shape, x.dtype))[0]


@task
def _transform(function: str, axis: int, x: NDArray, length: NDArray) -> list[NDArray]:
    signal = x if x.shape[-1] == 1 else np.ascontiguousarray(x).view(f"c{2 * x.itemsize}")
    with np.errstate(all="ignore"):
        spectrum = getattr(np.fft, function)(signal[..., 0], int(length), axis)
    return [np.ascontiguousarray(spectrum)[..., None].view(x.dtype)]


@operator("DFT", 17)
def dft(
    x: Value,
    length: Value | None = None,
    given_axis: Value | None = None,
    *,
    opset: int,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = as_axis(given_axis if given_axis is not None else axis if opset < 20 else -2, x.ndim)
    require(axis < x.ndim - 1, "the last axis holds the parts of a number, and cannot be transformed")
    usual = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return _transformed(x, axis, usual if length is None else dim_of(length), bool(inverse), bool(onesided))


@operator("STFT", 17)
def stft(
    signal: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> Value:
    """As in ONNX Runtime, a real signal may lack its last axis."""
    signal = signal[:, :, None] if signal.ndim == 2 else signal
    require(signal.ndim == 3, "the signal must be (batch, samples, 1 or 2)")
    require(window is None or window.ndim == 1, "the window must have rank 1")
    span = dim_of(length) if length is not None else signal.shape[1] if window is None else window.shape[0]
    require(window is None or window.shape[0] == span, f"the window does not have the frame's length, {span}")
    require((hop := dim_of(step)) > 0, f"the step is {hop}")
    frames = ops.swapaxes(ops.sliding_window_view(signal, span, 1)[:, ::hop], 2, 3)
    return _transformed(frames if window is None else frames * window[:, None], 2, span, False, bool(onesided))
