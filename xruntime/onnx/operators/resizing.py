"""`Resize` and `Upsample`. Coordinates take ONNX Runtime's float32 steps, since those decide the ties of nearest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xruntime import ops
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, DType, NDArray
from xruntime.graph.sizes import Dim, Shape, assume, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import bounded, dims_of
from xruntime.onnx.operators.float16 import moves_if
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_axes, as_operand
from xruntime.ops.interpolation import (
    LINEAR,
    Filter,
    blended,
    counted,
    cubic_filter,
    filtered,
    in_memory_order,
    normalized,
    only_inside,
    picked,
    rounded_to,
    taps_around,
    wide_tap_count,
    wide_taps_around,
)
from xruntime.ops.layout import repeated
from xruntime.ops.resizing import check_scale, check_source, filter_type, pass_order, whole_factor
from xruntime.primitives.known import items_of
from xruntime.primitives.maps import cast, constant

_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_CROP = "tf_crop_and_resize"
_TRANSFORMS = (*_CENTRED, "align_corners", "asymmetric", "tf_half_pixel_for_nn", _CROP)
_TO_NEAREST = ("round_prefer_floor", "round_prefer_ceil")
_OLD_ROUNDING = "before opset 11"  # up when shrinking, and else down
_TIE = 1e-6  # ONNX Runtime takes a fraction this close to a half for a half


@dataclass
class _Axis:
    length: Dim
    result: Dim
    scale: float | tuple[Dim, Dim]  # a number, or a ratio of sizes
    crop: tuple[Value, Value] | None = None

    def scale_as(self, dtype: DType) -> Value:
        if isinstance(self.scale, float):
            return constant(self.scale, dtype)
        top, bottom = (as_operand(sizes.maximum(dim, 1), dtype) for dim in self.scale)
        return top / bottom

    def factor(self) -> int | None:
        """The scale, if it is one whole number for all sizes."""
        if isinstance(self.scale, float):
            return int(self.scale) if self.scale.is_integer() else None
        return whole_factor(*self.scale[::-1])

    def tap_count(self, kernel: Filter) -> Dim:
        # A size that comes from a scale is rounded down, so the step is at most `length / result`.
        result, length = (self.result, self.length) if isinstance(self.scale, float) else self.scale
        return wide_tap_count(kernel, length, result)


@dataclass
class _Method:
    kernel: Filter | None  # None for nearest
    transform: str = "asymmetric"
    rounding: str = _OLD_ROUNDING
    antialias: bool = False
    exclude_outside: bool = False
    fill: float = 0.0

    def coordinates(self, axis: _Axis, place: int, rank: int, dtype: DType) -> Value:
        """Where each result lies in the operand."""
        positions, scale = counted(axis.result, place, rank, dtype), axis.scale_as(dtype)
        last, gaps = as_operand(axis.length - 1, dtype), as_operand(sizes.maximum(axis.result - 1, 1), dtype)
        if axis.crop is not None:
            start, end = (cast(edge, dtype) for edge in axis.crop)
            spread = start * last + positions * (end - start) * last / gaps
            return ops.where(axis.result > 1, spread, 0.5 * (start + end) * last)
        if self.transform == "align_corners":
            return positions * last / gaps
        if self.transform == "asymmetric":
            return positions / scale
        if self.transform == "tf_half_pixel_for_nn":
            return ops.where(ops.equal(scale, 1), positions, (positions + 0.5) / scale)
        if self.transform == "half_pixel_symmetric":
            length = as_operand(axis.length, dtype)
            offset = length / 2 * (1 - as_operand(axis.result, dtype) / (scale * length))
            return cast(offset + (cast(positions, FLOAT64) + 0.5) / scale - 0.5, dtype)
        centres = (positions + 0.5) / scale - 0.5
        return ops.where(axis.result > 1, centres, 0) if self.transform == "pytorch_half_pixel" else centres

    def nearest(self, coordinates: Value, axis: _Axis) -> Value:
        below, above = ops.floor(coordinates), ops.ceil(coordinates)
        if self.rounding in _TO_NEAREST:
            past_half = coordinates - below - 0.5
            goes_up = past_half > _TIE if self.rounding == "round_prefer_floor" else past_half >= -_TIE
        else:
            goes_up = axis.scale_as(FLOAT32) < 1 if self.rounding == _OLD_ROUNDING else self.rounding == "ceil"
        return cast(ops.where(goes_up, above, below), INT64)

    def repeats(self, axis: _Axis) -> int | None:
        """How often each element is repeated, if that is all that happens along the axis."""
        if self.transform in _CENTRED:
            only_repeats = self.rounding in _TO_NEAREST
        else:
            is_asymmetric = self.transform in ("asymmetric", "tf_half_pixel_for_nn")
            only_repeats = is_asymmetric and self.rounding in ("floor", _OLD_ROUNDING)
        return axis.factor() if only_repeats and self.kernel is None else None

    def along(self, x: Value, place: int, axis: _Axis) -> Value:
        if self.kernel is None:
            return picked(x, place, self.nearest(self.coordinates(axis, place, x.ndim, FLOAT32), axis))
        coordinates = self.coordinates(axis, place, x.ndim, x.dtype)
        if self.antialias:
            step = 1 / axis.scale_as(x.dtype)
            taps = wide_taps_around(coordinates, self.kernel, step, axis.tap_count(self.kernel))
        elif self.exclude_outside:
            taps = taps_around(coordinates, self.kernel)
        else:
            return blended(x, place, ops.maximum(coordinates, 0) if self.kernel is LINEAR else coordinates, self.kernel)
        return filtered(x, place, normalized(only_inside(taps, axis.length) if self.exclude_outside else taps))

    def apply(self, x: Value, axes: dict[int, _Axis]) -> Value:
        dtype, counts = x.dtype, [1] * x.ndim
        working = FLOAT32 if self.kernel is None else filter_type(dtype)
        for place in pass_order(sorted(axes), dtype, self.antialias):
            if factor := self.repeats(axes[place]):
                counts[place] = factor
                continue
            x = self.along(x if self.kernel is None else cast(x, working), place, axes[place])
            if self.antialias and dtype not in FLOATS and dtype.itemsize == 1:  # as ONNX Runtime does
                x = rounded_to(x, dtype)
        x = repeated(x if x.dtype is dtype else rounded_to(x, dtype), tuple(counts), each=True)
        for place, axis in axes.items():
            if axis.crop is not None:
                coordinates = self.coordinates(axis, place, x.ndim, working)
                is_outside = (coordinates < 0) | (coordinates > axis.length - 1)
                x = ops.where(is_outside, cast(constant(self.fill, FLOAT32), dtype), x)
        return x


def _scaled_length(length: Dim, scale: float) -> Dim:
    """`floor(length * scale)` as float32 computes it, but in integers, so that it stays symbolic."""
    check_scale(scale)
    from fractions import Fraction  # only now, since it imports `decimal`

    top, bottom = Fraction(scale).limit_denominator(2**36).as_integer_ratio()
    below = length * top // bottom
    if bottom <= 16:  # the product is exact
        return below
    # The product rounds up to the next whole number if it is within half a unit in the last place: 30 * 0.7 is 21.
    above = below + 1
    significand = (sizes.float_bits(above, 4) - 1) % 2**23 + 2**23 + 1
    return below + (2 * significand * (bottom - length * top % bottom) <= sizes.minimum(above, 2**23) * bottom)


def _by_scales(shape: Shape, places: Sequence[int], scales: Value) -> dict[int, _Axis]:
    require(scales.size == len(places), f"there are {scales.size} scales for {len(places)} axes")
    numbers = map(float, items_of(bounded(scales)).flat)
    return {
        place: _Axis(shape[place], _scaled_length(shape[place], scale), scale)
        for place, scale in zip(places, numbers, strict=True)
    }


def _by_sizes(shape: Shape, places: Sequence[int], given: Value, policy: str) -> dict[int, _Axis]:
    require(given.size == len(places), f"there are {given.size} sizes for {len(places)} axes")
    axes = {}
    for place, result in zip(places, dims_of(given), strict=True):
        require(result >= 0, f"the size {result} is negative")
        check_source(place, shape[place], result)
        axes[place] = _Axis(shape[place], result, (result, shape[place]))
    if policy == "stretch" or not axes:
        return axes
    # An empty axis counts as having a scale of 1.
    (top, bottom), *others = [
        (axis.result + (axis.length == 0), sizes.maximum(axis.length, 1)) for axis in axes.values()
    ]
    for result, length in others:
        wins = result * bottom < top * length if policy == "not_larger" else result * bottom > top * length
        top, bottom = sizes.select(wins, result, top), sizes.select(wins, length, bottom)
    return {place: _Axis(shape[place], _in_proportion(shape[place], top, bottom), (top, bottom)) for place in places}


def _in_proportion(length: Dim, top: Dim, bottom: Dim) -> Dim:
    """`length * (top / bottom)`, rounded. Near a tie float32's errors decide, and that takes the sizes' values."""
    from_tie = abs(2 * (length * top % bottom) - bottom)
    if assume(from_tie <= length * top // 2**21, False):
        return math.floor(float(np.float32(int(top)) / np.float32(int(bottom)) * np.float32(int(length))) + 0.5)
    return (2 * length * top + bottom) // (2 * bottom)


def _changed(axes: dict[int, _Axis], rank: int) -> dict[int, _Axis]:
    """Without the axes that stay as they are. Only the batch and the channels are asked one by one, with guards."""

    def stays(place: int) -> bool:
        axis = axes.get(place)
        if axis is None or isinstance(axis.scale, float):
            return axis is None or axis.scale == 1
        return assume(axis.scale[0] == axis.scale[1], True)

    kept = {place for place, axis in axes.items() if axis.crop is None and axis.factor() == 1}
    if rank > 2:
        channels = 1 if stays(1) else rank - 1
        kept |= {place for place in (0, channels) if stays(place)}
    changed = {place: axis for place, axis in axes.items() if place not in kept}
    # ONNX Runtime copies a tensor that keeps its shape, whatever the scales.
    same_shape: Dim = True
    for axis in changed.values():
        same_shape &= axis.crop is None and axis.length == axis.result
    return {} if assume(same_shape, False) else changed


def _resized(x: Value, axes: dict[int, _Axis], method: _Method) -> Value:
    axes = _changed(axes, x.ndim)
    return in_memory_order(x, lambda image, places: method.apply(image, {places[p]: axes[p] for p in axes}))


def _is_given(x: Value | None) -> bool:
    """Opset 11 leaves an input out by making it empty."""
    return x is not None and assume(x.size > 0, True)


@operator(
    "Resize",
    10,
    float16=moves_if("mode", "nearest"),
    mode=("nearest", "linear", "cubic"),
    coordinate_transformation_mode=_TRANSFORMS,
    nearest_mode=(*_TO_NEAREST, "floor", "ceil"),
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    size: Value | None = None,
    *,
    opset: int,
    antialias: int = 0,
    axes: Integers = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    if opset < 11:  # the second input is the scales
        return upsample(x, roi, mode=mode)
    places = as_axes(axes or None, x.ndim)
    require(_is_given(scales) != _is_given(size), "it takes either scales or sizes")
    if scales is not None and _is_given(scales):
        by_place = _by_scales(x.shape, places, scales)
    else:
        assert size is not None
        by_place = _by_sizes(x.shape, places, size, keep_aspect_ratio_policy)
    if coordinate_transformation_mode == _CROP:
        edges = ops.ravel(roi) if _is_given(roi) else constant(np.repeat([0, 1], len(places)), FLOAT32)
        require(edges.size == 2 * len(places), f"roi has {edges.size} elements, for {len(places)} axes")
        for position, place in enumerate(places):
            by_place[place].crop = edges[position], edges[len(places) + position]
    kernel = _kernel(mode, cubic_coeff_a)
    transform, smooths = coordinate_transformation_mode, bool(antialias and kernel)
    method = _Method(kernel, transform, nearest_mode, smooths, bool(exclude_outside), extrapolation_value)
    return _resized(x, by_place, method)


def _kernel(mode: str, cubic_coeff_a: float = -0.75) -> Filter | None:
    return None if mode == "nearest" else LINEAR if mode == "linear" else cubic_filter(cubic_coeff_a)


@operator("Upsample", 7, float16=moves_if("mode", "nearest"), mode=("nearest", "linear"))
def upsample(x: Value, given: Value | None = None, *, mode: str = "nearest", scales: NDArray | None = None) -> Value:
    require(given is not None or scales is not None, "it has no scales")
    factors = constant(scales) if given is None else given
    return _resized(x, _by_scales(x.shape, range(x.ndim), factors), _Method(_kernel(mode)))
