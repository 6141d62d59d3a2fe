"""Telling what can change from what cannot, and whose code is trusted to depend on its arguments alone."""

from __future__ import annotations

import enum
import io
import sys
from types import BuiltinFunctionType, EllipsisType, GenericAlias, MethodType, ModuleType, NoneType, UnionType
from typing import Any

import numpy as np

from xruntime.tracing.probes import Probes

_VALUES = (int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype)
_SINGLETONS = (NoneType, bool, EllipsisType, enum.Enum, GenericAlias, UnionType, np.finfo, np.iinfo)
_VALUE_MODULES = {"fractions", "decimal", "datetime", "pathlib", "re", "typing", "uuid"}
_OUTLET_MODULES = {"logging", "_thread"}  # what is sent there is a side effect
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "xruntime"}
_FIXED_MODULES = {"numpy", "scipy", "xruntime", "math", "operator", "functools", "itertools", "builtins"}
_RANDOM_MODULES = ("numpy.random", "random", "_random", "secrets")
RANDOM_ADVICE = "a random draw would repeat on every call; draw outside the function, and pass the numbers in"


def module_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return name if isinstance(name, str) else ""


def is_library(module: str) -> bool:
    """A user's own `code.py` or `statistics.py` is not the standard library's."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith((sys.base_prefix, sys.base_exec_prefix))


def is_library_scope(scope: dict[str, Any]) -> bool:
    """Whether these are a library's globals. A function's `__module__` may be borrowed from one that it wraps."""
    return is_library(scope.get("__name__") or "")


def has_fixed_attributes(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in _FIXED_MODULES


def is_random(thing: Any) -> bool:
    """A random generator, one of its methods, or a function that draws or makes one."""
    if callable(thing) and getattr(thing, "__name__", None) in ("rvs", "rand", "randn"):
        return True
    owner = thing.__self__ if isinstance(thing, (MethodType, BuiltinFunctionType)) else thing
    kinds = [thing] if isinstance(thing, type) else type(owner).__mro__
    modules = [module_of(kind) for kind in kinds] + [module_of(thing)]
    return any(f"{name}.".startswith(f"{prefix}.") for name in modules for prefix in _RANDOM_MODULES)


def guard_if_immutable(probes: Probes, thing: Any, register: int) -> bool:
    """Guards a thing that needs no stand-in, and tells whether it is one."""
    module = type(thing).__module__.partition(".")[0]
    if isinstance(thing, _SINGLETONS) or type(thing) is object or isinstance(thing, io.IOBase):
        probes.add("is", register, thing)
    elif isinstance(thing, np.floating) and not isinstance(thing, float):
        probes.add("type", register, type(thing))
        probes.add("equal", probes.add("call", register, np.generic.tobytes), thing.tobytes())
    elif isinstance(thing, _VALUES) or module in _VALUE_MODULES:
        probes.add("equal", register, thing)
        if isinstance(thing, frozenset):
            guard_members(probes, thing, register)
    elif module in _OUTLET_MODULES and type(thing).__name__ != "_local":
        probes.add("is", register, thing)
    else:
        return False
    return True


def guard_members(probes: Probes, members: set[Any] | frozenset[Any], register: int) -> None:
    """Equality of sets does not tell 1 from 1.0 or True."""
    if not all(type(member) is str for member in members):
        text, fixed = repr(list(members)), members if isinstance(members, frozenset) else None
        probes.add("is", probes.add("call", register, lambda now: now is fixed or repr(list(now)) == text), True)


def is_frozen(array: Any) -> bool:
    """Whether it and all that it is a view of are read-only."""
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return False
        array = array.base
    mmap = sys.modules.get("mmap")
    return (
        array is None
        or type(array) is bytes
        or (mmap is not None and type(array) is mmap.mmap and memoryview(array).readonly)
    )


def slot_names(kind: type) -> list[str]:
    return [name for base in kind.__mro__ for name in getattr(base, "__slots__", ()) if not name.startswith("__")]


def is_bound_builtin(thing: Any) -> bool:
    """Such as `items.append`, as opposed to `len` or `dict.fromkeys`."""
    is_builtin = isinstance(thing, (BuiltinFunctionType, type([].__len__)))
    return is_builtin and not isinstance(thing.__self__, (NoneType, ModuleType, type, np.ufunc))
