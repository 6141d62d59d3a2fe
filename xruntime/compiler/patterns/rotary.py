"""Rotary embedding as `x * cos + concatenate([-x[..., half:], x[..., :half]], -1) * sin`."""

from __future__ import annotations

from xruntime.compiler.patterns.reading import Found, either_order, operands_of
from xruntime.graph.dtypes import FLOAT32, FLOAT64
from xruntime.graph.sizes import Dim, key, keys
from xruntime.graph.value import Value
from xruntime.primitives.heads import Heads, Part
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.views import Slice


def find_rotary(value: Value) -> Found | None:
    for straight, crossed in either_order(value, "add"):
        for swapped, sin in either_order(crossed, "multiply"):
            for x, cos in either_order(straight, "multiply") if isinstance(swapped, Assemble) else ():
                if x.dtype in (FLOAT32, FLOAT64) and x.ndim > 1 and _swaps_halves(swapped, x):
                    rotated = Heads([Part(x, cos, sin, per_feature=True)])
                    return Found(rotated, [straight, crossed, swapped, swapped.operands[0]])
    return None


def _swaps_halves(swapped: Value, x: Value) -> bool:
    if not isinstance(swapped, Assemble) or len(swapped.operands) != 2 or swapped.joined_axis != x.ndim - 1:
        return False
    negated, first = operands_of(swapped.operands[0], "negative"), swapped.operands[1]
    if not negated or keys(negated[0].shape) != keys(first.shape):
        return False
    return _is_part_of(first, x, 0) and _is_part_of(negated[0], x, first.shape[-1])


def _is_part_of(half: Value, x: Value, start: Dim) -> bool:
    if not isinstance(half, Slice) or half.operands[0] is not x:
        return False
    return tuple(map(keys, half.region)) == (*whole(x.shape[:-1]), (key(start), 1))
