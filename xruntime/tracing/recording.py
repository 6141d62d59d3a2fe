"""Running a function once, to get a definition and the probes that say which calls it serves."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from xruntime import _native
from xruntime.errors import Error
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import NDArray
from xruntime.graph.op import ambient_graph
from xruntime.graph.weight import plain_array
from xruntime.tracing.bytecode import Use
from xruntime.tracing.captures import Captures
from xruntime.tracing.held import Held
from xruntime.tracing.kinds import is_library_scope
from xruntime.tracing.probes import ARGS, KWARGS, Probe
from xruntime.tracing.results import Builder, declare_results
from xruntime.tracing.trace import Trace


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Recording:
    definition: Definition
    probes: list[Probe]
    result: str | Builder
    probe_lines: list[str]  # the user's line that needed each probe
    guard_lines: list[str]  # and each of the definition's guards
    catches_errors: bool = False
    is_for_one_call: bool = False

    def inputs(self, call: Call) -> list[NDArray] | None:
        """The definition's inputs in a call, or None if the probes, a dtype or a rank turn it away."""
        registers = _native.run_argument_guards(self.probes, call.args, call.kwargs)
        if registers is None:
            return None
        arrays = []
        for slot, source in zip(self.definition.inputs, self._sources(), strict=True):
            array = plain_array(registers[source])
            if array.dtype.newbyteorder("=") != slot.dtype or array.ndim != len(slot.shape):
                return None
            arrays.append(array)
        return arrays

    def replay(self, inputs: list[NDArray]) -> Replay:
        return Replay(self.definition, [array.shape for array in inputs], inputs.__getitem__)

    def would_catch(self, inputs: list[NDArray]) -> bool:
        """Whether an op fails on these inputs, in code that may handle the failure."""
        try:
            if self.catches_errors:
                self.replay(inputs).run()
        except (Error, ArithmeticError):
            return True
        return False

    def identities(self) -> list[Held]:
        """The objects that a call must find, and that may die. Once one has, no call can pass the probes again."""
        lasting = (NoneType, bool, type, ModuleType, CodeType, BuiltinFunctionType)
        return [held for op, _, held in self.probes if op == "is" and not issubclass(type(held.thing), lasting)]

    def compared_bytes(self) -> int:
        """What the probes keep in order to compare it, such as the contents of an array."""
        kept = [payload for op, _, payload in self.probes if op == "equal"]
        return sum(sys.getsizeof(part) for each in kept for part in (each if type(each) is tuple else [each]))

    def _sources(self) -> list[int]:
        return [source for op, source, _ in self.probes if op == "input"]


@dataclass(frozen=True)
class Outcome:
    """A recording, with what it found in the call that made it."""

    recording: Recording
    inputs: list[NDArray]
    found: dict[int, Any]  # by register
    reusable: bool


def definition_line(function: Any) -> str:
    while not isinstance(function, FunctionType):
        inner = getattr(function, "__func__", None) or getattr(function, "func", None)
        function = inner or inspect.getattr_static(type(function), "__call__", None)
        if not isinstance(function, FunctionType) and inner is None:
            return "<unknown>:0"
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


def record(function: Any, call: Call, inlined: Callable[[Any], Any]) -> Outcome:
    captures = Captures(Trace(), inlined, compares_identity=False)
    result = _run(captures, function, call)
    if captures.compares_identity and captures.has_twins:  # found out too late to give them one stand-in
        if captures.single_use:
            raise captures.trace.refuse("the function changes an object that it reaches in two ways; keep to one")
        captures = Captures(Trace(), inlined, compares_identity=True)
        result = _run(captures, function, call)
    trace, probes = captures.trace, captures.probes
    if captures.compares_identity:
        _guard_aliases(captures)
    definition = replace(trace.freeze(), variables=trace.variables.slots, writes=trace.writes)
    recording = Recording(definition, probes.program, result, probes.lines, trace.guards.lines, trace.catches_errors)
    reusable = not captures.single_use and recording.inputs(call) is not None and not _was_rebound(captures, call)
    outcome = Outcome(recording, trace.examples, captures.found, reusable)
    captures.release()
    return outcome


def _was_rebound(captures: Captures, call: Call) -> bool:
    """Whether the function left another array or object where it had read one."""
    # Two looks tell that from an attribute which is made afresh for every reader.
    first, second = (_native.run_argument_guards(captures.probes.program, call.args, call.kwargs) for _ in range(2))
    if first is None or second is None:
        return True
    return any(
        first[register] is second[register] and first[register] is not thing
        for register, thing in captures.found.items()
    )


def _run(captures: Captures, function: Any, call: Call) -> str | Builder:
    trace, probes = captures.trace, captures.probes
    token = ambient_graph.set(trace)
    try:
        probes.blamed_line = definition_line(function)
        is_plain = isinstance(function, FunctionType) and not is_library_scope(function.__globals__)
        if is_plain:
            captures.note_code(function.__code__)
        args, kwargs = _arguments(captures, function, call)
        if is_plain:
            copy = captures.scopes.copy(function)
        else:
            copy = captures.stand_in(function, probes.root(function), "self", Use.CALL)
        probes.blamed_line = None
        try:
            returned = copy(*args, **kwargs)
        finally:
            probes.blamed_line = definition_line(function)
            captures.scopes.write_back()
        captures.pins.follow_names()
        result = declare_results(captures, returned)
    except Error as error:
        raise _located(error) from error.__cause__
    except Exception as error:
        # NumPy's C code turns some refusals into errors that say much less.
        if trace.refusal is None:
            raise
        raise trace.refusal from error
    finally:
        ambient_graph.reset(token)
        trace.closed = True
        trace.variables.finish()
    if trace.refusal is not None:
        raise trace.refusal
    return result


def _located(error: Error) -> Error:
    """Puts the user's line in a message that has none, or has a library's."""
    steps = traceback.walk_tb(error.__traceback__)
    lines = [f"{frame.f_code.co_filename}:{line}" for frame, line in steps if not is_library_scope(frame.f_globals)]
    if lines and lines[-1] not in str(error):
        error.args = (f"{lines[-1]}: {error}",)
    return error


def _arguments(captures: Captures, function: Any, call: Call) -> tuple[list[Any], dict[str, Any]]:
    probes = captures.probes
    probes.add("len", ARGS, len(call.args))
    probes.add("keys", KWARGS, tuple(call.kwargs))
    code = getattr(function, "__code__", None)
    names = code.co_varnames[hasattr(function, "__self__") : code.co_argcount] if code else ()

    def stand_in(source: int, key: Any, thing: Any, name: str) -> Any:
        return captures.stand_in(thing, probes.add("item", source, key), name, argument=True)

    labels = [*names, *[f"argument {index}" for index in range(len(names), len(call.args))]]
    args = [stand_in(ARGS, index, thing, labels[index]) for index, thing in enumerate(call.args)]
    return args, {name: stand_in(KWARGS, name, thing, name) for name, thing in call.kwargs.items()}


def _alias_pattern(things: tuple[Any, ...]) -> tuple[int, ...]:
    identities = [id(thing) for thing in things]
    return tuple(map(identities.index, identities))


def _guard_aliases(captures: Captures) -> None:
    """Code that uses `is`, or writes, can tell whether two things are one."""
    probes = captures.probes
    found = {register: x for register, x in captures.found.items() if not isinstance(x, (int, float, np.generic))}
    if len(found) > 1:
        pattern = probes.add("call", probes.add("gather", ARGS, tuple(found)), _alias_pattern)
        probes.add("equal", pattern, _alias_pattern(tuple(found.values())))
