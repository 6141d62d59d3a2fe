"""The ports of a tile program: where each operation's result is kept, and which stages use it."""

from __future__ import annotations

from dataclasses import dataclass, field

from xruntime.backends.lanes import Operation
from xruntime.compiler.layout import Layout

LOAD, STORE, RAW, SLOT, SPREAD, TEMPORARY, CONSTANT = range(7)  # as in native/runtime/loop.h


@dataclass(eq=False, slots=True)
class Port:
    role: int
    item: int
    per_row: bool = False
    may_splat: bool = False
    may_stride: bool = False
    write_only: bool = False
    bits: int = 0
    layout: Layout | None = None
    index: int = -1


@dataclass(eq=False, slots=True)
class Stage:
    operations: list[Operation]
    reads: dict[Port, None] = field(default_factory=dict)
    writes: dict[Port, None] = field(default_factory=dict)
    narrow: set[Port] = field(default_factory=set)  # bytes that a run widens, or narrows to
    code: list[tuple[int, Port | None, Port | None, Port | None]] = field(default_factory=list)


class Ports:
    def __init__(self, order: list[Operation]) -> None:
        self.all: list[Port] = []
        self.homes: dict[Operation, Port] = {}
        self.stage_of: dict[Operation, Stage] = {}
        self.readers: dict[Operation, list[Operation]] = {operation: [] for operation in order}
        for operation in order:
            for arg in operation.args:
                self.readers[arg].append(operation)
        self.unread = {operation: len(readers) for operation, readers in self.readers.items()}
        self._free: dict[tuple[int, bool], list[Port]] = {}

    def add(self, port: Port) -> Port:
        self.all.append(port)
        return port

    def number(self) -> None:
        """A product's result comes first, then the operands in memory. Later ports leave the loads' numbers alone."""
        self.all.sort(key=lambda port: (port.role != LOAD or port.layout is not None, port.role > RAW))
        for index, port in enumerate(self.all):
            port.index = index

    def may_splat(self, operation: Operation) -> bool:
        """Runs take a scalar for any operand, and reductions for their second."""
        return all(
            reader.kind == "run" or (reader.kind == "reduce" and reader.args[0] is not operation)
            for reader in self.readers[operation]
        )

    def may_stride(self, operation: Operation) -> bool:
        return all(r.kind == "run" and r.detail == "widen" and r.width == 4 for r in self.readers[operation])

    def read(self, operation: Operation, stage: Stage) -> Port:
        port = self.homes[operation]
        port.write_only = False
        if port not in stage.writes and port.role not in (TEMPORARY, CONSTANT):
            stage.reads[port] = None
        return port

    def write(self, operation: Operation, stage: Stage, *, from_registers: bool = False) -> Port:
        port = self.homes.get(operation) or self._new_home(operation, stage)
        port.write_only &= from_registers
        if port.role != TEMPORARY:
            stage.writes[port] = None
        return port

    def release(self, operations: tuple[Operation, ...], role: int) -> None:
        for operation in operations:
            port = self.homes.get(operation)
            if port and port.role == role and not self.unread[operation]:
                self._free.setdefault((role, port.per_row), []).append(self.homes.pop(operation))

    def _new_home(self, operation: Operation, stage: Stage) -> Port:
        item = operation.dtype.itemsize
        role = TEMPORARY if all(self.stage_of[reader] is stage for reader in self.readers[operation]) else SLOT
        free = self._free.get((role, operation.per_row))
        port = self.homes[operation] = free.pop() if free else self.add(Port(role, item, operation.per_row))
        port.item = max(port.item, item)
        return port
