"""The maximum and the mean of sliding windows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import BOOL, FLOATS, UINT8
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, key, product, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_dims, as_number, as_operand, as_value, float_type, widened, working_type
from xruntime.ops.layout import along, without_axes
from xruntime.ops.reductions import reduce_over
from xruntime.ops.sliding import Slide, from_standard, to_standard, unpadded_slides, window_axes, with_padding
from xruntime.ops.ufuncs import maximum, minimum, multiply
from xruntime.primitives.maps import Iota, cast
from xruntime.primitives.pooling import Pool
from xruntime.primitives.stencil import WindowAxis, channels_to_front, padded_windows


def window_maxima(x: Value, axes: Sequence[WindowAxis]) -> Value:
    """`x` is (N, C, *spatial), of any dtype."""
    if x.dtype is BOOL:
        return cast(Pool("max", cast(x, UINT8), axes), BOOL)
    if x.dtype in FLOATS or x.itemsize == 1:
        return cast(Pool("max", widened(x), axes), x.dtype)
    return reduce_taps("max", padded_windows(x, axes, np.iinfo(x.dtype).min))


def reduce_taps(combine: str, windows: Value) -> Value:
    """(N, *counts, *kernel, C) to (N, C, *counts)."""
    taps = range(windows.ndim // 2, windows.ndim - 1)
    return channels_to_front(without_axes(reduce_over(combine, windows, taps), taps))


def window_means(x: Value, slides: Sequence[Slide], ceil_mode: bool, count_include_pad: bool) -> Value:
    """`x` is (N, C, *spatial), in float32 or float64. What overhangs the padding never counts."""
    axes = window_axes(slides, x.shape[2:], ceil_mode)
    whole_kernels, partial_counts = [], []
    for index, (slide, axis) in enumerate(zip(slides, axes, strict=True), 2):
        is_unpadded = key(slide.before) == key(slide.after) == 0
        if (count_include_pad or is_unpadded) and not (ceil_mode and slide.stride > 1):
            whole_kernels.append(slide.kernel)
            continue
        size = x.shape[index]
        low, high = (-slide.before, size + slide.after) if count_include_pad else (0, size)
        partial_counts.append(along(_taps_between(axis, low, high), index, x.ndim))
    counts = functools.reduce(multiply, partial_counts, as_value(product(whole_kernels)))
    return Pool("sum", x, axes) / as_operand(counts, x.dtype)


def _taps_between(axis: WindowAxis, low: Dim, high: Dim) -> Value:
    """For each window, how many of its taps read from `low` up to `high`. None counts as one, so the mean is 0."""
    start = Iota(axis.count) * axis.stride - axis.before

    def taps_below(bound: Dim) -> Any:
        return minimum(maximum((as_value(bound + axis.dilation - 1) - start) // axis.dilation, 0), axis.kernel)

    counts: Value = maximum(taps_below(high) - taps_below(low), 1)
    return counts


def _image_and_slides(
    x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, channels_last: bool
) -> tuple[Value, list[Slide]]:
    widths = as_dims(kernel)
    spatial = len(widths) if len(widths) > 1 else max(x.ndim - 2, 1)
    fits = 1 <= spatial <= 3 and x.ndim - spatial in (1, 2)
    require(fits, f"a kernel of {widths} does not fit an input of rank {x.ndim}; it takes 1 to 3 spatial axes")
    image = to_standard(x, spatial, channels_last)
    slides = unpadded_slides(widths, widths if stride is None else stride, dilation, spatial)
    slides = with_padding(slides, padding, image.shape[2:])
    for index, (slide, size) in enumerate(zip(slides, image.shape[2:], strict=True)):
        require(size > 0, f"spatial axis {index} is empty")
        padded = slide.before + slide.after
        require(padded <= slide.reach, f"{padded} elements of padding in all are more than a window of {slide.reach}")
    return image, slides


@op
def max_pool(
    x: Any,
    kernel: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Value:
    x, channels_last = as_value(x), bool(as_number(channels_last))
    image, slides = _image_and_slides(x, kernel, stride, padding, dilation, channels_last)
    y = window_maxima(image, window_axes(slides, image.shape[2:], bool(as_number(ceil_mode))))
    return from_standard(y, x, channels_last)


@op
def avg_pool(
    x: Any,
    kernel: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = True,
) -> Value:
    x, channels_last = as_value(x), bool(as_number(channels_last))
    dtype = float_type(x)
    image, slides = _image_and_slides(cast(x, working_type(dtype)), kernel, stride, padding, dilation, channels_last)
    y = window_means(image, slides, bool(as_number(ceil_mode)), bool(as_number(count_include_pad)))
    return from_standard(cast(y, dtype), x, channels_last)
