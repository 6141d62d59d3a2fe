"""A plan as two lines of JSON: all that tells whether it serves a call, and then its steps."""

from __future__ import annotations

import builtins
import collections
import functools
import json
from collections.abc import Sequence
from typing import Any, NoReturn

from xruntime import _native, errors
from xruntime.backends.plan import Plan
from xruntime.cache.folder import Folder, Place
from xruntime.cache.stops import StopRecord, can_record_stop
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import NDArray, as_dtype
from xruntime.graph.node import Node
from xruntime.graph.value import ValueOf
from xruntime.program.faults import Fault

_ERRORS = {
    name: value
    for name, value in (vars(builtins) | vars(errors)).items()
    if isinstance(value, type) and issubclass(value, Exception)
}


class LinkedPlan(Plan):
    """A plan from the cache. It cannot describe tensors or steps, and each of its sizes is a register's number."""

    worded_faults: list[tuple[str, Fault]]

    def value_of(self, registers: Sequence[int]) -> ValueOf:
        return lambda register: registers[int(register)]

    def raise_fault(self, number: int, value: int, limit: int, registers: Sequence[int]) -> NoReturn:
        context, fault = self.worded_faults[number]
        error = fault.exception(value, limit, self.value_of(registers))
        raise type(error)(f"{context}{error}")


def can_be_stored(plan: Plan) -> bool:
    faults = [fault for _, fault in plan.faults]
    are_plain = all(_ERRORS.get(fault.error.__name__) is fault.error and not fault.searched for fault in faults)
    if plan.record is None or not are_plain:
        return False
    if plan.stop is not None:
        return can_record_stop(plan)
    # The stepwise plan of a graph in parts serves just one set of shapes, so it is worth a file only if they are fixed.
    return not plan.is_partial or all(type(size) is int for slot in plan.definition.inputs for size in slot.shape)


def encode(plan: Plan, stop: StopRecord | None, digests: list[str], places: list[Place]) -> bytes:
    """The contents of a plan's file. The digests and the places are those of the arrays that it reads."""
    assert plan.record is not None
    head = [
        _plain(plan.record._replace(steps=[], band_groups=[])),
        [dtype.name for dtype in plan.dtypes],
        list(zip(digests, places, strict=True)),
        plan.is_partial,
        _plain(stop),
    ]
    faults = [[_context(origin), x.error.__name__, x.template, x.subject] for origin, x in plan.faults]
    body = [_plain(plan.record.steps), _plain(plan.record.band_groups), plan.extends, faults]
    return "\n".join([json.dumps(part, separators=(",", ":")) for part in (head, body)]).encode()


class StoredPlan:
    def __init__(self, data: bytes) -> None:
        head, self._body = data.split(b"\n")
        self._record, dtypes, arrays, self._is_partial, self._stop = json.loads(head, object_hook=_record)
        self._dtypes = list(map(as_dtype, dtypes))
        self.arrays = [(name, Place(*place)) for name, place in arrays]  # each with its digest
        guards = _native.Program(self._record, None, [])
        self.admits = _native.Variant(guards, None, None, self._dtypes, [], (), "tuple").admits

    def suits(self, *, is_stepwise: bool) -> bool:
        return not self._is_partial or is_stepwise == (self._stop is None)

    def link(self, folder: Folder, backend: str, definition: Definition) -> Plan | None:
        """None if its weights are missing or damaged."""
        arrays: list[NDArray] = []
        for _, place in self.arrays:
            if (array := folder.array(place)) is None:
                return None
            arrays.append(array)
        steps, band_groups, extends, faults = json.loads(self._body, object_hook=_record)
        record = self._record._replace(steps=steps, band_groups=band_groups)
        program = _native.Program(record, _native.Backend.named(backend), arrays)
        plan = LinkedPlan(program, definition, self._dtypes, {}, {}, record.arena_bytes, extends=extends, kept=[arrays])
        plan.is_partial, plan.stop = self._is_partial, self._stop
        plan.worded_faults = [(context, Fault(_ERRORS[error], *words)) for context, error, *words in faults]
        return plan


def _context(origin: Node | None) -> str:
    return f"{origin.name}({', '.join(map(str, origin.inputs))}) at {origin.where}: " if origin else ""


def _plain(item: Any) -> Any:
    """A record becomes a dict with one key, the names of its fields."""
    if isinstance(item, list):
        return list(map(_plain, item))
    if isinstance(item, tuple):
        return {" ".join(getattr(item, "_fields", ())): list(map(_plain, item))}
    return item


def _record(plain: dict[str, list[Any]]) -> Any:
    ((fields, values),) = plain.items()
    return tuple.__new__(_record_type(fields), values)


@functools.cache
def _record_type(fields: str) -> type:
    """C++ reads records by the names of their fields, so no class is looked up by a name from a file."""
    return collections.namedtuple("Record", fields) if fields else tuple
