"""Passes that rewrite values into fewer or plainer ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable

from xruntime._native import MOST_K_AXES
from xruntime.compiler.rewriting import count_readers, rewrite
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT32, INT64, TRAITS, UINT8
from xruntime.graph.sizes import Dim, float_bits, key, keys, maximum, minimum, product
from xruntime.graph.value import Constant, Input, SizeScalar, Value, in_order, inheriting_origin
from xruntime.primitives.along_axis import AlongAxis
from xruntime.primitives.maps import Map, bitcast, cast, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.reductions import Reduce, Softmax
from xruntime.primitives.step import Result
from xruntime.primitives.views import (
    Broadcast,
    Reshape,
    View,
    permute,
    stretch,
    strided_slice,
    swap_last_axes,
    unstretched,
    with_shape,
)
from xruntime.program.layout import Region, axis_groups


def merge_equal(roots: list[Value]) -> list[Value]:
    """Values that are computed alike become one. No algebra."""
    seen: dict[Hashable, Value] = {}

    def replace(value: Value) -> Value:
        shape = keys(value.shape)
        if isinstance(value, (Reshape, Broadcast)) and shape == keys(value.operands[0].shape):
            return value.operands[0]
        if isinstance(value, Result):  # its step may have been merged
            return value.with_operands(value.operands)
        return seen.setdefault((type(value), value.attributes(), value.dtype, shape, *map(id, value.operands)), value)

    return rewrite(roots, replace)


def expand(roots: list[Value]) -> list[Value]:
    """Spells out what no kernel takes as it stands."""
    order = in_order(roots)
    if all(isinstance(value, (Map, View, Input, Constant)) for value in order):
        return roots
    # Before any rewrite, since these guards may show that a reduction's axis is 1.
    dots = {value for value in order if isinstance(value, MatMul) and value.shape[-1] == 1}
    readers = count_readers(order, roots)

    def replace(value: Value) -> Value:
        if not isinstance(value, (Reduce, Softmax, MatMul, Assemble, Map)):
            return value
        with inheriting_origin(value):
            if isinstance(value, Reduce):
                return _reduce(value)
            if isinstance(value, Softmax):
                return _softmax(value)
            if value in dots:
                return _dot_products(value)
            if isinstance(value, MatMul):
                return _with_k_axes(value)
            if isinstance(value, Assemble):
                _flatten(value, readers)
            if isinstance(value, Map) and value.functor == "cast" and isinstance(value.operands[0], SizeScalar):
                return _size_as_float(value, value.operands[0].dim)
            return value

    return rewrite(roots, replace, order)


def carve_backgrounds(roots: list[Value], in_place: Container[Value]) -> list[Value]:
    """Where a piece covers much of a background, only the border around it is written."""
    return rewrite(
        roots, lambda value: _carve(value) if isinstance(value, Assemble) and value not in in_place else value
    )


def _size_as_float(value: Map, dim: Dim) -> Value:
    """A mean's divisor is worked out with the sizes, and needs no step of its own."""
    if value.operands[0].dtype is not INT64 or value.dtype not in (FLOAT32, FLOAT64):
        return value
    exact = abs(dim) <= 1 << TRAITS[value.dtype].digits
    return SizeScalar(float_bits(dim, value.itemsize), value.dtype) if exact else value


def _reduce(value: Reduce) -> Value:
    (x,) = value.operands
    if x.dtype is BOOL:
        return cast(_reduce(Reduce(value.combine, bitcast(x, UINT8), value.axes, of_truths=True)), BOOL)
    if all(key(x.shape[axis]) == 1 for axis in value.axes):
        return x
    if value.combine == "sum":
        return _sum_in_narrow_lanes(value)
    return _product_in_order(value) if value.combine == "prod" and x.dtype in FLOATS else value


def _sum_in_narrow_lanes(value: Reduce) -> Value:
    """Bytes that were widened to 64 bits have the same sum in 32, unless there are too many."""
    (x,) = value.operands
    if isinstance(x, Map) and x.functor == "cast" and x.itemsize == 8 and x.operands[0].itemsize == 1:
        (source,) = x.operands
        if product(x.shape[axis] for axis in value.axes) <= (2**31 - 1) // (1 if source.dtype is BOOL else 255):
            return cast(Reduce("sum", cast(source, INT32), value.axes), x.dtype)
    return value


def _product_in_order(value: Reduce) -> Value:
    """Reductions run in lanes, whose partial products could overflow where NumPy's running product does not."""
    (x,) = value.operands
    if len(value.axes) == 1:
        return AlongAxis("prod", x, value.axes[0])
    kept = [axis for axis in range(x.ndim) if axis not in value.axes]
    shape = (*[x.shape[axis] for axis in kept], product(x.shape[axis] for axis in value.axes))
    return with_shape(AlongAxis("prod", with_shape(permute(x, [*kept, *value.axes]), shape), len(kept)), value.shape)


def _softmax(value: Softmax) -> Value:
    (x,) = value.operands
    if key(x.shape[value.axis]) != 1 and all(key(dim) == 1 for dim in x.shape[value.axis + 1 :]):
        return value
    powers = elementwise("exp", elementwise("subtract", x, _reduce(Reduce("max", x, [value.axis]))))
    return elementwise("divide", powers, _reduce(Reduce("sum", powers, [value.axis])))


def _dot_products(value: Value) -> Value:
    """A matmul with one column would use one lane of each vector."""
    a, b = value.operands
    row = swap_last_axes(b)
    return _reduce(Reduce("sum", elementwise("multiply", a, row), [a.ndim - 1]))


def _with_k_axes(value: MatMul) -> Value:
    """Undoes a reshape that joins axes into a's K, since that needs a copy unless they are evenly spaced."""
    a, b = value.operands
    joined = unstretched(a)
    if not isinstance(joined, Reshape) or key(joined.shape[-1]) != key(b.shape[-2]):
        return value
    (source,) = joined.operands
    groups = axis_groups(source.shape, joined.shape)
    if not groups or groups[-1][1] != [joined.ndim - 1] or not 2 <= len(groups[-1][0]) <= MOST_K_AXES:
        return value
    k_shape = [source.shape[axis] for axis in groups[-1][0]]
    return MatMul(stretch(with_shape(source, (*joined.shape[:-1], *k_shape)), (*a.shape[:-1], *k_shape)), b)


def _flatten(value: Assemble, readers: Counter[Value]) -> None:
    """A piece that is itself assembled, for this one reader, is written in place."""
    pieces: list[tuple[Value, Region]] = []
    for piece, region in zip(value.operands, value.regions, strict=True):
        if not isinstance(piece, Assemble) or readers[piece] != 1:
            pieces.append((piece, region))
        elif value.is_covered_by(piece, region):
            pieces += zip(piece.operands, piece.regions, strict=True)
        elif len(piece.operands) > 16:
            pieces.append((piece, region))
        else:
            for part, inner in zip(piece.operands, piece.regions, strict=True):
                pieces.append((part, tuple((a + s * b, s * t) for (a, s), (b, t) in zip(region, inner, strict=True))))
    # Of several writes to one region only the last counts. The background stays, as it says what is updated.
    last = {(keys(piece.shape), *map(keys, region)): index for index, (piece, region) in enumerate(pieces)}
    pieces = [pieces[index] for index in sorted({0, *last.values()})]
    value.operands, value.regions = tuple(piece for piece, _ in pieces), tuple(region for _, region in pieces)


def _carve(value: Assemble) -> Value:
    pieces = list(zip(value.operands, value.regions, strict=True))
    solid = [piece for piece in pieces[1:] if all(key(step) == 1 for _, step in piece[1])]
    if not solid or not value.is_covered_by(*pieces[0]):
        return value
    cover, hole = max(solid, key=lambda piece: sum(key(dim) != 1 for dim in piece[0].shape))
    background = pieces[0][0]
    if isinstance(background, Map) or any(key(a) == 1 != key(b) for a, b in zip(cover.shape, value.shape, strict=True)):
        return value
    region, shape = list(whole(value.shape)), list(value.shape)
    border: list[tuple[Value, Region]] = []
    for axis, ((given, _), length) in enumerate(zip(hole, cover.shape, strict=True)):
        start = maximum(minimum(given, value.shape[axis] - length), 0)  # an empty cover may start outside
        ends: list[tuple[Dim, Dim]] = [(0, start), (start + length, value.shape[axis] - start - length)]
        for first, count in ends:
            region[axis], shape[axis] = (first, 1), count
            if key(count) != 0:
                border.append((strided_slice(background, region, shape), tuple(region)))
        region[axis], shape[axis] = (start, 1), length
    carved = Assemble(value.shape, border + pieces[1:])
    carved.origin = value.origin
    return carved
