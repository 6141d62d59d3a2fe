"""Convolution and its transpose."""

from __future__ import annotations

import math

from xruntime import ops
from xruntime.graph.sizes import Shape, hint, minimum, product, require
from xruntime.graph.value import MAX_RANK, Value
from xruntime.onnx.limits import MAX_PHASES, check_limit
from xruntime.onnx.operators.bounds import dims_of
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.sliding import (
    AUTO_PADS,
    check_window,
    explicit_slides,
    pads_in_force,
    spatial_sizes,
    window_slides,
)
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_shape, float_type
from xruntime.ops.convolution import Filter, convolved, convolved_transposed
from xruntime.ops.sliding import per_axis, window_axes
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import flat, narrow, stretch, with_shape


def check_kernel_shape(x: Value, weight: Value, kernel_shape: Integers) -> None:
    require(x.ndim == weight.ndim, "the input and the weight differ in rank")
    for stated, dim in zip(kernel_shape, weight.shape[2:], strict=False):
        agrees = len(kernel_shape) == weight.ndim - 2 and dim == stated
        require(agrees, f"kernel_shape {kernel_shape} is not that of the weight")


def _operands(x: Value, weight: Value, bias: Value | None, group: int, kernel_shape: Integers) -> tuple[Value, Filter]:
    check_kernel_shape(x, weight, kernel_shape)
    dtype = float_type(x, weight, bias)
    return cast(x, dtype), Filter(cast(weight, dtype), None if bias is None else cast(bias, dtype), group)


@operator("Conv", auto_pad=AUTO_PADS)
def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers = (),
    group: int = 1,
    kernel_shape: Integers = (),
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    slides = window_slides(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    return cast(convolved(*_operands(x, weight, bias, group, kernel_shape), slides), x.dtype)


@operator("ConvTranspose", auto_pad=AUTO_PADS)
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers = (),
    group: int = 1,
    kernel_shape: Integers = (),
    output_padding: Integers = (),
    output_shape: Integers = (),
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    sizes = spatial_sizes(x)
    pads = () if output_shape else pads_in_force(pads, auto_pad)
    slides = explicit_slides(sizes, weight.shape[2:], strides, dilations, pads)
    check_window(slides, sizes)
    phases = math.prod([hint(minimum(slide.kernel, slide.stride)) or 1 for slide in slides])
    check_limit(phases, MAX_PHASES, "phases in a transposed convolution")
    extras = per_axis("output_padding", output_padding or 0, len(sizes), 0)
    wanted: Shape = tuple(slide.spread(size) + extra for slide, size, extra in zip(slides, sizes, extras, strict=True))
    if output_shape or auto_pad.startswith("SAME"):
        uncropped = wanted
        wanted = output_shape[2:] if len(output_shape) == x.ndim else output_shape
        wanted = wanted or tuple(size * slide.stride for slide, size in zip(slides, sizes, strict=True))
        require(len(wanted) == len(sizes), f"output_shape {output_shape} does not fit {len(sizes)} spatial axes")
        crops = [have - want for have, want in zip(uncropped, wanted, strict=True)]
        slides = [slide.padded_by(crop, auto_pad != "SAME_UPPER") for slide, crop in zip(slides, crops, strict=True)]
    return cast(convolved_transposed(*_operands(x, weight, bias, group, kernel_shape), slides, wanted), x.dtype)


@operator("Col2Im", 18)
def col2im(
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: Integers = (),
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    """Adds each element to its place in the image. Those in the padding go to one more place, which is dropped."""
    sizes = dims_of(image_shape)
    require(x.ndim == 3 and 1 <= len(sizes) <= MAX_RANK // 2, "it takes rank 3, and an image of 1 to 8 axes")
    axes = window_axes(explicit_slides(as_shape(sizes), dims_of(block_shape), strides, dilations, pads), sizes)
    grid = (*[axis.kernel for axis in axes], *[axis.count for axis in axes])
    taps, blocks, pixels = product(grid[: len(axes)]), product(grid[len(axes) :]), product(sizes)
    require(x.shape[1] % taps == 0, f"axis 1 does not hold whole blocks of {taps}")
    require(x.shape[2] == blocks, f"the image has {blocks} blocks, not {x.shape[2]}")
    index, inside = constant(0), constant(True)
    for at, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        place = positions(grid, at) * axis.dilation + positions(grid, len(axes) + at) * axis.stride - axis.before
        index, inside = index * size + place, inside & (place >= 0) & (place < size)
    planes = x.shape[0], x.shape[1] // taps
    image = stretch(constant(0, x.dtype), (*planes, pixels + 1))
    columns = with_shape(x, (*planes, taps * blocks))
    image = ops.setitem(image, (..., flat(ops.where(inside, index, pixels))), columns, combine="add")
    return with_shape(narrow(image, 2, 0, pixels), (*planes, *sizes))
