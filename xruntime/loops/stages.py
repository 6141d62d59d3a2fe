"""Assembles a loop into the record that C++ runs.

C++ cuts a loop into tiles that fit the first-level cache, and runs the loop's stages on one tile after another.
A stage is a chain of elementwise ops of one lane width, or a single operation such as a cast or a reduction. Stages
pass values through operands: an array in memory, a scratch tile, or a constant.
"""

from __future__ import annotations

from xruntime._native import Backend, Role, StageKind
from xruntime.compiler.steps import Loop
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.order import depth_first
from xruntime.graph.sizes import key
from xruntime.loops.chains import Chain
from xruntime.loops.lanes import Lanes
from xruntime.loops.operands import Operand, Operands, Stage
from xruntime.loops.operations import (
    DIVIDE,
    HEAVY,
    LIGHT,
    MOVE,
    Counter,
    Elementwise,
    LinkTable,
    Literal,
    Load,
    Lookup,
    Operation,
    OwnStage,
    Reduction,
    RowBroadcast,
    RowKernel,
)
from xruntime.loops.post_ops import as_post_ops, block_of, leading_post_ops
from xruntime.loops.row_kernels import absorb_neighbours
from xruntime.loops.summands import absorb_summands
from xruntime.program.records import LoopRecord, PostOps, StageRecord

_LONGEST_CHAIN = 128  # bounds the stack in builds whose instructions call each other instead of jumping


class StagedLoop:
    """`layouts` are those of the operands in memory, in their order; None is an epilogue's block.

    If an epilogue only starts with post-ops, it `has_rest`, and they leave their results in the block. With
    `only_rest`, the loop starts from those.
    """

    def __init__(self, backend: Backend, loop: Loop, link_table: LinkTable, *, only_rest: bool = False) -> None:
        self._backend = backend
        self._chains: dict[Stage, Chain] = {}
        self.nanoseconds, self.flops = 0.0, 0

        results = Lanes(loop, link_table).stored
        self.is_copy = len(results) == 1 and isinstance(results[0], Load) and not loop.row_axes
        results = _one_for_each_store(results, loop)
        if loop.row_axes or loop.needs_whole_rows:
            results = absorb_neighbours(_deepest_first(results), results)
            absorb_summands(_deepest_first(results), backend)
        order = _deepest_first(results)
        block = block_of(order)
        whole = as_post_ops(results[0]) if block and len(results) == 1 else None
        found = whole or (block and leading_post_ops(order, results))
        self.has_rest = found is not whole
        if only_rest and found:
            block = Load(found.last.dtype, False, (), None, False)
            for operation in order:
                operation.args = tuple([block if arg is found.last else arg for arg in operation.args])
            order, found = _deepest_first(results), None
        self._operands = operands = Operands(order)
        stages = self._group(order)
        for result, (term, layout) in zip(results, loop.stores, strict=True):
            store = Operand(Role.store, result.dtype.itemsize, term.per_row, write_only=True, layout=layout)
            operands.homes[result] = operands.add(store)
        if self.is_copy:
            source, target = operands.all
            stages, source.may_splat, source.may_stride, target.write_only = [], False, False, False
        fields = found.operands(results[0] if whole else block, operands) if found and block else []
        operands.number()
        for stage in stages:
            self._assemble(stage)
        operands.number()

        in_memory = [operand for operand in operands.all if operand.role <= Role.raw]
        self.layouts = [operand.layout for operand in in_memory]
        self.post_ops = PostOps._make([*[x and x.index for x in fields], found.rounds, found.sum]) if found else None
        self.nanoseconds += sum(MOVE * operand.item for operand in in_memory if not operand.per_row)
        self.record = LoopRecord(
            [operand.record() for operand in operands.all],
            [self._record(stage) for stage in stages],
            list(loop.row_axes),
            loop.needs_whole_rows,
            max(in_memory, key=lambda operand: _claim_to_lead(operand, bool(loop.row_axes))).index,
            self.nanoseconds,
        )

    def _group(self, order: list[Operation]) -> list[Stage]:
        stages: list[Stage] = []
        chain: Stage | None = None
        for operation in order:
            if isinstance(operation, (Load, Literal)):
                self._operands.homes[operation] = self._given(operation)
                continue
            if isinstance(operation, OwnStage):
                stage = Stage([operation])
                if chain is None or any(self._operands.stage_of.get(arg) is chain for arg in operation.args):
                    chain = None
                    stages.append(stage)
                else:
                    stages.insert(-1, stage)
            else:
                head = chain.operations[0] if chain and len(chain.operations) < _LONGEST_CHAIN else None
                if not chain or not head or (head.width, head.per_row) != (operation.width, operation.per_row):
                    chain = Stage([])
                    stages.append(chain)
                stage = chain
                chain.operations.append(operation)
            self._operands.stage_of[operation] = stage
        return stages

    def _given(self, operation: Load | Literal) -> Operand:
        item, operands = operation.dtype.itemsize, self._operands
        if isinstance(operation, Literal):
            return operands.add(Operand(Role.constant, item, bits=operation.bits))
        self.nanoseconds += 4 * MOVE * item if operation.is_moved else 0
        allowed = operands.may_splat(operation), operands.may_stride(operation)
        return operands.add(Operand(Role.load, item, operation.per_row, *allowed, layout=operation.layout))

    def _assemble(self, stage: Stage) -> None:
        first = stage.operations[0]
        if isinstance(first, OwnStage):
            self._assemble_own(first, stage)
        else:
            self._assemble_chain(stage)
        for operation in stage.operations:
            self._operands.release(operation.args, Role.slot)

    def _assemble_own(self, operation: OwnStage, stage: Stage) -> None:
        item, operands = operation.dtype.itemsize, self._operands
        self._spend(operation, operation.nanoseconds)
        self.flops += operation.flops
        for arg in operation.args:
            stage.reads[operands.read(arg, stage)] = None  # even a constant
            # A broadcast may be read straight from its source, whose scratch tile must then not be reused.
            operands.unread[arg] -= not isinstance(operation, RowBroadcast)
        if isinstance(operation, RowBroadcast):
            seen = Operand(Role.broadcast, item, may_splat=operands.may_splat(operation))
            operands.homes[operation] = operands.add(seen)
        operands.write(operation, stage, from_registers=isinstance(operation, RowKernel))
        if isinstance(operation, (Lookup, Counter)):
            stage.reads = {operands.add(Operand(Role.raw, item, layout=layout)): None for layout in operation.layouts}

    def _assemble_chain(self, stage: Stage) -> None:
        chain = self._chains[stage] = Chain(self._backend, self._operands, stage)
        for operation in chain.operations:
            self.flops += operation.dtype in FLOATS and not operation.per_row
            light = DIVIDE if operation.applies("divide", "sqrt") else LIGHT
            self._spend(operation, HEAVY if operation in chain.heavy else light)

    def _spend(self, operation: Operation, cost: float) -> None:
        if not operation.per_row or isinstance(operation, Reduction):
            self.nanoseconds += cost * operation.width * 64 / self._backend.vector_bytes

    def _record(self, stage: Stage) -> StageRecord:
        first = stage.operations[0]
        reads, writes = [operand.index for operand in stage.reads], [operand.index for operand in stage.writes]
        if isinstance(first, OwnStage):
            return StageRecord(first.kind, first.per_row, first.width, reads, writes, first.options(reads))
        return StageRecord(StageKind.chain, first.per_row, first.width, reads, writes, self._chains[stage].options())


def _one_for_each_store(results: list[Operation], loop: Loop) -> list[Operation]:
    """Each store needs an operation of its own that writes it."""
    distinct: dict[Operation, None] = {}
    for result, (term, _) in zip(results, loop.stores, strict=True):
        if result in distinct or isinstance(result, (Load, Literal, RowBroadcast)):
            result = Elementwise(result.dtype, term.per_row, (result,), "copy")
        distinct[result] = None
    return list(distinct)


def _deepest_first(roots: list[Operation]) -> list[Operation]:
    """Arguments before their readers. The deepest comes first, so that few results have to wait."""
    return depth_first(roots, lambda operation: sorted(operation.args, key=lambda arg: -arg.depth))


def _claim_to_lead(operand: Operand, reduces: bool) -> tuple[bool, int]:
    """A reduction follows its fullest load through memory; any other loop follows a store."""
    moving = sum(key(stride) != 0 for stride in operand.layout.strides) if operand.layout else 0
    return operand.role is (Role.load if reduces else Role.store) and not operand.per_row, moving
