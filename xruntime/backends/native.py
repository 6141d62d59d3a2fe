"""Lowers a schedule to a program's records, and links them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from xruntime import _native
from xruntime._native import Backend, BufferKind
from xruntime.backends import packing
from xruntime.backends.plan import Plan, make_record, start_registers
from xruntime.backends.summary import Summaries
from xruntime.compiler.bands import BandGroup
from xruntime.compiler.folding import Evaluator
from xruntime.compiler.pipeline import Schedule, schedule, simplify
from xruntime.compiler.rewriting import Graph
from xruntime.compiler.steps import KernelStep, LoopStep, Step, Term
from xruntime.graph import sizes
from xruntime.graph.definition import Replay
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Node
from xruntime.graph.sizes import Dim, Shape, SizeTable
from xruntime.graph.value import Value, size_of
from xruntime.graph.weight import Weight
from xruntime.loops.formulas import formula_loop
from xruntime.loops.stages import StagedLoop
from xruntime.primitives.movement import Gather
from xruntime.primitives.step import Cost, Epilogue, Label, Packed, RestOfEpilogue, Transform, Twin
from xruntime.program.faults import Fault, out_of_bounds
from xruntime.program.layout import Layout
from xruntime.program.records import (
    Access,
    ArenaSpan,
    BandGroupRecord,
    BandLink,
    GatherOptions,
    LoopRecord,
    MatMulTypes,
    Options,
    ProgramRecord,
    Register,
    StepRecord,
)

_ENOUGH_ELEMENTS = 1 << 32  # to count as a long call; more could overflow the estimate


def compile_plan(backend: Backend, replay: Replay, graph: Graph, *, fuse: bool, in_bfloat16: bool) -> Plan:
    simplified = graph.with_roots(simplify(graph.roots, evaluator_for(backend, fuse), fuse=fuse))
    steps = schedule(simplified, fuse=fuse, arena_gap=_native.ARENA_GAP)
    lowered = Lowering(backend, graph, steps, may_round=in_bfloat16)
    plan = Plan.of(replay, graph, lowered.link(), lowered.registers)
    plan.arena_bytes, plan.steps, plan.faults = lowered.schedule.arena_bytes, lowered.summaries.steps, lowered.faults
    plan.kept, plan.extends = [lowered.arrays, lowered.weights], lowered.schedule.extends
    plan.record = lowered.record
    return plan


def evaluator_for(backend: Backend, fuse: bool) -> Evaluator:
    return Evaluator((backend.vector_bytes, fuse), functools.partial(_evaluate, backend, fuse))


def _evaluate(backend: Backend, fuse: bool, values: list[Value]) -> list[NDArray] | None:
    """Works out constants with the kernels that a call would use, so that folding changes no bits."""
    graph = Graph(SizeTable(lowering=True), [], [], values, {})
    lowered = Lowering(backend, graph, schedule(graph, fuse=fuse, arena_gap=_native.ARENA_GAP), may_release=False)
    arrays = [np.empty(tuple(map(size_of, value.shape)), value.dtype) for value in values]
    return arrays if _native.evaluate_into(lowered.link(), arrays) else None


class Lowering:
    """Builds `record`. While it lowers a step, it is that step's `Site`."""

    def __init__(
        self, backend: Backend, graph: Graph, schedule: Schedule, *, may_release: bool = True, may_round: bool = False
    ) -> None:
        self.backend, self.schedule = backend, schedule
        self.registers = start_registers(graph)
        self.arrays: list[NDArray] = []  # by the numbers that accesses give them
        self.weights: list[Weight] = []
        self.faults: list[tuple[Node | None, Fault]] = []
        self.summaries = Summaries()
        self.operands: list[Layout] = []
        self.results: list[Layout] = []
        self.twin: Twin | None = None
        self._records: list[StepRecord] = []
        self._costs: dict[object, tuple[Shape, float]] = {}
        self._step_costs: list[Cost] = []
        self._may_release, self._may_round = may_release, may_round
        packed = [_packed_layouts(step) for step in schedule.steps]
        self._read_unpacked = {
            layout.storage.weight
            for step, packs in zip(schedule.steps, packed, strict=True)
            for layout in step.read_layouts()
            if not any(layout is other for other in packs)
        }
        self._packed_bytes = sum(packing.nbytes(layout) for packs in packed for layout in packs)

        for self._step in schedule.steps:
            if isinstance(self._step, KernelStep):
                self.operands, self.results, self.twin = self._step.operands, self._step.results, self._step.twin
                self._step.value.lower(self)
            elif isinstance(self._step, LoopStep):
                self._lower_loop(self._step)
        self.record = self._finish(graph)

    def link(self) -> _native.Program:
        return _native.Program(self.record, self.backend, self.arrays)

    def register(self, size: Dim) -> Register:
        return self.registers(size)

    def access(self, layout: Layout | None, strides: Sequence[Dim]) -> Access:
        if layout is None:
            return Access(BufferKind.counter, 0, self.registers(0), self.registers.each(strides))
        storage, number, offset = layout.storage.owner, 0, layout.offset
        if storage.kind is BufferKind.external:
            number = storage.external
        elif storage.kind is BufferKind.arena:
            offset = storage.offset + offset
        elif storage.kind is BufferKind.size:
            offset = 8 * self.registers(storage.size)
        elif storage.weight is not None:
            number = self._number(storage.weight, storage.weight.array)
        return Access(storage.kind, number, self.registers(offset), self.registers.each(strides))

    def packed(self, layout: Layout, types: MatMulTypes, rank: int, *, may_narrow: bool = True) -> Packed:
        release = self._may_release and layout.storage.weight not in self._read_unpacked
        panels, types = packing.packed(
            self.backend, types, layout, may_narrow=may_narrow, may_round=self._may_round, release=release
        )
        return Packed(self._packed_access(layout, panels, rank), types, self._packed_bytes)

    def packed_from(self, layout: Layout, transform: Transform, types: MatMulTypes, rank: int) -> Access | None:
        panels = packing.packed_from(self.backend, types, layout, transform)
        return None if panels is None else self._packed_access(layout, panels, rank)

    def fault(self, fault: Fault, origin: Node | None = None) -> int:
        is_own = origin is None and isinstance(self._step, KernelStep)
        self.faults.append((self._step.values()[0].origin if is_own else origin, fault))
        return len(self.faults) - 1

    def epilogue(self) -> Epilogue:
        loop = self._step.loop
        assert loop is not None
        staged = StagedLoop(self.backend, loop, self._link_table)
        rest = None
        if staged.has_rest and not any(term.kind in ("gather", "iota") for term in loop.terms):
            later = StagedLoop(self.backend, loop, self._link_table, only_rest=True)
            numbers = {id(layout): number for number, layout in enumerate(staged.layouts)}
            rest = RestOfEpilogue(later.record, [numbers[id(layout)] for layout in later.layouts])
        post_ops = staged.post_ops if rest or not staged.has_rest else None
        return Epilogue(staged.record, loop.shape, staged.layouts, post_ops, rest)

    def formula(self, reads: Sequence[Value], results: Sequence[Value]) -> tuple[LoopRecord, list[int]]:
        return formula_loop(self.backend, reads, results, self._link_table)

    def emit(
        self, kind: str, shape: Shape, accesses: list[Access], options: Options, cost: Cost, label: Label | None = None
    ) -> None:
        assert isinstance(self._step, KernelStep)
        self._append(kind, shape, accesses, options, cost)
        self.summaries.add(self._step, self._step.value.name, cost, label)

    def _lower_loop(self, step: LoopStep) -> None:
        loop = step.loop
        staged = StagedLoop(self.backend, loop, self._link_table)
        plain = "copy" if staged.is_copy else "elementwise"
        cost = Cost(loop.shape, staged.nanoseconds, staged.flops)
        accesses = [self.access(layout, layout.strides) for layout in staged.layouts if layout]
        self._append("loop", loop.shape, accesses, staged.record, cost)
        self.summaries.add(step, "rows" if loop.needs_whole_rows else "reduction" if loop.row_axes else plain, cost)

    def _append(self, kind: str, shape: Shape, accesses: list[Access], options: Options, cost: Cost) -> None:
        name = sizes.keys(cost.shape)
        self._costs[name] = (cost.shape, self._costs.get(name, ((), 0))[1] + cost.nanoseconds)
        self._step_costs.append(cost)
        self._records.append(StepRecord(kind, self.registers.each(shape), accesses, options, self._spans([self._step])))

    def _spans(self, steps: Sequence[Step]) -> list[ArenaSpan]:
        touched = [storage for step in steps for storage in step.in_arena()] if _native.ARENA_GAP else []
        return [ArenaSpan(self.registers(storage.offset), self.registers(storage.nbytes)) for storage in touched]

    def _lower_band_group(self, group: BandGroup) -> BandGroupRecord:
        result = group.steps[-1].value.shape
        row_axis = int(len(result) > 2)
        shape = (result[0] if row_axis else 1, result[row_axis], sizes.product(result[row_axis + 1 : -1]))
        between = [step.operands[0] for step in group.steps[1:]]
        links = [
            BandLink(*self.registers.each((layout.shape[row_axis], layout.strides[row_axis], *window)))
            for layout, window in zip(between, group.windows, strict=True)
        ]
        costs = self._step_costs[group.first_step :][: len(group.steps)]
        picoseconds = self.registers(sum(_picoseconds(cost.shape, cost.nanoseconds) for cost in costs))
        accesses = [self.access(layout, ()) for layout in between]
        rest = links, accesses, group.weight_bytes, picoseconds, self._spans(group.steps)
        return BandGroupRecord(group.first_step, self.registers.each(shape), row_axis, *rest)

    def _link_table(self, term: Term) -> GatherOptions:
        length, stride = self.registers.each(term.table_axis)
        assert isinstance(term.value, Gather)
        return GatherOptions(length, stride, self.fault(out_of_bounds(term.value.axis), term.value.origin))

    def _packed_access(self, layout: Layout, panels: NDArray, rank: int) -> Access:
        weight, zero = layout.storage.weight, self.registers(0)
        assert weight is not None
        return Access(BufferKind.weight, self._number(weight, panels), zero, [zero] * rank)

    def _number(self, weight: Weight, array: NDArray) -> int:
        self.weights.append(weight)
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _finish(self, graph: Graph) -> ProgramRecord:
        conditions = {index: storage.conditions for index, storage in self.schedule.externals.items()}
        return make_record(
            graph,
            self.registers,
            self._records,
            list(map(self._lower_band_group, self.schedule.band_groups)),
            arena_bytes=self.schedule.arena_bytes,
            picoseconds=sum(_picoseconds(*cost) for cost in self._costs.values()),
            fits={index: functools.reduce(sizes.minimum, needs) for index, needs in conditions.items() if needs},
            works_in_place=len(graph.outputs) == 1 and _works_in_place(self.schedule.steps),
        )


def _picoseconds(shape: Shape, nanoseconds: float) -> Dim:
    total: Dim = sizes.minimum(sizes.product(shape), _ENOUGH_ELEMENTS) * (int(nanoseconds * 1000) + 1)
    return total


def _packed_layouts(step: Step) -> list[Layout]:
    if isinstance(step, KernelStep) and (position := step.value.packed_operand(step.operands)) is not None:
        return [step.operands[position], *([step.twin.b] if step.twin else [])]
    return []


def _works_in_place(steps: list[Step]) -> bool:
    """Whether each element of the output is written after the last read of that element of any input."""
    if len(steps) != 1 or not isinstance(steps[0], LoopStep) or steps[0].loop.row_axes:
        return False
    return not any(term.kind == "gather" or term.is_moved for term in steps[0].loop.terms)
