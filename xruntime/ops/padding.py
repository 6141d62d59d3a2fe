"""`pad`."""

from __future__ import annotations

from typing import Any

from xruntime.errors import DTypeError, ShapeError
from xruntime.graph import sizes
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, assume, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_axis, as_choice, as_shape, as_value, only_default
from xruntime.ops.joining import joined, region_along
from xruntime.ops.layout import resized
from xruntime.ops.taking import take
from xruntime.ops.ufuncs import minimum
from xruntime.primitives.maps import Iota
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import narrow, stretch
from xruntime.program.layout import Region

Widths = list[tuple[Dim, Dim]]  # before and after, for each axis


def _widths(pad_width: Any, rank: int) -> Widths:
    if isinstance(pad_width, dict):
        by_axis = {as_axis(axis, rank): _widths(width, 1)[0] for axis, width in pad_width.items()}
        return [by_axis.get(axis, (0, 0)) for axis in range(rank)]
    given = as_value(pad_width)
    if given.dtype.kind not in "iu":
        raise DTypeError(f"pad_width must be integers, not {given.dtype}")
    dims = as_shape(stretch(given, (rank, 2)))
    return list(zip(dims[::2], dims[1::2], strict=True))


def _with_constants(x: Value, widths: Widths, constant_values: Any) -> Value:
    fills = as_choice(constant_values, x.dtype, wraps=x.dtype.kind == "u")
    shape = tuple(before + dim + after for dim, (before, after) in zip(x.shape, widths, strict=True))
    pieces: list[tuple[Value, Region]] = [(x, tuple((before, 1) for before, _ in widths))]
    for axis, (before, after) in enumerate(widths):
        for side, (start, width) in enumerate([(0, before), (shape[axis] - after, after)]):
            if sizes.key(width) != 0:
                fill = stretch(fills, (x.ndim, 2))[axis, side] if fills.ndim else fills
                pieces.append((stretch(fill, resized(shape, axis, width)), region_along(x.ndim, axis, start)))
    return Assemble(shape, pieces) if len(pieces) > 1 else x


def _extended(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    length = x.shape[axis]
    if not assume(length > 0, True):
        require(before + after == 0, f"axis {axis} is empty, so only mode 'constant' can extend it")
        return narrow(x, axis, 0, before + length + after)
    skip = int(mode == "reflect")  # which does not repeat the edge
    if mode == "edge":
        first, last = (
            stretch(narrow(x, axis, edge, 1), resized(x.shape, axis, width))
            for edge, width in ((0, before), (length - 1, after))
        )
    elif not assume(sizes.maximum(before, after) + skip <= length, True):
        period = length if mode == "wrap" else sizes.maximum(2 * (length - skip), 1)
        place = (Iota(before + length + after) - before) % period
        return take(x, place if mode == "wrap" else minimum(place, period - 1 + skip - place), axis)
    elif mode == "wrap":
        first, last = narrow(x, axis, length - before, before), narrow(x, axis, 0, after)
    else:
        first, last = narrow(x, axis, before - 1 + skip, before, -1), narrow(x, axis, length - 1 - skip, after, -1)
    return joined([first, x, last], axis)


@op
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Value:
    only_default("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap", "empty")
    allowed = {"constant": "constant_values", "reflect": "reflect_type", "symmetric": "reflect_type"}.get(mode)
    if unknown := set(options) - {allowed}:
        raise ShapeError(f"mode {mode!r} does not take {', '.join(sorted(unknown))}")
    only_default("reflect_type", options.get("reflect_type", "even"), "even")
    x = as_value(array)
    widths = _widths(pad_width, x.ndim)
    if mode in ("constant", "empty"):
        return _with_constants(x, widths, options.get("constant_values", 0))
    for axis, (before, after) in enumerate(widths):
        if sizes.keys((before, after)) != (0, 0):
            x = _extended(x, axis, before, after, mode)
    return x
