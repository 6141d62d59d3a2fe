"""A runtime's calls with state: some outputs become inputs of the next call."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

from xruntime.arrays import argument_problems, input_array, keeps_every_value
from xruntime.errors import BoundsError, CallError, DTypeError, GraphError, ShapeError, StateError
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import user_line
from xruntime.state import PAST, State, is_of_encoder

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from xruntime.insight.text import Text

P = ParamSpec("P")
T = TypeVar("T")

_in_use: dict[Stream, object] = {}
if hasattr(os, "register_at_fork"):  # a child has no other threads, and their unfinished calls changed nothing
    os.register_at_fork(after_in_child=_in_use.clear)


class Runner(Protocol):
    """What a stream needs of a runtime."""

    _definition: Definition
    nan_check: bool

    def __call__(self, /, *arrays: Any, **named: Any) -> Any: ...
    def explain(self, /, *arrays: Any, **named: Any) -> Text: ...
    def profile(self, /, *arrays: Any, repeat: int = 10, **named: Any) -> Any: ...
    def _checked_array(self, name: str, source: Any, *, copy: bool | None = True) -> NDArray: ...
    def _described_state(self) -> dict[str, State]: ...
    def _for_streams(self, pairs: Mapping[str, str]) -> Runner: ...


def _exclusive(method: Callable[Concatenate[Stream, P], T]) -> Callable[Concatenate[Stream, P], T]:
    @functools.wraps(method)
    def locked(self: Stream, /, *args: P.args, **kwargs: P.kwargs) -> T:
        turn = object()
        try:
            if _in_use.setdefault(self, turn) is not turn:
                raise StateError("another thread is using this stream; give each thread a stream of its own")
            return method(self, *args, **kwargs)
        finally:
            if _in_use.get(self) is turn:
                del _in_use[self]

    return locked


class Stream:
    """Calls of a runtime that carry state, such as a KV cache, from one to the next. `Runtime.stateful` makes one.

    A call that fails leaves the state as it was. A stream serves one thread at a time.
    """

    def __init__(self, runtime: Runner, pairs: Mapping[str, str], initial: Mapping[str, Any]) -> None:
        if not isinstance(initial, Mapping):
            raise TypeError(f"initial= takes a dict from the names of inputs to arrays, not {type(initial).__name__}")
        self._runtime, self._pairs, self._engine = runtime, pairs, runtime._for_streams(pairs)
        definition = self._engine._definition
        self._states = self._engine._described_state()
        self._inputs = {str(slot.name): slot for slot in definition.inputs if slot.name not in pairs}
        for name in initial:
            if name in self._inputs and name.startswith(PAST):
                slot = self._inputs.pop(name)
                self._states[name] = State(slot, (None,) * len(slot.shape), None, is_fixed=True)
            elif name not in pairs:
                raise GraphError(f"initial= names {name!r}, which is not state; that is {list(pairs)}")
        self._initial = {name: runtime._checked_array(name, source) for name, source in initial.items()}
        self._results = len(definition.outputs) - len(pairs)
        self._of_encoder = list(filter(is_of_encoder, pairs))
        self._arrays = _copies(self._initial)

    @_exclusive
    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Runs on the inputs that are not state, and returns the outputs that are not: an array, or a tuple."""
        # A call writes only to new arrays or past the ends of the state's, so a failure needs no undoing.
        feed = self._feed(arrays, named)
        try:
            outputs = self._current_engine()(**feed)
        except DTypeError:
            self._check_dtypes()
            raise
        outputs = outputs if type(outputs) is tuple else (outputs,)
        state = dict(zip(self._pairs, outputs[self._results :], strict=True))
        for name in self._of_encoder:
            if not state[name].size:  # a merged decoder returns an empty array to say that it reused the old one
                state[name] = feed[name]
        self._arrays.update(state)
        return outputs[0] if self._results == 1 else outputs[: self._results]

    @property
    @_exclusive
    def state(self) -> dict[str, NDArray]:
        """A copy of each input's state. Before the first call, an axis that it will decide has a size of 1."""
        return {name: self._arrays[name].copy() if name in self._arrays else self._zeros(name) for name in self._states}

    @_exclusive
    def reset(self) -> None:
        """Starts again, from the initial state."""
        self._arrays = _copies(self._initial)

    @_exclusive
    def copy(self) -> Stream:
        """An independent stream that goes on from the same state."""
        other = object.__new__(Stream)
        vars(other).update(vars(self), _arrays=_copies(self._arrays))
        return other

    __copy__ = copy

    @_exclusive
    def truncate(self, length: int) -> None:
        """Keeps the first `length` tokens of each cache."""
        length, kept = operator.index(length), {}
        for name, state in self._states.items():
            if state.is_fixed:
                continue
            if state.token_axis is None:
                raise StateError(f"state {name!r} is not a cache, so it cannot be rolled back; keep a copy() instead")
            held = self._arrays[name].shape[state.token_axis] if name in self._arrays else state.shape[state.token_axis]
            if not 0 <= length <= (held or 0):
                raise ShapeError(f"state {name!r} holds {held} tokens, and cannot be truncated to {length}")
            if name in self._arrays:
                kept[name] = self._arrays[name][(*[slice(None)] * state.token_axis, slice(length))]
        self._arrays.update(kept)

    @_exclusive
    def select(self, rows: ArrayLike) -> None:
        """Keeps these sequences of the batch, in this order. They may repeat."""
        rows = np.asarray(rows)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise DTypeError(f"select takes a list of integers, not {rows.dtype} of shape {rows.shape}")
        chosen = {}
        for name, state in self._states.items():
            if name not in self._arrays and None in state.shape:
                raise StateError(f"state {name!r} has no rows to select until the stream's first call")
            array, axis = self._arrays[name] if name in self._arrays else self._zeros(name), state.batch_axis
            if axis is None:
                continue
            count = array.shape[axis]
            if outside := [row for row in rows.tolist() if not -count <= row < count]:
                raise BoundsError(f"row {outside[0]} is out of bounds for state {name!r}, which has {count}")
            chosen[name] = self._runtime._checked_array(name, array.take(rows.astype(np.intp), axis), copy=None)
        self._arrays.update(chosen)

    @_exclusive
    def explain(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Text:
        """The steps that the next call would run."""
        return self._current_engine().explain(**self._feed(arrays, named))

    @_exclusive
    def profile(self, /, *arrays: ArrayLike, repeat: int = 10, **named: ArrayLike) -> Any:
        """Times the steps of the next call, and leaves the state as it is."""
        return self._current_engine().profile(repeat=repeat, **self._feed(arrays, named))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._runtime, self._pairs, self._initial), {"_arrays": self.copy()._arrays}

    def __repr__(self) -> str:
        return f"<Stream {list(self._inputs)} -> {list(self._engine._definition.outputs)[: self._results]}>"

    def _current_engine(self) -> Runner:
        self._engine.nan_check = self._runtime.nan_check
        return self._engine

    def _feed(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        feed = dict(zip(self._inputs, arrays, strict=False), **named)
        if feed.keys() != self._inputs.keys() or len(feed) != len(arrays) + len(named):
            self._refuse_arguments(len(arrays), list(named))
        if len(self._arrays) < len(self._states):
            given = {
                slot: input_array(feed[name], np.dtype(slot.dtype), repr(name)).shape
                for name, slot in self._inputs.items()
            }
            for name, state in self._states.items():
                if name not in self._arrays:
                    feed[name] = np.zeros(state.starting_shape(given), state.slot.dtype)
        return feed | self._arrays

    def _zeros(self, name: str) -> NDArray:
        state = self._states[name]
        return np.zeros([1 if size is None else size for size in state.shape], state.slot.dtype)

    def _check_dtypes(self) -> None:
        for name, array in self._arrays.items():
            if not keeps_every_value(array.dtype, dtype := np.dtype(self._states[name].slot.dtype)):
                problem = f"state {name!r} was declared {dtype}, but its output {self._pairs[name]!r} is {array.dtype}"
                raise DTypeError(f"{problem}; convert that in the graph (at {user_line()})") from None

    def _refuse_arguments(self, count: int, given: list[str]) -> None:
        names = list(self._inputs)
        problems = [f"{name!r} is state, which the stream passes itself" for name in given if name in self._states]
        problems += argument_problems(names, count, [name for name in given if name not in self._states])
        raise CallError(f"the stream's inputs are {names}, but {'; '.join(problems)} (at {user_line()})")


def _copies(arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    return {name: array.copy() for name, array in arrays.items()}
