"""Convolution and its transpose. Integers become float64, and float16 is rounded once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, Shape, assume, keys, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_dim, as_number, as_operand, as_value, float_type, working_type
from xruntime.ops.borders import without_zero_border
from xruntime.ops.layout import along
from xruntime.ops.sliding import (
    Slide,
    from_standard,
    is_same,
    per_axis,
    to_standard,
    unpadded_slides,
    window_axes,
    with_padding,
)
from xruntime.primitives.convolution import Conv
from xruntime.primitives.maps import cast, constant, elementwise
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.stencil import WindowAxis
from xruntime.primitives.views import permute, stretch, strided_slice, with_shape
from xruntime.program.layout import Region


class Filter(NamedTuple):
    weight: Value
    bias: Value | None
    groups: int

    def apply(self, x: Value, axes: Sequence[WindowAxis]) -> Value:
        y = Conv(x, self.weight, axes, self.groups)
        return y if self.bias is None else y + along(self.bias, 1, y.ndim)


class _Phase(NamedTuple):
    """Along one axis of a transposed convolution: every `stride`-th output, and the taps that reach those."""

    first_output: Dim
    taps: tuple[Dim, Dim]  # the start and the step, which is negative
    axis: WindowAxis


def _check_channels(x: Value, inputs: Dim, outputs: Dim, bias: Value | None) -> None:
    require(x.shape[1] == inputs, f"the input has {x.shape[1]} channels, but the weight and groups need {inputs}")
    if bias is not None:
        fits = bias.ndim == 1 and bias.shape[0] == outputs
        require(fits, f"the bias has shape {bias.shape}, but there are {outputs} output channels")


def check_groups(weight: Value, groups: int) -> None:
    require(groups >= 1, f"groups must be at least 1, not {groups}")
    require(weight.shape[0] % groups == 0, f"{groups} groups do not divide axis 0 of the weight {weight.shape}")


def checked_axes(x: Value, filter: Filter, slides: Sequence[Slide]) -> Sequence[WindowAxis]:
    weight, bias, groups = filter
    check_groups(weight, groups)
    _check_channels(x, weight.shape[1] * groups, weight.shape[0], bias)
    return window_axes(slides, x.shape[2:])


def convolved(x: Value, filter: Filter, slides: Sequence[Slide]) -> Value:
    """`x` is (N, C, *spatial), and has the rank and the dtype of the weight."""
    axes = checked_axes(x, filter, slides)
    inside, starts = without_zero_border(x)
    if keys((*starts[:2], *inside.shape[:2])) != keys((0, 0, *x.shape[:2])):
        return filter.apply(x, axes)
    shifted = [axis._replace(before=axis.before + start) for axis, start in zip(axes, starts[2:], strict=True)]
    return filter.apply(inside, shifted)


def convolved_transposed(x: Value, filter: Filter, slides: Sequence[Slide], sizes: Shape) -> Value:
    """Like `convolved`, to a result of the given spatial sizes. It is one convolution for each phase of the stride."""
    weight, bias, groups = filter
    check_groups(weight, groups)
    shape = (x.shape[0], weight.shape[1] * groups, *sizes)
    _check_channels(x, weight.shape[0], shape[1], bias)
    for index, size in enumerate(sizes):
        require(x.shape[2 + index] > 0, f"spatial axis {index} is empty")
        require(size > 0, f"spatial axis {index} of the result would have size {size}")
    weight = _outputs_first(weight, groups)
    pieces: list[tuple[Value, Region]] = []
    for phases in itertools.product(*map(_phases, slides, sizes)):
        axes = [phase.axis for phase in phases]
        taps = [(0, 1), (0, 1), *[phase.taps for phase in phases]]
        part = strided_slice(weight, taps, (*weight.shape[:2], *[axis.kernel for axis in axes]))
        outputs = [(phase.first_output, slide.stride) for phase, slide in zip(phases, slides, strict=True)]
        pieces.append((Filter(part, bias, groups).apply(x, axes), ((0, 1), (0, 1), *outputs)))
    if len(pieces) < math.prod(slide.stride for slide in slides):
        untouched = constant(0, x.dtype) if bias is None else along(bias, 1, x.ndim)
        pieces.insert(0, (stretch(untouched, shape), whole(shape)))
    return pieces[0][0] if len(pieces) == 1 else Assemble(shape, pieces)


def _outputs_first(weight: Value, groups: int) -> Value:
    """(C, O / groups, *kernel) as (O, C / groups, *kernel)."""
    inputs, outputs, *kernel = weight.shape
    if groups == 1:
        return permute(weight, [1, 0, *range(2, weight.ndim)])
    grouped = with_shape(weight, (groups, inputs // groups, outputs, *kernel))
    # No strides express this. An explicit copy of a constant is folded, where a view's would be made on every call.
    swapped = elementwise("copy", permute(grouped, [0, 2, 1, *range(3, grouped.ndim)]))
    return with_shape(swapped, (groups * outputs, inputs // groups, *kernel))


def _phases(slide: Slide, size: Dim) -> list[_Phase]:
    """Input i reaches output `i * stride + t * dilation - before` by tap t. Phases that no tap reaches are left out."""
    common = math.gcd(slide.stride, slide.dilation)
    period, dilation = slide.stride // common, slide.dilation // common
    phases = []
    for first_tap in itertools.takewhile(lambda tap: assume(tap < slide.kernel, tap == 0), range(period)):
        more_taps = (slide.kernel - 1 - first_tap) // period
        shift, first_output = divmod(first_tap * slide.dilation - slide.before, slide.stride)
        count = (size - first_output + slide.stride - 1) // slide.stride
        axis = WindowAxis(more_taps + 1, 1, dilation, more_taps * dilation + shift, count)
        phases.append(_Phase(first_output, (first_tap + more_taps * period, -period), axis))
    return phases


def _operands(x: Value, weight: Any, bias: Any, groups: Any, channels_last: bool) -> tuple[Value, Filter]:
    weight = as_value(weight)
    require(3 <= weight.ndim <= 5, f"the weight {weight.shape} must have two axes of channels and 1 to 3 spatial axes")
    require(0 <= weight.ndim - x.ndim <= 1, f"an input of rank {x.ndim} does not fit a weight of rank {weight.ndim}")
    dtype = working_type(float_type(x, weight, bias))
    filter = Filter(cast(weight, dtype), None if bias is None else as_operand(bias, dtype), int(as_dim(groups)))
    return to_standard(cast(x, dtype), weight.ndim - 2, channels_last), filter


@op
def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    channels_last: bool = False,
) -> Value:
    x, channels_last = as_value(x), bool(as_number(channels_last))
    image, filter = _operands(x, weight, bias, groups, channels_last)
    slides = unpadded_slides(filter.weight.shape[2:], stride, dilation, image.ndim - 2)
    y = convolved(image, filter, with_padding(slides, padding, image.shape[2:]))
    return from_standard(cast(y, float_type(x, as_value(weight), bias)), x, channels_last)


@op
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    channels_last: bool = False,
    output_padding: Any = 0,
) -> Value:
    x, channels_last = as_value(x), bool(as_number(channels_last))
    image, filter = _operands(x, weight, bias, groups, channels_last)
    sizes = image.shape[2:]
    slides = unpadded_slides(filter.weight.shape[2:], stride, dilation, len(sizes))
    extras = per_axis("output_padding", output_padding, len(sizes), 0)
    for slide, extra in zip(slides, extras, strict=True):
        limit = max(slide.stride, slide.dilation)
        require(extra < limit, f"output_padding {extra} must be less than the stride or the dilation")
    if is_same(padding):
        slides = [slide.padded_by(slide.reach - slide.stride) for slide in slides]
        spread = [size * slide.stride for slide, size in zip(slides, sizes, strict=True)]
    else:
        slides = with_padding(slides, padding, sizes)
        spread = [slide.spread(size) for slide, size in zip(slides, sizes, strict=True)]
    y = convolved_transposed(image, filter, slides, tuple(a + b for a, b in zip(spread, extras, strict=True)))
    return from_standard(cast(y, float_type(x, as_value(weight), bias)), x, channels_last)
