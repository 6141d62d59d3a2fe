"""The end of a part as plain data. Its task and the next part have names that are the same in every process."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from xruntime.backends.plan import Plan
from xruntime.cache.folder import digest
from xruntime.flow.parts import Rest
from xruntime.graph.dtypes import OBJECT, UINT8, DType, NDArray
from xruntime.graph.node import Slot
from xruntime.graph.weight import Weight
from xruntime.primitives.callback import TASKS


class Sample(NamedTuple):
    """All that a replay saw of its call, so that it can be run again."""

    shapes: list[tuple[int, ...]]
    elements: list[tuple[int, int, Any]]  # an input, a flat position and the value there

    def array(self, dtypes: Sequence[DType], index: int) -> NDArray:
        array = np.zeros(self.shapes[index], dtypes[index])
        for _, position, value in [element for element in self.elements if element[0] == index]:
            array.flat[position] = value
        return array


class RestRecord(NamedTuple):
    name: str
    op: str  # of the interrupted node
    where: str
    inputs: list[tuple[str | None, str, bool]]  # each with its dtype, and whether it is weak
    outputs: list[str]
    sample: Sample


class StopRecord(NamedTuple):
    """As in `Stop`."""

    kept: list[int]
    operands: list[int]
    task: list[Any] | None
    rest: RestRecord | None


def can_record_stop(plan: Plan) -> bool:
    task = plan.stop.task
    return all(dtype is not OBJECT for dtype in plan.dtypes) and (task is None or _named(task) is not None)


def stop_record(plan: Plan, shapes: list[tuple[int, ...]], arrays: Sequence[Any]) -> StopRecord:
    """The shapes and arrays are those for which the plan was made."""
    assert plan.record is not None
    stop, rest = plan.stop, None
    if stop.rest is not None:
        read = [(index, position) for _, index, position in plan.record.elements if position < arrays[index].size]
        elements = [(index, at, plan.dtypes[index].type(arrays[index].flat[at]).item()) for index, at in read]
        definition, node = stop.rest.definition, stop.rest.node
        inputs = [(slot.name, slot.dtype.name, slot.weak) for slot in definition.inputs]
        name, sample = _lasting_name(stop.rest), Sample(shapes, elements)
        rest = RestRecord(name, node.name, node.where, inputs, list(definition.outputs), sample)
    return StopRecord(stop.kept, list(stop.operands), stop.task and _named(stop.task), rest)


def linked_task(name: str, args: list[Any], keywords: list[tuple[str, Any]]) -> Callable[..., Any]:
    if name not in TASKS:
        importlib.import_module("xruntime.onnx.operators")
    return functools.partial(TASKS[name], *args, **dict(keywords))


def _named(task: Any) -> list[Any] | None:
    """The arguments of `linked_task`, or None if no name stands for the task."""
    call = functools.partial(task)
    name = next((name for name, function in TASKS.items() if function is call.func), None)
    are_plain = all(x is None or type(x) in (bool, int, float, str) for x in (*call.args, *call.keywords.values()))
    return [name, list(call.args), list(call.keywords.items())] if name and are_plain else None


def _lasting_name(rest: Rest) -> str:
    """A digest of the rest's key that is the same in every process, so objects count by content or position."""
    numbers: dict[Slot, Any] = {slot: number for number, slot in enumerate(rest.family.names)}
    for question, slots in (rest.definition.answers or {}).items():
        numbers.update({slot: [question, position] for position, slot in enumerate(slots)})

    def plain(item: Any) -> Any:
        if isinstance(item, (tuple, list)):
            return list(map(plain, item))
        if item is rest.node:
            return plain(item.outputs)
        if isinstance(item, Slot):
            return numbers[item]
        if isinstance(item, Weight):
            return digest(item.peek().reshape(-1).view(UINT8))
        if isinstance(item, functools.partial):
            return plain([item.func, item.args, list(item.keywords.items())])
        if isinstance(item, FunctionType) and item.__closure__ is None:
            return [item.__module__, item.__qualname__, item.__code__.co_firstlineno]
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            return [plain(type(item)), *[plain(getattr(item, x.name)) for x in dataclasses.fields(item) if x.compare]]
        return repr(item)

    return digest(plain(rest.key))
