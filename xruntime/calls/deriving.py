"""Runtimes that share another's inputs and weights: for some of its outputs, or for its streams."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from xruntime.calls.caching import Caching
from xruntime.graph.definition import Definition, with_outputs
from xruntime.state import State, describe_state, with_state


class Deriving(Caching):
    _stream_runtimes: dict[tuple[tuple[str, str], ...], Self]

    def _start(self, definition: Definition, shapes: Sequence[Any]) -> bool:
        self._stream_runtimes = {}
        return super()._start(definition, shapes)

    def _blank(self) -> Self:
        raise NotImplementedError

    def _derived(self, name: Any, derive: Callable[[Definition], Definition]) -> Self:
        """A runtime of another graph with the same inputs and weights. `name` stands for `derive` in a cache."""
        runtime, cache = self._blank(), self._cache
        runtime._configure(**self._options())
        if cache and self._stores_plans:
            definition = runtime._use_cache(cache.derived(name, derive))
        else:
            definition = derive(self._definition)
        runtime._start(definition, [None] * len(definition.inputs))
        return runtime

    def _for_outputs(self, names: list[str]) -> Self:
        """It runs only what these outputs need."""
        if names == self.output_names:
            return self
        return self._derived(["outputs", names], lambda definition: with_outputs(definition, names))

    def _for_streams(self, pairs: Mapping[str, str]) -> Self:
        """Its plans write beyond the ends of their inputs, so streams share them only with each other."""
        name = tuple(pairs.items())
        if name not in self._stream_runtimes:
            self._stream_runtimes[name] = self._derived(["state", name], lambda whole: with_state(whole, dict(name)))
        return self._stream_runtimes[name]

    def _described_state(self) -> dict[str, State]:
        cache = self._cache
        if not (cache and self._stores_plans):
            return describe_state(self._definition)
        states = cache.remembered("state", lambda whole: {name: x[1:] for name, x in describe_state(whole).items()})
        slots = {slot.name: slot for slot in cache.interface.inputs}
        return {name: State(slots[name], tuple(shape), *rest) for name, (shape, *rest) in states.items()}
