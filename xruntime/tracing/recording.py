"""Running a function once, to get a definition or a refusal, and the probes that say which calls it serves."""

from __future__ import annotations

import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from xruntime import _native
from xruntime.errors import Error, UnsupportedError
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import NDArray
from xruntime.graph.op import ambient_graph
from xruntime.graph.value import Input
from xruntime.graph.weight import plain_array
from xruntime.tracing.captures import Captures
from xruntime.tracing.held import Held
from xruntime.tracing.probes import ARGS, KWARGS, Probe
from xruntime.tracing.results import Builder, declare_results
from xruntime.tracing.scopes import Scope
from xruntime.tracing.state import Limits
from xruntime.tracing.trace import Trace


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Refusal:
    """Why a call is not one native call. Unlike an exception, it keeps no frames and so no arrays."""

    location: str
    reason: str
    kind: type[UnsupportedError] = UnsupportedError
    raised: type[Exception] | None = None  # what tracing raised, if that was no refusal

    @classmethod
    def of(cls, error: Exception, location: str) -> Refusal:
        if isinstance(error, UnsupportedError):
            return cls(error.location or location, error.reason, type(error))
        return cls(location, f"tracing raised {type(error).__name__}: {error}", raised=type(error))

    def error(self) -> UnsupportedError:
        return self.kind.at(self.location, self.reason)


@dataclass(frozen=True, eq=False)
class Recording:
    """A trace. One that was abandoned has a refusal for its result, and only inputs and guards in its definition."""

    definition: Definition
    probes: list[Probe]
    result: str | Builder | Refusal
    probe_lines: list[str]  # the user's line that needed each probe
    guard_lines: list[str]  # and each of the definition's guards
    cost: float = 0  # of tracing it, in ops

    def inputs(self, call: Call) -> list[NDArray] | None:
        """The definition's inputs in a call, or None if the probes, a dtype or a rank turn it away."""
        registers = _native.run_argument_guards(self.probes, call.args, call.kwargs)
        if registers is None:
            return None
        sources = [registers[source] for op, source, _ in self.probes if op == "input"]
        arrays = list(map(plain_array, sources))
        for slot, array in zip(self.definition.inputs, arrays, strict=True):
            if array.dtype.newbyteorder("=") != slot.dtype or array.ndim != len(slot.shape):
                return None
        return arrays

    def replay(self, inputs: list[NDArray]) -> Replay:
        return Replay(self.definition, [array.shape for array in inputs], inputs.__getitem__)

    def refused(self, refusal: Refusal) -> Recording:
        definition = replace(self.definition, nodes=[], outputs={}, variables={}, writes={})
        return replace(self, definition=definition, result=refusal)

    def identities(self) -> list[Held]:
        """The objects that a call must find, and that may die. Once one has, no call can pass the probes again."""
        lasting = (NoneType, bool, type, ModuleType, CodeType, BuiltinFunctionType)
        return [held for op, _, held in self.probes if op == "is" and not issubclass(type(held.thing), lasting)]

    def compared_bytes(self) -> int:
        """What the probes keep in order to compare it, such as a long string."""
        return sum(sys.getsizeof(payload) for op, _, payload in self.probes if op == "equal")


def refusing_all(refusal: Refusal) -> Recording:
    return Recording(Definition([], {}, [], [], set(), {}), [], refusal, [], [])


def guard_all_sizes(inputs: list[Any]) -> None:
    """An op that fails does so for these sizes, and says nothing of others."""
    for value in inputs:
        is_integer = isinstance(value, Input) and not value.shape and value.dtype.kind in "iu"
        for size in [value.element(0)] if is_integer else value.shape:
            int(size)


def definition_line(function: Any) -> str:
    while isinstance(function, (MethodType, functools.partial)):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    if not isinstance(function, FunctionType):
        function = inspect.getattr_static(type(function), "__call__", None)
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else "<unknown>:0"


def record(
    function: Any, call: Call, inlined: Callable[[Any], Any], limits: Limits
) -> tuple[Recording, list[NDArray], Exception | None]:
    """A recording, its inputs in this call, and what the function raised, if that was no refusal."""
    trace = Trace(limits)
    captures = Captures(trace, inlined)
    outcome = _run(trace, captures, function, call)
    aliases = captures.aliases()
    if len(set(map(id, aliases.values()))) < len(aliases):
        # Found out too late for the stand-ins that had been made by then.
        captures.release()
        trace = Trace(limits)
        captures = Captures(trace, inlined, captures.told_apart)
        outcome = _run(trace, captures, function, call)
    _guard_aliases(captures)
    failure = outcome if isinstance(outcome, Exception) and not isinstance(outcome, UnsupportedError) else None
    if failure:
        guard_all_sizes([trace.values[slot] for slot in trace.inputs])
    definition = replace(trace.freeze(), variables=trace.variables.slots, writes=trace.writes)
    recording = Recording(definition, trace.probes.program, "", trace.probes.lines, trace.guards.lines, trace.cost)
    inputs = trace.examples
    captures.release()
    if not isinstance(outcome, Exception):
        return replace(recording, result=outcome), inputs, None
    location = _failing_line(outcome) or definition_line(function)
    if isinstance(failure, Error) and location not in str(failure):
        failure.args = (f"{location}: {failure}",)
    if not failure:
        outcome.__traceback__ = outcome.__context__ = None  # a cycle through this frame, which holds the arguments
    return recording.refused(Refusal.of(outcome, location)), inputs, failure


def _run(trace: Trace, captures: Captures, function: Any, call: Call) -> str | Builder | Exception:
    probes = trace.probes
    name = "self" if hasattr(type(function), "__getattr__") else getattr(function, "__name__", "self")
    token = ambient_graph.set(trace)
    try:
        probes.default_line = definition_line(function)
        args, kwargs = _arguments(captures, function, call)
        callee = captures.stand_in(function, probes.root(function), name, called=True)
        with np.errstate(all="ignore"):
            result = declare_results(trace, captures, callee(*args, **kwargs))
        return trace.refusal or result
    except Exception as error:
        return trace.refusal or error  # NumPy's C code turns some refusals into errors that say much less
    finally:
        ambient_graph.reset(token)
        trace.closed = True
        trace.variables.finish()


def _failing_line(error: Exception) -> str | None:
    steps = traceback.walk_tb(error.__traceback__)
    lines = [f"{frame.f_code.co_filename}:{line}" for frame, line in steps if type(frame.f_globals) is Scope]
    return lines[-1] if lines else None


def _arguments(captures: Captures, function: Any, call: Call) -> tuple[list[Any], dict[str, Any]]:
    probes = captures.probes
    probes.add("len", ARGS, len(call.args))
    probes.add("keys", KWARGS, tuple(call.kwargs))
    code = getattr(function, "__code__", None) if isinstance(function, (FunctionType, MethodType)) else None
    names = code.co_varnames[isinstance(function, MethodType) : code.co_argcount] if code else ()

    def stand_in(source: int, key: Any, thing: Any, name: str) -> Any:
        return captures.stand_in(thing, probes.add("item", source, key), name, argument=True)

    labels = [*names, *[f"argument {index}" for index in range(len(names), len(call.args))]]
    args = [stand_in(ARGS, index, thing, labels[index]) for index, thing in enumerate(call.args)]
    return args, {name: stand_in(KWARGS, name, thing, name) for name, thing in call.kwargs.items()}


def _alias_pattern(things: tuple[Any, ...]) -> tuple[int, ...]:
    identities = [id(thing) for thing in things]
    return tuple(map(identities.index, identities))


def _guard_aliases(captures: Captures) -> None:
    probes, found = captures.probes, captures.aliases()
    if len(found) < 2 or all(map(probes.is_fixed, found)):
        return
    things, pattern = probes.add("gather", ARGS, tuple(found)), _alias_pattern(tuple(found.values()))
    if len(set(pattern)) == len(found):  # the usual case, which built-ins can test
        probes.add("len", probes.add("call", probes.add("call", things, functools.partial(map, id)), set), len(found))
    else:
        probes.add("equal", probes.add("call", things, _alias_pattern), pattern)
