"""Makes a report from a plan: evaluates its sizes, and ties its steps and buffers to the user's ops."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xruntime._native import BufferKind
from xruntime.backends.plan import Plan
from xruntime.backends.summary import StorageSummary, TensorType
from xruntime.graph.names import tensor_names
from xruntime.graph.node import Node, Slot
from xruntime.graph.op import identity
from xruntime.insight.report import Buffer, Named, Op, Report, StepReport
from xruntime.insight.text import printable
from xruntime.insight.tilings import Tiling


def read_plan(
    plan: Plan, registers: Sequence[int], tilings: Sequence[Tiling | None], backend: str, threads: int, note: str
) -> Report:
    reader = _Reader(plan, registers)
    steps = [reader.whole_graph()] if plan.interpreter else reader.steps(tilings)
    for step in steps:
        for buffer in step.reads:
            buffer.readers.append(step)
        for buffer in step.writes:
            buffer.writers.append(step)
    arena = [buffer for buffer in reader.buffers.values() if buffer.kind == "arena" and buffer.writers]
    for buffer in arena:
        made_by_readers = [result.name for step in buffer.readers for op in step.ops for result in op.results]
        if buffer.name in made_by_readers:  # as the sum within a mean
            buffer.name = f"part of {buffer.name}"
    arena_bytes, static_ops = reader.value_of(plan.arena_bytes), len(reader.static - reader.ops.keys())
    return Report(backend, threads, note, reader.inputs, reader.outputs, arena, arena_bytes, steps, static_ops)


class _Reader:
    def __init__(self, plan: Plan, registers: Sequence[int]) -> None:
        definition = plan.definition
        self.plan, self.value_of = plan, plan.value_of(registers)
        self.names = {slot: printable(name) for slot, name in tensor_names(definition).items()}
        self.constants = {slot.weight: name for slot, name in self.names.items() if slot.weight and slot.name}
        self.writers = {slot: node for node in definition.nodes for slot in node.outputs}
        self.order = {node: index for index, node in enumerate(definition.nodes)}
        self.static = self._static_nodes()
        self.inputs = [self._external(self.names[slot], slot, "input") for slot in definition.inputs]
        self.outputs = [self._external(printable(name), slot, "output") for name, slot in definition.outputs.items()]
        self.results = dict(enumerate(definition.outputs.values(), len(self.inputs))) | definition.writes
        self.buffers: dict[StorageSummary, Buffer] = {}
        self.ops: dict[Node, Op] = {}

    def steps(self, tilings: Sequence[Tiling | None]) -> list[StepReport]:
        steps = []
        for number, (summary, nodes) in enumerate(zip(self.plan.steps, self._nodes_of_steps(), strict=True), 1):
            shape = tuple(map(self.value_of, summary.shape))
            ops = self._ops(nodes)
            reads, writes = self._buffers(summary.reads), self._buffers(summary.writes)
            label, flops = summary.label, summary.flops * math.prod(shape)
            extent = label.template.format(*map(self.value_of, label.sizes)) if label else str(shape)
            steps.append(
                StepReport(number, summary.kind, shape, extent, ops, reads, writes, flops, tilings[number - 1])
            )
        return steps

    def whole_graph(self) -> StepReport:
        nodes = self._unclaimed_makers(list(self.results.values()), set())
        return StepReport(1, "numpy", (), "", self._ops(nodes), self.inputs, self.outputs, 0)

    def _static_nodes(self) -> set[Node]:
        tensors = self.plan.tensors
        slots = {slot for slot, known in tensors.items() if known.is_static}
        nodes = set()
        for node in self.order:
            if slots.issuperset(node.inputs) or slots.issuperset(node.outputs):
                nodes.add(node)
                slots.update(node.outputs)
        return nodes

    def _nodes_of_steps(self) -> list[list[Node]]:
        """Views, and the parts of a recognised composite, leave no trace in a step: they go to their first reader."""
        groups = [[node for node in step.nodes if node in self.order] for step in self.plan.steps]
        claimed = self.static.union(*groups)
        for step, nodes in zip(self.plan.steps, groups, strict=True):
            written = [self.results[at.external] for at in step.writes if at.kind is BufferKind.external]
            nodes += self._unclaimed_makers([slot for node in nodes for slot in node.inputs] + written, claimed)
        return groups

    def _unclaimed_makers(self, slots: list[Slot], claimed: set[Node]) -> list[Node]:
        found = []
        while slots:
            node = self.writers.get(slots.pop())
            if node is not None and node not in claimed:
                claimed.add(node)
                found.append(node)
                slots += node.inputs
        return found

    def _ops(self, nodes: list[Node]) -> list[Op]:
        return [self._op(node) for node in sorted(nodes, key=self.order.__getitem__) if node.rule is not identity]

    def _op(self, node: Node) -> Op:
        if node not in self.ops:
            types = [(self.names[slot], self.plan.tensors[slot]) for slot in node.outputs]
            results = [Named(name, known.dtype, self._shape(known)) for name, known in types]
            self.ops[node] = Op(printable(node.name), printable(node.where), results)
        return self.ops[node]

    def _shape(self, known: TensorType) -> tuple[int, ...]:
        return tuple(map(self.value_of, known.shape))

    def _external(self, name: str, slot: Slot, kind: str) -> Buffer:
        known = self.plan.tensors[slot]
        return Buffer(name, known.dtype, self._shape(known), kind)

    def _buffers(self, storages: list[StorageSummary]) -> list[Buffer]:
        in_memory = [storage for storage in storages if storage.kind not in (BufferKind.size, BufferKind.counter)]
        for storage in in_memory:
            if storage not in self.buffers:
                self.buffers[storage] = self._buffer(storage)
        return [self.buffers[storage] for storage in in_memory]

    def _buffer(self, storage: StorageSummary) -> Buffer:
        if storage.kind is BufferKind.external:
            return (self.inputs + self.outputs)[storage.external]
        if weight := storage.weight:
            return Buffer(self.constants.get(weight, ""), weight.dtype, weight.shape, "constant")
        assert storage.type is not None
        dtype, shape = storage.type.dtype, self._shape(storage.type)
        results = self._op(storage.origin).results if storage.origin in self.order and storage.origin else []
        whole = [r.name for r in results if r.dtype == dtype and math.prod(r.shape) == math.prod(shape)]
        name = whole[0] if whole else f"part of {results[0].name}" if results else "a temporary"
        return Buffer(name, dtype, shape, "arena", self.value_of(storage.offset), printable(storage.reason))
