"""The reference backend: every primitive in plain NumPy, with no pass in between."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime import _native
from xruntime.backends.plan import Plan, make_record, start_registers
from xruntime.compiler.rewriting import Graph
from xruntime.errors import Error
from xruntime.graph.definition import Replay
from xruntime.graph.value import in_order, interpret


def interpreted_plan(replay: Replay, graph: Graph) -> Plan:
    registers = start_registers(graph)
    plan = Plan.of(replay, graph, _native.Program(make_record(graph, registers), None, []), registers)
    roots, inputs, written = [*graph.outputs, *graph.writes.values()], len(graph.inputs), list(graph.writes)
    order = in_order([*graph.checks, *roots])
    for value in graph.inputs:
        value.read = lambda index: None  # so that the plan keeps no array

    def run(arrays: list[Any], registers: list[int]) -> None:
        value_of = plan.value_of(registers)
        sources = [array.copy() if index in written else array for index, array in enumerate(arrays)]
        try:
            results = interpret(order, roots, sources.__getitem__, value_of)
        except Error as error:
            raise plan.in_context(error, error.origin, value_of) from None
        for target, result in zip(arrays[inputs:] + [arrays[index] for index in written], results, strict=True):
            np.copyto(target, result)

    plan.interpreter = run
    return plan
