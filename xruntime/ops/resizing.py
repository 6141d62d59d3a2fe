"""`resize`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.errors import DomainError, DTypeError, ShapeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT64, UINT8, DType
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_number, as_operand, as_shape, as_value, working_type
from xruntime.ops.interpolation import (
    LINEAR,
    blended,
    counted,
    cubic_filter,
    filtered,
    in_memory_order,
    normalized,
    only_inside,
    picked,
    rounded_to,
    wide_tap_count,
    wide_taps_around,
)
from xruntime.ops.layout import repeated
from xruntime.ops.numeric import where
from xruntime.ops.ufuncs import maximum
from xruntime.primitives.known import items_of
from xruntime.primitives.maps import cast

_LARGEST_SCALE = 2**31
_LARGEST_DENOMINATOR = 2**26
_SMALL_IMAGE = 128  # the height plus the width


def check_scale(scale: float) -> None:
    require(0 < scale <= _LARGEST_SCALE, f"a scale is above 0 and at most {_LARGEST_SCALE:,}, not {scale}")


def _scaled_length(length: Dim, scale: float) -> Dim:
    """`floor(length * scale)` as float64 computes it, but in integers, so that it stays symbolic."""
    from fractions import Fraction  # only now, since it imports `decimal`

    check_scale(scale)
    ratio = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    result = length * ratio.numerator // ratio.denominator
    shortfall = 1 - Fraction(scale) / ratio if ratio else 0
    if shortfall * 2**54 <= 1:
        return result
    # The float is so far below the ratio that a product which should be whole may not round up to it: 90 * 0.7 is
    # under 63, though 10 * 0.7 is 7. That depends on where the product lies between two powers of two.
    mantissa = (sizes.float_bits(result, 8) - 1) % 2**52
    falls_short = (length % ratio.denominator == 0) & (mantissa >= math.floor(1 / (2 * shortfall)) - 2**52)
    return sizes.maximum(result - falls_short, 0)


def whole_factor(length: Dim, result: Dim) -> int | None:
    """`result / length`, if that is one whole number for all sizes."""
    have, want = sizes.hint(length), sizes.hint(result)
    factor = want // have if have and want else 1
    return factor if factor and sizes.key(length * factor) == sizes.key(result) else None


def check_source(axis: int, length: Dim, result: Dim) -> None:
    require((length > 0) | (result == 0), f"axis {axis} is empty, so it cannot be resized to {result}")


class _Axis(NamedTuple):
    length: Dim
    result: Dim
    scale: float | None

    def step(self, dtype: DType, align_corners: bool = False) -> Value:
        """How far apart neighbouring results lie in the operand."""
        if align_corners:
            span = sizes.select(self.result > 1, self.length - 1, 0)
            return as_operand(span, dtype) / as_operand(sizes.maximum(self.result - 1, 1), dtype)
        if self.scale is not None:
            return as_operand(1 / self.scale, dtype)
        return as_operand(self.length, dtype) / as_operand(sizes.maximum(self.result, 1), dtype)

    def if_unchanged(self, same: Any, otherwise: Value) -> Value:
        """PyTorch leaves an axis alone if it keeps its length, even under a scale that is not quite 1."""
        return where(self.length == self.result, same, otherwise)

    def repeats(self) -> int | None:
        """How often nearest repeats each element, if always equally often."""
        factor = whole_factor(self.length, self.result)
        if factor is None or self.scale not in (None, factor):
            return None
        # PyTorch multiplies by a float32 reciprocal, which for a few factors, such as 41, falls short.
        return factor if float(np.float32(1 / factor)) * factor >= 1 - 2**-25 else None


def _nearest(x: Value, axes: dict[int, _Axis], is_small: Dim) -> Value:
    """On a small image PyTorch takes a scale such as 2.05 for 2, if the result is just twice as long."""
    for place, axis in reversed(axes.items()):
        if axis.repeats() is None:
            step = axis.step(FLOAT32)
            if axis.scale is not None:
                step = where(is_small, axis.if_unchanged(1, where(axis.result == 2 * axis.length, 0.5, step)), step)
            x = picked(x, place, cast(counted(axis.result, place, x.ndim, FLOAT32) * step, INT64))
    counts = [axes[place].repeats() or 1 if place in axes else 1 for place in range(x.ndim)]
    return repeated(x, tuple(counts), each=True)


def _interpolated(x: Value, place: int, axis: _Axis, mode: str, align_corners: bool) -> Value:
    step, positions = axis.step(x.dtype, align_corners), counted(axis.result, place, x.ndim, x.dtype)
    if mode == "linear" and axis.scale is not None:
        step = axis.if_unchanged(1, step)
    coordinates = step * positions if align_corners else step * (positions + 0.5) - 0.5
    if mode == "cubic":
        return blended(x, place, coordinates, cubic_filter(-0.75))
    # Along an axis that keeps its length, a NaN must not reach its neighbour.
    return blended(x, place, maximum(coordinates, 0), LINEAR, sizes.select(axis.length == axis.result, 0, 1))


def _antialiased(x: Value, place: int, axis: _Axis, mode: str, align_corners: bool) -> Value:
    kernel = LINEAR if mode == "linear" else cubic_filter(-0.5)  # Pillow's cubic
    step = axis.if_unchanged(1, axis.step(x.dtype, align_corners))
    coordinates = step * (counted(axis.result, place, x.ndim, x.dtype) + 0.5) - 0.5
    count = wide_tap_count(kernel, axis.length, axis.result - align_corners)
    taps = wide_taps_around(coordinates, kernel, step, count)
    return filtered(x, place, normalized(only_inside(taps, axis.length)))


def _for_each_axis(name: str, given: Sequence[Any], count: int) -> Sequence[Any]:
    if len(given) not in (1, count):
        raise ShapeError(f"{name} has {len(given)} entries, for {count} spatial axes")
    return given if len(given) == count else [given[0]] * count


def _axes(lengths: Sequence[Dim], size: Any, scale: Any) -> list[_Axis]:
    if (size is None) == (scale is None):
        raise ShapeError("give either size or scale")
    if scale is None:
        results = _for_each_axis("size", as_shape(size), len(lengths))
        return [_Axis(length, result, None) for length, result in zip(lengths, results, strict=True)]
    scales = _for_each_axis("scale", [float(item) for item in items_of(as_value(scale)).flat], len(lengths))
    return [_Axis(length, _scaled_length(length, by), by) for length, by in zip(lengths, scales, strict=True)]


@op
def resize(
    x: Any,
    size: Any = None,
    *,
    scale: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
) -> Value:
    x = as_value(x)
    align_corners, antialias = bool(as_number(align_corners)), bool(as_number(antialias))
    if mode not in ("nearest", "linear", "cubic"):
        raise DomainError(f"mode is 'nearest', 'linear' or 'cubic', not {mode!r}")
    if mode == "nearest" and (align_corners or antialias):
        raise DomainError("align_corners and antialias need the mode 'linear' or 'cubic'")
    if mode != "nearest" and x.dtype not in FLOATS and x.dtype is not UINT8:
        raise DTypeError(f"mode {mode!r} takes floats or uint8, not {x.dtype}")
    require(3 <= x.ndim <= 5, f"x has a batch, channels and 1 to 3 spatial axes, so not rank {x.ndim}")
    first = 1 if channels_last else 2
    axes = dict(enumerate(_axes(x.shape[first : first + x.ndim - 2], size, scale), first))
    for place, axis in axes.items():
        check_source(place, axis.length, axis.result)
    changed = {place: axis for place, axis in axes.items() if axis.repeats() != 1}

    def compute(image: Value, places: Sequence[int]) -> Value:
        moved = {places[place]: axis for place, axis in changed.items()}
        if mode == "nearest":
            return _nearest(image, moved, x.ndim == 4 and sum(axis.result for axis in axes.values()) <= _SMALL_IMAGE)
        along_axis = _antialiased if antialias else _interpolated
        for place in pass_order(list(moved), x.dtype, antialias):
            image = along_axis(cast(image, filter_type(x.dtype)), place, moved[place], mode, align_corners)
            if x.dtype is UINT8:  # PyTorch rounds after each axis
                image = rounded_to(image, UINT8)
        return cast(image, x.dtype)

    return compute(x, range(x.ndim)) if channels_last else in_memory_order(x, compute)


def filter_type(dtype: DType) -> DType:
    """The dtype in which elements are weighted."""
    return working_type(dtype) if dtype in FLOATS else np.result_type(dtype, FLOAT32)


def pass_order(axes: list[int], dtype: DType, antialias: bool) -> list[int]:
    """The last axis has the slowest gathers, so it goes where the image is likely to be smallest.

    For integers the order changes the result, and it is PyTorch's and ONNX Runtime's.
    """
    return axes if antialias and dtype in FLOATS else axes[::-1]
