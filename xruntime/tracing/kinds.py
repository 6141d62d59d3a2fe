"""Telling which things can be handed to traced code as they are, since nothing that changes lies behind them."""

from __future__ import annotations

import dataclasses
import enum
import sys
from types import EllipsisType, FunctionType, NoneType, NotImplementedType
from typing import Any

import numpy as np

from xruntime.splitting.operands import FIELD_TYPES

_SINGLETONS = (NoneType, bool, EllipsisType, NotImplementedType, object, np.finfo, np.iinfo, type(vars(np)["_NoValue"]))
_VALUES = (int, float, str, bytes)
_BUILTIN_TYPES = (*_VALUES, bool, complex, tuple, list, dict, set, frozenset, slice, range, NoneType, object)
_BUILTIN_TYPES += (zip, enumerate, map, filter, reversed, np.ndarray)  # type: ignore[assignment]


def is_library(module: Any) -> bool:
    """Whether a module's name is NumPy's, SciPy's, ours or the standard library's. A user's `code.py` is not."""
    package = module.partition(".")[0] if isinstance(module, str) else ""
    if package not in sys.stdlib_module_names:
        return package in ("numpy", "scipy", "xruntime")
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith((sys.base_prefix, sys.base_exec_prefix))


def is_users_function(thing: Any) -> bool:
    """It goes by the globals, since a wrapper borrows its `__module__`."""
    return type(thing) is FunctionType and not is_library(thing.__globals__.get("__name__"))


def is_singleton(thing: Any) -> bool:
    """Whether it never changes, and only the very same object is like it."""
    kind = type(thing)
    return kind in _SINGLETONS or (issubclass(kind, enum.Enum) and is_data_class(kind))


def is_value(thing: Any) -> bool:
    """Whether it never changes, and any equal object of its type is like it."""
    kind = type(thing)
    if kind is frozenset:  # equality of sets does not tell 1 from 1.0
        return all(type(member) is str for member in thing)
    return kind in _VALUES or issubclass(kind, np.dtype)


def is_literal(thing: Any) -> bool:
    """Whether it is None, a bool, a number, a string or a tuple of such."""
    if type(thing) is tuple:
        return all(map(is_literal, thing))
    return thing is None or type(thing) in (bool, *_VALUES)


def is_plain_type(kind: type) -> bool:
    """Whether calling the class, or reading its attributes, has no effect and reads nothing else."""
    if issubclass(kind, BaseException):
        return _adds_only_fields(kind)
    if kind is np.datetime64:  # it reads the clock
        return False
    is_numpys = issubclass(kind, (np.generic, np.dtype)) and is_library(kind.__module__)
    return is_numpys or kind in _BUILTIN_TYPES or kind.__module__ in ("numbers", "collections.abc")


def is_data_class(kind: type) -> bool:
    """Whether it is a named tuple, a dataclass or an enum that has no methods or other attributes of the user's."""
    if issubclass(kind, enum.Enum):
        values = [member.value for member in kind.__members__.values()]
    elif dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        values = [x for f in fields for x in (f.default, f.default_factory) if x is not dataclasses.MISSING]
    elif issubclass(kind, tuple) and hasattr(kind, "_field_defaults"):
        values = list(kind._field_defaults.values())
    else:
        return False
    return all(map(is_literal, values)) and is_library(type(kind).__module__) and _adds_only_fields(kind)


def _adds_only_fields(kind: type) -> bool:
    fields = {*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "__members__", ())}
    fields |= {"_fields", "_field_defaults", "_member_map_"}

    def is_field(name: str, member: Any) -> bool:
        if type(function := getattr(member, "__func__", member)) is FunctionType:
            return name.startswith("__annotate") or _is_generated(function)
        is_reserved = name.startswith("_") and name.endswith("_")
        return is_reserved or name in fields or isinstance(member, FIELD_TYPES)

    bases = [base for base in kind.__mro__ if not is_library(base.__module__)]
    return all(is_field(name, member) for base in bases for name, member in vars(base).items())


def _is_generated(function: FunctionType) -> bool:
    """Whether `dataclasses`, `namedtuple` or `enum` made it."""
    is_dataclass_method = function.__code__.co_qualname.startswith("__create_fn__")
    is_tuple_method = function.__globals__.get("__name__", "").startswith("namedtuple_")
    return is_dataclass_method or is_tuple_method or not is_users_function(function)
