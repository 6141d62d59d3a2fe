"""Everything that reaches traced code from outside: what the code sees in each thing's place, and the guards on it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from xruntime.graph.array import Array
from xruntime.graph.constants import is_constant
from xruntime.graph.dtypes import DTYPES, UnsupportedDTypeError
from xruntime.graph.op import Op
from xruntime.graph.sizes import Size
from xruntime.graph.weight import plain_array
from xruntime.ops.grids import GRIDS
from xruntime.tracing import allowed, bytecode, errstate
from xruntime.tracing.kinds import is_data_class, is_literal, is_plain_type, is_singleton, is_users_function, is_value
from xruntime.tracing.proxies import Capture, class_member
from xruntime.tracing.scopes import copy_function
from xruntime.tracing.state import READ_COST, TraceState
from xruntime.tracing.trace import Trace

Kinds = tuple[type, ...]
_KNOWN_BY_IDENTITY = (type, ModuleType, BuiltinFunctionType, np.ufunc, Op, type(np.sum))


class Captures:
    """Makes the stand-ins of one trace. `inlined` gives the plain function behind a compiled one, or None.

    An object that is reached in two ways, as in `f(x, x)`, usually gets two stand-ins, so that the trace also serves
    `f(x, y)`. Code that writes or uses `is` can tell. It is traced again with such kinds of object `merged`.
    """

    def __init__(self, trace: Trace, inlined: Callable[[Any], Any], merged: Kinds = ()) -> None:
        self.trace: TraceState = trace
        self.probes, self.merged, self._trace, self._inlined = trace.probes, merged, trace, inlined
        self.told_apart: Kinds = merged  # the kinds of object whose identity the code can see
        self.found: dict[int, Any] = {}  # by register: the things that may be others in the next call
        self._first_found: dict[int, int] = {}  # a thing's first register, by its id
        self._stand_ins: dict[int, Any] = {}
        self._copies: dict[int, FunctionType] = {}
        trace.numpy = lambda: self.stand_in(np, self.probes.root(np), "numpy")

    def stand_in(self, thing: Any, register: int, name: str, *, argument: bool = False, called: bool = False) -> Any:
        """What the code sees for the thing in a register. Among its arguments, numbers are data."""
        self.trace.spend(READ_COST)
        if issubclass(type(thing), type) and is_plain_type(thing):
            # `float` must be itself beside `is` or `==`, but a call of it should keep a size symbolic.
            self.probes.add("is", register, thing)
            return (called and allowed.replacement(self, thing)) or thing
        if register not in self._stand_ins:
            self._stand_ins[register] = self._new_stand_in(thing, register, name, argument)
        return self._stand_ins[register]

    def call(self, callee: Capture, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        real, register, probes = callee.real, callee.register, self.probes
        if is_users_function(real):
            return self._copy(real, register)(*args, **kwargs)
        if type(real) is functools.partial:
            function, first, named = (self._part(real, register, name) for name in ("func", "args", "keywords"))
            return function(*first, *args, **{**named, **kwargs})
        if isinstance(real, (*_KNOWN_BY_IDENTITY, FunctionType)) or self._inlined(real):
            probes.add("is", register, real)
            if function := self._inlined(real) or errstate.quietly_wrapped(real):
                return self.stand_in(function, probes.root(function), callee.name)(*args, **kwargs)
            if function := allowed.replacement(self, real):
                return function(*args, **kwargs)
        elif is_users_function(class_member(type(real), "__call__")):
            return callee.special("__call__", *args, **kwargs)
        raise self.trace.refuse(f"calling {callee.name} has to run as Python")

    def note_identity_test(self) -> None:
        self.told_apart = (object,)

    def note_write(self) -> None:
        self.told_apart = self.told_apart or (np.ndarray,)

    def aliases(self) -> dict[int, Any]:
        """The things that the code could tell to be the same or not, by register."""
        return {register: thing for register, thing in self.found.items() if issubclass(type(thing), self.told_apart)}

    def release(self) -> None:
        """Frees the call's arrays now, and not when the cycles among the stand-ins are collected."""
        self._trace.release()
        self.found, self._stand_ins, self._copies = {}, {}, {}

    def _new_stand_in(self, thing: Any, register: int, name: str, argument: bool) -> Any:
        probes, kind = self.probes, type(thing)
        if argument and _is_number(thing):
            probes.add("type", register, kind)
            if kind is int and not _fits(thing):
                probes.add("equal", register, thing)
                return thing
            traced: Any = self._trace.take_input(thing, np.asarray(thing), register, name)
            return traced.value.element(0) if kind is int else traced
        if self._guard_if_immutable(thing, register):
            return GRIDS.get(id(thing), thing)
        if kind is BuiltinFunctionType and isinstance(thing.__self__, (dict, list)):
            probes.add("is", register, thing)
            return getattr(self._part(thing, register, "__self__"), thing.__name__)
        if issubclass(kind, _KNOWN_BY_IDENTITY):
            probes.add("is", register, thing)
            if (root := probes.root(thing)) != register:
                return self.stand_in(thing, root, name)
            return Capture(self, thing, root, name).proxy
        if kind is FunctionType and not argument:
            probes.add("is", register, thing)
        if kind is MethodType:
            probes.add("type", register, kind)
            return MethodType(self._part(thing, register, "__func__"), self._part(thing, register, "__self__"))
        self.found[register] = thing
        first = self._first_found.setdefault(id(thing), register)
        if first != register and issubclass(kind, self.merged):
            return self._stand_ins[first]
        return self._unshared(thing, register, name, argument)

    def _guard_if_immutable(self, thing: Any, register: int) -> bool:
        probes, kind = self.probes, type(thing)
        if is_singleton(thing) or id(thing) in GRIDS:
            probes.add("is", register, thing)
        elif is_value(thing):
            probes.add("equal", register, thing)
        elif issubclass(kind, np.generic) and thing.dtype in DTYPES:
            probes.add("type", register, kind)
            probes.add("equal", probes.add("call", register, np.generic.tobytes), thing.tobytes())  # tells 0 from -0
        elif kind is range:
            probes.add("type", register, kind)
            for part in ("start", "stop", "step"):
                self._part(thing, register, part)
        else:
            return False
        return True

    def _unshared(self, thing: Any, register: int, name: str, argument: bool) -> Any:
        probes, kind = self.probes, type(thing)
        if is_constant(thing):
            probes.add("is", register, thing)
            return self._trace.take_constant(thing, name)
        if not argument and is_literal(thing):
            probes.add("is", register, thing)
            return thing
        probes.add("type", register, kind)
        if issubclass(kind, (Array, Size)):
            raise self.trace.refuse(f"{name} is a tensor of a subgraph")
        if issubclass(kind, np.ndarray) or hasattr(kind, "__dlpack__"):
            return self._array(thing, register, name)
        if kind is slice:
            return slice(*[self._part(thing, register, part, argument) for part in ("start", "stop", "step")])
        capture = Capture(self, thing, register, name, argument=argument)
        if kind is tuple or (issubclass(kind, tuple) and is_data_class(kind)):
            return tuple.__new__(kind, capture.members())
        return capture.proxy

    def _array(self, thing: Any, register: int, name: str) -> Any:
        kind = type(thing)
        if kind not in (np.ndarray, np.memmap) and hasattr(kind, "__add__"):
            reason = f"{name} is a {kind.__name__}, which has ops of its own; pass np.asarray({name})"
            raise self.trace.refuse(reason, UnsupportedDTypeError)
        array = plain_array(thing)
        if array.dtype.newbyteorder("=") not in DTYPES:
            self.probes.add("equal", self.probes.add("attr", register, "dtype"), thing.dtype)
            raise self.trace.refuse(f"{name} has dtype {array.dtype}, which is not supported", UnsupportedDTypeError)
        return self._trace.take_input(thing, array, register, name)

    def _part(self, thing: Any, register: int, attribute: str, argument: bool = False) -> Any:
        name = getattr(thing, "__name__", attribute)
        found = self.probes.add("attr", register, attribute)
        return self.stand_in(getattr(thing, attribute), found, name, argument=argument)

    def _copy(self, function: FunctionType, register: int) -> FunctionType:
        if register in self._copies:
            return self._copies[register]
        probes, code = self.probes, function.__code__
        probes.add("is", probes.add("attr", register, "__code__"), code)
        if not probes.is_fixed(register):
            probes.add("is", probes.add("attr", register, "__globals__"), function.__globals__)
        if objection := bytecode.objection_to(code):
            raise self.trace.refuse(objection[1], location=objection[0])
        if bytecode.tests_identity(code):
            self.note_identity_test()
        return self._copies.setdefault(register, copy_function(self, function, register))


def _is_number(thing: Any) -> bool:
    if issubclass(type(thing), np.generic):
        return thing.dtype in DTYPES and thing.dtype.kind != "b"
    return type(thing) in (int, float)


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63
