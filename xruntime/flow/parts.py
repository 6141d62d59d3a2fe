"""Running a graph in parts. Each part is an engine with variants of its own, and between two parts runs a task.

A part's variant ends at a `Stop`. The native call hands back its inputs and outputs as one list, the pool. The stop
says which of them the task takes, which go on to the next part, and which part that is.
"""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from xruntime import _native
from xruntime.arrays import input_array
from xruntime.collector import collector_paused
from xruntime.engine import BYTES_PER_TENSOR, EngineBase, Variant
from xruntime.errors import Error
from xruntime.flow.carrying import Carried, Carrier
from xruntime.flow.loops import Loop
from xruntime.flow.replay import Answers, CallReplay, Interruption, PartDefinition
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import OBJECT, DType, NDArray, as_dtype
from xruntime.graph.names import tensor_names
from xruntime.graph.node import Node, Slot
from xruntime.graph.value import Input, Value
from xruntime.insight import current_visitor
from xruntime.primitives.control import Repeat


class Family:
    """What the parts of one runtime share. A part lives as long as some variant leads to it."""

    def __init__(self, definition: Definition, options: dict[str, Any]) -> None:
        self.options = options
        self.sources = definition.all_sources()
        self.names = tensor_names(definition)
        self.variables = {name: slot for slot, name in self.names.items()}
        self.parts: weakref.WeakValueDictionary[Hashable, Part] = weakref.WeakValueDictionary()

    def definition(self, inputs: list[Slot], nodes: list[Node], outputs: Iterable[Slot], **rest: Any) -> PartDefinition:
        named = self.named(outputs)
        return PartDefinition(inputs, named, nodes, [], set(), {}, self.variables, sources=self.sources, **rest)

    def named(self, slots: Iterable[Slot]) -> dict[str, Slot]:
        named: dict[str, Slot] = {}
        for slot in slots:
            name = self.names.get(slot) or slot.name or "a temporary"
            named[f"{name} ({len(named)})" if name in named else name] = slot
        return named

    def part(self, key: Hashable, definition: Callable[[], PartDefinition]) -> Part:
        return self.parts.get(key) or self.parts.setdefault(key, Part(definition(), self))

    def living(self) -> list[Part]:
        # Another thread may add a part meanwhile, so take the references at once.
        return [part for reference in self.parts.valuerefs() if (part := reference()) is not None]


class Sequel(Protocol):
    """What follows a stop: a `Rest`, or one that the cache on disk describes."""

    @property
    def node(self) -> Node: ...

    def part(self, answers: Sequence[NDArray]) -> Part: ...


@dataclass(eq=False)
class Rest:
    """The nodes from an interrupted one on. Its part is made once the dtypes of the task's results are known."""

    family: Family
    definition: PartDefinition
    key: Hashable
    question: int
    _part: Part | None = None

    @property
    def node(self) -> Node:
        return self.definition.nodes[0]

    def part(self, answers: Sequence[NDArray]) -> Part:
        if self._part is None:
            self._part = self.part_for(dtypes_of(answers))
        return self._part

    def part_for(self, dtypes: tuple[DType, ...]) -> Part:
        return self.family.part((self.key, dtypes), functools.partial(self._with_answers, dtypes))

    def _with_answers(self, dtypes: Sequence[DType]) -> PartDefinition:
        rest = self.definition
        name = self.family.names.get(self.node.outputs[0], "") if self.node.outputs else ""
        slots = [Slot("input", f"part {number} of {name}", dtype) for number, dtype in enumerate(dtypes, 1)]
        answers: Answers = {**(rest.answers or {}), self.question: slots}
        return dataclasses.replace(rest, inputs=rest.inputs + slots, answers=answers)


def dtypes_of(answers: Sequence[NDArray]) -> tuple[DType, ...]:
    return tuple([OBJECT if array.dtype == OBJECT else as_dtype(array.dtype) for array in answers])


@dataclass(eq=False)
class Stop:
    """How a call goes on after a part's variant has run. `kept` and `operands` are positions in the pool."""

    kept: list[int]  # the next part's inputs, or after the last part, the results
    dtypes: list[DType]  # of the part's inputs
    operands: Sequence[int] = ()
    task: Callable[..., list[NDArray]] | None = None
    rest: Sequel | None = None

    def finish(self, pool: list[NDArray]) -> list[NDArray]:
        """Runs all that follows a first part, and returns arrays that belong to the caller."""
        # The caller's arrays may have another dtype or byte order.
        given = pool[: len(self.dtypes)] = list(map(np.asarray, pool, self.dtypes))
        taken = set(map(id, given))
        stop, visitor = self, current_visitor.get()
        while (rest := stop.rest) is not None:
            answers = stop.answers(pool, visitor) if stop.task else []
            arrays = [pool[position] for position in stop.kept] + answers
            pool.clear()
            part = rest.part(answers)
            stop, pool = part(*arrays) if visitor is None else visitor.call(part, arrays)
        results = []
        for array in [pool[position] for position in stop.kept]:
            is_own = id(array) not in taken and array.base is None and array.flags.carray
            results.append(array if is_own else np.array(array, order="C"))
            taken.add(id(array))
        return results

    def answers(self, pool: list[NDArray], visitor: Any) -> list[NDArray]:
        assert self.task is not None and self.rest is not None
        operands, node = [pool[position] for position in self.operands], self.rest.node
        try:
            return self.task(*operands) if visitor is None else visitor.task(self.task, node, operands)
        except Exception as error:
            place = f"{node.name} at {node.where}"
            if not isinstance(error, Error):
                error.add_note(f"in {place}")
            elif isinstance(self.task, Loop):  # the message may start with an op of the body
                error.args = (f"{error} (in {place})",)
            else:
                raise type(error)(f"{place}: {error}") from None
            raise


class PartsEngine(EngineBase, _native.Runtime):
    """An engine whose replays may stop early."""

    _definition: Definition
    _family: Family | None = None
    _is_rest = False  # whether another part's `Stop.finish` calls it

    def trim(self) -> None:
        """Gives back the arena, scratch and recycled buffers."""
        for part in [self, *(self._family.living() if self._family else ())]:
            _native.Runtime.trim(part)

    def _lower_replay(self, replay: CallReplay, result: str) -> Variant:
        """Compiles a replay that has run. `result` says how a call returns its outputs if no part follows."""
        is_whole = replay.interruption is None and not self._is_rest
        if is_whole and all(replay.bind(slot).dtype is not OBJECT for slot in replay.definition.outputs.values()):
            return self._compiled(replay, (), result)
        stop = _Cutter(self._current_family(), replay).stop()
        variant = self._compiled(replay, (), self._continuation(stop))
        variant.plan.is_partial, variant.plan.stop = True, stop
        variant.nbytes += BYTES_PER_TENSOR * len(stop.rest.definition.nodes if isinstance(stop.rest, Rest) else ())
        return variant

    def _current_family(self) -> Family:
        if self._family is None or self._family.options != self._options():
            self._family = Family(self._definition, self._options())
        return self._family

    def _continuation(self, stop: Stop) -> Callable[[list[NDArray], Any], Any]:
        """The function that turns the pool and `out=` into a call's result."""
        if self._is_rest:
            return lambda pool, out: (stop, pool)
        return lambda pool, out: tuple(stop.finish(pool))


class Part(PartsEngine):
    """The body of a loop, or the rest of a graph."""

    def __init__(self, definition: PartDefinition, family: Family) -> None:
        self._configure(**family.options)
        self._definition, self._family, self._is_rest = definition, family, definition.answers is not None
        inputs = [(None, None, slot.dtype) for slot in definition.inputs]
        _native.Runtime.__init__(self, self._threads, inputs, len(definition.outputs), {})

    def _lower(self, shapes: list[tuple[int, ...]], arrays: list[NDArray]) -> Variant:
        try:
            with collector_paused():
                self._run(replay := CallReplay(self._definition, shapes, arrays.__getitem__))
                return self._lower_replay(replay, "tuple")
        finally:
            arrays.clear()

    def _accept(self, index: int, source: Any, dtype: Any) -> NDArray:
        return input_array(source, dtype, str(self._definition.inputs[index]))


def rest_after(family: Family, replay: CallReplay) -> Rest:
    """Runs a replay up to its interruption, and returns what remains. It compiles nothing."""
    replay.run()
    rest = _Cutter(family, replay).stop().rest
    assert isinstance(rest, Rest)
    return rest


class _Cutter:
    """Ends a part where its replay stopped: the values that the task and later parts need become its outputs."""

    def __init__(self, family: Family, replay: CallReplay) -> None:
        self.family, self.replay = family, replay
        self.positions: dict[Value, int] = {}
        self.outputs: list[Slot] = []
        self.slots = {value: slot for slot, value in reversed(list(replay.values.items()))}

    def stop(self) -> Stop:
        replay, interruption = self.replay, self.replay.interruption
        dtypes = [x.dtype for x in replay.inputs]
        if interruption is None:
            stop = Stop([self._position(replay.bind(slot)) for slot in replay.definition.outputs.values()], dtypes)
        else:
            carrier, rest = self._rest(interruption)
            task, operands = interruption.task, list(interruption.operands)
            if isinstance(task, Repeat):
                task, captured = self._loop(task, operands[1:])
                operands += captured
            stop = Stop([*map(self._position, carrier.arrays)], dtypes, [*map(self._position, operands)], task, rest)
        replay.definition = dataclasses.replace(replay.definition, outputs=self.family.named(self.outputs), state={})
        return stop

    def _position(self, value: Value) -> int:
        if isinstance(value, Input):
            return value.index
        if value not in self.positions:
            self.positions[value] = len(self.replay.inputs) + len(self.outputs)
            self.outputs.append(self.slots.get(value) or Slot("result"))
            self.replay.values[self.outputs[-1]] = value
        return self.positions[value]

    def _rest(self, interruption: Interruption) -> tuple[Carrier, Rest]:
        values, nodes = self.replay.values, [interruption.node, *interruption.later]
        outputs = list(self.replay.definition.outputs.values())
        read = [slot for node in nodes for slot in node.reads] + outputs
        read += [slot for slots in interruption.answers.values() for slot in slots]
        live = {slot: values[slot] for slot in read if slot in values and slot.weight is None}
        carrier = Carrier(live, self.family.names)
        rest = self.family.definition(
            carrier.inputs, nodes, outputs, recipes=carrier.recipes, answers=interruption.answers
        )
        key = interruption.node, interruption.number, tuple(outputs), carrier.key
        return carrier, Rest(self.family, rest, key, interruption.number)

    def _loop(self, loop: Repeat, state: list[Value]) -> tuple[Loop, list[Value]]:
        body, family = loop.body, self.family
        carrier = Carrier(loop.captured, family.names, len(state))
        params = [
            Slot(
                "input",
                family.names.get(param, "state"),
                x.dtype,
                (None,) * x.ndim,
                param.pinned,
                x.weak,
                where=param.where,
            )
            for param, x in zip(body.params, state, strict=True)
        ]
        recipes = carrier.recipes | {param: Carried(position) for position, param in enumerate(body.params)}
        key = body, tuple([(x.dtype, x.ndim, x.weak) for x in state]), carrier.key
        part = family.part(
            key, lambda: family.definition(params + carrier.inputs, body.nodes, body.results, recipes=recipes)
        )
        return Loop(part, part._definition, len(state), loop.tests), carrier.arrays
