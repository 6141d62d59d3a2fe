"""Looks into the plans and the records of calls."""

import math
from typing import NamedTuple
from unittest import mock

from xruntime import _native


class Counts(NamedTuple):
    kinds: list  # of the steps
    buffers: list  # the sizes of the arena's, in bytes
    elements: int  # that all steps loop over


def plan_of(engine, *arguments):
    plan, registers, *_ = engine._inspect(arguments, {}, False)
    value_of = plan.value_of(registers)
    buffers = {buffer for step in plan.steps for buffer in step.writes if buffer.kind is _native.BufferKind.arena}
    elements = sum(math.prod(map(value_of, step.shape)) for step in plan.steps)
    return Counts([step.kind for step in plan.steps], sorted(value_of(buffer.nbytes) for buffer in buffers), elements)


def records_of(engine, *arguments):
    """Of the programs that a call links."""
    with mock.patch.object(_native, "Program", wraps=_native.Program) as link:
        engine(*arguments)
    return [call.args[0] for call in link.call_args_list]
