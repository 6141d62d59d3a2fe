"""Takes a slice of a product's rows before the product, so that a decoder projects only the token that is asked for."""

from __future__ import annotations

from collections import Counter

from xruntime.compiler.rewriting import count_readers, rewrite
from xruntime.graph.sizes import key, keys
from xruntime.graph.value import Value, in_order, inheriting_origin
from xruntime.primitives.maps import Map
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.views import (
    Reshape,
    Slice,
    stretch,
    strided_slice,
    unstretched,
    with_shape,
)

_MOST_OPS = 8  # between the product and the slice, such as a bias and a soft cap


def slice_before_products(roots: list[Value]) -> list[Value]:
    order = in_order(roots)
    if not any(isinstance(value, MatMul) for value in order):
        return roots
    readers = count_readers(order, roots)

    def replace(value: Value) -> Value:
        if not isinstance(value, Slice) or value.ndim < 2 or keys(value.region[-1]) != (0, 1):
            return value
        (source,) = value.operands
        sliced = _sliced(source, value, readers, _MOST_OPS) if key(value.shape[-1]) == key(source.shape[-1]) else None
        return value if sliced is None else sliced

    return rewrite(roots, replace, order)


def _sliced(value: Value, rows: Slice, readers: Counter[Value], most: int) -> Value | None:
    """Those rows of the value, unless that saves no product. The value has all the rows, perhaps in another shape."""

    def rows_of(x: Value) -> Value:
        shaped = with_shape(x, (*rows.operands[0].shape[:-1], x.shape[-1]))
        return strided_slice(shaped, rows.region, (*rows.shape[:-1], x.shape[-1]))

    if readers[value] != 1 or not most or keys(value.shape[-1:]) != keys(rows.shape[-1:]):
        return None
    with inheriting_origin(value):
        if isinstance(value, MatMul):
            a, b = value.operands
            matrix = unstretched(b)
            if any(key(dim) != 1 for dim in matrix.shape[:-2]):
                return None
            return MatMul(rows_of(a), stretch(with_shape(matrix, matrix.shape[-2:]), (*rows.shape[:-2], *b.shape[-2:])))
        if not isinstance(value, (Map, Reshape)):
            return None
        operands = [_sliced(operand, rows, readers, most - 1) for operand in value.operands]
        if isinstance(value, Reshape) or all(x is None for x in operands):
            return operands[0]
        both = zip(value.operands, operands, strict=True)
        return Map(value.functor, value.dtype, *[rows_of(whole) if x is None else x for whole, x in both])
