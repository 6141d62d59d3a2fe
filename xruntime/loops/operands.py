"""The operands of a loop's stages: where each operation's result is kept, and which stages use it."""

from __future__ import annotations

from dataclasses import dataclass, field

from xruntime._native import Role
from xruntime.loops.operations import Elementwise, Operation, Reduction
from xruntime.program.layout import Layout
from xruntime.program.records import KernelName, OperandRecord


@dataclass(eq=False, slots=True)
class Operand:
    role: Role
    item: int
    per_row: bool = False
    may_splat: bool = False
    may_stride: bool = False
    write_only: bool = False
    bits: int = 0
    layout: Layout | None = None
    index: int = -1

    def record(self) -> OperandRecord:
        return OperandRecord(
            self.role, self.item, self.per_row, self.may_splat, self.may_stride, self.write_only, self.bits
        )


Code = tuple[KernelName, Operand | None, Operand | None, Operand | None]  # out = kernel(a, b), before numbering


@dataclass(eq=False, slots=True)
class Stage:
    operations: list[Operation]
    reads: dict[Operand, None] = field(default_factory=dict)
    writes: dict[Operand, None] = field(default_factory=dict)


class Operands:
    def __init__(self, order: list[Operation]) -> None:
        self.all: list[Operand] = []
        self.homes: dict[Operation, Operand] = {}
        self.stage_of: dict[Operation, Stage] = {}
        self.readers: dict[Operation, list[Operation]] = {operation: [] for operation in order}
        for operation in order:
            for arg in operation.args:
                self.readers[arg].append(operation)
        self.unread = {operation: len(readers) for operation, readers in self.readers.items()}
        self._free: dict[tuple[Role, bool], list[Operand]] = {}

    def add(self, operand: Operand) -> Operand:
        self.all.append(operand)
        return operand

    def number(self) -> None:
        """An epilogue's block comes first, then the operands in memory. Doing it again keeps the loads' numbers."""
        self.all.sort(key=lambda x: (x.role is not Role.load or x.layout is not None, x.role > Role.raw))
        for index, operand in enumerate(self.all):
            operand.index = index

    def may_splat(self, operation: Operation) -> bool:
        """Chains take a scalar for any argument, and reductions for their second."""
        return all(
            isinstance(reader, Elementwise) or (isinstance(reader, Reduction) and reader.args[0] is not operation)
            for reader in self.readers[operation]
        )

    def may_stride(self, operation: Operation) -> bool:
        return all(reader.applies("widen") and reader.width == 4 for reader in self.readers[operation])

    def read(self, operation: Operation, stage: Stage) -> Operand:
        operand = self.homes[operation]
        operand.write_only = False
        if operand not in stage.writes and operand.role not in (Role.temporary, Role.constant):
            stage.reads[operand] = None
        return operand

    def write(self, operation: Operation, stage: Stage, *, from_registers: bool = False) -> Operand:
        operand = self.homes.get(operation) or self._new_home(operation, stage)
        operand.write_only &= from_registers
        if operand.role is not Role.temporary:
            stage.writes[operand] = None
        return operand

    def release(self, operations: tuple[Operation, ...], role: Role) -> None:
        for operation in operations:
            operand = self.homes.get(operation)
            if operand and operand.role is role and not self.unread[operation]:
                self._free.setdefault((role, operand.per_row), []).append(self.homes.pop(operation))

    def _new_home(self, operation: Operation, stage: Stage) -> Operand:
        item = operation.dtype.itemsize
        stays_within = all(self.stage_of[reader] is stage for reader in self.readers[operation])
        role = Role.temporary if stays_within else Role.slot
        free = self._free.get((role, operation.per_row))
        operand = self.homes[operation] = free.pop() if free else self.add(Operand(role, item, operation.per_row))
        operand.item = max(operand.item, item)
        return operand
