"""Plans a call, or the stepwise lifecycle, when no variant fits."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from xruntime import _native
from xruntime.backends.plan import Plan
from xruntime.calls.externals import check_input_rank
from xruntime.calls.finishing import Finishing
from xruntime.collector import collector_paused
from xruntime.engine import Variant
from xruntime.errors import StateError
from xruntime.flow.outline import stepwise_plan
from xruntime.flow.replay import CallReplay
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import NDArray


class ValueNeededError(StateError):
    """An input decides a shape, and the stepwise lifecycle has not been given its value."""


class Planning(Finishing):
    def _start(self, definition: Definition, shapes: Sequence[Any]) -> bool:
        """Returns whether the starting shapes were enough for a plan."""
        self._definition = definition
        self._externals = [(slot.name, slot) for slot in definition.inputs] + list(definition.outputs.items())
        positions: dict[Any, int] = {}
        for index, (name, slot) in reversed(list(enumerate(self._externals))):
            positions[name] = positions[slot] = index
        pins = [
            [s if type(s) is int else -1 for s in slot.shape] if slot.pinned else None for slot in definition.inputs
        ]
        dtypes = [slot.dtype for slot in definition.inputs]
        inputs = list(zip(shapes, pins, dtypes, strict=True))
        _native.Runtime.__init__(self, self._threads, inputs, len(definition.outputs), positions)
        if None not in shapes:
            with contextlib.suppress(ValueNeededError):
                self.reshape_runtime()
                return True
        return False

    def _plan_call(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Variant:
        with self._replaying(definition, shapes, arrays) as replay:
            self._run(replay)
            return self._lower_replay(replay, self._result)

    def _plan_stepwise(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Variant:
        with self._replaying(definition, shapes, arrays) as replay:
            try:
                self._run(replay)
                if replay.interruption is None:
                    return self._compiled(replay, (), self._result)
            except ValueNeededError:
                # An input that decides a branch or a loop can wait until `invoke`.
                if not any(node.bodies for node in definition.nodes):
                    raise
            return self._variant_that_calls(stepwise_plan(definition, shapes, arrays))

    def _variant_that_calls(self, plan: Plan) -> Variant:
        """If data decide what runs, `invoke` is a call of the runtime, with the bound outputs as `out=`."""
        call, count = weakref.proxy(self), len(self._definition.inputs)
        plan.interpreter = lambda bound, registers: call(*bound[:count], out=bound[count:])
        return self._variant_of_plan(plan, (), "stepwise")

    @property
    def _result(self) -> str:
        return "array" if len(self._definition.outputs) == 1 else "tuple"

    @contextlib.contextmanager
    def _replaying(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Iterator[CallReplay]:
        inputs = definition.inputs  # a replay is left to the collector, and must not keep the runtime alive

        def read(index: int) -> NDArray:
            array, slot = arrays[index], inputs[index]
            if array is None:
                raise ValueNeededError(f"input {slot} decides a shape or an axis: give reshape_input its value=")
            return array.astype(slot.dtype, copy=False)

        for slot, shape in zip(inputs, shapes, strict=True):
            check_input_rank(slot, shape)
        try:
            with collector_paused():
                yield CallReplay(definition, shapes, read)
        finally:
            arrays.clear()
