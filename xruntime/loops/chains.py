"""Assembles a chain of elementwise ops into instructions.

A chain works on a strip of eight vectors at a time. An accumulator is a set of registers that holds one strip, and
an instruction is `accumulator = op(accumulator, other)`, where `other` is an accumulator, an operand or a constant.
This is register allocation for the one to three accumulators that a build has. An op too long to unroll is "heavy":
it works from memory to memory, and no accumulator survives it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from xruntime._native import FROM_CONSTANT, FROM_OPERAND, Backend, Form, Role
from xruntime.graph.dtypes import UNSIGNED, DType
from xruntime.loops.operands import Code, Operand, Operands, Stage
from xruntime.loops.operations import Elementwise, Literal, Operation
from xruntime.program.records import KERNEL_DTYPE, ChainOptions, Instruction, KernelName

_MOST_ACCUMULATORS = 3


@functools.cache
def _kernel(
    backend: Backend,
    functor: str,
    dtype: DType,
    form: Form = Form.accumulate,
    accumulator: int = 0,
    source: int = FROM_OPERAND,
) -> KernelName | None:
    name = KernelName(functor, KERNEL_DTYPE[dtype], form, accumulator, source)
    return name if backend.has_kernel(*name) else None


def heavy_kernel(backend: Backend, operation: Elementwise) -> KernelName | None:
    """None if the operation runs in registers."""
    functor, dtype = operation.functor, operation.dtype
    if functor == "copy" or (not operation.per_row and _kernel(backend, functor, dtype)):
        return None
    return _kernel(backend, functor, dtype, Form.memory)


class Chain:
    def __init__(self, backend: Backend, operands: Operands, stage: Stage) -> None:
        self._backend, self._operands, self._stage = backend, operands, stage
        self.operations = [operation for operation in stage.operations if isinstance(operation, Elementwise)]
        self.heavy: set[Operation] = set()
        self._lane = UNSIGNED[stage.operations[0].width]
        self._held: list[Operation | None] = [None for k in range(_MOST_ACCUMULATORS) if self._move("store", k)]
        # For each value, the positions ahead where it is wanted in registers, before any heavy op loses them.
        self._uses: dict[Operation, list[int]] = {}
        self._code: list[Code] = []
        self._single_op: Code | None = None
        self._byte_operands: dict[Operand, None] = {}
        self._assemble()

    def options(self) -> ChainOptions:
        """Once the operands have their numbers."""
        single_op = _numbered(self._single_op) if self._single_op else None
        of_bytes = [operand.index for operand in self._byte_operands]
        return ChainOptions(list(map(_numbered, self._code)), single_op, of_bytes)

    def _assemble(self) -> None:
        operands, stage = self._operands, self._stage
        plain_loop = self._plain_loop()
        args = [operands.homes[arg] for arg in self.operations[0].args]
        light: list[Elementwise] = []
        for operation in self.operations:
            if kernel := heavy_kernel(self._backend, operation):
                self._in_registers(light)
                light = []
                self.heavy.add(operation)
                reads = [operands.read(arg, stage) for arg in operation.args]
                self._emit(kernel, reads[0], reads[-1], operands.write(operation, stage, from_registers=True))
                self._done_with_args(operation)
            else:
                light.append(operation)
        self._in_registers(light)
        self._emit(self._move("stop"))
        if plain_loop:
            self._single_op = plain_loop, args[0], args[-1], operands.homes[self.operations[-1]]

    def _plain_loop(self) -> KernelName | None:
        """The kernel for the whole chain, if that is one op, or a predicate that is wanted only as bytes."""
        first, *others = self.operations
        if not others:
            return _kernel(
                self._backend, first.functor, self._lane if first.applies("copy") else first.dtype, Form.single_op
            )
        is_private = first not in self._operands.homes and len(self._operands.readers[first]) == 1
        if len(others) == 1 and is_private and _gives_bytes_of(others[0], first):
            return _kernel(self._backend, first.functor, first.dtype, Form.single_test)
        return None

    def _in_registers(self, operations: list[Elementwise]) -> None:
        self._uses = {operation: [] for operation in operations}
        for position in reversed(range(len(operations))):
            for arg in operations[position].args:
                self._uses.setdefault(arg, []).append(position)
        for operation in operations:
            if operation.functor == "to_bool":
                self._narrow(operation)
            else:
                target = self._widen(operation) if operation.functor == "widen" else self._compute(operation)
                self._held[target] = operation
                is_read_later = len(self._uses[operation]) < len(self._operands.readers[operation])
                if operation in self._operands.homes or is_read_later:
                    self._store(target)
            self._held = [value if value and self._uses[value] else None for value in self._held]
            self._done_with_args(operation)

    def _widen(self, operation: Operation) -> int:
        target, operand = self._vacate(), self._operands.read(operation.args[0], self._stage)
        self._byte_operands[operand] = None
        self._emit(self._move("widen", target), operand)
        return target

    def _narrow(self, operation: Operation) -> None:
        (mask,) = operation.args
        if mask not in self._held:
            self._load(mask, self._vacate())
        self._uses[mask].pop()
        operand = self._operands.write(operation, self._stage)
        self._byte_operands[operand] = None
        self._emit(self._move("to_bool", self._held.index(mask)), None, None, operand)

    def _compute(self, operation: Elementwise) -> int:
        """Returns the accumulator of the result."""
        functor, args = operation.functor, operation.args
        first = min(args, key=self._cost_to_overwrite)
        form, others = (Form.accumulate, args[1:]) if first is args[0] else (Form.reversed, args[:1])
        self._uses[first].pop()
        target = self._take(first)
        kernel_for = functools.partial(_kernel, self._backend, functor, operation.dtype, form, target)
        if others:
            self._apply(kernel_for, others[0], operation, target)
        elif functor != "copy":
            self._emit(kernel_for(FROM_OPERAND))
        return target

    def _cost_to_overwrite(self, value: Operation) -> tuple[bool, ...]:
        is_away, is_wanted = value not in self._held, len(self._uses[value]) > 1
        return isinstance(value, Literal), is_away and None not in self._held, is_wanted, is_away

    def _take(self, value: Operation) -> int:
        """An accumulator that holds the value, and may be overwritten."""
        if value not in self._held:
            self._load(value, self._vacate())
        holder = self._held.index(value)
        if not self._uses[value] or isinstance(value, Literal):
            return holder
        spare = self._vacate()
        if spare != holder:
            self._emit(self._move("load", spare, holder))
        return spare

    def _apply(
        self, kernel_for: Callable[[int], KernelName | None], other: Operation, result: Operation, target: int
    ) -> None:
        self._held[target] = result
        self._uses[other].pop()
        if other not in self._held:
            operand = self._operands.read(other, self._stage)
            if operand.role is Role.constant:
                return self._emit(kernel_for(FROM_CONSTANT) or kernel_for(FROM_OPERAND), operand)
            # An operand in memory arrives sooner through a load of its own.
            if None not in self._held or not (operand.role is Role.load or self._uses[other]):
                return self._emit(kernel_for(FROM_OPERAND), operand)
            self._load(other, self._held.index(None))
        self._emit(kernel_for(self._held.index(other)))

    def _vacate(self) -> int:
        """A free accumulator; else the one whose value is in memory too, or is wanted last."""

        def gain(accumulator: int) -> tuple[bool, float]:
            value = self._held[accumulator]
            return (value in self._operands.homes, self._uses[value][-1]) if value else (True, math.inf)

        chosen = max(range(len(self._held)), key=gain)
        if self._held[chosen] and self._held[chosen] not in self._operands.homes:
            self._store(chosen)
        self._held[chosen] = None
        return chosen

    def _load(self, value: Operation, target: int) -> None:
        operand = self._operands.read(value, self._stage)
        own = self._move(f"load{operand.index}", target) if operand.role is Role.load else None
        self._emit(own or self._move("load", target), operand)
        self._held[target] = value

    def _store(self, accumulator: int) -> None:
        value = self._held[accumulator]
        assert value is not None
        operand = self._operands.write(value, self._stage, from_registers=True)
        self._emit(self._move("store", accumulator), None, None, operand)

    def _done_with_args(self, operation: Operation) -> None:
        for arg in operation.args:
            self._operands.unread[arg] -= 1
        self._operands.release(operation.args, Role.temporary)

    def _move(self, name: str, accumulator: int = 0, source: int = FROM_OPERAND) -> KernelName | None:
        return _kernel(self._backend, name, self._lane, Form.accumulate, accumulator, source)

    def _emit(
        self, kernel: KernelName | None, a: Operand | None = None, b: Operand | None = None, out: Operand | None = None
    ) -> None:
        assert kernel, "an op has no kernel for its dtype"
        self._code.append((kernel, a, b, out))


def _gives_bytes_of(operation: Elementwise, mask: Operation) -> bool:
    source, last = operation.args[0], operation.args[-1]
    keeps_lowest_bit = operation.applies("bitwise_and") and isinstance(last, Literal) and last.bits == 1
    return source is mask and (operation.applies("to_bool") or (keeps_lowest_bit and operation.width == 1))


def _numbered(code: Code) -> Instruction:
    kernel, a, b, out = code
    return Instruction(kernel, a.index if a else 0, b.index if b else 0, out.index if out else 0)
