"""Makes one product of those that project the same input to heads, such as queries, keys and values.

A product whose result goes to elementwise ops stays apart here, since `attach_epilogues` does better with it. Each
sum keeps its order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xruntime.compiler.patterns.reading import either_order
from xruntime.compiler.rewriting import rewrite
from xruntime.graph.joined_weight import JoinedWeight
from xruntime.graph.sizes import Dim, key, keys, product
from xruntime.graph.value import Constant, Value, in_order, inheriting_origin
from xruntime.primitives.maps import Map, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.quantization import Conversion, Dequantize
from xruntime.primitives.views import Broadcast, Reshape, Slice, Transpose, View, narrow

Readers = dict[Value, list[Value | None]]  # None stands for the caller


class _Projection(NamedTuple):
    product: Value
    bias: Value | None
    result: Value


def join_projections(roots: list[Value]) -> list[Value]:
    order = in_order(roots)
    products = [value for value in order if isinstance(value, MatMul)]
    if len(products) < 2:
        return roots
    readers: Readers = defaultdict(list, {root: [None] for root in roots})
    for value in order:
        for operand in value.operands:
            readers[operand].append(value)
    groups: dict[Hashable, list[_Projection]] = {}
    for projection in filter(None, [_as_projection(value, readers) for value in products]):
        groups.setdefault((_spelling(projection.product.operands[0]), projection.bias is None), []).append(projection)
    parts: dict[Value, Value] = {}
    for group in groups.values():
        parts |= _as_parts_of_one(group, readers) if len(group) > 1 else {}
    # An input that is itself replaced is read through its reshape, so the joined products need no rewriting.
    return rewrite(roots, lambda value: parts.get(value, value), order)


def _as_projection(value: Value, readers: Readers) -> _Projection | None:
    projection = _Projection(value, None, value)
    if len(readers[value]) == 1 and (reader := readers[value][0]) is not None:
        for first, second in either_order(reader, "add"):
            if first is value:
                projection = _Projection(value, second, reader)
    return projection if all(_splits_columns(reader) for reader in readers[projection.result]) else None


def _splits_columns(reader: Value | None) -> bool:
    if not isinstance(reader, Reshape) or reader.ndim < 2:
        return False
    return key(product(reader.shape[-2:])) == key(reader.operands[0].shape[-1]) != key(reader.shape[-1])


def _spelling(value: Value) -> Hashable:
    """The same for views and casts that are made alike. Equal values have not been merged yet."""
    steps = []
    while isinstance(value, View) or (isinstance(value, Map) and value.functor == "cast"):
        steps.append((type(value), value.attributes(), value.dtype, keys(value.shape)))
        value = value.operands[0]
    return value.dtype, value.attributes() if isinstance(value, Constant) else value, keys(value.shape), *steps


def _as_parts_of_one(group: list[_Projection], readers: Readers) -> dict[Value, Value]:
    first = group[0].product
    last = first.ndim - 1
    weight = _joined([member.product.operands[1] for member in group], last, readers)
    biases = [member.bias for member in group if member.bias is not None]
    bias = _joined(biases, last, readers) if biases else None
    if weight is None or (biases and bias is None):
        return {}
    with inheriting_origin(first):
        whole: Value = MatMul(first.operands[0], weight)
    with inheriting_origin(group[0].result):
        whole = whole if bias is None else elementwise("add", whole, bias)
    parts: dict[Value, Value] = {}
    start: Dim = 0
    for member in group:
        with inheriting_origin(member.result):
            parts[member.result] = narrow(whole, last, start, member.result.shape[-1])
        start = start + member.result.shape[-1]
    return parts


def _joined(values: Sequence[Value], axis: int, readers: Readers, depth: int = 0) -> Value | None:
    """The concatenation of expressions on constants, as the same expression on joined constants.

    None unless they have one form. Or if anything else reads them, since those constants would be held twice.
    """
    first = values[0]
    forms = {(type(x), x.dtype, keys(x.shape[:axis]), keys(x.shape[axis + 1 :]), len(x.operands)) for x in values}
    if len(forms) > 1 or depth > 16 or any(len(readers[x]) > 1 or type(key(x.shape[axis])) is not int for x in values):
        return None
    if isinstance(first, Constant):
        weights = [x.weight for x in values if isinstance(x, Constant)]
        return Constant(JoinedWeight.of(weights, axis)) if len(set(weights)) == len(weights) else None
    if not isinstance(first, (View, Map, Conversion)) or len({x.attributes() for x in values}) > 1:
        return None
    operands = []
    for position, column in enumerate(zip(*[x.operands for x in values], strict=True)):
        if (position or isinstance(first, Broadcast)) and _is_one_for_all(column, axis):
            operands.append(column[0])
            continue
        axes = {_source_axis(value, source, axis) for value, source in zip(values, column, strict=True)}
        under = axes.pop() if len(axes) == 1 else None
        if under is None or (operand := _joined(column, under, readers, depth + 1)) is None:
            return None
        operands.append(operand)
    joined = first.with_operands(operands)
    joined.shape, joined.known = (
        (*first.shape[:axis], sum(x.shape[axis] for x in values), *first.shape[axis + 1 :]),
        None,
    )
    return joined


def _is_one_for_all(values: Sequence[Value], axis: int) -> bool:
    """Whether they are one value that is broadcast along the axis, such as a shared zero point."""
    return all(x.ndim <= axis or key(x.shape[axis]) == 1 for x in values) and len(set(map(_spelling, values))) == 1


def _source_axis(value: Value, source: Value, axis: int) -> int | None:
    """The axis of an operand that runs along an axis of the value."""
    if isinstance(value, Transpose):
        return value.order[axis]
    if isinstance(value, Reshape):
        before = key(product(value.shape[:axis]))
        matching = [other for other in range(source.ndim) if key(product(source.shape[:other])) == before]
        return matching[-1] if matching else None
    is_aligned = source.ndim == value.ndim and key(source.shape[axis]) == key(value.shape[axis])
    if isinstance(value, Slice):
        return axis if is_aligned and keys(value.region[axis]) == (0, 1) else None
    is_blocked = isinstance(value, Dequantize) and value.blocks is not None and value.blocks.axis == axis
    return axis if is_aligned and not is_blocked and isinstance(value, (Broadcast, Map, Conversion)) else None
