"""The allow-list: the built-in and library functions that traced code may call, and what runs in their place.

Each depends on its arguments alone, and has no effect. It reaches outside objects only through their proxies.
"""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
from abc import ABCMeta
from collections.abc import Callable
from enum import EnumType
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from xruntime.graph.op import Op
from xruntime.graph.registry import OPS
from xruntime.ops import special
from xruntime.tracing import bytecode, errstate
from xruntime.tracing.arrays import Traced
from xruntime.tracing.builtin_calls import SYMBOLIC, plain_type
from xruntime.tracing.kinds import is_data_class
from xruntime.tracing.numpy_calls import is_pure_numpy
from xruntime.tracing.proxies import Reader, Super, capture_of


def _members(module: ModuleType, names: str) -> set[int]:
    return {id(getattr(module, name)) for name in names.split()}


# By id, since what is looked up may be unhashable.
_AS_THEY_ARE = {
    *_members(builtins, "abs bin chr divmod format hex iter next ord pow repr round sorted"),
    *_members(functools, "partial reduce"),
    *_members(itertools, "accumulate chain combinations islice pairwise permutations product starmap zip_longest"),
    *_members(operator, "abs add and_ eq floordiv ge getitem gt invert itemgetter le lt matmul mod mul ne neg not_"),
    *_members(operator, "or_ pos pow sub truediv xor"),
    *[id(member) for name, member in vars(math).items() if callable(member) and not name.startswith("_")],
    *map(id, OPS.values()),
}


def replacement(reader: Reader, function: Any) -> Callable[..., Any] | None:
    """What traced code calls in place of a library's function or of a class. None if it is not allowed."""
    if id(function) in _ON_STAND_INS:
        return functools.partial(_ON_STAND_INS[id(function)], reader)
    if id(function) in SYMBOLIC:
        return SYMBOLIC[id(function)]
    if id(function) in _AS_THEY_ARE or type(function) is Op:
        return function
    if is_pure_numpy(function) or special.is_supported(function):
        return functools.partial(reader.trace.call, function)
    return function if isinstance(function, type) and is_data_class(function) else None


def _real_classes(reader: Reader, kinds: Any) -> Any:
    if type(kinds) is tuple:
        return tuple(_real_classes(reader, kind) for kind in kinds)
    capture = capture_of(kinds)
    if capture and type(capture.real) not in (type, ABCMeta, EnumType):
        capture.refuse("testing for")
    return capture.real if capture else kinds


def _issubclass(reader: Reader, kind: Any, kinds: Any) -> bool:
    return issubclass(_real_classes(reader, kind), _real_classes(reader, kinds))


def _isinstance(reader: Reader, thing: Any, kinds: Any) -> bool:
    return issubclass(plain_type(thing), _real_classes(reader, kinds))


def _type(reader: Reader, thing: Any, *definition: Any) -> Any:
    if definition:
        raise reader.trace.refuse("it defines a class")
    kind = plain_type(thing)
    return reader.stand_in(kind, reader.trace.probes.root(kind), kind.__name__)


def _callable(reader: Reader, thing: Any) -> bool:
    return callable(capture.real if (capture := capture_of(thing)) else thing)


def _hasattr(reader: Reader, thing: Any, name: str) -> bool:
    if not capture_of(thing) and plain_type(thing) is not type(thing):
        return hasattr(plain_type(thing), name)
    return hasattr(thing, name)


def _getattr(reader: Reader, thing: Any, name: str, *default: Any) -> Any:
    if bytecode.is_unsafe_attribute(name):
        raise reader.trace.refuse(f"it uses the attribute {name}")
    return default[0] if default and not _hasattr(reader, thing, name) else getattr(thing, name)


def _range(reader: Reader, *bounds: Any) -> range:
    """The length is tested before the bounds are asked for, so that one refusal serves every long loop."""
    if 1 <= len(bounds) <= 3 and all(plain_type(bound) is int and type(bound) is not Traced for bound in bounds):
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if step:
            reader.trace.check_loop(-((start - stop) // step))
    numbers = range(*bounds)
    reader.trace.check_loop(len(numbers))
    return numbers


def _super(reader: Reader, *args: Any) -> Any:
    if not args:
        frame = bytecode.user_frame()
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    if not (capture := capture_of(args[-1])):
        raise reader.trace.refuse("this use of super() has to run as Python")
    return Super(_real_classes(reader, args[0]), capture)


def _conversion(function: FunctionType, reader: Reader, /, *args: Any, **kwargs: Any) -> Any:
    """`np.asarray` of a list of numbers from outside is one input, whatever its length."""
    capture = capture_of(args[0]) if args else None
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    if capture and type(capture.real) is list and _holds_numbers(capture.real) and not capture_of(dtype):
        convert = functools.partial(np.array, dtype=dtype)
        register = reader.trace.probes.add("call", capture.register, convert)
        args = (reader.stand_in(convert(capture.real), register, capture.name).copy(), *args[1:])
    return reader.trace.call(function, *args, **kwargs)


def _holds_numbers(items: Any) -> bool:
    kinds = set(map(type, items))
    return all(map(_holds_numbers, items)) if kinds and kinds <= {list, tuple} else kinds <= {bool, int, float}


def _raw_array(reader: Reader, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 2 or kwargs.keys() - {"shape", "dtype"}:
        raise reader.trace.refuse("np.ndarray on a buffer has to run as Python")
    return reader.trace.call(np.empty, *args, **kwargs)


_ON_STAND_INS: dict[int, Callable[..., Any]] = {
    id(isinstance): _isinstance,
    id(issubclass): _issubclass,
    id(type): _type,
    id(callable): _callable,
    id(hasattr): _hasattr,
    id(getattr): _getattr,
    id(range): _range,
    id(super): _super,
    id(np.ndarray): _raw_array,
    id(np.errstate): lambda reader, **modes: errstate.in_trace(**modes),
    **{id(function): functools.partial(_conversion, function) for function in (np.array, np.asarray, np.asanyarray)},  # type: ignore[arg-type]
}
