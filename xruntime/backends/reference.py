"""The reference backend: every primitive in plain NumPy, with no pass in between."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.backends.plan import Plan, finish_plan, start_registers
from xruntime.errors import Error
from xruntime.graph.definition import Replay
from xruntime.graph.value import Value, in_order, interpret


def interpreted_plan(replay: Replay, outputs: list[Value]) -> Plan:
    plan = finish_plan(replay, outputs, start_registers(replay, outputs))
    order = in_order([*replay.checks, *outputs])
    inputs = len(replay.inputs)
    for value in replay.inputs:
        value.read = lambda index: None  # so that the plan keeps no array

    def run(arrays: list[Any], registers: list[int]) -> None:
        value_of = plan.value_of(registers)
        try:
            results = interpret(order, outputs, arrays.__getitem__, value_of)
        except Error as error:
            raise plan.in_context(error, error.origin, value_of) from None
        for target, result in zip(arrays[inputs:], results, strict=True):
            np.copyto(target, result)

    plan.interpreter = run
    return plan
