"""Pools over windows, and their inverse."""

from __future__ import annotations

from collections.abc import Sequence

from xruntime import ops
from xruntime.errors import BoundsError, DTypeError
from xruntime.graph.dtypes import FLOAT64, INT64
from xruntime.graph.sizes import Shape, product, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import dims_of
from xruntime.onnx.operators.float16 import moves
from xruntime.onnx.operators.means import rescaled
from xruntime.onnx.operators.sliding import AUTO_PADS, explicit_slides, window_slides
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_shape, float_type
from xruntime.ops.pooling import reduce_taps, window_maxima, window_means
from xruntime.ops.reductions import reduce_over
from xruntime.ops.sliding import window_axes
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import Iota, cast, constant
from xruntime.primitives.pooling import Pool
from xruntime.primitives.stencil import WindowAxis, channels_to_end, padded_windows
from xruntime.primitives.views import flat, stretch, with_shape

_NOWHERE = 2**63 - 1


def _rounds_up(ceil_mode: int, auto_pad: str) -> bool:
    """SAME padding has rounded up already."""
    return bool(ceil_mode) and not auto_pad.startswith("SAME")


@operator("MaxPool", auto_pad=AUTO_PADS, storage_order=(0, 1))
def max_pool(
    x: Value,
    *,
    outputs: int,
    kernel_shape: Integers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = (),
    pads: Integers = (),
    storage_order: int = 0,
    strides: Integers = (),
) -> list[Value]:
    slides = window_slides(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = window_axes(slides, x.shape[2:], _rounds_up(ceil_mode, auto_pad))
    maxima = window_maxima(x, axes)
    return [maxima] if outputs == 1 else [maxima, _indices(x, maxima, axes, bool(storage_order))]


def _indices(x: Value, maxima: Value, axes: Sequence[WindowAxis], column_major: bool) -> Value:
    """Where in `x` each window first has its maximum, or -1 for a window of only padding."""
    batch, channels, *sizes = x.shape
    pixels, windows = product(sizes), padded_windows(x, axes, 0)
    places = padded_windows(with_shape(Iota(pixels), (1, 1, *sizes)), axes, _NOWHERE)
    largest = ops.expand_dims(channels_to_end(maxima), range(len(axes) + 1, windows.ndim - 1))
    first = reduce_taps("min", ops.where(ops.equal(windows, largest) | ops.isnan(windows), places, _NOWHERE))
    planes = with_shape(Iota(batch * channels), (batch, channels, *[1] * len(sizes)))
    place = _column_major(first, tuple(sizes)) if column_major else first
    return ops.where(first < _NOWHERE, planes * pixels + place, -1)


def _column_major(place: Value, sizes: Shape) -> Value:
    result: Value = constant(0, INT64)
    for size in reversed(sizes):
        result, place = result * size + place % size, place // size
    return result


@operator("AveragePool", auto_pad=AUTO_PADS)
def average_pool(
    x: Value,
    *,
    kernel_shape: Integers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Integers = (),
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    slides = window_slides(x, kernel_shape, strides, dilations, pads, auto_pad)
    floats, rounds_up = cast(x, float_type(x)), _rounds_up(ceil_mode, auto_pad)
    # ONNX's reference counts what overhangs the padding, and PyTorch does not. PyTorch exports no dilated mean.
    if count_include_pad and max(dilations, default=1) > 1:
        sums = Pool("sum", floats, window_axes(slides, x.shape[2:], rounds_up))
        return cast(sums / product(kernel_shape), x.dtype)
    return cast(window_means(floats, slides, rounds_up, bool(count_include_pad)), x.dtype)


def _powers(x: Value, p: int) -> Value:
    require(p >= 1, f"p must be at least 1, not {p}")
    return ops.power(abs(cast(x, FLOAT64)), p)


@operator("LpPool", 2, auto_pad=AUTO_PADS)
def lp_pool(
    x: Value,
    *,
    kernel_shape: Integers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = (),
    p: int = 2,
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    slides = window_slides(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = window_axes(slides, x.shape[2:], _rounds_up(ceil_mode, auto_pad))
    return cast(Pool("sum", _powers(x, p), axes) ** (1 / p), x.dtype)


@operator("GlobalLpPool", 2)
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    axes = range(2, x.ndim)
    scaled, scale = rescaled(x, axes)
    return cast(reduce_over("sum", _powers(scaled, p), axes) ** (1 / p) / scale, x.dtype)


@operator("MaxUnpool", 9, float16=moves)
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Integers,
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    if indices.dtype is not INT64:
        raise DTypeError(f"the indices are int64, not {indices.dtype}")
    require(x.ndim == indices.ndim >= 3, "the indices and the values need the same rank, of 3 or more")
    for axis, (have, want) in enumerate(zip(indices.shape, x.shape, strict=True)):
        require(have == want, f"the indices and the values differ along axis {axis}")
    sizes = x.shape[2:]
    slides = explicit_slides(sizes, kernel_shape, strides, (), pads)
    spread = [slide.spread(size) for slide, size in zip(slides, sizes, strict=True)]
    shape = as_shape((*x.shape[:2], *spread) if output_shape is None else dims_of(output_shape))
    require(len(shape) == x.ndim, f"output_shape {shape} does not have rank {x.ndim}")
    refuse(indices < 0, BoundsError, "an index is negative")
    zeros = stretch(constant(0, x.dtype), (product(shape),))
    return with_shape(ops.setitem(zeros, flat(indices), flat(x)), shape)
