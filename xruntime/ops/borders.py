"""Finds a tensor under the zeros that pad it, for a convolution that can pad by itself."""

from __future__ import annotations

from xruntime.graph.sizes import Shape, key, less
from xruntime.graph.value import Constant, Value
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import Transpose, base_of, permute
from xruntime.program.layout import Region


def without_zero_border(x: Value) -> tuple[Value, Shape]:
    """A part of `x` outside which all is zero, and where it starts along each axis. It adds no guard."""
    if isinstance(x, Transpose):
        inside, starts = without_zero_border(x.operands[0])
        return (x, starts) if inside is x.operands[0] else (permute(inside, x.order), tuple(starts[a] for a in x.order))
    if isinstance(x, Assemble) and all(key(step) == 1 for region in x.regions for _, step in region):
        (inside, place), *border = zip(x.operands, x.regions, strict=True)
        if all(_is_zero(piece) and _are_apart(inside, place, piece, region) for piece, region in border):
            return inside, tuple(start for start, _ in place)
    return x, (0,) * x.ndim


def _is_zero(x: Value) -> bool:
    source = base_of(x)
    return isinstance(source, Constant) and not source.array.any()


def _are_apart(a: Value, a_region: Region, b: Value, b_region: Region) -> bool:
    """Whether, for all sizes, one ends before the other starts along some axis."""
    for (a_start, _), a_size, (b_start, _), b_size in zip(a_region, a.shape, b_region, b.shape, strict=True):
        if 0 in (key(less(b_start, a_start + a_size)), key(less(a_start, b_start + b_size))):
            return True
    return False
