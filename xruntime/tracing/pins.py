"""Guards for what the function gets as it is, with no stand-in: its classes, and all that their code can reach.

Nothing tells us what such code reads, so everything that it names is guarded, arrays by their contents.
"""

from __future__ import annotations

import functools
import pickle
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.tracing.bytecode import names_loaded, nested_code
from xruntime.tracing.kinds import (
    RANDOM_ADVICE,
    guard_if_immutable,
    is_frozen,
    is_library,
    is_library_scope,
    is_random,
    module_of,
    slot_names,
)

if TYPE_CHECKING:
    from xruntime.tracing.captures import Captures

_PARTS: dict[type, tuple[str, ...]] = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
}
_DESCRIBE = {"__repr__", "__annotate__", "__annotate_func__"}  # these compute nothing


def _contents(array: Any) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.tobytes()


def names_in(code: CodeType) -> set[str]:
    """Every attribute that code may ask for."""
    return {name for part in nested_code(code) for name in (*part.co_names, *part.co_consts) if isinstance(name, str)}


class Pins:
    def __init__(self, captures: Captures) -> None:
        self._captures, self._probes = captures, captures.probes
        self._pinned: dict[int, Any] = {}
        self._namespaces: list[tuple[Any, set[str]]] = []  # classes and modules, with the members pinned so far
        self.names: set[str] = set()

    def add(self, thing: Any, register: int) -> None:
        self._pin(thing, register)
        self.follow_names()

    def holds(self, thing: Any) -> bool:
        return id(thing) in self._pinned

    def _pin(self, thing: Any, register: int) -> None:
        probes = self._probes
        if guard_if_immutable(probes, thing, register):
            return
        probes.add("is", register, thing)
        if id(thing) in self._pinned:
            return
        self._pinned[id(thing)] = thing
        if isinstance(thing, (type, ModuleType)):
            spaces = [space for space in getattr(thing, "__mro__", [thing]) if not is_library(module_of(space))]
            self._namespaces += [(space, set()) for space in spaces]
        elif isinstance(thing, np.ndarray):
            if is_frozen(thing):
                probes.add("frozen", register)
            else:
                probes.add("equal", probes.add("call", register, _contents), _contents(thing))
        elif isinstance(thing, FunctionType):
            self._pin_function(thing, register)
        else:
            self._pin_object(thing, register)

    def follow_names(self) -> None:
        """Pins the members of classes and modules that any of the code names, which may name more."""
        grew = True
        while grew:
            grew = False
            for space, done in list(self._namespaces):
                for name, member in list(vars(space).items()):
                    is_special = name.startswith("__") and isinstance(member, (FunctionType, staticmethod))
                    is_named = name in self.names and not name.startswith("__")
                    wanted = name not in _DESCRIBE if is_special else is_named
                    if wanted and name not in done:
                        done.add(name)
                        self._pin(member, self._probes.add("item", self._probes.root(vars(space)), name))
                        grew = True

    def _pin_function(self, function: FunctionType, register: int) -> None:
        probes, scope = self._probes, function.__globals__
        if not is_library_scope(scope):
            names = names_in(function.__code__)
            self.names |= names
            loaded = names_loaded(function.__code__, "LOAD_GLOBAL")
            reached = [scope[name] for name in loaded if name in scope]
            uses_numpy = any(thing is np for thing in reached) or "numpy" in names
            if (uses_numpy and "random" in names) or "rvs" in names or any(map(is_random, reached)):
                raise self._captures.trace.refuse(f"{function.__qualname__} may draw: {RANDOM_ADVICE}")
            if "type" in loaded and names & {"int", "float", "ndarray"}:
                raise self._captures.trace.refuse(f"{function.__qualname__} may test type(x); write isinstance(x, ...)")
            for name in loaded & scope.keys():
                self._pin(scope[name], probes.add("item", probes.root(scope), name))
            self._pin_attributes(function, register, "__defaults__", "__kwdefaults__")
        elif "__wrapped__" in vars(function):
            self._pin_attributes(function, register, "__wrapped__")
            return
        for cell in function.__closure__ or ():
            self._pin(cell.cell_contents, probes.add("cell", probes.root(cell)))

    def _pin_attributes(self, thing: Any, register: int, *names: str) -> None:
        for name in names:
            if (part := getattr(thing, name, None)) is not None:
                self._pin(part, self._probes.add("attr", register, name))

    def _pin_object(self, thing: Any, register: int) -> None:
        probes, kind = self._probes, type(thing)
        if is_random(thing):
            raise self._captures.trace.refuse(RANDOM_ADVICE)
        if kind in _PARTS or hasattr(kind, "cache_info"):
            self._pin_attributes(thing, register, *_PARTS.get(kind, ["__wrapped__"]))
        elif (function := self._captures.inlined(thing)) is not None:
            self._pin(function, probes.root(function))
        elif isinstance(thing, (list, tuple, dict)):
            is_dict = isinstance(thing, dict)
            probes.add(*(("keys", register, tuple(thing)) if is_dict else ("len", register, len(thing))))
            for key in list(thing) if is_dict else range(len(thing)):
                self._pin(thing[key], probes.add("item", register, key))
        elif is_library(module_of(kind)) and (callable(thing) or hasattr(kind, "__get__")):
            pass
        elif hasattr(thing, "__dict__") or (hasattr(kind, "__slots__") and not is_library(module_of(kind))):
            self._pin_attributes(thing, register, "__dict__", *slot_names(kind))
        else:
            try:
                probes.add("equal", probes.add("call", register, pickle.dumps), pickle.dumps(thing))
            except (pickle.PicklingError, TypeError):
                message = f"a class that the function uses reaches a {kind.__name__}, which could change unseen"
                raise self._captures.trace.refuse(f"{message}; make the object outside the function") from None
        self._pin(kind, probes.root(kind))
