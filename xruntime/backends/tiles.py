"""Assembles a loop into a tile program: ports, stages, and code for the accumulator machine."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from xruntime import _native
from xruntime.backends.lanes import Lanes, Operation
from xruntime.compiler.fusion import Loop, Term
from xruntime.compiler.layout import Layout
from xruntime.graph.dtypes import DTYPES, UINT8, UINT16, UINT32, UINT64, DType
from xruntime.graph.sizes import key

# These follow the enums of native/runtime/loop.h and native/kernels.
LOAD, STORE, RAW, SLOT, SPREAD, TEMPORARY, CONSTANT = range(7)
ACCUMULATE, REVERSED, MEMORY = range(3)
STAGES = ("run", "cast", "reduce", "softmax", "spread", "gather", "iota")
COMBINES = ("sum", "prod", "max", "min", "fmax", "fmin")
NATIVE_DTYPE = {dtype: index for index, dtype in enumerate(DTYPES[1:])}
UNSIGNED = {dtype.itemsize: dtype for dtype in (UINT8, UINT16, UINT32, UINT64)}

_LONGEST_RUN = 128  # bounds the stack in builds whose handlers do not jump to each other
# Nanoseconds for a byte of a result, with 64-byte vectors.
_LIGHT, _MOVE, _DIVIDE, _HEAVY = 0.002, 0.005, 0.012, 0.04


@functools.cache
def _handler(backend: _native.Backend, functor: str, dtype: DType, form: int) -> int:
    if functor in ("load", "store", "where", "stop"):
        dtype = UNSIGNED[dtype.itemsize]
    return backend.handler(functor, NATIVE_DTYPE[dtype], form)


@dataclass(eq=False, slots=True)
class _Port:
    role: int
    item: int
    per_row: bool = False
    may_splat: bool = False
    write_only: bool = False
    bits: int = 0
    layout: Layout | None = None
    index: int = -1


@dataclass(eq=False, slots=True)
class _Stage:
    operations: list[Operation]
    reads: dict[_Port, None] = field(default_factory=dict)
    writes: dict[_Port, None] = field(default_factory=dict)
    code: list[tuple[int, _Port | None, _Port | None, _Port | None]] = field(default_factory=list)


class TileProgram:
    """`layouts` are the operands in memory, in the order of their ports; None is a product's result."""

    def __init__(self, backend: _native.Backend, loop: Loop, gather_details: Callable[[Term], list[int]]) -> None:
        self._backend, self._gather_details = backend, gather_details
        self._ports: list[_Port] = []
        self._homes: dict[Operation, _Port] = {}
        self._free: dict[tuple[int, bool], list[_Port]] = {}
        self._readers: dict[Operation, list[Operation]] = {}
        self._stage_of: dict[Operation, _Stage] = {}
        self._unread: dict[Operation, int] = {}
        self.nanoseconds, self.flops = 0.0, 0

        results = Lanes(loop).stored
        self.is_copy = len(results) == 1 and results[0].kind in ("load", "product") and not loop.row_axes
        targets: dict[Operation, _Port] = {}
        for result, (term, layout) in zip(results, loop.stores, strict=True):
            if result in targets or result.kind in ("load", "product", "constant", "spread"):
                result = Operation("run", result.dtype, term.per_row, (result,), "copy")
            targets[result] = _Port(STORE, result.dtype.itemsize, term.per_row, write_only=True, layout=layout)
        stages = self._group(list(targets))
        self._homes.update(targets)
        self._ports += targets.values()
        if self.is_copy:
            stages, self._ports[0].may_splat, self._ports[1].write_only = [], False, False
        rows = [self._assemble(stage) for stage in stages]

        self._ports.sort(key=lambda port: (port.role != LOAD or port.layout is not None, port.role > RAW))
        for index, port in enumerate(self._ports):
            port.index = index
        in_memory = [port for port in self._ports if port.role <= RAW]
        self.layouts = [port.layout for port in in_memory]
        self.nanoseconds += sum(_MOVE * port.item for port in in_memory if not port.per_row)
        self.native = _native.Loop(
            backend,
            [(p.role, p.item, p.per_row, p.may_splat, p.write_only, p.bits) for p in self._ports],
            [self._row(stage, details) for stage, details in zip(stages, rows, strict=True)],
            sum(1 << axis for axis in loop.row_axes),
            loop.needs_whole_rows,
            max(in_memory, key=lambda port: _lead(port, bool(loop.row_axes))).index,
            self.nanoseconds,
        )

    def _group(self, roots: list[Operation]) -> list[_Stage]:
        """Stages in order. The deepest operand comes first, so that the other can wait in memory."""
        stages: list[_Stage] = []
        run: _Stage | None = None
        for operation in self._in_order(roots):
            if operation.kind in ("load", "product", "constant"):
                self._homes[operation] = self._given(operation)
                continue
            if operation.kind != "run":
                stage = _Stage([operation])
                if run is None or any(self._stage_of.get(arg) is run for arg in operation.args):
                    run = None
                    stages.append(stage)
                else:
                    stages.insert(-1, stage)
            else:
                head = run.operations[0] if run and len(run.operations) < _LONGEST_RUN else None
                if not head or (head.dtype.itemsize, head.per_row) != (operation.dtype.itemsize, operation.per_row):
                    run = _Stage([])
                    stages.append(run)
                assert run is not None
                stage = run
                run.operations.append(operation)
            self._stage_of[operation] = stage
        return stages

    def _in_order(self, roots: list[Operation]) -> list[Operation]:
        order: list[Operation] = []
        seen: set[Operation] = set()
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            operation, ready = stack.pop()
            if ready:
                order.append(operation)
                self._readers[operation] = []
                for arg in operation.args:
                    self._readers[arg].append(operation)
            elif operation not in seen:
                seen.add(operation)
                stack.append((operation, True))
                stack += [(arg, False) for arg in sorted(operation.args, key=lambda arg: -arg.depth)[::-1]]
        self._unread = {operation: len(readers) for operation, readers in self._readers.items()}
        return order

    def _add(self, port: _Port) -> _Port:
        self._ports.append(port)
        return port

    def _only_runs_read(self, operation: Operation) -> bool:
        return all(reader.kind == "run" for reader in self._readers[operation])

    def _given(self, operation: Operation) -> _Port:
        item = operation.dtype.itemsize
        if operation.kind == "constant":
            return self._add(_Port(CONSTANT, item, bits=operation.detail))
        term: Term = operation.detail
        self.nanoseconds += 4 * _MOVE * item if term.detail else 0
        layout = term.layouts[0] if term.layouts else None
        return self._add(_Port(LOAD, item, term.per_row, self._only_runs_read(operation), layout=layout))

    def _home(self, operation: Operation) -> _Port:
        """Where a result is kept for its readers."""
        if operation not in self._homes:
            stage, item = self._stage_of[operation], operation.dtype.itemsize
            role = TEMPORARY if all(self._stage_of[r] is stage for r in self._readers[operation]) else SLOT
            free = self._free.get((role, operation.per_row))
            port = self._homes[operation] = free.pop() if free else self._add(_Port(role, item, operation.per_row))
            port.item = max(port.item, item)
        return self._homes[operation]

    def _read(self, operation: Operation, stage: _Stage) -> _Port:
        port = self._homes[operation]
        port.write_only = False
        if port not in stage.writes and port.role not in (TEMPORARY, CONSTANT):
            stage.reads[port] = None
        return port

    def _write(self, operation: Operation, stage: _Stage) -> _Port:
        port = self._home(operation)
        port.write_only &= operation.kind == "run" and not self._through_memory(operation)
        if port.role != TEMPORARY:
            stage.writes[port] = None
        return port

    def _release(self, operations: list[Operation], role: int) -> None:
        for operation in operations:
            port = self._homes.get(operation)
            if port and port.role == role and not self._unread[operation]:
                self._free.setdefault((role, port.per_row), []).append(self._homes.pop(operation))

    def _assemble(self, stage: _Stage) -> list[int]:
        first = stage.operations[0]
        details = self._assemble_run(stage) if first.kind == "run" else self._assemble_other(first, stage)
        self._release([arg for operation in stage.operations for arg in operation.args], SLOT)
        return details

    def _assemble_other(self, operation: Operation, stage: _Stage) -> list[int]:
        kind, item, term = operation.kind, operation.dtype.itemsize, operation.detail
        self._spend(operation, {"softmax": _HEAVY, "gather": _HEAVY * 2}.get(kind, _MOVE))
        self.flops += {"softmax": 5, "reduce": 1}.get(kind, 0)
        for arg in operation.args:
            self._read(arg, stage)
            # A spread may be read straight from its source, whose slot must then not be reused.
            self._unread[arg] -= kind != "spread"
        if kind == "spread":
            self._homes[operation] = self._add(_Port(SPREAD, item, may_splat=self._only_runs_read(operation)))
        self._write(operation, stage)
        if kind in ("gather", "iota"):
            stage.reads = {self._add(_Port(RAW, item, layout=layout)): None for layout in term.layouts}
            return self._gather_details(term) if kind == "gather" else []
        if kind == "cast":
            return [NATIVE_DTYPE[operation.detail], NATIVE_DTYPE[operation.dtype]]
        return [COMBINES.index(term.value.combine), NATIVE_DTYPE[operation.dtype]] if kind == "reduce" else []

    def _spend(self, operation: Operation, cost: float) -> None:
        if not operation.per_row or operation.kind == "reduce":
            self.nanoseconds += cost * operation.dtype.itemsize * 64 / self._backend.vector_bytes

    def _through_memory(self, operation: Operation) -> int:
        if operation.detail == "copy" or (not operation.per_row and self._find(operation, ACCUMULATE)):
            return 0
        return self._find(operation, MEMORY)

    def _find(self, operation: Operation, form: int, functor: str | None = None) -> int:
        return _handler(self._backend, functor or operation.detail, operation.dtype, form)

    def _takes_accumulator(self, reader: Operation, held: Operation | None) -> bool:
        if self._through_memory(reader) or reader.args.count(held) != 1:
            return False
        return reader.detail != "where" or reader.args[0] is held

    def _assemble_run(self, stage: _Stage) -> list[int]:
        code, held = stage.code, None
        for operation, following in zip(stage.operations, [*stage.operations[1:], None], strict=True):
            args = list(operation.args)
            self.flops += operation.dtype.kind == "f" and not operation.per_row
            if handler := self._through_memory(operation):
                ports: list[Any] = [self._read(arg, stage) for arg in args]
                code.append((handler, ports[0], ports[-1], self._write(operation, stage)))
                self._spend(operation, _HEAVY)
                held = None
            else:
                if not self._takes_accumulator(operation, held):
                    held = args[0]
                    code.append((self._find(operation, ACCUMULATE, "load"), self._read(held, stage), None, None))
                form = ACCUMULATE if args[0] is held else REVERSED
                ports = [self._read(arg, stage) for arg in (args[1:] if form == ACCUMULATE else args[:1])] or [None]
                if operation.detail != "copy":
                    handler = self._find(operation, form)
                    assert handler, f"no kernel for {operation.detail} on {operation.dtype}"
                    code.append((handler, ports[0], ports[-1], None))
                self._spend(operation, _DIVIDE if operation.detail in ("divide", "sqrt") else _LIGHT)
                held = operation
                passed_on = (
                    following and self._readers[held] == [following] and self._takes_accumulator(following, held)
                )
                if held in self._homes or not passed_on:
                    code.append((self._find(operation, ACCUMULATE, "store"), None, None, self._write(held, stage)))
            for arg in args:
                self._unread[arg] -= 1
            self._release(args, TEMPORARY)
        code.append((self._find(stage.operations[0], ACCUMULATE, "stop"), None, None, None))
        return []

    @staticmethod
    def _row(stage: _Stage, details: list[int]) -> tuple[Any, ...]:
        first = stage.operations[0]
        code = [(h, a.index if a else 0, b.index if b else 0, out.index if out else 0) for h, a, b, out in stage.code]
        reads, writes = [port.index for port in stage.reads], [port.index for port in stage.writes]
        return STAGES.index(first.kind), first.per_row, first.dtype.itemsize, reads, writes, code, details


def _lead(port: _Port, reduces: bool) -> tuple[bool, int]:
    """A reduction follows its fullest load through memory; any other loop follows a store."""
    moving = sum(key(stride) != 0 for stride in port.layout.strides) if port.layout else 0
    return port.role == (LOAD if reduces else STORE) and not port.per_row, moving
