"""The attributes that convolutions and pools share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xruntime.errors import UnsupportedError
from xruntime.graph.sizes import Shape, hint, require
from xruntime.graph.value import Value
from xruntime.onnx.limits import MAX_ELEMENTS, MAX_TAPS, check_limit
from xruntime.onnx.operators.table import Integers
from xruntime.ops.sliding import Slide, unpadded_slides, with_padding

AUTO_PADS = ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
MOST_SPATIAL_AXES = 3


def spatial_sizes(x: Value) -> Shape:
    require(x.ndim >= 3, "it takes a batch axis, a channel axis and at least one spatial axis")
    if x.ndim - 2 > MOST_SPATIAL_AXES:
        raise UnsupportedError(f"it takes 1 to {MOST_SPATIAL_AXES} spatial axes, not {x.ndim - 2}")
    return x.shape[2:]


def pads_in_force(pads: Integers, auto_pad: str) -> Integers:
    return pads if auto_pad in ("", "NOTSET") else ()


def explicit_slides(sizes: Shape, kernel: Shape, strides: Integers, dilations: Integers, pads: Integers) -> list[Slide]:
    spatial = len(sizes)
    for name, given, count in [("the kernel", kernel, spatial), ("pads", pads or (0,) * 2 * spatial, 2 * spatial)]:
        require(len(given) == count, f"{name} {given} should have {count} entries for {spatial} spatial axes")
    slides = unpadded_slides(kernel, strides or 1, dilations or 1, spatial)
    return with_padding(slides, list(zip(pads[:spatial], pads[spatial:], strict=True)) or 0, sizes)


def window_slides(
    x: Value, kernel: Shape, strides: Integers, dilations: Integers, pads: Integers, auto_pad: str
) -> list[Slide]:
    sizes = spatial_sizes(x)
    slides = explicit_slides(sizes, kernel, strides, dilations, pads_in_force(pads, auto_pad))
    if auto_pad.startswith("SAME"):
        slides = [slide.same(size, auto_pad == "SAME_LOWER") for slide, size in zip(slides, sizes, strict=True)]
    check_window([slide.within(size) for slide, size in zip(slides, sizes, strict=True)], sizes)
    return slides


def check_window(slides: Sequence[Slide], sizes: Shape) -> None:
    """Padding lets a few attributes ask for a window of any size, though the input is tiny."""
    taps, reach, inputs = (
        math.prod([hint(dim) or 1 for dim in dims])
        for dims in ([slide.kernel for slide in slides], [slide.reach for slide in slides], sizes)
    )
    if taps > inputs:
        check_limit(taps, MAX_TAPS, "taps in a window that is larger than its input")
    padding = math.prod([(hint(slide.before + slide.after) or 0) + 1 for slide in slides])
    if max(reach, padding) > inputs:
        check_limit(max(reach, padding), MAX_ELEMENTS, "elements in a padded window")
