"""Small tensors as sizes: how a tensor comes to decide a shape or an axis."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, INT32, INT64, NDArray
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.value import Constant, Input, SizeScalar, Value, in_order, size_of
from xruntime.primitives.maps import Map
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.views import View

MAX_ELEMENTS = 4096


def _truncate_divide(a: Dim, b: Dim) -> Dim:
    return sizes.select(operator.ne(a < 0, b < 0), -(abs(a) // abs(b)), abs(a) // abs(b)) if b else 0


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "square": lambda a: a * a,
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "truncate_divide": _truncate_divide,
    "fmod": lambda a, b: a - b * _truncate_divide(a, b) if b else 0,
    "sign": lambda a: sizes.maximum(sizes.minimum(a, 1), -1),
    "minimum": sizes.minimum,
    "maximum": sizes.maximum,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "where": sizes.select,
    "cast": lambda a: a,
}
_ON_TRUTHS: dict[str, Callable[..., Any]] = {
    "bitwise_and": sizes.minimum,
    "bitwise_or": sizes.maximum,
    "bitwise_xor": operator.ne,
    "invert": lambda a: a == 0,
}
_COMBINE = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


def items_of(root: Value) -> NDArray:
    """The value's elements as an object array: sizes or ints for an integer dtype, else Python floats.

    Integer arithmetic stays symbolic. Anything else is computed now, under guards on what it read.
    """
    found: dict[int, NDArray] = {}
    for value in in_order([root]):
        operands = [found[id(operand)] for operand in value.operands]
        if not isinstance(value, (Constant, View)) and not sizes.assume(value.size <= MAX_ELEMENTS, True):
            raise UnsupportedError(f"a shape or an axis depends on a tensor of more than {MAX_ELEMENTS} elements")
        with np.errstate(all="ignore"):
            found[id(value)] = np.asarray(_items(value, operands))
    return found[id(root)].astype(object)


def _boxed(items: list[Any], shape: Any) -> NDArray:
    return np.fromiter(items, object, len(items)).reshape([size_of(dim) for dim in shape])


def _is_symbolic(array: NDArray) -> bool:
    return array.dtype == object and any(isinstance(sizes.resolve(item), Size) for item in array.flat)


def _concrete(array: NDArray, like: Value) -> NDArray:
    if array.dtype != object:
        return array
    if like.dtype.kind == "f":
        return array.astype(like.dtype)
    return np.array([int(item) for item in array.flat], INT64).astype(like.dtype).reshape(array.shape)


def _items(value: Value, operands: list[NDArray]) -> Any:
    if isinstance(value, SizeScalar):
        return _boxed([value.dim], ())
    if isinstance(value, Input):
        elements = [value.element(position) for position in range(size_of(value.size))]
        if value.dtype.kind == "f":
            bits = np.array([int(element) for element in elements], INT64)
            return _boxed(bits.view(np.float64).tolist(), value.shape)
        return _boxed(elements, value.shape)
    if any(map(_is_symbolic, operands)):
        boxed = [operand.astype(object) for operand in operands]
        if isinstance(value, (View, Assemble)):
            return value.reference(size_of, *boxed)
        if isinstance(value, Gather):
            return value.reference(size_of, boxed[0], _concrete(operands[1], value.operands[1]))
        exact = all(x.dtype in (BOOL, INT32, INT64) for x in (value, *value.operands))
        if isinstance(value, Map) and exact:
            function = (_ON_TRUTHS if value.operands[-1].dtype is BOOL else {}).get(value.functor)
            if function := function or _ON_INTEGERS.get(value.functor):
                return _boxed([function(*row) for row in zip(*[x.flat for x in boxed], strict=True)], value.shape)
        if isinstance(value, Reduce) and exact:
            combine = np.frompyfunc(_ON_INTEGERS[_COMBINE[value.combine]], 2, 1)
            for axis in value.axes:
                boxed[0] = combine.reduce(boxed[0], axis, keepdims=True)
            return boxed[0]
    arrays = [_concrete(array, like) for array, like in zip(operands, value.operands, strict=True)]
    return np.asarray(value.reference(size_of, *arrays), value.dtype)
