"""Makes a report from a plan: evaluates its sizes, and ties its steps and buffers to the user's ops."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xruntime.backends.plan import Plan
from xruntime.backends.summary import Place, TensorType
from xruntime.graph.names import tensor_names
from xruntime.graph.node import Node, Slot
from xruntime.graph.op import identity
from xruntime.insight.report import Buffer, Named, Op, Report, Step
from xruntime.insight.text import printable

_LOOPS = {"reduction", "rows", "elementwise", "copy"}


def read_plan(plan: Plan, registers: Sequence[int], backend: str, threads: int, note: str) -> Report:
    reader = _Reader(plan, registers)
    steps = [reader.whole_graph()] if plan.interpreter else reader.steps()
    for step in steps:
        for buffer in step.reads:
            buffer.readers.append(step)
        for buffer in step.writes:
            buffer.writers.append(step)
    arena = [buffer for buffer in reader.buffers.values() if buffer.kind == "arena" and buffer.writers]
    for buffer in arena:
        buffer.reason = _why_stored(buffer)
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
        self.buffers: dict[int, Buffer] = {}
        self.ops: dict[Node, Op] = {}

    def steps(self) -> list[Step]:
        steps = []
        for number, (summary, nodes) in enumerate(zip(self.plan.steps, self._nodes_of_steps(), strict=True), 1):
            shape = tuple(map(self.value_of, summary.shape))
            ops = self._ops(nodes)
            reads, writes = self._buffers(summary.reads), self._buffers(summary.writes)
            steps.append(Step(number, summary.kind, shape, ops, reads, writes, summary.flops * math.prod(shape)))
        return steps

    def whole_graph(self) -> Step:
        nodes = self._unclaimed_makers(list(self.plan.definition.outputs.values()), set())
        return Step(1, "numpy", (), self._ops(nodes), self.inputs, self.outputs, 0)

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
        outputs = list(self.plan.definition.outputs.values())
        for step, nodes in zip(self.plan.steps, groups, strict=True):
            written = [outputs[p.external - len(self.inputs)] for p in step.writes if p.kind == "external"]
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

    def _buffers(self, places: list[Place]) -> list[Buffer]:
        in_memory = [place for place in places if place.kind not in ("size", "counter")]
        for place in in_memory:
            if place.name not in self.buffers:
                self.buffers[place.name] = self._buffer(place)
        return [self.buffers[place.name] for place in in_memory]

    def _buffer(self, place: Place) -> Buffer:
        if place.kind == "external":
            return (self.inputs + self.outputs)[place.external]
        if weight := place.weight:
            return Buffer(self.constants.get(weight, ""), weight.dtype, weight.shape, "constant")
        assert place.type is not None
        dtype, shape = place.type.dtype, self._shape(place.type)
        results = self._op(place.origin).results if place.origin in self.order and place.origin else []
        whole = [r.name for r in results if r.dtype == dtype and math.prod(r.shape) == math.prod(shape)]
        name = whole[0] if whole else f"part of {results[0].name}" if results else "a temporary"
        return Buffer(name, dtype, shape, "arena", self.value_of(place.offset), printable(place.reason))


def _why_stored(buffer: Buffer) -> str:
    """Placement words the choices that it makes. The rest follow from the kinds of the steps."""
    writer, readers = buffer.writers[-1], {step.kind for step in buffer.readers}
    if "check" in readers:
        return "a check reads it"
    kernels = readers - _LOOPS
    if kernels and (buffer.reason.endswith("reads it from memory") or not buffer.reason):
        return f"{min(kernels)} reads it from memory"
    if buffer.reason:
        return buffer.reason
    if writer.kind == "scatter" or len(buffer.writers) > 1:
        return "it is assembled from pieces"
    if writer.kind not in {"matmul", *_LOOPS}:
        return f"{writer.kind} is a kernel of its own"
    if writer.kind != "matmul":
        return "the reduction must end before its result is read"
    if len(buffer.readers) > 1:
        return "several steps read the product"
    if readers & {"reduction", "rows"}:
        return "its reader reduces, and a product takes in elementwise ops only"
    return "its reader is not one pass over the product in order"
