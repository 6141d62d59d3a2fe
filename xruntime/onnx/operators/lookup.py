"""A lookup in a table of fewer bits, which converts only the rows that it finds."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import key
from xruntime.graph.value import Value
from xruntime.ops.arguments import widened
from xruntime.ops.layout import resized
from xruntime.primitives.maps import cast
from xruntime.primitives.quantization import Blocks, Dequantize, FromBFloat16, Nibbles
from xruntime.primitives.views import with_shape


def looked_up(table: Value, indices: Value, axis: int) -> Value:
    """`take`, along an axis that is not negative."""
    if isinstance(table, FromBFloat16):
        return FromBFloat16(ops.take(table.operands[0], indices, axis))
    if isinstance(table, Nibbles) and axis < table.ndim - 1:
        return Nibbles(ops.take(table.operands[0], indices, axis), table.dtype)
    if not isinstance(table, Dequantize):
        return ops.take(table, indices, axis)
    levels, *parameters = table.operands
    blocks, places = table.blocks, indices
    if blocks and blocks.axis == axis:
        places = cast(indices, INT64) % table.shape[axis] // blocks.size
        blocks = None
    elif blocks and blocks.axis > axis:
        blocks = Blocks(blocks.axis + indices.ndim - 1, blocks.size)
    scale, zero = (
        with_shape(x, resized(x.shape, axis, *[1] * indices.ndim))
        if key(x.shape[axis]) == 1
        else looked_up(x, places, axis)
        for x in parameters
    )
    return Dequantize(looked_up(levels, indices, axis), widened(scale), zero, blocks)
