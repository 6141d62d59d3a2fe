"""Stand-ins for the built-in and library functions that would otherwise need a size's or a number's value."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.graph import registry, sizes
from xruntime.graph.array import Array
from xruntime.graph.dtypes import FLOAT64, INT64
from xruntime.graph.sizes import Size
from xruntime.ops.arguments import fits
from xruntime.tracing.arrays import Traced
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import RANDOM_ADVICE, is_random, module_of

if TYPE_CHECKING:
    from xruntime.tracing.trace import Trace


def plain_type(thing: Any) -> type:
    """`type(thing)` as the plain function would find it."""
    if isinstance(thing, (TracedSize, Traced)):
        return thing.plain_type
    return np.ndarray if isinstance(thing, Array) else thing.__class__


def _isinstance(thing: Any, kinds: Any) -> bool:
    """An abstract class such as `Iterable` would look at the stand-in's own class too."""
    if isinstance(thing, (TracedSize, Traced)):
        thing = thing.plain_type(0)
    return isinstance(thing, kinds)


def _hasattr(thing: Any, name: str) -> bool:
    return hasattr(plain_type(thing) if isinstance(thing, (Size, Array)) else thing, name)


def _getattr(thing: Any, name: str, *default: Any) -> Any:
    return default[0] if default and not _hasattr(thing, name) else getattr(thing, name)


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


def _is_beyond(number: Any, scalar: Any) -> bool:
    """Whether it is a Python int that the dtype of one of NumPy's integers cannot hold."""
    is_mixed = plain_type(number) is int and issubclass(plain_type(scalar), np.integer)
    return is_mixed and scalar.dtype != INT64 and not fits(number, scalar.dtype)


def _extreme(builtin: Any, on_sizes: Any, beats: Any, reduction: str) -> Callable[..., Any]:
    def better(best: Any, other: Any) -> Any:
        if all(type(x) in (int, TracedSize) for x in (best, other)):
            return on_sizes(best, other)
        if not any(isinstance(x, (Size, Traced)) for x in (best, other)) or np.ndim(best) or np.ndim(other):
            return builtin(best, other)
        for number, scalar in ((best, other), (other, best)):
            if _is_beyond(number, scalar):  # `where` would wrap it
                return number if beats(number, 0) else scalar
        chosen = registry.call("where", beats(other, best), other, best)[()]
        return (
            registry.call("weaken", chosen) if {plain_type(best), plain_type(other)} <= {bool, int, float} else chosen
        )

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
        return registry.call("weaken", registry.call(name, *map(_float, args)))

    return symbolic


def _log(x: Any, *base: Any) -> Any:
    natural = _math(math.log, "log")
    return natural(x) / natural(*base) if base else natural(x)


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
_SYMBOLIC: dict[int, Callable[..., Any]] = {
    id(isinstance): _isinstance,
    id(hasattr): _hasattr,
    id(getattr): _getattr,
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


class LibraryFunction:
    """Equal to the real function, but calls another."""

    def __init__(self, trace: Trace, real: Any, call: Callable[..., Any]) -> None:
        self._trace, self.real, self._call = trace, real, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.real, name)
        is_ufunc_method = isinstance(self.real, np.ufunc) and callable(member)
        return functools.partial(self._trace.call, member) if is_ufunc_method else member

    def __eq__(self, other: object) -> bool:
        return bool(self.real == getattr(other, "real", other))

    def __hash__(self) -> int:
        return hash(self.real)

    def __repr__(self) -> str:
        return repr(self.real)


def replacement(trace: Trace, function: Any) -> Callable[..., Any] | None:
    """What to call in place of a library's function or class, if anything."""

    def refuse_draw(*args: Any, **kwargs: Any) -> Any:
        raise trace.refuse(RANDOM_ADVICE)

    if is_random(function):
        return refuse_draw
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    if isinstance(function, type):
        if issubclass(function, np.generic) or function in (np.finfo, np.iinfo):
            return functools.partial(trace.call, function)
    elif is_ufunc or module_of(function).startswith(("numpy", "scipy.special")):
        return functools.partial(trace.call, function)
    return _SYMBOLIC.get(id(function))
