"""Shapes, and the operators that rearrange elements.

Those that exporters apply to shapes, hundreds of times in a model, work on the sizes directly.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime import ops
from xruntime.graph import sizes
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import Dim, key, product, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axes, as_axis, as_dim, as_dims
from xruntime.primitives.known import boxed, from_items, is_settled, items_of
from xruntime.primitives.views import narrow, permute, stretch, with_shape

Integers = tuple[int, ...]


def input_or_attribute(given: Value | None, attribute: Integers | None) -> Any:
    """The integers that newer opsets take as an input, and older ones as an attribute."""
    return attribute if given is None else as_dims(given)


def _reshaped(x: Value, shape: list[Dim]) -> Value:
    if x.known is not None:
        return from_items(x.known.reshape([int(dim) for dim in shape]), x.dtype)
    return with_shape(x, shape)


@operator("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    dims = x.shape[start:end]
    return from_items(boxed(dims, (len(dims),)), INT64)


@operator("Size")
def size_of(x: Value) -> Value:
    return from_items(boxed([x.size], ()), INT64)


@operator("Reshape", 5)
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    dims = list(as_dims(shape))
    for axis, (dim, own) in enumerate(zip(dims, x.shape, strict=False)):
        if not allowzero and key(dim) != key(own) and sizes.assume(dim == 0, False):
            dims[axis] = own
    return ops.reshape(x, dims)


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.ndim else as_axis(axis, x.ndim)
    return _reshaped(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@operator("Squeeze")
def squeeze(x: Value, given: Value | None = None, *, axes: Integers | None = None) -> Value:
    chosen = input_or_attribute(given, axes)
    dropped = as_axes(chosen, x.ndim) if chosen else [axis for axis, dim in enumerate(x.shape) if dim == 1]
    for axis in dropped:
        require(x.shape[axis] == 1, f"axis {axis} is not of size 1")
    return _reshaped(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(x: Value, given: Value | None = None, *, axes: Integers = ()) -> Value:
    chosen, shape = input_or_attribute(given, axes), list(x.shape)
    for axis in sorted(as_axes(chosen, x.ndim + len(chosen))):
        shape.insert(axis, 1)
    return _reshaped(x, shape)


@operator("Transpose")
def transpose(x: Value, *, perm: Integers | None = None) -> Value:
    return ops.transpose(x, perm)


@operator("Expand", 8)
def expand(x: Value, shape: Value) -> Value:
    dims = as_dims(shape)
    for dim in dims:
        require(dim >= 0, f"the shape {dims} has a negative size")
    return stretch(x, sizes.broadcast_shapes(x.shape, dims))


@operator("Tile", 6)
def tile(x: Value, repeats: Value) -> Value:
    counts = as_dims(repeats)
    require(len(counts) == x.ndim, "it takes one repeat for each axis")
    return ops.tile(x, counts)


@operator("Concat", 4)
def concat(*parts: Value, axis: int) -> Value:
    if axis in (0, -1) and all(part.dtype is INT64 and part.ndim == 1 and is_settled(part) for part in parts):
        return from_items(np.concatenate([items_of(part) for part in parts]), INT64)
    return ops.concatenate(parts, axis)


@operator("Split", 2)
def split_into(
    x: Value, given: Value | None = None, *, outputs: int, axis: int = 0, split: Any = None, num_outputs: int = 0
) -> list[Value]:
    axis = as_axis(axis, x.ndim)
    total, lengths = x.shape[axis], input_or_attribute(given, split)
    if not lengths:
        each = (total + outputs - 1) // outputs if num_outputs else total // outputs
        lengths = [each] * (outputs - 1) + [total - each * (outputs - 1) if num_outputs else each]
    require(len(lengths) == outputs and sum(lengths) == total, f"{total} does not split into {outputs} parts {lengths}")
    parts, start = [], 0
    for length in lengths:
        require(length >= 0, f"{total} does not split into {lengths}")
        parts.append(narrow(x, axis, start, length))
        start += length
    return parts


@operator("Slice", 10)
def slice_of(x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None) -> Value:
    firsts, lasts = as_dims(starts), as_dims(ends)
    strides = (1,) * len(firsts) if steps is None else as_dims(steps)
    chosen = as_axes(range(len(firsts)) if axes is None else axes, x.ndim)
    require(len(firsts) == len(lasts) == len(chosen) == len(strides), "starts, ends, axes and steps differ in length")
    index = [slice(None)] * x.ndim
    for axis, first, last, step in zip(chosen, firsts, lasts, strides, strict=True):
        if step < 0:  # ONNX moves a start before the axis to its first element; NumPy gives nothing
            first = sizes.maximum(first, -x.shape[axis]) if first < -1 else first
        index[axis] = slice(first, last, step)
    return x[tuple(index)]


@operator("Pad", 11, mode=("constant", "reflect", "edge", "wrap"))
def pad(
    x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    amounts, chosen = as_dims(pads), as_axes(axes, x.ndim)
    require(len(amounts) == 2 * len(chosen), f"{len(chosen)} axes take {2 * len(chosen)} pads, not {len(amounts)}")
    widths = dict(zip(chosen, zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True), strict=True))
    options = {"constant_values": with_shape(fill, ())} if mode == "constant" and fill is not None and fill.size else {}
    return _pad_or_crop(x, widths, mode, **options)


def _pad_or_crop(x: Value, widths: dict[int, tuple[Dim, Dim]], mode: str, **options: Any) -> Value:
    added: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
    for axis, (before, after) in widths.items():
        length = x.shape[axis]
        require(length + before + after >= 0, f"pads of {before} and {after} leave less than nothing of axis {axis}")
        skipped = sizes.minimum(sizes.maximum(-before, 0), length)
        kept = sizes.maximum(length - skipped - sizes.maximum(-after, 0), 0)
        missing = length + before + after - kept
        in_front = sizes.minimum(sizes.maximum(before, 0), missing)
        x, added[axis] = narrow(x, axis, skipped, kept), (in_front, missing - in_front)
    return ops.pad(x, added, mode, **options)


@operator("CenterCropPad", 18)
def center_crop_pad(x: Value, shape: Value, *, axes: Integers | None = None) -> Value:
    widths = {}
    for axis, length in zip(as_axes(axes, x.ndim), as_dims(shape), strict=True):
        growth = length - x.shape[axis]
        before = sizes.select(growth < 0, -(-growth // 2), growth // 2)
        widths[axis] = (before, growth - before)
    return _pad_or_crop(x, widths, "constant")


@operator("Trilu", 14)
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    return (ops.triu if upper else ops.tril)(x, 0 if k is None else as_dim(k))


@operator("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(x.ndim == 4, "it takes rank 4")
    (batch, channels, height, width), block = x.shape, blocksize
    depth = channels // block**2
    if mode == "DCR":
        blocks = permute(x.reshape(batch, block, block, depth, height, width), (0, 3, 4, 1, 5, 2))
    else:
        blocks = permute(x.reshape(batch, depth, block, block, height, width), (0, 1, 4, 2, 5, 3))
    return with_shape(blocks, (batch, depth, height * block, width * block))


@operator("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(x.ndim == 4, "it takes rank 4")
    (batch, channels, height, width), block = x.shape, blocksize
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    moved = permute(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return with_shape(moved, (batch, channels * block**2, height // block, width // block))
