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
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT32, INT64, DType, NDArray
from xruntime.graph.order import depth_first
from xruntime.graph.scope import current_scope
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.value import MAX_RANK, Constant, Input, SizeScalar, Value, ValueOf, size_of
from xruntime.primitives.maps import Iota, Map, cast, constant, size_value
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.views import View, with_shape

MAX_ELEMENTS = 4096  # of a tensor that is computed here
MAX_SETTLED = 64  # elements
_EXACT = (BOOL, INT32, INT64)  # the dtypes whose arithmetic sizes can do
_EXACT_IN_FLOAT = 2**23  # a float32 quotient of integers below this rounds to the same integer as the exact one
_DENOMINATOR = 24_000  # a common denominator of the fractions that people write


def _truncate_divide(a: Dim, b: Dim) -> Dim:
    if not b:
        return 0
    if a >= 0 and b > 0:
        return a // b
    return sizes.select(operator.ne(a < 0, b < 0), -(abs(a) // abs(b)), abs(a) // abs(b))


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
_ROUNDED_QUOTIENT: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floor": operator.floordiv,
    "ceil": lambda a, b: -(-a // b),
    "trunc": _truncate_divide,
    "cast": _truncate_divide,
}
_KEEP_WHOLE = ("add", "subtract", "multiply", "minimum", "maximum", "cast")
_COMBINE = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


class _NotSymbolicError(Exception):
    """`settle` cannot go on without a guard on a size, or without reading an input."""


class _Quotient:
    """A float item that is `top / bottom`. If the next op rounds it, the result is a symbolic size again."""

    def __init__(self, top: Dim, bottom: Dim) -> None:
        self.top, self.bottom = top, bottom

    def number(self, value_of: ValueOf) -> float:
        return value_of(self.top) / value_of(self.bottom)


class _ScaledSize(_Quotient):
    """A size times a float, such as `0.8 * n`, that rounds to a whole number as `4 * n / 5` does."""

    def __init__(self, size: Dim, factor: float) -> None:
        super().__init__(size * round(factor * _DENOMINATOR), _DENOMINATOR)
        self.size, self.factor = size, factor

    def number(self, value_of: ValueOf) -> float:
        return value_of(self.size) * self.factor


def _scaled_size(size: Any, factor: Any) -> _ScaledSize | None:
    if isinstance(size, float):
        size, factor = factor, size
    if not (isinstance(factor, float) and abs(factor) < 1000 and _is_exact_in_float(size)):
        return None
    top, bottom = factor.as_integer_ratio()
    nearest = round(factor * _DENOMINATOR) * bottom
    # The float must be very close to the fraction, or the two would round differently: int(0.7 * 90) is 62, not 63.
    return _ScaledSize(size, factor) if abs(top * _DENOMINATOR - nearest) * 2**54 <= abs(nearest) else None


def items_of(root: Value, *, whole_floats: bool = False) -> NDArray:
    """The value's elements as an object array: sizes or ints for an integer dtype, else Python floats.

    Integer arithmetic stays symbolic. So does an integer that a run has to compute, except in a trace. Anything else
    is computed now, under guards on what it read. With `whole_floats`, a float that is a size stays that size.
    """
    items = _evaluate(readable(root), size_of)
    if root.dtype in FLOATS and (not whole_floats or any(isinstance(item, _Quotient) for item in items.flat)):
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
    on_truths = _ON_TRUTHS if value.operands[-1].dtype is BOOL else {}
    is_exact = all(x.dtype in _EXACT for x in (value, *value.operands))
    return is_exact and (value.functor in _ON_INTEGERS or value.functor in on_truths)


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
        if value.dtype in _EXACT and items.dtype == object:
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
    return array.dtype == object and any(isinstance(sizes.resolve(item), (Size, _Quotient)) for item in array.flat)


def _concrete(array: NDArray, like: Value, value_of: ValueOf) -> NDArray:
    """Items as a plain array in the dtype of `like`."""
    if array.dtype != object:
        return array
    numbers = [item.number(value_of) if isinstance(item, _Quotient) else value_of(item) for item in array.flat]
    return np.array(numbers, FLOAT64 if like.dtype in FLOATS else INT64).astype(like.dtype).reshape(array.shape)


def _items(value: Value, found: dict[Value, NDArray], value_of: ValueOf) -> Any:
    """One value's items, from those of its operands: symbolic if possible, and else by its NumPy reference."""
    operands = [found[operand] for operand in value.operands]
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
            exact = all(x.dtype in _EXACT for x in (value, *value.operands))
            if exact or value_of is not _static:
                results = (_on_integers if exact else _on_whole_floats)(value, objects)
                if results is not None:
                    return _wrapped(results, value.dtype, objects[0].shape)
        if isinstance(value, Reduce) and value.dtype in _EXACT:
            combine = np.frompyfunc(_ON_INTEGERS[_COMBINE[value.combine]], 2, 1)
            for axis in value.axes:
                objects[0] = combine.reduce(objects[0], axis, keepdims=True)
            return _wrapped(objects[0].flat, value.dtype, objects[0].shape)
    arrays = [_concrete(array, like, value_of) for array, like in zip(operands, value.operands, strict=True)]
    return np.asarray(value.reference(value_of, *arrays), value.dtype)


def _wrapped(items: Any, dtype: DType, shape: tuple[int, ...]) -> NDArray:
    """Wraps int32 items around. One that fits is guarded instead, so that it is still known to equal other sizes."""

    def wrap(item: Dim) -> Dim:
        fits = (item >= -(2**31)) & (item < 2**31)
        return item if sizes.hint(fits) is not None and fits else (item + 2**31) % 2**32 - 2**31

    return boxed(map(wrap, items) if dtype is INT32 else items, shape)


def _on_integers(value: Map, operands: list[NDArray]) -> list[Any] | None:
    on_truths = _ON_TRUTHS if value.operands[-1].dtype is BOOL else {}
    function = on_truths.get(value.functor) or _ON_INTEGERS.get(value.functor)
    return function and [function(*row) for row in zip(*[x.flat for x in operands], strict=True)]


def _on_whole_floats(value: Map, operands: list[NDArray]) -> list[Any] | None:
    """A float op on sizes, kept symbolic: exporters write `floor(float(n) / 2)`. None if that would not be exact."""
    if any(x.dtype not in (INT32, INT64, FLOAT32, FLOAT64) for x in (value, *value.operands)):
        return None
    results: list[Any] = []
    for row in zip(*[x.flat for x in operands], strict=True):
        dims = [int(item) if isinstance(item, float) and item.is_integer() else item for item in row]
        rounds = value.functor in _ROUNDED_QUOTIENT and (value.functor != "cast" or value.dtype.kind == "i")
        if rounds and isinstance(dims[0], _Quotient):
            results.append(_ROUNDED_QUOTIENT[value.functor](dims[0].top, dims[0].bottom))
        elif value.functor == "multiply" and value.dtype is FLOAT64 and (scaled := _scaled_size(*dims)):
            results.append(scaled)
        elif not all(map(_is_exact_in_float, dims)):
            return None
        elif value.functor == "divide" and dims[1]:
            results.append(_Quotient(*dims))
        elif value.functor in _KEEP_WHOLE and _is_exact_in_float(result := _ON_INTEGERS[value.functor](*dims)):
            results.append(result)
        else:
            return None
    return results


def _is_exact_in_float(item: Any) -> bool:
    if not isinstance(item, (int, Size)):
        return False
    # Not `assume`: a trace keeps sizes that are derived from this answer, so it needs the guard too.
    is_small = abs(item) < _EXACT_IN_FLOAT
    return sizes.hint(is_small) is None or bool(is_small)
