"""Decides which updates are made in the memory of the array that they update.

Values never change, so `x[i] = v` is a new value: `x` with a piece replaced. Copying `x` for that would make a loop
of writes quadratic, and would touch elements of a caller's array that other threads may be writing. So an update
may instead be a new *version* of its base's buffer. Every write to an input is made so, and so are small updates of
an intermediate that was itself an update. `hazards.py` then keeps each version's readers ahead of the next write.

To tell whether two views show the same elements, their layouts are compared as if the buffer were dense.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from xruntime._native import BufferKind
from xruntime.compiler.rewriting import Graph, rewrite
from xruntime.graph.node import Node
from xruntime.graph.sizes import hint, key
from xruntime.graph.value import Value, in_order
from xruntime.primitives.maps import Map
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.scatter import MaskedWrite
from xruntime.primitives.step import StepValue
from xruntime.primitives.views import base_of, split_views, viewed_if_possible
from xruntime.program.layout import Layout, Storage, dense_layout

_DEEPEST_NESTING = 32  # of views that a write goes through


@dataclass
class InPlace:
    # Each update made in place, and how many of its first operands are already where they belong. If that is all
    # of them, a nested update has done its work.
    settled: dict[Value, int] = field(default_factory=dict)
    overwritten_by: dict[Value, Value] = field(default_factory=dict)
    first_versions: dict[Value, Value] = field(default_factory=dict)  # of intermediates, by their last versions

    @property
    def kept(self) -> set[Value]:
        """The values that later passes must not replace."""
        return {*self.settled, *self.overwritten_by}

    def writes(self, value: Value) -> bool:
        return self.settled.get(value, len(value.operands)) < len(value.operands)


def plan_in_place(graph: Graph) -> tuple[Graph, InPlace]:
    planner = _Planner()
    if graph.writes:
        graph = planner.write_inputs(graph)
    for value in in_order(graph.roots):
        if _is_update(value) and value not in planner.locations:
            planner.reuse_intermediate(value)
    return graph, planner.finish()


def _is_update(value: Value) -> bool:
    if isinstance(value, Assemble):
        return len(value.operands) > 1 and value.is_covered_by(value.operands[0], value.regions[0])
    return isinstance(value, StepValue) and value.updates_first_operand


def _updated(value: Value, *, masks: bool) -> Value | None:
    """The array that a value is an update of. With `masks`, `where(mask, new, old)` counts as one."""
    if masks and isinstance(value, Map) and value.functor == "where":
        return value.operands[2]
    return value.operands[0] if _is_update(value) else None


def _seen_through_views(value: Value, layout: Layout) -> Layout | None:
    """None unless the views show each element at most once, and strides can express them."""
    _, views = split_views(value)
    return None if any(view.repeats for view in views) else viewed_if_possible(layout, views)


class _Planner:
    def __init__(self) -> None:
        self.locations: dict[Value, Layout] = {}
        self._current: dict[Storage, list[Value]] = {}  # for each buffer, the versions that it now holds
        self._plan = InPlace()

    def write_inputs(self, graph: Graph) -> Graph:
        targets = {index: self._start(graph.inputs[index], BufferKind.external) for index in graph.writes}
        others = [index for index, value in graph.writes.items() if not self._settle(value, targets[index], 0)]
        for index in others:
            graph = self._overwrite(graph, index)
            settled = self._settle(graph.writes[index], targets[index], 0)
            assert settled
        return self._name_masked_writes(graph)

    def reuse_intermediate(self, update: Value) -> None:
        base = base_of(update.operands[0])
        if not (isinstance(base, Assemble) or _is_update(base)) or key(base.size) != key(update.size):
            return
        # A large piece is better written to a new buffer, where it cannot overlap what it reads.
        changed = sum(hint(piece.size) or 0 for piece in update.operands[1:]) if isinstance(update, Assemble) else 0
        if 2 * changed > (hint(update.size) or 0):
            return
        location = self.locations.get(base) or self._start(base, BufferKind.arena)
        target = _seen_through_views(update.operands[0], location)
        if target and target.storage.kind is BufferKind.arena and self._is_current(base):
            self._claim(update, target, 0)

    def finish(self) -> InPlace:
        for storage, versions in self._current.items():
            first = storage.value
            if first is not None and first in self._plan.overwritten_by and storage.kind is BufferKind.arena:
                entire = self.locations[first]
                last = [version for version in versions if self.locations[version].same_elements(entire)]
                self._plan.first_versions.update(dict.fromkeys(last, first))
        return self._plan

    def _start(self, value: Value, kind: BufferKind) -> Layout:
        location = self.locations[value] = dense_layout(Storage(kind, value=value), value.shape, value.itemsize)
        if kind is BufferKind.external:
            location.storage.dense = location.strides
        self._current[location.storage] = [value]
        return location

    def _is_current(self, value: Value) -> bool:
        return value in self.locations and any(x is value for x in self._current[self.locations[value].storage])

    def _updates_under(self, value: Value, *, masks: bool) -> tuple[list[Value], Value]:
        """The updates of the whole of `value` that have no location yet, oldest first, and what they start from."""
        updates, size = [], key(value.size)
        while (base := base_of(value)) not in self.locations and key(base.size) == size:
            before = _updated(base, masks=masks)
            if before is None:
                break
            updates.append(base)
            value = before
        return updates[::-1], value

    def _settle(self, value: Value, target: Layout, depth: int) -> bool:
        """Whether `value` ends up at `target` with no copy. If so, the updates that lead to it are made in place."""
        masks = target.storage.kind is BufferKind.external
        updates, start = self._updates_under(value, masks=masks)
        if depth > _DEEPEST_NESTING or not self._is_current(base_of(start)):
            return False
        path = [*[_updated(update, masks=masks) for update in updates], value]
        locations: list[Layout] = [self.locations[base_of(start)]]
        for seen in path:
            assert seen is not None
            if (location := _seen_through_views(seen, locations[-1])) is None:
                return False
            locations.append(location)
        if not locations[-1].same_elements(target):
            return False
        for update, location in zip(updates, locations[1:], strict=False):
            self._claim(update, location, depth)
        return True

    def _claim(self, update: Value, location: Layout, depth: int) -> None:
        settled = 1
        if isinstance(update, Assemble):
            for piece, region in zip(update.operands[1:], update.regions[1:], strict=True):
                if not self._settle(piece, location.window(region, piece.shape), depth + 1):
                    break
                settled += 1
        self.locations[update], self._plan.settled[update] = location, settled
        current = self._current[location.storage]
        if self._plan.writes(update):
            self._plan.overwritten_by.update(dict.fromkeys(current, update))
            current.clear()
        current.append(update)

    def _overwrite(self, graph: Graph, index: int) -> Graph:
        """For new contents that do not start from the input's own: writes the whole input, and updates that."""
        target, final = graph.inputs[index], graph.writes[index]
        updates, start = self._updates_under(final, masks=False)
        # Only a plain run of updates is known to keep every element where the input has it.
        readers = [*[update.operands[0] for update in updates[1:]], final]
        if not updates or any(reader is not update for reader, update in zip(readers, updates, strict=True)):
            updates, start = [], final
        overwrite = Assemble(target.shape, [(target, whole(target.shape)), (start, whole(target.shape))])
        overwrite.origin = updates[0].origin if updates else _writer(graph, index)
        if updates:
            updates[0].operands = (overwrite, *updates[0].operands[1:])
        else:
            graph = dataclasses.replace(graph, writes={**graph.writes, index: overwrite})
        if isinstance(start, Map) and start not in self.locations:
            _read_from_memory(graph, start, overwrite)
        return graph

    def _name_masked_writes(self, graph: Graph) -> Graph:
        """Turns each `where` that is made in place into a step that writes only the chosen elements."""
        renamed: dict[Value, Value] = {}

        def replace(value: Value) -> Value:
            if isinstance(value, Map) and value in self._plan.settled:
                mask, new, old = value.operands
                renamed[value] = MaskedWrite(old, new, mask)
                renamed[value].origin = value.origin
            return renamed.get(value, value)

        graph = graph.with_roots(rewrite(graph.roots, replace))
        plan = self._plan
        plan.settled = {renamed.get(value, value): count for value, count in plan.settled.items()}
        plan.overwritten_by = {renamed.get(x, x): renamed.get(by, by) for x, by in plan.overwritten_by.items()}
        self.locations.update({new: self.locations[old] for old, new in renamed.items()})
        return graph


def _writer(graph: Graph, index: int) -> Node | None:
    slot = graph.written_slots[list(graph.writes).index(index)]
    return next((node for node in reversed(graph.nodes) if slot in node.outputs), None)


def _read_from_memory(graph: Graph, value: Value, written: Value) -> None:
    """Readers that come after a value was written to an input read it there, and need no copy of their own."""
    order = in_order(graph.roots)
    times = graph.times(order)
    for reader in order:
        if times[reader] > times[written]:
            reader.operands = tuple([written if operand is value else operand for operand in reader.operands])
