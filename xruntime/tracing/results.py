"""From what the traced function returned and wrote to outputs, and from a call's outputs back again."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from xruntime.graph.registry import OPS
from xruntime.tracing.arrays import Traced
from xruntime.tracing.captures import Captures, rebuilt
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import guard_if_immutable, is_library, module_of, slot_names
from xruntime.tracing.masks import Masked
from xruntime.tracing.probes import Probes
from xruntime.tracing.proxies import tracker_of

Registers = Sequence[Any] | Mapping[int, Any]
Builder = Callable[[Sequence[Any], Registers], Any]


def declare_results(captures: Captures, returned: Any) -> str | Builder:
    """Marks the outputs. Gives "array", "tuple", or a function that makes the result of a call."""
    trace = captures.trace
    written = [source for source in trace.sources if source.place.writes]
    flat = returned if type(returned) is tuple else (returned,)
    if not written and all(type(x) is Traced and not x.number and (x.ndim or x.scalar) for x in flat):
        for array in flat:
            _mark(array)
        return "tuple" if flat is returned else "array"
    build = _builder(captures, returned)
    if not written:
        return build
    captures.compares_identity = True  # so that `f(x, out=x)` has one array, not two that overlap
    if any(captures.pins.holds(captures.original(source)) for source in written):
        raise trace.refuse("the function writes to an array that a class also reads; return the new values instead")
    for source in written:
        if source.place in trace.converted:
            trace.assume_native_order(source)
        trace.writes[trace.inputs.index(source.place.origin)] = trace.snapshot(source).slot
    return build


def _mark(array: Traced) -> int:
    trace = array.graph
    tensor = trace.snapshot(OPS["identity_of"](array))
    trace.mark_output(tensor)
    return len(trace.outputs) - 1


def _builder(captures: Captures, thing: Any) -> Builder:
    kind = type(thing)
    if tracker := tracker_of(thing):
        register, real = tracker.register, tracker.real
        return lambda outputs, registers: registers[register] if register else real
    if kind is Masked:
        raise thing.refusal()
    if kind is TracedSize:
        return _array_builder(OPS["weaken"](thing))
    if kind is np.ndarray:
        return _array_builder(captures.trace.take_computed(thing))
    if kind is Traced:
        return _array_builder(thing)
    if isinstance(thing, (tuple, list)):
        items, empty = [_builder(captures, item) for item in thing], rebuilt(thing, [])
        return lambda outputs, registers: rebuilt(empty, [item(outputs, registers) for item in items])
    if kind is slice:
        parts = _builder(captures, (thing.start, thing.stop, thing.step))
        return lambda outputs, registers: slice(*parts(outputs, registers))
    if (original := captures.original(thing)) is not thing or _is_fixed(thing):
        return lambda outputs, registers: original
    if kind in (set, collections.deque):
        members = _builder(captures, list(thing))
        make = set if kind is set else functools.partial(kind, maxlen=thing.maxlen)
        return lambda outputs, registers: make(members(outputs, registers))
    return _object_builder(captures, thing)


def _is_fixed(thing: Any) -> bool:
    return isinstance(thing, (type, np.ufunc)) or guard_if_immutable(Probes(), thing, 0)


def _array_builder(array: Traced) -> Builder:
    register = array.register
    if register is not None and array.place.writes:
        return lambda outputs, registers: registers[register]
    index = _mark(array)
    if array.number:
        return lambda outputs, registers: outputs[index].item()
    if array.scalar or array.ndim:
        return lambda outputs, registers: outputs[index]
    return lambda outputs, registers: np.array(outputs[index])


def _object_builder(captures: Captures, thing: Any) -> Builder:
    """A dict, a dataclass, or another object that is no more than its attributes."""
    kind: Any = type(thing)
    is_plain = kind is SimpleNamespace or (not is_library(module_of(kind)) and kind.__new__ is object.__new__)
    if isinstance(thing, FunctionType) or not (is_plain or isinstance(thing, dict)):
        raise captures.trace.refuse(f"a compiled function cannot return a {kind.__name__}; return arrays in a tuple")
    if isinstance(thing, dict):
        members, blank = {captures.key(key): value for key, value in thing.items()}, copy.copy(thing)
        blank.clear()
    else:
        members = {name: getattr(thing, name) for name in slot_names(kind) if hasattr(thing, name)}
        members, blank = members | getattr(thing, "__dict__", {}), None
    builders = {key: _builder(captures, value) for key, value in members.items()}

    def build(outputs: Sequence[Any], registers: Registers) -> Any:
        made = kind.__new__(kind) if blank is None else blank.copy() if kind is dict else copy.copy(blank)
        for key, builder in builders.items():
            (object.__setattr__ if blank is None else kind.__setitem__)(made, key, builder(outputs, registers))
        return made

    return build
