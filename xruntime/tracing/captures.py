"""Everything that reaches the function from outside: what it sees in each thing's place, and the guards on it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from xruntime.graph.array import Array
from xruntime.graph.dtypes import DTYPES, UnsupportedDTypeError
from xruntime.graph.op import Op, ambient_graph
from xruntime.graph.sizes import Size, hint
from xruntime.graph.weight import plain_array
from xruntime.tracing import bytecode, libraries
from xruntime.tracing.arrays import Traced
from xruntime.tracing.bytecode import Use
from xruntime.tracing.grids import GRIDS
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import (
    guard_if_immutable,
    has_fixed_attributes,
    is_bound_builtin,
    is_frozen,
    is_library,
    is_library_scope,
    is_random,
    module_of,
)
from xruntime.tracing.libraries import LibraryFunction
from xruntime.tracing.numpy_calls import leaves_of
from xruntime.tracing.pins import Pins, names_in
from xruntime.tracing.proxies import Super, Tracker, tracker_of
from xruntime.tracing.scopes import Scopes, contents
from xruntime.tracing.trace import Trace


class Captures:
    """`inlined` gives the plain function behind a compiled one, and None for anything else."""

    def __init__(self, trace: Trace, inlined: Callable[[Any], Any], *, compares_identity: bool) -> None:
        self.trace, self.probes, self.inlined = trace, trace.probes, inlined
        self.scopes, self.pins = Scopes(self), Pins(self)
        self.found: dict[int, Any] = {}  # by register: the arrays and objects that have stand-ins
        self.stored: dict[tuple[int, Any], Any] = {}  # by object and member: what the function assigned
        self.counters: set[tuple[int, Any]] = set()  # the members that it only added to
        self.reshaped: set[int] = set()  # the containers whose members it added, removed or moved
        self.single_use = False  # it read what it changes, so the trace is right for this call alone
        self.compares_identity = compares_identity  # from then on an object has one stand-in, however it is reached
        self.has_twins = False  # an object has two
        self._first_found: dict[int, int] = {}  # an object's first register, by its id
        self._stand_ins: dict[int, Any] = {}
        self._by_identity: dict[int, Any] = {}  # the stand-ins for modules and for libraries' functions
        self._originals: dict[int, tuple[Any, Any]] = {}
        trace.numpy = lambda: self.module(np)

    def stand_in(self, thing: Any, register: int, name: str, use: Use = Use.VALUE, *, argument: bool = False) -> Any:
        """What the function sees for the thing in a register. Among its arguments, numbers are data."""
        if register in self._stand_ins and not isinstance(thing, (type, FunctionType)):
            return self._stand_ins[register]
        if isinstance(thing, (Array, Size)):
            raise self.trace.refuse(f"{name} is a tensor of another trace or subgraph; call the plain function on it")
        if argument and _is_number(thing):
            self.probes.add("type", register, type(thing))
            traced = self.trace.take_input(thing, np.asarray(thing), register, name)
            self.found[register] = thing
            stand_in = traced.value.element(0) if type(thing) is int else traced  # type: ignore[attr-defined]
        elif guard_if_immutable(self.probes, thing, register):
            self._pin_class_of(thing)
            return thing
        elif isinstance(thing, ModuleType):
            self.probes.add("is", register, thing)
            return self.module(thing)
        elif callable(thing) and (stand_in := self._callable(thing, register, name, use, argument)) is not None:
            return stand_in
        elif isinstance(thing, (tuple, slice)):
            stand_in = self._tuple(thing, register, name, argument)
        else:
            stand_in = self._mutable(thing, register, name, argument)
        self._stand_ins[register] = stand_in
        return stand_in

    def module(self, module: ModuleType) -> Any:
        if id(module) not in self._by_identity:
            register = 0 if has_fixed_attributes(module) else self.probes.root(module)
            self._by_identity[id(module)] = Tracker(self, module, register, module.__name__, argument=False).proxy
        return self._by_identity[id(module)]

    def builtin(self, thing: Any, use: Use) -> Any:
        """The stand-in for something of a library's, which needs no guard."""
        if isinstance(thing, ModuleType):
            return self.module(thing)
        if id(thing) in GRIDS:
            return GRIDS[id(thing)]
        # Types and ufuncs work as they are, if less well, and may be compared by identity.
        is_used_here = use is Use.CALL or (use is Use.ATTRIBUTE and isinstance(thing, np.ufunc))
        is_used_here |= thing is super or (use is Use.VALUE and is_random(thing))
        if not callable(thing) or (isinstance(thing, (type, np.ufunc)) and not is_used_here):
            return thing
        if hasattr(type(thing), "rvs"):  # one of SciPy's distributions
            return Tracker(self, thing, self.probes.root(thing), type(thing).__name__, argument=False).proxy
        call = (
            self._super if thing is super else self._type if thing is type else libraries.replacement(self.trace, thing)
        )
        if call is None:
            return thing
        if thing in (np.asarray, np.asanyarray, np.array):
            call = functools.partial(self._convert, thing)
        if id(thing) not in self._by_identity:
            self._by_identity[id(thing)] = LibraryFunction(self.trace, thing, call)
        return self._by_identity[id(thing)]

    def release(self) -> None:
        """Frees the call's arrays now, and not when the cycles among the stand-ins are collected."""
        self.trace.release()
        self.found, self._originals = {}, {}

    def note_code(self, code: CodeType) -> None:
        self.pins.names |= names_in(code)
        self.trace.catches_errors |= bytecode.has_except(code)
        tested = bytecode.identity_tests(code)
        self.compares_identity |= Use.VALUE in tested
        self.trace.needs_real_bools |= not tested.isdisjoint((True, False))

    def remember(self, stand_in: Any, thing: Any) -> None:
        self._originals[id(stand_in)] = stand_in, thing

    def original(self, stand_in: Any) -> Any:
        """The real thing, if this stands for one."""
        if tracker := tracker_of(stand_in):
            return tracker.real
        if type(stand_in) is LibraryFunction:
            return stand_in.real
        return self._originals.get(id(stand_in), (None, stand_in))[1]

    def key(self, thing: Any) -> Any:
        """A real value that is guarded to stay the same."""
        if type(thing) is tuple:
            return tuple(map(self.key, thing))
        if isinstance(thing, Traced) and not tracker_of(thing):
            return thing.concrete("a key, or an argument of a cached function,", "compute with the array instead")
        if tracker := tracker_of(thing):
            self.probes.add("is", tracker.register, tracker.real)
        return libraries.plain_type(thing)(thing) if type(thing) is TracedSize else self.original(thing)

    def export(self, thing: Any) -> Any:
        """What to leave in an object that outlives the trace."""
        kind: Any = type(thing)
        if (original := self.original(thing)) is not thing and not (kind is Traced and thing.scalar):
            return original
        if kind is TracedSize:
            return hint(thing)
        if issubclass(kind, Array):
            if kind is not Traced or not thing.is_static:
                raise self.trace.refuse("an array cannot be stored outside a compiled function; return it instead")
            thing.place.root.read_only = True  # a later write would not reach the stored copy
            value = thing.concrete()
            return value if thing.scalar else value.copy()
        if kind is dict or issubclass(kind, (tuple, list)):
            before = list(thing.values() if kind is dict else thing)
            after = [self.export(item) for item in before]
            if any(a is not b for a, b in zip(before, after, strict=True)):
                return dict(zip(thing, after, strict=True)) if kind is dict else rebuilt(thing, after)
        return thing

    def is_array_from(self, thing: Any, op: str, source: int, key: Any) -> bool:
        """Whether it is the array that the function read there, as at the end of `self.total += x`."""
        register = self.probes.find(op, source, key)
        is_array = type(thing) is Traced and not thing.scalar
        return is_array and register is not None and self._stand_ins.get(register) is thing

    def export_assigned(self, thing: Any) -> Any:
        """`export`, for a variable or a member. An array from outside may be another one in the next call."""
        self.single_use |= _holds_outside_array(thing)
        return self.export(thing)

    def _pin_class_of(self, thing: Any) -> None:
        """An enum or a named tuple is handed over with its real methods."""
        if _is_users(type(thing)):
            self.pins.add(type(thing), self.probes.root(type(thing)))

    def _tuple(self, thing: Any, register: int, name: str, argument: bool) -> Any:
        probes = self.probes
        if not argument and _is_constant(thing):
            probes.add("is", register, thing)
            return thing
        probes.add("type", register, type(thing))
        if isinstance(thing, slice):
            parts = [(getattr(thing, part), probes.add("attr", register, part)) for part in ("start", "stop", "step")]
            return slice(*[self.stand_in(*part, name, argument=argument) for part in parts])
        probes.add("len", register, len(thing))
        self._pin_class_of(thing)
        items = [
            self.stand_in(item, probes.add("item", register, index), f"{name}[{index}]", argument=argument)
            for index, item in enumerate(thing)
        ]
        return rebuilt(thing, items)

    def _mutable(self, thing: Any, register: int, name: str, argument: bool) -> Any:
        self.found[register] = thing
        if (first := self._first_found.setdefault(id(thing), register)) != register:
            if self.compares_identity:
                return self._stand_ins[first]
            self.has_twins = True
        if isinstance(thing, np.ndarray) or hasattr(type(thing), "__dlpack__"):
            stand_in = self._array(thing, register, name, argument)
            self.remember(stand_in, thing)
            return stand_in
        self.probes.add("type", register, type(thing))
        return Tracker(self, thing, register, name, argument=argument).proxy

    def _array(self, thing: Any, register: int, name: str, argument: bool) -> Any:
        kind = type(thing)
        if isinstance(thing, np.ndarray) and kind not in (np.ndarray, np.memmap):
            raise self.trace.refuse(
                f"{name} is a {kind.__name__}, whose ops differ; pass np.asarray({name})", UnsupportedDTypeError
            )
        array = plain_array(thing)
        if array.dtype.newbyteorder("=") not in DTYPES:
            if not argument and not array.dtype.hasobject:
                self.pins.add(thing, register)
                return thing
            raise self.trace.refuse(f"{name} has dtype {array.dtype}, which is not supported", UnsupportedDTypeError)
        if not argument and isinstance(thing, np.ndarray) and is_frozen(thing):
            self.probes.add("is", register, thing)
            self.probes.add("frozen", register)
            return self.trace.take_frozen(thing, name)
        self.probes.add("type", register, kind)
        return self.trace.take_input(thing, array, register, name)

    def _callable(self, thing: Any, register: int, name: str, use: Use, argument: bool) -> Any:
        """None for an object that is only callable besides."""
        probes = self.probes

        def part(attribute: str, use: Use = Use.VALUE) -> Any:
            found = probes.add("attr", register, attribute)
            return self.stand_in(getattr(thing, attribute), found, name, use)

        if is_random(thing) and not isinstance(thing, type):
            return self.builtin(thing, Use.CALL)
        if isinstance(thing, MethodType):
            probes.add("type", register, MethodType)
            if isinstance(thing.__self__, type) or not isinstance(thing.__func__, FunctionType):
                return MethodType(part("__func__", Use.CALL), part("__self__", Use.ATTRIBUTE))
            probes.add("is", probes.add("attr", register, "__func__"), thing.__func__)
            owner = part("__self__")
            if (tracker := tracker_of(owner)) and is_library(module_of(thing.__func__)):
                return tracker.bind(type(thing.__self__), thing.__name__, thing.__func__)
            return MethodType(self.scopes.copy(thing.__func__), owner)
        if is_bound_builtin(thing):
            probes.add("equal", probes.add("attr", register, "__name__"), thing.__name__)
            return getattr(part("__self__"), thing.__name__)
        if type(thing) is functools.partial:
            probes.add("type", register, functools.partial)
            return functools.partial(part("func", Use.CALL), *part("args"), **part("keywords"))
        is_own = _is_users(thing)
        if is_own and use is Use.ATTRIBUTE:
            probes.add("is", register, thing)
            return Tracker(self, thing, register, name, argument=False).proxy
        if is_own and isinstance(thing, FunctionType):
            probes.add("is", probes.add("attr", register, "__code__"), thing.__code__)
            if argument:
                probes.add("is", probes.add("attr", register, "__globals__"), thing.__globals__)
            else:
                probes.add("is", register, thing)
            copy = self.scopes.copy(thing, register if argument else None)
            if use is Use.VALUE and vars(thing).keys() - {"__wrapped__"} and not vars(copy):
                vars(copy).update(vars(thing))  # first, since an attribute may lead back here
                vars(copy).update(part("__dict__").items())
            return copy
        stand_in = self._known_callable(thing, register, name, use)
        if stand_in is not None:
            probes.add("is", register, thing)
        return stand_in

    def _known_callable(self, thing: Any, register: int, name: str, use: Use) -> Any:
        if (function := self.inlined(thing)) is not None:
            return self.stand_in(function, self.probes.root(function), name, use)
        if hasattr(type(thing), "cache_info"):
            return functools.partial(self._call_cached, thing, name)
        if isinstance(thing, FunctionType) and hasattr(thing, "dispatch"):  # functools.singledispatch
            return functools.partial(self._dispatch, thing, name)
        if isinstance(thing, FunctionType) and (wrapper := self._rewrapped(thing, name)):
            return wrapper
        if isinstance(thing, (type, FunctionType)):
            if use is not Use.TYPE_TEST and (isinstance(thing, type) or hasattr(thing, "__wrapped__")):
                self.pins.add(thing, register)
            return self.builtin(thing, use)
        stateless = isinstance(thing, (np.ufunc, Op, type(len), type(list.append), type(np.sum)))
        is_cython = type(thing).__name__ == "cython_function_or_method"
        return self.builtin(thing, use) if stateless or is_cython or module_of(type(thing)) == "operator" else None

    def _rewrapped(self, wrapper: FunctionType, name: str) -> FunctionType | None:
        """A library's decorator, such as `np.errstate`, around a copy of the user's function."""
        inner, cells = getattr(wrapper, "__wrapped__", None), wrapper.__closure__ or ()
        if not isinstance(inner, FunctionType) or not _is_users(inner):
            return None
        if not any(contents(cell) is inner for cell in cells):
            return None
        copy = CellType(self.stand_in(inner, self.probes.root(inner), name))
        cells = tuple(copy if contents(cell) is inner else cell for cell in cells)
        return FunctionType(wrapper.__code__, wrapper.__globals__, wrapper.__name__, wrapper.__defaults__, cells)

    def _call_cached(self, function: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """The cache's own answer, fetched again on every call."""
        call = functools.partial(function, *self.key(args), **{key: self.key(kwargs[key]) for key in kwargs})
        token = ambient_graph.set(None)
        try:
            result = call()
        finally:
            ambient_graph.reset(token)
        return self.stand_in(result, self.probes.add("call", self.probes.root(call), operator.call), f"{name}()")

    def _dispatch(self, function: Any, name: str, first: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = libraries.plain_type(first)
        register = self.probes.add("call", self.probes.root(kind), function.dispatch)
        return self.stand_in(function.dispatch(kind), register, name, Use.CALL)(first, *args, **kwargs)

    def _convert(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """`np.asarray` of a list or an object from outside is one input, whatever its length."""
        tracker = tracker_of(args[0]) if args else None
        is_whole = tracker and not any(owner == id(tracker.real) for owner, _ in self.stored)
        if not tracker or not is_whole or any(isinstance(leaf, np.ndarray) for leaf in leaves_of(tracker.real)):
            return self.trace.call(function, *args, **kwargs)
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        array = tracker.converted(functools.partial(np.array, dtype=dtype))
        return self.trace.call(function, array.copy(), *args[1:], **kwargs)

    def _type(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1:
            return type(*args, **kwargs)
        tracker = tracker_of(args[0])
        return tracker.kind() if tracker else libraries.plain_type(args[0])

    def _super(self, *args: Any) -> Any:
        if not args:
            frame = bytecode.user_frame()
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        tracker = tracker_of(args[1])
        if tracker is None or isinstance(tracker.real, type):
            kind = self.original(args[1])
            if isinstance(kind, type):
                self.pins.add(kind, self.probes.root(kind))
            return super(self.original(args[0]), kind)
        return Super(self.original(args[0]), tracker)


def rebuilt(like: Any, items: list[Any]) -> Any:
    return items if isinstance(like, list) else tuple.__new__(type(like), items)


def _holds_outside_array(thing: Any) -> bool:
    if issubclass(type(thing), (tuple, list, dict)):  # `isinstance` would let a proxy pass
        return any(map(_holds_outside_array, thing.values() if isinstance(thing, dict) else thing))
    return type(thing) is Traced and thing.place.outside and not thing.scalar


def _is_users(thing: Any) -> bool:
    if isinstance(thing, FunctionType):
        return not is_library_scope(thing.__globals__)
    return isinstance(thing, type) and not is_library(module_of(thing))


def _is_number(thing: Any) -> bool:
    if isinstance(thing, np.generic):
        return thing.dtype in DTYPES and thing.dtype.kind != "b"
    return type(thing) is float or (type(thing) is int and -(2**63) <= thing < 2**63)


def _is_constant(thing: Any) -> bool:
    if type(thing) is tuple:
        return all(map(_is_constant, thing))
    return thing is None or type(thing) in (bool, int, float, str)
