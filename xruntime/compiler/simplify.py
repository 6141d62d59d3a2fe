"""Passes that rewrite values into fewer or plainer ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from xruntime.errors import Error
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8
from xruntime.graph.sizes import Dim, float_bits, key, keys, maximum, minimum
from xruntime.graph.value import Check, Constant, Input, SizeScalar, Value, current_node, in_order, interpret, size_of
from xruntime.graph.weight import Weight
from xruntime.primitives.maps import Map, bitcast, cast, elementwise
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.products import MatMul
from xruntime.primitives.reductions import Reduce, Softmax
from xruntime.primitives.views import Broadcast, Region, Reshape, View, base_of, permute, window

_SMALL = 4096  # elements that a folded constant may have, however small its operands
_folded: WeakValueDictionary[Hashable, Weight] = WeakValueDictionary()  # so that variants share them


def rewrite(roots: list[Value], replace: Callable[[Value], Value], order: list[Value] | None = None) -> list[Value]:
    """Replaces each value, operands first."""
    order = in_order(roots) if order is None else order
    replaced: dict[int, Value] = {}
    for value in order:
        if replaced:
            value.operands = tuple([replaced.get(id(operand), operand) for operand in value.operands])
        better = replace(value)
        if better is not value:
            replaced[id(value)] = better
    return [replaced.get(id(root), root) for root in roots]


def merge_and_fold(roots: list[Value]) -> list[Value]:
    """Equal values become one, and what depends on constants alone becomes a constant. No algebra."""
    seen: dict[Hashable, Value] = {}
    fixed: dict[int, tuple[Hashable, int]] = {}  # of a constant or a view of one: a lasting name, and its size

    def replace(value: Value) -> Value:
        shape = keys(value.shape)
        if isinstance(value, (Reshape, Broadcast)) and shape == keys(value.operands[0].shape):
            return value.operands[0]
        attributes = value.attributes()
        name: tuple[Any, ...] = (type(value), attributes, value.dtype, shape)
        first = seen.setdefault((*name, *map(id, value.operands)), value)
        if first is not value:
            return first
        if isinstance(value, Constant):
            fixed[id(value)] = (name if isinstance(attributes, bytes) else value.weight.token, int(value.size))
        elif value.operands and all(id(operand) in fixed for operand in value.operands) and _is_static(value):
            lasting = (*name, *[fixed[id(operand)][0] for operand in value.operands])
            size = sum(fixed[id(operand)][1] for operand in value.operands)
            if isinstance(value, View):
                if len(in_order([value])) < 8:
                    fixed[id(value)] = (lasting, size)
            elif size_of(value.size) <= max(size, _SMALL) and (folded := _fold(value, lasting)) is not None:
                seen[(*name, *map(id, value.operands))] = merged = replace(folded)
                return merged
        return value

    return rewrite(roots, replace)


def _is_static(value: Value) -> bool:
    regions: Any = getattr(value, "regions", None) or [getattr(value, "region", ())]
    dims = [*value.shape, *[dim for region in regions for axis in region for dim in axis]]
    moves = getattr(value, "diagonal", None) is not None
    return not isinstance(value, Check) and not moves and all(isinstance(key(dim), int) for dim in dims)


def _fold(value: Value, name: Hashable) -> Constant | None:
    if any(size_of(operand.size) > max(_SMALL, size_of(base_of(operand).size)) * 64 for operand in value.operands):
        return None
    small = size_of(value.nbytes) <= 64
    if not small:
        import hashlib

        name = hashlib.blake2b(repr(name).encode()).digest()
    weight = None if small else _folded.get(name)
    if weight is None:
        try:
            (array,) = interpret(in_order([value]), [value], np.empty, size_of)
        except Error:
            return None  # each run reports it, with its context
        weight = Weight(array, copy=False)
        if not small:
            weight.token, _folded[name] = name, weight
    constant = Constant(weight)
    constant.origin = value.origin
    return constant


def expand(roots: list[Value]) -> list[Value]:
    """Spells out what no kernel takes as it stands."""
    order = in_order(roots)
    if all(isinstance(value, (Map, View, Input, Constant)) for value in order):
        return roots
    # Before any rewrite, since these guards may show that a reduction's axis is 1.
    dots = {id(value) for value in order if isinstance(value, MatMul) and value.shape[-1] == 1}
    readers = Counter([id(operand) for value in order for operand in value.operands] + list(map(id, roots)))

    def replace(value: Value) -> Value:
        token = current_node.set(value.origin)
        try:
            if isinstance(value, Reduce):
                return _reduce(value)
            if isinstance(value, Softmax):
                return _softmax(value)
            if id(value) in dots:
                return _dot_products(value)
            if isinstance(value, Assemble):
                _flatten(value, readers)
            if isinstance(value, Map) and value.functor == "cast" and isinstance(value.operands[0], SizeScalar):
                return _size_as_float(value, value.operands[0].dim)
            return value
        finally:
            current_node.reset(token)

    roots = rewrite(roots, replace, order)
    return rewrite(roots, lambda value: _carve(value) if isinstance(value, Assemble) else value)


def _size_as_float(value: Map, dim: Dim) -> Value:
    """A mean's divisor is worked out with the sizes, and needs no step of its own."""
    if value.operands[0].dtype is not INT64 or value.dtype not in (FLOAT32, FLOAT64):
        return value
    exact = abs(dim) <= 2 << np.finfo(value.dtype).nmant
    return SizeScalar(float_bits(dim, value.itemsize), value.dtype) if exact else value


def _reduce(value: Reduce) -> Value:
    (x,) = value.operands
    if x.dtype is BOOL:
        return cast(_reduce(Reduce(value.combine, bitcast(x, UINT8), value.axes)), BOOL)
    return x if all(key(x.shape[axis]) == 1 for axis in value.axes) else value


def _softmax(value: Softmax) -> Value:
    (x,) = value.operands
    if key(x.shape[value.axis]) != 1 and all(key(dim) == 1 for dim in x.shape[value.axis + 1 :]):
        return value
    powers = elementwise("exp", elementwise("subtract", x, _reduce(Reduce("max", x, [value.axis]))))
    return elementwise("divide", powers, _reduce(Reduce("sum", powers, [value.axis])))


def _dot_products(value: Value) -> Value:
    """A product with one column would use one lane of each vector."""
    a, b = value.operands
    row = permute(b, [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2])
    return _reduce(Reduce("sum", elementwise("multiply", a, row), [a.ndim - 1]))


def _flatten(value: Assemble, readers: Counter[int]) -> None:
    """A piece that is itself assembled, for this one reader, is written in place."""
    pieces: list[tuple[Value, Region]] = []
    for piece, region in zip(value.operands, value.regions, strict=True):
        if not isinstance(piece, Assemble) or readers[id(piece)] != 1:
            pieces.append((piece, region))
        elif _is_whole(piece, region, value):
            pieces += zip(piece.operands, piece.regions, strict=True)
        elif len(piece.operands) > 16:
            pieces.append((piece, region))
        else:
            for part, inner in zip(piece.operands, piece.regions, strict=True):
                pieces.append((part, tuple((a + s * b, s * t) for (a, s), (b, t) in zip(region, inner, strict=True))))
    value.operands, value.regions = tuple(piece for piece, _ in pieces), tuple(region for _, region in pieces)


def _is_whole(piece: Value, region: Region, value: Value) -> bool:
    return keys(piece.shape) == keys(value.shape) and all(keys(axis) == (0, 1) for axis in region)


def _carve(value: Assemble) -> Value:
    """Of a background, writes only the border that its largest solid cover leaves."""
    pieces = list(zip(value.operands, value.regions, strict=True))
    solid = [piece for piece in pieces[1:] if all(key(step) == 1 for _, step in piece[1])]
    if not solid or not _is_whole(*pieces[0], value):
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
                border.append((window(background, region, shape), tuple(region)))
        region[axis], shape[axis] = (start, 1), length
    carved = Assemble(value.shape, border + pieces[1:])
    carved.origin = value.origin
    return carved
