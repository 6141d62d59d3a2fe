"""`compile`, and the compiled function.

The native engine looks for a variant whose guards accept a call, and on a miss asks for a new one. A refusal becomes a
variant too: it has the guards of the abandoned trace, no steps, and a result that comes from the fallback.
"""

from __future__ import annotations

import functools
import gc
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, overload

from xruntime.backends import planning  # noqa: F401  (now, so that no call has to import it)
from xruntime.backends.plan import Plan
from xruntime.engine import Engine, Variant
from xruntime.errors import Error, NaNError, SizeOverflowError, UnsupportedError
from xruntime.float_errors import SETTING, is_quiet
from xruntime.graph.definition import Replay
from xruntime.graph.dtypes import NDArray
from xruntime.graph.op import ambient_graph
from xruntime.splitting import split
from xruntime.tracing import errstate
from xruntime.tracing.cache import RecordingCache
from xruntime.tracing.held import Held
from xruntime.tracing.keeping import keep_in
from xruntime.tracing.probes import ARGS, KWARGS, Probe
from xruntime.tracing.recording import Call, Recording, Refusal, definition_line, guard_all_sizes, record, refusing_all
from xruntime.tracing.state import Limits

_BYTES_BETWEEN_TRIMS = 32 << 20
_WITH_FALLBACK = Limits(most_ops=1000, allows_slow_ops=False)
_WITHOUT_FALLBACK = Limits(most_ops=50_000, allows_slow_ops=True)
_OPS_PER_RETRACE = 100  # a longer trace counts as up to three
_WEIGHT_OF_ERROR = 0.125  # a few bad calls should not make a function give up


class RetraceWarning(UserWarning):
    """A line makes a strict function be traced again and again."""


class Compiled(Engine):
    """What `compile` returns. Call it like the plain function, which is its `__wrapped__`."""

    def __init__(
        self, function: Callable[..., Any], *, strict: bool = False, keep: Iterable[str] | str = (), **options: Any
    ) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function, not {type(function).__name__}")
        super().__init__(**options)
        functools.update_wrapper(self, function, updated=())
        self._function = _plain_function(function) or function
        self._keep = [keep] if isinstance(keep, str) else list(keep)
        self._strict = bool(strict or self._keep)
        self._limits = _WITHOUT_FALLBACK if self._strict else _WITH_FALLBACK
        self._split: Callable[..., Any] | None = None
        self._regions: weakref.WeakSet[Compiled] = weakref.WeakSet()
        self._cache = RecordingCache()
        self._refusals: weakref.WeakKeyDictionary[Plan, Refusal] = weakref.WeakKeyDictionary()
        self._given_up: Refusal | None = None
        self._holds_objects = False
        self._bytes_since_trim = 0  # of weights that may have replaced others

    def trim(self) -> None:
        """Frees the working memory that is kept between calls, and constants that the program no longer holds."""
        self._bytes_since_trim = 0
        if self._holds_objects:
            gc.collect()  # stand-ins are cyclic garbage, and make what they stood for seem to be in use
        super().trim()
        for region in list(self._regions):
            region.trim()
        self._cache.drop_dead()
        if self._holds_objects:
            gc.collect()  # so is a trace that was dropped

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "strict": self._strict, "keep": self._keep}

    def _forget_variants(self) -> None:
        self._split = None  # its regions have the old options
        super()._forget_variants()

    def _fallback(self) -> Callable[..., Any]:
        """What runs the calls that are not one native call."""
        if self._split is None:
            changes_results = self._nan_check or self._precision is not None  # which should not wait for a warm-up
            self._split = split(self._function, self._compile_region, at_once=changes_results)
        return self._split

    def _compile_region(self, function: Callable[..., Any]) -> Compiled:
        self._regions.add(region := _Region(function, **Engine._options(self)))
        return region

    def _fallback_after(self, error: BaseException, writes: bool) -> Callable[..., Any] | None:
        if self._strict or not _can_run_again(error, writes):
            return None
        return self._fallback() if isinstance(error, UnsupportedError) else self._function

    def _refusal(self, /, *args: Any, **kwargs: Any) -> UnsupportedError | None:
        """Why such a call is not one native call, if it is not."""
        try:
            refusal = self._refusals.get(super()._preview(args, kwargs)[0])
        except UnsupportedError as error:
            refusal = Refusal.of(error, definition_line(self._function))
        return refusal.error() if refusal else None

    def _preview(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._unless_refused(super()._preview(args, kwargs))

    def _inspect(self, args: tuple[Any, ...], kwargs: dict[str, Any], run: bool) -> Any:
        return self._unless_refused(super()._inspect(args, kwargs, run))

    def _latest(self) -> Any:
        latest = super()._latest()
        return None if latest and latest[0] in self._refusals else latest

    def _unless_refused(self, planned: tuple[Any, ...]) -> tuple[Any, ...]:
        if refusal := self._refusals.get(planned[0]):
            kind = refusal.raised
            raise kind(refusal.reason) if kind and (kind is TypeError or issubclass(kind, Error)) else refusal.error()
        return planned

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        if self._bytes_since_trim >= _BYTES_BETWEEN_TRIMS and gc.isenabled():
            self.trim()
        self._cache.drop_dead()
        token = ambient_graph.set(None)
        inputs: list[NDArray] = []
        try:
            if not is_quiet(SETTING.get()):
                recording = refusing_all(Refusal(definition_line(self._function), errstate.REASON))
                return self._variant_of(recording, recording.replay([]), errstate.with_guard([]))
            recording, replay, inputs = self._recording_for(Call(args, kwargs))
            try:
                return self._variant_of(recording, replay, errstate.with_guard(recording.probes))
            except Exception as error:
                if self._strict or not _can_run_again(error, writes=False):
                    raise
                return self._refusing_sizes(recording, inputs, error)
        finally:
            inputs.clear()  # the variant keeps the replay, which reads from this list
            ambient_graph.reset(token)

    def _variant_of(self, recording: Recording, replay: Replay, probes: list[Probe]) -> Variant:
        result = recording.result
        if isinstance(result, Refusal):
            if self._strict:
                raise result.error()
            variant = self._variant(replay, probes, functools.partial(_call_again, self._fallback()), nan_check=False)
            self._refusals[variant.plan] = result
        else:
            variant = self._variant(replay, probes, keep_in(replay, self._keep, result) if self._keep else result)
        variant.nbytes += recording.compared_bytes()
        if identities := recording.identities():
            variant.is_dead = lambda: any(map(Held.is_abandoned, identities))
        return variant

    def _refusing_sizes(self, recording: Recording, inputs: list[NDArray], error: Exception) -> Variant:
        """For a trace that cannot be planned at these sizes."""
        refusal = Refusal.of(error, definition_line(self._function))
        if isinstance(error, (UnsupportedError, SizeOverflowError)):
            self._count_retrace(refusal, 1)
        recording = recording.refused(refusal)
        replay = recording.replay(inputs)
        replay.meets_guards()
        guard_all_sizes(replay.inputs)
        return self._variant_of(recording, replay, recording.probes)

    def _recording_for(self, call: Call) -> tuple[Recording, Replay, list[NDArray]]:
        if self._given_up and not self._strict:
            recording = refusing_all(self._given_up)
            return recording, recording.replay([]), []
        if found := self._cache.find(call):
            return found
        cause = self._cache.cause_of_miss(call)
        recording, inputs, failure = record(self._function, call, _inlined, self._limits)
        if failure and self._strict:
            raise failure
        if failure:
            failure.__traceback__ = failure.__context__ = None  # a cycle that holds the arguments
        self._count_weights(recording)
        self._cache.add(recording)
        if cause:
            line, reason = cause
            refusal = Refusal(line, f"it keeps causing new traces: {reason}")
            weight = _WEIGHT_OF_ERROR if failure else min(max(1, recording.cost / _OPS_PER_RETRACE), 3)
            self._count_retrace(recording.result if isinstance(recording.result, Refusal) else refusal, weight)
        replay = recording.replay(inputs)
        replay.meets_guards()
        return recording, replay, inputs

    def _count_retrace(self, refusal: Refusal, weight: float) -> None:
        if self._given_up or not self._cache.count_retrace(refusal.location, weight):
            return
        self._given_up = refusal
        if self._strict:
            path, _, number = refusal.location.rpartition(":")
            warnings.warn_explicit(f"{self._name} is slow, since {refusal.reason}", RetraceWarning, path, int(number))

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


class _Region(Compiled):
    """A stretch of array statements in a split function, which runs them as written if this refuses or retraces."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, strict=True, **options)
        self._limits = _WITH_FALLBACK

    def _count_retrace(self, refusal: Refusal, weight: float) -> None:
        pass


def _call_again(function: Callable[..., Any], outputs: Any, registers: Any) -> Any:
    return function(*registers[ARGS], **registers[KWARGS])


def _can_run_again(error: BaseException, writes: bool) -> bool:
    """Whether the failed call has had no effect, and the plain function should have its say."""
    if isinstance(error, (UnsupportedError, SizeOverflowError)):
        return True
    return not writes and isinstance(error, Exception) and not isinstance(error, (NaNError, MemoryError))


def _blank() -> Compiled:
    return Compiled.__new__(Compiled)


def _plain_function(thing: Any) -> Any:
    return thing._function if issubclass(type(thing), Compiled) else None


def _inlined(thing: Any) -> Any:
    if isinstance(thing, Compiled) and thing._keep:
        raise UnsupportedError(f"{thing._name} has keep= and is used by another compiled function; give keep= to that")
    return _plain_function(thing)


@overload
def compile(
    function: Callable[..., Any],
    /,
    *,
    strict: bool = False,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    nan_check: bool = False,
    precision: str | None = None,
    keep: Iterable[str] | str = (),
) -> Compiled: ...
@overload
def compile(
    *,
    strict: bool = False,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    nan_check: bool = False,
    precision: str | None = None,
    keep: Iterable[str] | str = (),
) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    strict: bool = False,
    backend: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    nan_check: bool = False,
    precision: str | None = None,
    keep: Iterable[str] | str = (),
) -> Callable[..., Any]:
    """Speeds up a NumPy function, for every size of its arrays. The result does what the plain function does.

    Use it as `@compile`, as `@compile(threads=1)` or as `compile(function)`.

    Args:
        function: Any callable. Its array code runs as fused native code, and the rest as Python.
        strict: If the function cannot be one native call, raise `UnsupportedError` at the line that prevents it.
        backend: One of `backends()`. The default is the fastest.
        threads: The most threads that a call uses. The default is the number of physical cores available.
        fuse: If False, each op runs by itself.
        nan_check: Whether a NaN in an input or in any native op's result raises `NaNError`.
        precision: "bfloat16", "int8" or "int4" runs the matrix products and convolutions whose weights are a
            `constant` in fewer bits.
        keep: Names of the function's variables. A call then returns `(result, {name: array})`. Implies `strict`.
    """
    options: dict[str, Any] = {
        "backend": backend,
        "threads": threads,
        "fuse": fuse,
        "nan_check": nan_check,
        "precision": precision,
        "strict": strict,
        "keep": keep,
    }
    if function is None:
        return functools.partial(compile, **options)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(Compiled(function.__func__, **options))
    return Compiled(function, **options)
