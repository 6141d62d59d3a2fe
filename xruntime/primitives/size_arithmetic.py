"""Elementwise ops on tensors whose items are symbolic sizes. `known.py` evaluates shapes with them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, NDArray
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.value import ValueOf
from xruntime.primitives.maps import Map

EXACT = (BOOL, INT32, INT64)  # the dtypes whose arithmetic sizes can do
_EXACT_IN_FLOAT = 2**23  # a float32 quotient of integers below this rounds to the same integer as the exact one
_DENOMINATOR = 24_000  # a common denominator of the fractions that people write


def _truncate_divide(a: Dim, b: Dim) -> Dim:
    if not b:
        return 0
    if a >= 0 and b > 0:
        return a // b
    return sizes.select(operator.ne(a < 0, b < 0), -(abs(a) // abs(b)), abs(a) // abs(b))


ON_INTEGERS: dict[str, Callable[..., Any]] = {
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


class Quotient:
    """A float item that is `top / bottom`. If the next op rounds it, the result is a symbolic size again."""

    def __init__(self, top: Dim, bottom: Dim) -> None:
        self.top, self.bottom = top, bottom

    def number(self, value_of: ValueOf) -> float:
        return value_of(self.top) / value_of(self.bottom)


class _ScaledSize(Quotient):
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


def is_exact(value: Map) -> bool:
    return all(x.dtype in EXACT for x in (value, *value.operands))


def integer_function(value: Map) -> Callable[..., Any] | None:
    """What the op does to sizes, if sizes can do it."""
    on_truths = _ON_TRUTHS if value.operands[-1].dtype is BOOL else {}
    return on_truths.get(value.functor) or ON_INTEGERS.get(value.functor)


def on_integers(value: Map, operands: list[NDArray]) -> list[Any] | None:
    function = integer_function(value)
    return function and [function(*row) for row in zip(*[x.flat for x in operands], strict=True)]


def on_whole_floats(value: Map, operands: list[NDArray]) -> list[Any] | None:
    """A float op on sizes, kept symbolic: exporters write `floor(float(n) / 2)`. None if that would not be exact."""
    if any(x.dtype not in (INT32, INT64, FLOAT32, FLOAT64) for x in (value, *value.operands)):
        return None
    results: list[Any] = []
    for row in zip(*[x.flat for x in operands], strict=True):
        dims = [int(item) if isinstance(item, float) and item.is_integer() else item for item in row]
        rounds = value.functor in _ROUNDED_QUOTIENT and (value.functor != "cast" or value.dtype.kind == "i")
        if rounds and isinstance(dims[0], Quotient):
            results.append(_ROUNDED_QUOTIENT[value.functor](dims[0].top, dims[0].bottom))
        elif value.functor == "multiply" and value.dtype is FLOAT64 and (scaled := _scaled_size(*dims)):
            results.append(scaled)
        elif not all(map(_is_exact_in_float, dims)):
            return None
        elif value.functor == "divide" and dims[1]:
            results.append(Quotient(*dims))
        elif value.functor in _KEEP_WHOLE and _is_exact_in_float(result := ON_INTEGERS[value.functor](*dims)):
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
