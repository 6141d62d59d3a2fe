"""From what the traced function returned and wrote to outputs, and from a call's outputs back again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.registry import OPS
from xruntime.tracing.arrays import Traced, take_computed
from xruntime.tracing.captures import Captures
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import is_data_class, is_plain_type, is_singleton, is_value
from xruntime.tracing.masks import Masked
from xruntime.tracing.proxies import capture_of
from xruntime.tracing.trace import Trace

Builder = Callable[[Sequence[Any], Sequence[Any]], Any]  # takes a call's outputs, and its probes' registers


def declare_results(trace: Trace, captures: Captures, returned: Any) -> str | Builder:
    """Marks the outputs. Gives "array", "tuple", or a function that makes the result of a call."""
    written = {index: source for index, source in enumerate(trace.sources) if source.place.writes}
    flat = returned if type(returned) is tuple else (returned,)
    build: str | Builder = "tuple" if flat is returned else "array"
    if all(map(_is_new_array, flat)):
        for array in flat:
            _mark(array)
    else:
        build = _builder(trace, returned)
    for index, source in written.items():
        captures.note_write()  # so that `f(x, out=x)` has one array, not two that overlap
        if source.place in trace.converted:
            trace.assume_native_order(index)
        trace.writes[index] = trace.snapshot(source).slot
    return build


def _is_new_array(thing: Any) -> bool:
    """Whether an output can be returned as it is."""
    if type(thing) is not Traced or thing.number or (thing.register is not None and thing.place.writes):
        return False
    return bool(thing.ndim or thing.scalar)


def _mark(array: Traced) -> int:
    trace = array.graph
    trace.mark_output(trace.snapshot(OPS["identity_of"](array)))
    return len(trace.outputs) - 1


def _builder(trace: Trace, thing: Any) -> Builder:
    kind: Any = type(thing)
    if capture := capture_of(thing):
        register = capture.register
        return lambda outputs, registers: registers[register]
    if kind is Masked:
        raise thing.refusal()
    if kind is TracedSize:
        return _array_builder(OPS["weaken"](thing))
    if kind in (Traced, np.ndarray):
        return _array_builder(thing if kind is Traced else take_computed(trace, thing))
    if _is_fixed(thing):
        return lambda outputs, registers: thing
    make, members = _parts(trace, thing)
    builders = [_builder(trace, member) for member in members]
    return lambda outputs, registers: make([build(outputs, registers) for build in builders])


def _is_fixed(thing: Any) -> bool:
    is_type = isinstance(thing, type) and is_plain_type(thing)
    return is_type or is_singleton(thing) or is_value(thing) or isinstance(thing, (np.number, np.bool_, complex, range))


def _parts(trace: Trace, thing: Any) -> tuple[Callable[[list[Any]], Any], Sequence[Any]]:
    """What makes a container like this one from a list, and that list."""
    kind: Any = type(thing)
    if kind in (tuple, list):
        return kind, thing
    if kind is dict:
        return lambda items: dict(zip(items[::2], items[1::2], strict=True)), [x for xs in thing.items() for x in xs]
    if kind is slice:
        return lambda items: slice(*items), (thing.start, thing.stop, thing.step)
    if not is_data_class(kind):
        raise trace.refuse(f"returning a {kind.__name__} has to run as Python")
    if isinstance(thing, tuple):
        return kind._make, thing
    names = list(getattr(thing, "__dict__", None) or [field.name for field in dataclasses.fields(thing)])

    def make(items: list[Any]) -> Any:
        made = object.__new__(kind)
        for name, item in zip(names, items, strict=True):
            object.__setattr__(made, name, item)
        return made

    return make, [getattr(thing, name) for name in names]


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
