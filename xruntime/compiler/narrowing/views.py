"""Moves views from the result of a conversion to its operands, so that a reader sees the conversion itself."""

from __future__ import annotations

from xruntime.graph.sizes import key
from xruntime.graph.value import Value
from xruntime.primitives.quantization import Blocks, Dequantize
from xruntime.primitives.views import (
    Broadcast,
    Reshape,
    Slice,
    Transpose,
    View,
    permute,
    split_views,
    strided_slice,
    viewed,
    with_shape,
)
from xruntime.program.layout import axis_groups, long_axes


def as_dequantized(value: Value) -> Dequantize | None:
    """The same value, if it is views of a `Dequantize` that its scales and zero points can follow."""
    found, views = split_views(value)
    if not isinstance(found, Dequantize):
        return None
    for view in views:
        if (moved := _through(found, view)) is None:
            return None
        found = moved
    return found


def _through(source: Dequantize, view: View) -> Dequantize | None:
    q, *parameters = source.operands
    varying = {axis for parameter in parameters for axis in long_axes(parameter.shape)}
    blocks = source.blocks
    if isinstance(view, Slice) and not blocks:
        moved = [_sliced(parameter, view) for parameter in parameters]
    else:
        places = _new_places(view)
        if not places.keys() >= varying | ({blocks.axis} if blocks else set()):
            return None
        moved = [_moved(parameter, places, view.ndim) for parameter in parameters]
        blocks = blocks and Blocks(places[blocks.axis], blocks.size)
    return Dequantize(viewed(q, [view]), moved[0], moved[1], blocks, source.allows_bytes)


def _new_places(view: View) -> dict[int, int]:
    """For the axes of its operand that it keeps whole."""
    if isinstance(view, Transpose):
        return {old: new for new, old in enumerate(view.order)}
    if isinstance(view, Reshape):
        groups = axis_groups(view.operands[0].shape, view.shape)
        return {old[0]: new[0] for old, new in groups if len(old) == len(new) == 1}
    return {axis: axis for axis in long_axes(view.operands[0].shape)} if isinstance(view, Broadcast) else {}


def _moved(parameter: Value, places: dict[int, int], rank: int) -> Value:
    long = sorted(long_axes(parameter.shape), key=places.__getitem__)
    sizes = {places[axis]: parameter.shape[axis] for axis in long}
    in_order = permute(parameter, [*[axis for axis in range(parameter.ndim) if axis not in long], *long])
    return with_shape(in_order, [sizes.get(axis, 1) for axis in range(rank)])


def _sliced(parameter: Value, view: Slice) -> Value:
    is_shared = [key(dim) == 1 for dim in parameter.shape]
    region = [(0, 1) if shared else part for shared, part in zip(is_shared, view.region, strict=True)]
    return strided_slice(
        parameter, region, [1 if shared else n for shared, n in zip(is_shared, view.shape, strict=True)]
    )
