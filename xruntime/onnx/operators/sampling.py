"""Operators that read an image at coordinates which are data: `GridSample`, its `AffineGrid`, and `RoiAlign`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xruntime import ops
from xruntime.errors import BoundsError, DTypeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOATS, INT64
from xruntime.graph.sizes import Dim, product, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import check_growth, dims_of
from xruntime.onnx.operators.table import operator
from xruntime.ops.interpolation import (
    LINEAR,
    Taps,
    counted,
    cubic_filter,
    in_memory_order,
    only_inside,
    picked,
    rounded_to,
    taps_around,
    weighted,
)
from xruntime.ops.layout import without_axes
from xruntime.ops.reductions import reduce_over
from xruntime.ops.resizing import filter_type
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import permute, with_shape

_FILTERS = {"nearest": None} | dict.fromkeys(("linear", "bilinear"), LINEAR)
_FILTERS |= dict.fromkeys(("cubic", "bicubic"), cubic_filter(-0.75))


def _padded(place: Value, length: Dim, padding_mode: str, align_corners: int) -> Value:
    """The element that stands for a place which may lie outside the axis."""
    if padding_mode != "reflection":
        return ops.clip(place, 0, length - 1)
    repeats_edge = int(not align_corners)
    period = sizes.maximum(2 * (length - 1 + repeats_edge), 1)
    place = place % period
    return ops.minimum(place, period - repeats_edge - place)


@operator("GridSample", 16, mode=_FILTERS, padding_mode=("zeros", "border", "reflection"))
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    require(x.ndim >= 3 and grid.ndim == x.ndim, "the image and the grid have one rank, of 3 or more")
    batch, channels, *lengths = x.shape
    require(grid.shape[0] == batch, f"the grid has a batch of {grid.shape[0]}, and the image of {batch}")
    require(grid.shape[-1] == len(lengths), f"a point has {len(lengths)} coordinates, not {grid.shape[-1]}")
    require((product(lengths) > 0) | (grid.size * channels == 0), "the image is empty")
    kernel, rank = _FILTERS[mode], len(lengths)
    points = with_shape(grid, (batch, product(grid.shape[1:-1]), rank))
    points = cast(points, np.result_type(filter_type(grid.dtype), filter_type(x.dtype)) if kernel else grid.dtype)

    # These have an axis of taps for each spatial axis, and then the batch and the points.
    pixel, weight = constant(0, INT64), constant(1, points.dtype)
    for axis, length in enumerate(lengths):
        shifted = points[..., rank - 1 - axis] + 1  # a point lists its coordinates from the last axis
        coordinates = shifted / 2 * (length - 1) if align_corners else (shifted * length - 1) / 2
        taps = taps_around(coordinates, kernel) if kernel else _one_tap(coordinates)
        if padding_mode == "zeros":
            taps = only_inside(taps, length)
        shape = (taps.place.shape[0], *[1] * (rank - 1 - axis), *coordinates.shape)
        pixel = pixel * length + with_shape(_padded(taps.place, length, padding_mode, align_corners), shape)
        weight = weight * with_shape(taps.weight, shape)

    def sample(image: Value, places: Sequence[int]) -> Value:
        is_last = places[1] != 1
        flat = with_shape(
            image, (batch, product(lengths), channels) if is_last else (batch, channels, product(lengths))
        )
        index, factor = (ops.expand_dims(table, -1 if is_last else -2) for table in (pixel, weight))
        values = picked(flat, 1 if is_last else 2, index)
        check_growth([values], [x, grid])
        if kernel is not None:
            total = reduce_over("sum", weighted(cast(values, factor.dtype), factor), range(rank))
            values = rounded_to(total, x.dtype)
        elif padding_mode == "zeros":
            values = ops.where(factor > 0, values, constant(0, x.dtype))
        extent = grid.shape[1:-1]
        return with_shape(values, (batch, *extent, channels) if is_last else (batch, channels, *extent))

    return in_memory_order(x, sample)


def _one_tap(coordinates: Value) -> Taps:
    place = cast(ops.rint(coordinates), INT64)[None]
    return Taps(place, ops.ones(place.shape, coordinates.dtype))


@operator("AffineGrid", 20)
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    dims = dims_of(size)
    require(len(dims) in (4, 5), f"the size has 4 or 5 entries, not {len(dims)}")
    (batch, _, *lengths), rank = dims, len(dims) - 2
    wanted = (batch, rank, rank + 1)
    require(theta.ndim == 3, f"theta has shape {wanted}")
    for have, want in zip(theta.shape, wanted, strict=True):
        require(have == want, f"theta has shape {theta.shape}, not {wanted}")
    matrices = with_shape(theta, (batch, *[1] * rank, rank, rank + 1))
    grid = matrices[..., rank]
    for axis, length in enumerate(lengths):
        require(length >= 0, f"the size {length} is negative")
        doubled = 2 * counted(length, 1 + axis, rank + 2, theta.dtype)
        if align_corners:  # a lone element lies at the far corner, as in ONNX Runtime
            spaced = ops.where(length > 1, doubled / sizes.maximum(length - 1, 1), 2)
        else:
            spaced = (doubled + 1) / length
        grid = grid + (spaced - 1) * matrices[..., rank - 1 - axis]
    return grid


class _Samples(NamedTuple):
    """Along one axis of an image. The tables have shape (2 taps, samples, regions, bins)."""

    place: Value
    weight: Value
    is_sample: Value  # a table has room for the most samples that a bin can have
    per_bin: Value  # for each region


def _samples(start: Value, extent: Value, length: Dim, bins: int, sampling_ratio: int) -> _Samples:
    dtype = start.dtype
    size = extent / bins
    starts = start + counted(bins, 1, 2, dtype) * size
    if sampling_ratio:
        count = ops.full(size.shape, sampling_ratio, dtype)
        numbers = counted(sampling_ratio, 0, 3, dtype)
    else:
        # Their count is data. But they lie nearly a pixel apart, so at most `length + 3` meet the image, and
        # those next to them stand for all that do not.
        count = ops.ceil(size)
        first = ops.clip(ops.floor((-1 - starts) * count / size - 0.5) - 1, 0, count - 1)
        numbers = first + counted(length + 7, 0, 3, dtype)
    coordinates = starts + (numbers + 0.5) * size / count
    is_sample = (numbers < count) & (count > 0)
    counts = is_sample & (coordinates >= -1) & (coordinates <= length)
    taps = taps_around(ops.clip(coordinates, 0, length - 1), LINEAR)
    return _Samples(ops.clip(taps.place, 0, length - 1), ops.where(counts, taps.weight, 0), is_sample[None], count)


def _pooled(values: Value, weight: Value, is_sample: Value, axes: int, mode: str) -> Value:
    """Over the leading axes. ONNX's maximum is of the weighted taps, and not of the samples that they add up to."""
    check_growth([values], [])
    terms = weighted(values, weight)
    if mode == "max":
        terms = ops.where(is_sample, terms, -np.inf)
    return without_axes(reduce_over("max" if mode == "max" else "sum", terms, range(axes)), range(axes))


@operator("RoiAlign", 10, mode=("avg", "max"), coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    opset: int,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    require(x.dtype in FLOATS, f"the image is of floats, not {x.dtype}", DTypeError)
    require((x.ndim, rois.ndim, batch_indices.ndim) == (4, 2, 1), "the inputs have ranks 4, 2 and 1")
    require(rois.shape[1] == 4, f"a region has 4 coordinates, not {rois.shape[1]}")
    require(rois.shape[0] == batch_indices.shape[0], "the regions and their batch indices differ in number")
    require(min(output_height, output_width) > 0, "output_height and output_width are positive")
    require(sampling_ratio >= 0, "sampling_ratio is negative")
    batch, channels, height, width = x.shape
    require((height * width > 0) | (rois.shape[0] == 0), "the image is empty")
    refuse((batch_indices < 0) | (batch_indices >= batch), BoundsError, "a batch index is out of range")

    is_centred = coordinate_transformation_mode == "half_pixel" if coordinate_transformation_mode else opset >= 16
    corners = cast(rois, x.dtype) * spatial_scale - (0.5 if is_centred else 0.0)
    extents = corners[:, 2:] - corners[:, :2]
    extents = extents if is_centred else ops.maximum(extents, 1)
    down = _samples(corners[:, 1:2], extents[:, 1:2], height, output_height, sampling_ratio)
    across = _samples(corners[:, :1], extents[:, :1], width, output_width, sampling_ratio)

    # With the channels last, one index fetches a whole pixel. Tables get the axes (..., regions, y, x, channels).
    image = permute(x, (0, 2, 3, 1))
    rows = cast(batch_indices, INT64)[:, None] * height + down.place
    rows, row_weight, is_row = (table[..., None, None] for table in (rows, down.weight, down.is_sample))
    columns, column_weight, is_column = (table[..., None, :, None] for table in across[:3])
    if sampling_ratio:
        pixels = with_shape(image, (batch * height * width, 1, 1, channels))
        values = picked(pixels, 0, rows[:, :, None, None] * width + columns)
        pooled = _pooled(values, row_weight[:, :, None, None] * column_weight, constant(True), 4, mode)
    else:
        # One axis at a time, since the tables are long. No weight is negative, so a maximum separates too.
        lines = picked(with_shape(image, (batch * height, 1, width, channels)), 0, rows)
        pooled = _pooled(lines, row_weight, is_row, 2, mode)
        pooled = _pooled(picked(pooled, 2, columns), column_weight, is_column, 2, mode)
    if mode == "avg":
        pooled = pooled / ops.maximum(down.per_bin * across.per_bin, 1)[..., None, None]
    elif not sampling_ratio:
        pooled = ops.where(((down.per_bin > 0) & (across.per_bin > 0))[..., None, None], pooled, 0)
    return permute(pooled, (0, 3, 1, 2))
