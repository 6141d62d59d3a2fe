"""Assembles a loop into a tile program: its ports, its stages and their cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xruntime import _native
from xruntime.backends.accumulator import RunAssembler, heavy_handler
from xruntime.backends.finish import finish_ports
from xruntime.backends.lanes import NATIVE_DTYPE, Lanes, Operation
from xruntime.backends.ports import CONSTANT, LOAD, RAW, SLOT, SPREAD, STORE, Port, Ports, Stage
from xruntime.backends.rows import ROW_KERNELS, absorb_neighbours
from xruntime.backends.terms import absorb_terms
from xruntime.compiler.fusion import Loop, Term
from xruntime.compiler.order import depth_first
from xruntime.graph.sizes import key

# These follow the enums of native/runtime/loop.h and native/kernels.
STAGES = ("run", "cast", "reduce", "softmax", "normalize", "spread", "gather", "iota")

_LONGEST_RUN = 128  # bounds the stack in builds whose handlers do not jump to each other
# Nanoseconds for a byte of a result, with 64-byte vectors.
_LIGHT, _MOVE, _DIVIDE, _HEAVY = 0.002, 0.005, 0.012, 0.04


class TileProgram:
    """`layouts` are the operands in memory, in the order of their ports; None is a product's result."""

    def __init__(self, backend: _native.Backend, loop: Loop, gather_details: Callable[[Term], list[int]]) -> None:
        self._backend, self._gather_details = backend, gather_details
        self.nanoseconds, self.flops = 0.0, 0

        results = Lanes(loop).stored
        self.is_copy = len(results) == 1 and results[0].kind in ("load", "product") and not loop.row_axes
        targets: dict[Operation, Port] = {}
        for result, (term, layout) in zip(results, loop.stores, strict=True):
            if result in targets or result.kind in ("load", "product", "constant", "spread"):
                result = Operation("run", result.dtype, term.per_row, (result,), "copy")
            targets[result] = Port(STORE, result.dtype.itemsize, term.per_row, write_only=True, layout=layout)
        order = _deepest_first(list(targets))
        if loop.row_axes or loop.needs_whole_rows:
            absorb_neighbours(order, list(targets))
            absorb_terms(order, lambda operation: heavy_handler(backend, operation))
            order = _deepest_first(list(targets))
        self._ports = Ports(order)
        ports = self._ports.all
        stages = self._group(order)
        self._ports.homes.update(targets)
        ports += targets.values()
        if self.is_copy:
            stages, ports[0].may_splat, ports[0].may_stride, ports[1].write_only = [], False, False, False
        self.stages = stages
        finish = finish_ports(list(targets), self._ports)
        self._ports.number()
        rows = [self._assemble(stage) for stage in stages]
        self._ports.number()

        in_memory = [port for port in ports if port.role <= RAW]
        self.shortcut = [port.index if port else -1 for port in finish]
        self.layouts = [port.layout for port in in_memory]
        self.nanoseconds += sum(_MOVE * port.item for port in in_memory if not port.per_row)
        self.native = _native.Loop(
            backend,
            [(p.role, p.item, p.per_row, p.may_splat, p.may_stride, p.write_only, p.bits) for p in ports],
            [self._row(stage, details) for stage, details in zip(stages, rows, strict=True)],
            sum(1 << axis for axis in loop.row_axes),
            loop.needs_whole_rows,
            max(in_memory, key=lambda port: _lead(port, bool(loop.row_axes))).index,
            self.nanoseconds,
        )

    def _group(self, order: list[Operation]) -> list[Stage]:
        stages: list[Stage] = []
        run: Stage | None = None
        for operation in order:
            if operation.kind in ("load", "product", "constant"):
                self._ports.homes[operation] = self._given(operation)
                continue
            if operation.kind != "run":
                stage = Stage([operation])
                if run is None or any(self._ports.stage_of.get(arg) is run for arg in operation.args):
                    run = None
                    stages.append(stage)
                else:
                    stages.insert(-1, stage)
            else:
                head = run.operations[0] if run and len(run.operations) < _LONGEST_RUN else None
                if not head or (head.width, head.per_row) != (operation.width, operation.per_row):
                    run = Stage([])
                    stages.append(run)
                assert run is not None
                stage = run
                run.operations.append(operation)
            self._ports.stage_of[operation] = stage
        return stages

    def _given(self, operation: Operation) -> Port:
        item = operation.dtype.itemsize
        if operation.kind == "constant":
            return self._ports.add(Port(CONSTANT, item, bits=operation.detail))
        term: Term = operation.detail
        self.nanoseconds += 4 * _MOVE * item if term.detail else 0
        layout = term.layouts[0] if term.layouts else None
        allowed = self._ports.may_splat(operation), self._ports.may_stride(operation)
        return self._ports.add(Port(LOAD, item, term.per_row, *allowed, layout=layout))

    def _assemble(self, stage: Stage) -> list[int]:
        first = stage.operations[0]
        details = self._assemble_run(stage) if first.kind == "run" else self._assemble_other(first, stage)
        for operation in stage.operations:
            self._ports.release(operation.args, SLOT)
        return details

    def _assemble_other(self, operation: Operation, stage: Stage) -> list[int]:
        kind, item, term = operation.kind, operation.dtype.itemsize, operation.detail
        self._spend(operation, {"softmax": _HEAVY, "normalize": 3 * _MOVE, "gather": _HEAVY * 2}.get(kind, _MOVE))
        self.flops += {"softmax": 5, "normalize": 6, "reduce": 1}.get(kind, 0)
        for arg in operation.args:
            stage.reads[self._ports.read(arg, stage)] = None  # even a constant
            # A spread may be read straight from its source, whose slot must then not be reused.
            self._ports.unread[arg] -= kind != "spread"
        if kind == "spread":
            self._ports.homes[operation] = self._ports.add(
                Port(SPREAD, item, may_splat=self._ports.may_splat(operation))
            )
        self._ports.write(operation, stage, from_registers=kind in ROW_KERNELS)
        if kind in ROW_KERNELS:
            return list(operation.detail.details())
        if kind in ("gather", "iota"):
            stage.reads = {self._ports.add(Port(RAW, item, layout=layout)): None for layout in term.layouts}
            return self._gather_details(term) if kind == "gather" else []
        if kind == "cast":
            return [NATIVE_DTYPE[operation.detail], NATIVE_DTYPE[operation.dtype]]
        return operation.detail.details(operation) if kind == "reduce" else []

    def _spend(self, operation: Operation, cost: float) -> None:
        if not operation.per_row or operation.kind == "reduce":
            self.nanoseconds += cost * operation.width * 64 / self._backend.vector_bytes

    def _assemble_run(self, stage: Stage) -> list[int]:
        run = RunAssembler(self._backend, self._ports, stage)
        has_sweep = run.assemble()
        for operation in stage.operations:
            self.flops += operation.dtype.kind == "f" and not operation.per_row
            light = _DIVIDE if operation.detail in ("divide", "sqrt") else _LIGHT
            self._spend(operation, _HEAVY if operation in run.heavy else light)
        return [len(run.heavy), has_sweep]

    @staticmethod
    def _row(stage: Stage, details: list[int]) -> tuple[Any, ...]:
        first = stage.operations[0]
        code = [(h, a.index if a else 0, b.index if b else 0, out.index if out else 0) for h, a, b, out in stage.code]
        reads, writes = [port.index for port in stage.reads], [port.index for port in stage.writes]
        details = details + [port.index for port in stage.narrow]
        return STAGES.index(first.kind), first.per_row, first.width, reads, writes, code, details


def _deepest_first(roots: list[Operation]) -> list[Operation]:
    """Arguments before their readers. The deepest comes first, so that few results have to wait."""
    return depth_first(roots, lambda operation: sorted(operation.args, key=lambda arg: -arg.depth))


def _lead(port: Port, reduces: bool) -> tuple[bool, int]:
    """A reduction follows its fullest load through memory; any other loop follows a store."""
    moving = sum(key(stride) != 0 for stride in port.layout.strides) if port.layout else 0
    return port.role == (LOAD if reduces else STORE) and not port.per_row, moving
