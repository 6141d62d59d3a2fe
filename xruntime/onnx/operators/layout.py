"""Shapes, and the operators that rearrange elements.

Those that exporters apply to shapes, hundreds of times in a model, work on the sizes directly.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime import ops
from xruntime.graph import sizes
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import Dim, Size, key, product, require
from xruntime.graph.value import MAX_RANK, Value, check_rank
from xruntime.onnx.operators.bounds import dim_of, dims_of
from xruntime.onnx.operators.float16 import as_given, moves
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_axes, as_axis
from xruntime.ops.layout import resized
from xruntime.primitives.known import MAX_SETTLED, boxed, from_items, is_settled, items_of
from xruntime.primitives.maps import constant
from xruntime.primitives.views import narrow, permute, stretch, with_shape

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime takes these as the end of a slice in either direction
_FAR = 2**60


def input_or_attribute(given: Value | None, attribute: Integers | None) -> Any:
    """The integers that newer opsets take as an input, and older ones as an attribute."""
    return attribute if given is None else dims_of(given)


def distinct_axes(axes: Any, rank: int) -> Integers:
    """As in ONNX Runtime, an axis may be named twice."""
    return tuple(sorted({as_axis(axis, rank) for axis in axes}))


def _reshaped(x: Value, shape: list[Dim]) -> Value:
    if x.known is not None:
        return from_items(x.known.reshape([int(dim) for dim in shape]), x.dtype)
    return with_shape(x, shape)


@operator("Shape", float16=as_given)
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    dims = x.shape[start:end]
    return from_items(boxed(dims, (len(dims),)), INT64)


@operator("Size", float16=as_given)
def size_of(x: Value) -> Value:
    return from_items(boxed([x.size], ()), INT64)


@operator("Reshape", 5, float16=moves)
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    dims = list(dims_of(shape))
    check_rank(len(dims))
    for axis, (dim, own) in enumerate(zip(dims, x.shape, strict=False)):
        if not allowzero and key(dim) != key(own) and sizes.assume(dim == 0, False):
            dims[axis] = own
    return ops.reshape(x, dims)


@operator("Flatten", float16=moves)
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.ndim else as_axis(axis, x.ndim)
    return _reshaped(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@operator("Squeeze", float16=moves)
def squeeze(x: Value, given: Value | None = None, *, axes: Integers | None = None) -> Value:
    chosen = input_or_attribute(given, axes)
    dropped = distinct_axes(chosen, x.ndim) if chosen else [axis for axis, dim in enumerate(x.shape) if dim == 1]
    for axis in dropped:
        require(x.shape[axis] == 1, f"axis {axis} is not of size 1")
    return _reshaped(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze", float16=moves)
def unsqueeze(x: Value, given: Value | None = None, *, axes: Integers = ()) -> Value:
    chosen, shape = input_or_attribute(given, axes), list(x.shape)
    check_rank(x.ndim + len(chosen))
    for axis in sorted(as_axes(chosen, x.ndim + len(chosen))):
        shape.insert(axis, 1)
    return _reshaped(x, shape)


@operator("Transpose", float16=moves)
def transpose(x: Value, *, perm: Integers | None = None) -> Value:
    return ops.transpose(x, perm)


@operator("Expand", 8, float16=moves)
def expand(x: Value, shape: Value) -> Value:
    dims = dims_of(shape)
    for dim in dims:
        require(dim >= 0, f"the shape {dims} has a negative size")
    return stretch(x, sizes.broadcast_shapes(x.shape, dims))


@operator("Tile", 6, float16=moves)
def tile(x: Value, repeats: Value) -> Value:
    counts = dims_of(repeats)
    require(len(counts) == x.ndim, "it takes one repeat for each axis")
    if 2 * x.ndim <= MAX_RANK:
        return ops.tile(x, counts)
    for axis, count in enumerate(counts):  # each repeat takes an axis of its own, and a kernel has only so many
        x = ops.tile(x, resized((1,) * x.ndim, axis, count))
    return x


@operator("Concat", 4, float16=moves)
def concat(*parts: Value, axis: int) -> Value:
    are_shapes = axis in (0, -1) and all(part.dtype is INT64 and part.ndim == 1 and is_settled(part) for part in parts)
    if are_shapes and sum(part.size for part in parts) <= MAX_SETTLED:
        return from_items(np.concatenate([items_of(part) for part in parts]), INT64)
    joined = as_axis(axis, parts[0].ndim)
    if len({tuple(map(sizes.hint, resized(part.shape, joined))) for part in parts}) > 1:
        # ONNX Runtime skips an empty part whatever its shape, and exporters rely on that for an empty cache.
        parts = tuple(part for part in parts if not sizes.assume(part.size == 0, False)) or parts
    return ops.concatenate(parts, axis)


@operator("Split", 2, float16=moves)
def split_into(
    x: Value, given: Value | None = None, *, outputs: int, axis: int = 0, split: Integers = (), num_outputs: int = 0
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


def _within_reach(number: Dim) -> Dim:
    """Clamps a huge index, such as INT64_MAX for "to the end", so that adding two of them cannot overflow."""
    is_derived = isinstance(number, Size) and number.op != "element"  # an input's element may be any int64
    return number if is_derived else sizes.maximum(-_FAR, sizes.minimum(number, _FAR))


@operator("Slice", float16=moves)
def slice_of(
    x: Value,
    given_starts: Value | None = None,
    given_ends: Value | None = None,
    given_axes: Value | None = None,
    steps: Value | None = None,
    *,
    starts: Integers | None = None,
    ends: Integers | None = None,
    axes: Integers | None = None,
) -> Value:
    firsts, lasts = input_or_attribute(given_starts, starts), input_or_attribute(given_ends, ends)
    require(firsts is not None and lasts is not None, "it takes starts and ends")
    strides, chosen = (1,) * len(firsts) if steps is None else dims_of(steps), input_or_attribute(given_axes, axes)
    chosen = as_axes(chosen or range(len(firsts)), x.ndim)
    require(len(firsts) == len(lasts) == len(chosen) == len(strides), "starts, ends, axes and steps differ in length")
    index = [slice(None)] * x.ndim
    for axis, first, last, step in zip(chosen, firsts, lasts, strides, strict=True):
        if step < 0:  # ONNX moves a start before the axis to its first element; NumPy gives nothing
            first = sizes.maximum(first, -x.shape[axis]) if first < -1 else first
            last = -_FAR if last >= _OPEN_ENDS[0] and last in _OPEN_ENDS else last
        index[axis] = slice(*map(_within_reach, (first, last, step)))
    return x[tuple(index)]


@operator("Pad", 2, float16=moves, mode=("constant", "reflect", "edge", "wrap"))
def pad(
    x: Value,
    given: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
    pads: Integers = (),
    value: float = 0.0,
) -> Value:
    amounts, chosen = input_or_attribute(given, pads), as_axes(input_or_attribute(axes, None), x.ndim)
    require(len(amounts) == 2 * len(chosen), f"{len(chosen)} axes take {2 * len(chosen)} pads, not {len(amounts)}")
    widths = dict(zip(chosen, zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True), strict=True))
    if fill is None or not fill.size:
        fill = constant(value, x.dtype)
    options = {"constant_values": ops.reshape(fill, ())} if mode == "constant" else {}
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


@operator("CenterCropPad", 18, float16=moves)
def center_crop_pad(x: Value, shape: Value, *, axes: Integers | None = None) -> Value:
    widths, chosen, lengths = {}, as_axes(axes, x.ndim), dims_of(shape)
    require(len(lengths) == len(chosen), f"the shape has {len(lengths)} sizes for {len(chosen)} axes")
    for axis, length in zip(chosen, lengths, strict=True):
        growth = length - x.shape[axis]
        before = sizes.select(growth < 0, -(-growth // 2), growth // 2)
        widths[axis] = (before, growth - before)
    return _pad_or_crop(x, widths, "constant")


@operator("Trilu", 14, float16=moves)
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    require(x.ndim >= 2, "it takes rank 2 or more")
    return (ops.triu if upper else ops.tril)(x, 0 if k is None else _within_reach(dim_of(k)))


@operator("DepthToSpace", float16=moves, mode=("DCR", "CRD"))
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(x.ndim == 4 and blocksize > 0, "it takes rank 4 and a positive blocksize")
    (batch, channels, height, width), block = x.shape, blocksize
    depth = channels // block**2
    if mode == "DCR":
        blocks = permute(ops.reshape(x, (batch, block, block, depth, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = permute(ops.reshape(x, (batch, depth, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return with_shape(blocks, (batch, depth, height * block, width * block))


@operator("SpaceToDepth", float16=moves, mode=("DCR", "CRD"))
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(x.ndim == 4 and blocksize > 0, "it takes rank 4 and a positive blocksize")
    (batch, channels, height, width), block = x.shape, blocksize
    blocks = ops.reshape(x, (batch, channels, height // block, block, width // block, block))
    moved = permute(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return with_shape(moved, (batch, channels * block**2, height // block, width // block))
