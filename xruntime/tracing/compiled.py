"""`compile`, and the compiled function."""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, overload

from xruntime.engine import Engine
from xruntime.errors import UnsupportedError
from xruntime.graph.definition import Replay
from xruntime.graph.dtypes import NDArray
from xruntime.graph.op import ambient_graph
from xruntime.tracing.cache import RecordingCache
from xruntime.tracing.held import Held
from xruntime.tracing.keeping import keep_in
from xruntime.tracing.probes import ARGS, Probes
from xruntime.tracing.recording import Call, Outcome, Recording, definition_line, record

_BYTES_BETWEEN_TRIMS = 32 << 20


class Compiled(Engine):
    """A function that runs as fused native code. Calling it runs no Python until a call needs a new trace."""

    def __init__(
        self, function: Callable[..., Any], *, strict: bool = False, keep: Iterable[str] | str = (), **options: Any
    ) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function, not {type(function).__name__}")
        super().__init__(**options)
        functools.update_wrapper(self, function, updated=())
        self._function = _plain_function(function) or function
        self._keep = [keep] if isinstance(keep, str) else list(keep)
        self._strict = strict
        self._cache = RecordingCache()
        self._holds_objects = False
        self._bytes_since_trim = 0  # of weights that may have replaced others

    def trim(self) -> None:
        """Gives back the arena, scratch and recycled buffers, and the weights that the program has let go of."""
        self._bytes_since_trim = 0
        if self._holds_objects:
            gc.collect()  # stand-ins are cyclic garbage, and make what they stood for seem to be in use
        super().trim()
        self._cache.drop_dead()
        if self._holds_objects:
            gc.collect()  # so is a trace that was dropped

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "strict": self._strict, "keep": self._keep}

    def _fallback(self) -> Callable[..., Any]:
        """What runs the calls that are not one native call."""
        return self._function

    def _refusal(self, /, *args: Any, **kwargs: Any) -> UnsupportedError | None:
        """Why such a call is not one native call, if it is not."""
        try:
            self._preview(args, kwargs)
        except UnsupportedError as error:
            error.location = str(error).partition(": ")[0]
            return error
        return None

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._bytes_since_trim >= _BYTES_BETWEEN_TRIMS and gc.isenabled():
            self.trim()
        self._cache.drop_dead()
        token = ambient_graph.set(None)
        inputs: list[NDArray] = []
        try:
            recording, replay, inputs = self._recording_for(Call(args, kwargs))
            result = keep_in(replay, self._keep, recording.result) if self._keep else recording.result
            variant = self._variant(replay, recording.probes, result)
            variant.nbytes += recording.compared_bytes()
            variant.is_dead = _death_test(recording)
            return variant
        finally:
            inputs.clear()  # the variant keeps the replay, which reads from this list
            ambient_graph.reset(token)

    def _recording_for(self, call: Call) -> tuple[Recording, Replay, list[NDArray]]:
        if found := self._cache.find(call):
            return found
        cause = self._cache.cause_of_miss(call)
        outcome = record(self._function, call, _inlined)
        recording = outcome.recording
        self._count_weights(recording)
        if outcome.reusable:
            self._cache.add(recording)
        else:
            recording = _for_one_call(outcome, call)
            cause = definition_line(self._function), "it changes something that it also reads"
        if cause:
            self._cache.count_retrace(self._name, *cause)
        replay = recording.replay(outcome.inputs)
        replay.meets_guards()
        return recording, replay, outcome.inputs

    def _count_weights(self, recording: Recording) -> None:
        new = set(recording.identities())
        if new and self._holds_objects:
            new.difference_update(*[other.identities() for other in self._cache.recordings])
            self._bytes_since_trim += sum(held.nbytes for held in new)
        self._holds_objects |= bool(new)

    @property
    def _name(self) -> str:
        return getattr(self, "__qualname__", None) or repr(self._function)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self._function, FunctionType)
        return MethodType(self, instance) if is_method else self

    def __reduce__(self) -> Any:
        if not self._is_found_by_name():
            return _blank, (), (self._function, self._options())
        if self.__module__ != "__main__":
            return self._name
        # A script's function goes by name under pickle and by value under cloudpickle, as a plain one does.
        return _blank, (), (self._function_by_own_name, self._options())

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        Compiled.__init__(self, state[0], **state[1])
        if hasattr(self, "__qualname__"):
            self.__qualname__: str = self.__qualname__.removesuffix("._function_by_own_name")

    @property
    def _function_by_own_name(self) -> Any:
        plain = self._function
        twin = FunctionType(plain.__code__, plain.__globals__, plain.__name__, plain.__defaults__, plain.__closure__)
        twin.__kwdefaults__, twin.__doc__, twin.__module__ = plain.__kwdefaults__, plain.__doc__, self.__module__
        twin.__qualname__ = f"{self._name}._function_by_own_name"
        return vars(self).setdefault("_twin", twin)  # pickle checks that it finds the very same one

    def _is_found_by_name(self) -> bool:
        found: Any = sys.modules.get(self.__module__)
        for name in self._name.split("."):
            found = getattr(found, name, None)
        return found is self and isinstance(self._function, FunctionType)

    def __repr__(self) -> str:
        count = len(self._cache.recordings)
        return f"<compiled {self._name} at {definition_line(self._function)}, {count} trace{'s' * (count != 1)}>"


def _blank() -> Compiled:
    return Compiled.__new__(Compiled)


def _plain_function(thing: Any) -> Any:
    return thing._function if isinstance(thing, Compiled) else None


def _inlined(thing: Any) -> Any:
    if isinstance(thing, Compiled) and thing._keep:
        raise UnsupportedError(f"{thing._name} has keep= and is used by another compiled function; give keep= to that")
    return _plain_function(thing)


def _death_test(recording: Recording) -> Callable[[], bool] | None:
    if recording.is_for_one_call:
        return lambda: True
    identities = recording.identities()
    return (lambda: any(map(Held.is_abandoned, identities))) if identities else None


def _for_one_call(outcome: Outcome, call: Call) -> Recording:
    """The same recording, behind probes that let this call through, once."""
    waiting = {(threading.get_ident(), id(call.args)): outcome}
    recording, probes = outcome.recording, Probes()
    claimed = probes.add("call", ARGS, lambda args: waiting.pop((threading.get_ident(), id(args))))
    found = probes.add("attr", claimed, "found")
    for op, source, index in recording.probes:
        if op == "input":
            probes.add(op, probes.add("item", found, source), index)
    build = recording.result
    result = build if isinstance(build, str) else lambda outputs, registers: build(outputs, registers[found])
    return Recording(
        recording.definition, probes.program, result, probes.lines, recording.guard_lines, is_for_one_call=True
    )


@overload
def compile(function: Callable[..., Any], /, **options: Any) -> Compiled: ...
@overload
def compile(**options: Any) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a NumPy function for every size of its arrays. It gives the plain function's answer, or refuses.

    The options are `Runtime`'s: `backend`, `threads`, `fuse` and `nan_check`. See docs/numpy.md.
    With `keep`, a list of its variables, a call returns `(result, {name: array})`. See docs/debugging.md.
    """
    if function is None:
        return functools.partial(compile, **options)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(Compiled(function.__func__, **options))
    return Compiled(function, **options)
