"""Telling what can change from what cannot."""

from __future__ import annotations

import enum
import io
import sys
from types import BuiltinFunctionType, EllipsisType, GenericAlias, ModuleType, NoneType, UnionType
from typing import Any

import numpy as np

from xruntime.tracing.probes import Probes

_VALUES = (int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype)
_SINGLETONS = (NoneType, bool, EllipsisType, enum.Enum, GenericAlias, UnionType, np.finfo, np.iinfo)
_FIXED_MODULES = {"fractions", "decimal", "datetime", "pathlib", "re", "typing", "uuid"}
_OUTLET_MODULES = {"logging", "_thread"}  # what is sent there is a side effect


def guard_if_immutable(probes: Probes, thing: Any, register: int) -> bool:
    """Guards a thing that needs no stand-in, and tells whether it is one."""
    module = type(thing).__module__.partition(".")[0]
    if isinstance(thing, _SINGLETONS) or type(thing) is object or isinstance(thing, io.IOBase):
        probes.add("is", register, thing)
    elif isinstance(thing, np.floating) and not isinstance(thing, float):
        probes.add("type", register, type(thing))
        probes.add("equal", probes.add("call", register, np.generic.tobytes), thing.tobytes())
    elif isinstance(thing, _VALUES) or module in _FIXED_MODULES:
        probes.add("equal", register, thing)
    elif module in _OUTLET_MODULES and type(thing).__name__ != "_local":
        probes.add("is", register, thing)
    else:
        return False
    return True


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


def is_bound_builtin(thing: Any) -> bool:
    """Such as `items.append`, as opposed to `len` or `dict.fromkeys`."""
    is_builtin = isinstance(thing, (BuiltinFunctionType, type([].__len__)))
    return is_builtin and not isinstance(thing.__self__, (NoneType, ModuleType, type, np.ufunc))
