"""Versions of Python's built-in and `math` functions that keep sizes and numbers symbolic."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.graph import registry, sizes
from xruntime.graph.array import Array
from xruntime.graph.dtypes import FLOAT64, INT64
from xruntime.graph.sizes import Size
from xruntime.tracing.arrays import Traced
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.numbers import check_finite

_NEVER_RAISE = {"cbrt", "tanh", "atan", "asinh", "erf", "erfc", "fabs", "degrees", "radians", "atan2", "copysign"}
_NEVER_RAISE |= {"hypot", "isnan", "isinf", "isfinite"}
_TAKE_ANY_POSITIVE = {"sqrt", "log", "log2", "log10", "log1p", "sin", "cos"}


def plain_type(thing: Any) -> type:
    """`type(thing)` as the plain function would find it."""
    if isinstance(thing, (TracedSize, Traced)):
        return thing.plain_type
    return np.ndarray if isinstance(thing, Array) else thing.__class__


def _len(thing: Any) -> Any:
    return thing.shape[0] if isinstance(thing, Array) and thing.ndim else len(thing)


def _int(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or not isinstance(args[0], (TracedSize, Traced)):
        return int(*args, **kwargs)
    return args[0].as_number(INT64, "int()") if isinstance(args[0], Traced) else args[0].as_int()


def _float(thing: Any = 0.0) -> Any:
    if isinstance(thing, Size):
        return thing * 1.0
    return thing.as_number(FLOAT64, "float()") if isinstance(thing, Traced) else float(thing)


def _extreme(builtin: Any, on_sizes: Any, beats: Any, reduction: str) -> Callable[..., Any]:
    def better(best: Any, other: Any) -> Any:
        if all(type(x) in (int, TracedSize) for x in (best, other)):
            return on_sizes(best, other)
        is_symbolic = any(isinstance(x, (Size, Traced)) for x in (best, other))
        # Of two types, the values decide which one the result has.
        if not is_symbolic or plain_type(best) is not plain_type(other) or plain_type(best) is np.ndarray:
            return builtin(best, other)
        chosen = registry.call("where", beats(other, best), other, best)[()]
        return registry.call("weaken", chosen) if plain_type(best) in (bool, int, float) else chosen

    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not args:
            return builtin(*args, **kwargs)
        if len(args) == 1 and isinstance(args[0], Traced) and args[0].ndim == 1:
            # Python's comparisons skip a NaN, unless it comes first.
            return better(args[0][0], registry.call(reduction, args[0]))
        items = list(args[0]) if len(args) == 1 else args
        return functools.reduce(better, items) if items else builtin(items)

    return extreme


def _sum(items: Any, /, start: Any = 0) -> Any:
    is_summable = isinstance(items, Traced) and items.ndim and items.dtype.itemsize >= 4 and items.dtype.kind in "if"
    if is_summable and items.shape[0]:  # the sum of nothing is `start` itself
        return start + items.sum(0, items.dtype)
    return sum(items, start)


def _truth_of(builtin: Any) -> Callable[[Any], Any]:
    def truth(items: Any) -> Any:
        is_vector = isinstance(items, Traced) and items.ndim == 1
        return registry.call("weaken", registry.call(builtin.__name__, items)) if is_vector else builtin(items)

    return truth


def _math(function: Any, name: str, arity: int = 1) -> Callable[..., Any]:
    def symbolic(*args: Any) -> Any:
        if len(args) != arity or not any(isinstance(x, (Size, Traced)) for x in args):
            return function(*args)
        result = registry.call("weaken", registry.call(name, *map(_float, args)))
        if name not in _NEVER_RAISE and not (name in _TAKE_ANY_POSITIVE and isinstance(args[0], Size) and args[0] > 0):
            check_finite(result)
        return result

    return symbolic


def _log(x: Any, *base: Any) -> Any:
    natural = _math(math.log, "log")
    if not base or not any(isinstance(number, (Size, Traced)) for number in (x, *base)):
        return natural(x, *base)
    return natural(x) / natural(*base)


def _class_test(function: Any) -> Callable[[Any], Any]:
    def test(x: Any) -> Any:
        if isinstance(x, Traced) and x.scalar and x.register is not None:
            return x.graph.decide(x.register, function)
        return _math(function, function.__name__)(x)

    return test


_SAME_NAME = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh "
_SAME_NAME += "atanh erf erfc fabs degrees radians"
_OF_TWO = ("pow", "atan2", "hypot", "copysign", "fmod")

# By id, since what is looked up may be unhashable.
SYMBOLIC: dict[int, Callable[..., Any]] = {
    id(len): _len,
    id(int): _int,
    id(float): _float,
    id(sum): _sum,
    id(any): _truth_of(any),
    id(all): _truth_of(all),
    id(min): _extreme(min, sizes.minimum, operator.lt, "nanmin"),
    id(max): _extreme(max, sizes.maximum, operator.gt, "nanmax"),
    id(operator.index): lambda x: _int(x) if issubclass(plain_type(x), (int, np.integer)) else operator.index(x),
    id(math.log): _log,
    **{id(function): _class_test(function) for function in (math.isnan, math.isinf, math.isfinite)},
    **{id(getattr(math, name)): _math(getattr(math, name), name) for name in _SAME_NAME.split()},
    **{id(getattr(math, name)): _math(getattr(math, name), name, 2) for name in _OF_TWO},
}
