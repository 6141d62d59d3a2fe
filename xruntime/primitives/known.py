"""Evaluates small tensors while planning, so that a tensor can decide a shape or an axis.

ONNX models compute shapes with ordinary ops: `Shape`, then `Gather`, `Mul`, `Concat`, `Reshape`. Here such values are
interpreted on NumPy object arrays whose items are ints and symbolic sizes. Integer arithmetic, and float arithmetic
that is provably exact, stays symbolic, so one plan serves all sizes. Anything else runs on the numbers of the call at
hand, under guards on the sizes and input elements that it read.

`items_of` goes from a value to its items, and `from_items` back. A value is "settled" if its items need no
evaluation: it is a small constant, or holds them in `Value.known`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import FLOAT64, FLOATS, INT32, INT64, DType, NDArray
from xruntime.graph.order import depth_first
from xruntime.graph.scope import current_scope
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.value import MAX_RANK, Constant, Input, SizeScalar, Value, ValueOf, size_of
from xruntime.primitives.maps import Iota, Map, cast, constant, size_value
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.size_arithmetic import (
    EXACT,
    ON_INTEGERS,
    Quotient,
    integer_function,
    is_exact,
    on_integers,
    on_whole_floats,
)
from xruntime.primitives.step import Result, StepValue
from xruntime.primitives.views import View, with_shape

MAX_ELEMENTS = 4096  # of a tensor that is computed here
MAX_SETTLED = 64  # elements
_COMBINE = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


class _NotSymbolicError(Exception):
    """`settle` cannot go on without a guard on a size, or without reading an input."""


def items_of(root: Value, *, whole_floats: bool = False) -> NDArray:
    """The value's elements as an object array: sizes or ints for an integer dtype, else Python floats.

    Integer arithmetic stays symbolic. So does an integer that a run has to compute, except in a trace. Anything else
    is computed now, under guards on what it read. With `whole_floats`, a float that is a size stays that size.
    """
    items = _evaluate(readable(root), size_of)
    if root.dtype in FLOATS and (not whole_floats or any(isinstance(item, Quotient) for item in items.flat)):
        items = _concrete(items, root, size_of)
    return items.astype(object)


def readable(root: Value) -> Value:
    """Has a run compute the rule's operands first, if working out the root here would tie the plan to this call."""
    scope = current_scope.get()
    if scope is None or is_settled(root) or not _needs_a_run(root):
        return root
    scope.compute_operands()
    return root if scope.has_data else scope.unknown(root.shape, root.dtype)


def holds_data(root: Value) -> bool:
    """Whether it depends on the elements of an input."""
    return any(isinstance(value, Input) for value in _unknown_part(root))


def _unknown_part(root: Value) -> list[Value]:
    return depth_first([root], lambda x: () if x.known is not None else x.operands)


def _needs_a_run(root: Value) -> bool:
    varying: set[Value] = set()  # with the inputs' elements, or in shape
    for value in _unknown_part(root):
        if isinstance(value, Input):
            if value is not root and (sizes.hint(value.size) or 0) > MAX_RANK:
                return True
            varying.add(value)
        elif value.known is None and not (varying.isdisjoint(value.operands) and _has_fixed_shape(value)):
            if not isinstance(value, (View, Assemble, Gather, Iota)) and not _is_arithmetic_for(root, value):
                return True
            varying.add(value)
    return False


def _has_fixed_shape(value: Value) -> bool:
    return not any(isinstance(sizes.resolve(dim), Size) for dim in value.shape)


def _is_arithmetic_for(root: Value, value: Value) -> bool:
    """Whether it stays symbolic; or gives floats to a root of floats, whose bits would be guarded in any case."""
    if not isinstance(value, Map):
        return False
    if value.dtype in FLOATS:
        return root.dtype in FLOATS
    return is_exact(value) and integer_function(value) is not None


def from_items(items: NDArray, dtype: DType) -> Value:
    """The value whose elements are these sizes. `items_of` gives them back at no cost."""
    dims = [sizes.resolve(item) for item in items.flat]
    if not any(isinstance(dim, Size) for dim in dims):
        return constant(np.array(dims, INT64).reshape(items.shape).astype(dtype))
    if len(dims) == 1:
        vector = size_value(dims[0])
    else:
        pieces = [with_shape(size_value(dim), (1,)) for dim in dims]
        vector = Assemble((len(dims),), [(piece, ((place, 1),)) for place, piece in enumerate(pieces)])
    value = with_shape(cast(vector, dtype), items.shape)
    value.known = items
    return value


def boxed(items: Any, shape: tuple[int, ...]) -> NDArray:
    """An object array of these items, which NumPy does not try to convert."""
    return np.fromiter(items, object).reshape(shape)


def is_settled(value: Value) -> bool:
    return value.known is not None or (isinstance(value, Constant) and math.prod(value.weight.shape) <= MAX_SETTLED)


def settle(value: Value) -> Value:
    """Folds a small value that depends only on constants and sizes, without fixing a size. Returns any other as is."""
    if is_settled(value):
        return value
    try:
        if math.prod(map(_static, value.shape)) > MAX_SETTLED:
            return value
        items = _evaluate(value, _static)
        if value.dtype in EXACT and items.dtype == object:
            return from_items(items, value.dtype)
        return constant(_concrete(items, value, _static))
    except _NotSymbolicError:
        return value


def _static(dim: Dim) -> int:
    """A `ValueOf` that adds no guard, and gives up on a symbolic size."""
    dim = sizes.resolve(dim)
    if isinstance(dim, Size):
        raise _NotSymbolicError
    return dim


def _evaluate(root: Value, value_of: ValueOf) -> NDArray:
    """The root's items. `value_of` is asked for each size whose number is needed."""
    if root.known is not None:
        return root.known
    if isinstance(root, Constant):
        return root.array
    found: dict[Value, NDArray] = {}
    stack = [root]
    with np.errstate(all="ignore"):
        while stack:
            value = stack[-1]
            if value.known is not None:
                found[value] = value.known
            elif waiting := [operand for operand in value.operands if operand not in found]:
                stack += waiting
                continue
            elif value not in found:
                _check_small(value, value_of)
                found[value] = np.asarray(_items(value, found, value_of))
            stack.pop()
    return found[root]


def _check_small(value: Value, value_of: ValueOf) -> None:
    if value_of is _static:
        if isinstance(value, Input) or math.prod(map(_static, value.shape)) > MAX_ELEMENTS:
            raise _NotSymbolicError
    elif not isinstance(value, (Constant, View)) and not sizes.assume(value.size <= MAX_ELEMENTS, True):
        raise UnsupportedError(f"a shape or an axis depends on a tensor of more than {MAX_ELEMENTS} elements")


def _is_symbolic(array: NDArray) -> bool:
    return array.dtype == object and any(isinstance(sizes.resolve(item), (Size, Quotient)) for item in array.flat)


def _concrete(array: NDArray, like: Value, value_of: ValueOf) -> NDArray:
    """Items as a plain array in the dtype of `like`."""
    if array.dtype != object:
        return array
    numbers = [item.number(value_of) if isinstance(item, Quotient) else value_of(item) for item in array.flat]
    return np.array(numbers, FLOAT64 if like.dtype in FLOATS else INT64).astype(like.dtype).reshape(array.shape)


def _items(value: Value, found: dict[Value, NDArray], value_of: ValueOf) -> Any:
    """One value's items, from those of its operands: symbolic if possible, and else by its NumPy reference."""
    operands = [found[operand] for operand in value.operands]
    if isinstance(value, Result):
        return np.asarray(operands[0][value.index], value.dtype)
    if isinstance(value, SizeScalar):
        return boxed([value.dim], ())
    if isinstance(value, Input):
        shape = tuple(map(value_of, value.shape))
        elements = [value.element(position) for position in range(math.prod(shape))]
        if value.dtype in FLOATS:
            return np.array(list(map(int, elements)), INT64).view(FLOAT64).astype(value.dtype).reshape(shape)
        return boxed(elements, shape)
    if any(map(_is_symbolic, operands)):
        objects = [operand.astype(object) for operand in operands]
        if isinstance(value, (View, Assemble)):
            return value.reference(value_of, *objects)
        if isinstance(value, Gather):
            return value.reference(value_of, objects[0], _concrete(operands[1], value.operands[1], value_of))
        if isinstance(value, Map):
            exact = is_exact(value)
            if exact or value_of is not _static:
                results = (on_integers if exact else on_whole_floats)(value, objects)
                if results is not None:
                    return _wrapped(results, value.dtype, objects[0].shape)
        if isinstance(value, Reduce) and value.dtype in EXACT:
            combine = np.frompyfunc(ON_INTEGERS[_COMBINE[value.combine]], 2, 1)
            for axis in value.axes:
                objects[0] = combine.reduce(objects[0], axis, keepdims=True)
            return _wrapped(objects[0].flat, value.dtype, objects[0].shape)
    arrays = [_concrete(array, like, value_of) for array, like in zip(operands, value.operands, strict=True)]
    result = value.reference(value_of, *arrays)
    has_several = isinstance(value, StepValue) and len(value.results) > 1
    return boxed(result, (-1,)) if has_several else np.asarray(result, value.dtype)


def _wrapped(items: Any, dtype: DType, shape: tuple[int, ...]) -> NDArray:
    """Wraps int32 items around. One that fits is guarded instead, so that it is still known to equal other sizes."""

    def wrap(item: Dim) -> Dim:
        fits = (item >= -(2**31)) & (item < 2**31)
        return item if sizes.hint(fits) is not None and fits else (item + 2**31) % 2**32 - 2**31

    return boxed(map(wrap, items) if dtype is INT32 else items, shape)
