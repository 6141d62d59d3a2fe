"""The graph that passes work on, and their shared ways of changing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xruntime.compiler.unread_indices import checks_of_unread_indices
from xruntime.graph.definition import Replay
from xruntime.graph.node import Node, Slot
from xruntime.graph.sizes import SizeTable
from xruntime.graph.value import Input, Value, in_order, inheriting_origin
from xruntime.primitives.maps import Map


@dataclass(frozen=True)
class Graph:
    """Passes see only what its roots need."""

    table: SizeTable
    inputs: list[Input]
    checks: list[Value]
    outputs: list[Value]
    writes: dict[int, Value]  # what some inputs are to hold after the call, by position
    nodes: Sequence[Node] = ()  # as the user's code ran them
    written_slots: Sequence[Slot] = ()  # of the `writes`
    state: dict[int, int] = field(default_factory=dict)  # as in `Definition`

    @classmethod
    def of(cls, replay: Replay) -> Graph:
        definition = replay.definition
        outputs = [replay.bind(slot) for slot in definition.outputs.values()]
        writes = {index: replay.bind(slot) for index, slot in definition.writes.items()}
        slots = list(definition.writes.values())
        checks = replay.checks + checks_of_unread_indices(replay, [*replay.checks, *outputs, *writes.values()])
        return cls(replay.table, replay.inputs, checks, outputs, writes, definition.nodes, slots, definition.state)

    @property
    def roots(self) -> list[Value]:
        return [*self.checks, *self.outputs, *self.writes.values()]

    def with_roots(self, roots: list[Value]) -> Graph:
        checks, written = len(self.checks), len(self.checks) + len(self.outputs)
        writes = dict(zip(self.writes, roots[written:], strict=True))
        return replace(self, checks=roots[:checks], outputs=roots[checks:written], writes=writes)

    def times(self, order: list[Value]) -> dict[Value, int]:
        """When the user's code made each value, as the position of a node. No value is before its operands."""
        positions: dict[Node | None, int] = {node: position for position, node in enumerate(self.nodes)}
        times: dict[Value, int] = {}
        for value in order:
            times[value] = max([positions.get(value.origin, -1), *[times[operand] for operand in value.operands]])
        return times


def rewrite(roots: list[Value], replace: Callable[[Value], Value], order: list[Value] | None = None) -> list[Value]:
    """Replaces each value, operands first. Readers are changed in place."""
    order = in_order(roots) if order is None else order
    replaced: dict[Value, Value] = {}
    for value in order:
        if not replaced.keys().isdisjoint(value.operands):
            value.operands = tuple([replaced.get(operand, operand) for operand in value.operands])
        better = replace(value)
        if better is not value:
            replaced[value] = better
    return [replaced.get(root, root) for root in roots]


def improve(roots: list[Value], better: Mapping[type[Value], Callable[[Any], Value | None]]) -> list[Value]:
    """`rewrite`, with a function for each of some primitives. It gives None to leave a value as it is."""

    def replace(value: Value) -> Value:
        if (find := better.get(type(value))) is None:
            return value
        with inheriting_origin(value):
            found = find(value)
        return value if found is None else found

    return rewrite(roots, replace)


def count_readers(order: list[Value], roots: list[Value]) -> Counter[Value]:
    """How often each value is an operand or a root."""
    return Counter([operand for value in order for operand in value.operands] + roots)


def copy_of(value: Value) -> Value:
    copy = Map("copy", value.dtype, value)
    copy.origin = value.origin
    return copy


def duplicate(root: Value) -> Value:
    """A copy of all that a value needs, for passes to change without touching its other readers."""
    copies: dict[Value, Value] = {}
    for value in in_order([root]):
        copies[value] = value.with_operands([copies[operand] for operand in value.operands])
    return copies[root]
