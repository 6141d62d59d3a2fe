"""The shapes and dtypes that follow from the inputs' shapes alone, in a graph where data decide some."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from xruntime import _native
from xruntime.backends.plan import Plan, make_record, start_registers
from xruntime.backends.summary import TensorType
from xruntime.compiler.rewriting import Graph
from xruntime.flow.replay import PartDefinition
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import FLOAT32, NDArray
from xruntime.graph.node import Slot
from xruntime.graph.scope import Scope
from xruntime.graph.sizes import SizeTable, hint
from xruntime.graph.value import Value
from xruntime.primitives.known import MAX_ELEMENTS
from xruntime.primitives.maps import constant

UNKNOWN = -1  # as a size


def outline(
    definition: Definition, shapes: Sequence[tuple[int, ...]], given: Mapping[int, NDArray]
) -> dict[Slot, TensorType]:
    """Each tensor's shape and dtype, unless data decide its rank. `given` has the arrays of some inputs."""
    scope = Scope(SizeTable(), {}, definition.all_sources())
    inputs: list[Any] = []
    for index, (slot, shape) in enumerate(zip(definition.inputs, shapes, strict=True)):
        assert slot.dtype is not None
        is_given = index in given
        inputs.append(
            constant(given[index], slot.dtype) if is_given else scope.unknown(shape, slot.dtype, weak=slot.weak)
        )
    scope.values.update(zip(definition.inputs, inputs, strict=True))
    if isinstance(definition, PartDefinition):
        scope.values.update({slot: recipe(inputs) for slot, recipe in definition.recipes.items()})
    scope.run_known(definition.nodes)
    for slot in definition.outputs.values():
        if slot.weight:
            scope.bind(slot)
    return {
        slot: TensorType(tuple([UNKNOWN if hint(dim) is None else int(dim) for dim in x.shape]), x.dtype, False)
        for slot, x in scope.values.items()
    }


def stepwise_plan(definition: Definition, shapes: Sequence[tuple[int, ...]], arrays: Sequence[NDArray | None]) -> Plan:
    """A plan without steps, which serves just these shapes and values, and states the outputs' shapes."""
    given = {index: array for index, array in enumerate(arrays) if array is not None and array.size <= MAX_ELEMENTS}
    replay = Replay(definition, shapes, given.get)
    for index, x in enumerate(replay.inputs):
        elements = map(x.element, range(given[index].size if index in given else 0))
        list(map(int, [*x.shape, *elements]))  # for the guards
    tensors = outline(definition, shapes, given)
    types = [tensors.get(slot, TensorType((UNKNOWN,), FLOAT32, False)) for slot in definition.outputs.values()]
    graph = Graph(replay.table, replay.inputs, [], [Value(x.shape, x.dtype) for x in types], {})
    registers = start_registers(graph)
    record = make_record(graph, registers)
    plan = Plan.of(replay, graph, _native.Program(record, None, []), registers)
    plan.tensors, plan.is_partial, plan.record = tensors, True, record
    plan.definition = dataclasses.replace(definition, nodes=[], outputs={})  # all that it can describe is the inputs
    return plan
