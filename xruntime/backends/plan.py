"""A plan: one variant's program, and what Python needs to describe it and to word its faults."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from xruntime import _native
from xruntime.backends.registers import Registers
from xruntime.backends.summary import StepSummary, TensorType, type_of
from xruntime.graph import sizes
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Node, Slot
from xruntime.graph.sizes import Dim
from xruntime.graph.value import Value, ValueOf

Fault = tuple[Node | None, Callable[[int, int, ValueOf], Exception]]


@dataclass(eq=False)
class Plan:
    program: _native.Program
    definition: Definition
    dtypes: list[DType]  # of the inputs, then the outputs
    tensors: dict[Slot, TensorType]
    arena_bytes: Dim
    registers: dict[tuple[int], tuple[int]]
    steps: list[StepSummary] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    arrays: list[Any] = field(default_factory=list)  # constants that the program points into
    interpreter: Callable[[list[Any], list[int]], None] | None = None

    def value_of(self, registers: Sequence[int]) -> ValueOf:
        """Evaluates sizes for the call that left these registers."""
        known = {name: registers[index] for name, (index,) in self.registers.items()}
        return lambda dim: int(sizes.fold(sizes.resolve(dim), known, sizes.evaluate))

    def raise_fault(self, tag: int, value: int, limit: int, registers: Sequence[int]) -> NoReturn:
        origin, error = self.faults[tag]
        value_of = self.value_of(registers)
        raise self.in_context(error(value, limit, value_of), origin, value_of)

    def in_context(self, error: Exception, origin: Node | None, value_of: ValueOf) -> Exception:
        if origin is None:
            return error
        return type(error)(f"{origin.describe(self.tensors.__getitem__, value_of)}: {error}")  # type: ignore[arg-type]


def start_registers(replay: Replay, outputs: list[Value]) -> Registers:
    return Registers([value.ndim for value in (*replay.inputs, *outputs)])


def finish_plan(
    replay: Replay,
    outputs: list[Value],
    registers: Registers,
    steps: Sequence[_native.Step] = (),
    *,
    arena_bytes: Dim = 0,
    picoseconds: Dim = 0,
    fits: dict[int, Dim] | None = None,
    works_in_place: bool = False,
) -> Plan:
    """Adds what every backend needs: the guards, and the shapes of the externals."""
    shapes = [list(range(first, first + x.ndim)) for first, x in zip(registers.dims, replay.inputs, strict=False)]
    shapes += [registers.each(output.shape) for output in outputs]
    externals = [(shape, registers.strides[i], registers((fits or {}).get(i, 1))) for i, shape in enumerate(shapes)]
    totals = registers(arena_bytes), registers(picoseconds)
    for size, expected in replay.table.guards:
        registers.guard(size, expected)
    for leaf in replay.table.leaves():
        registers.unresolved(leaf)
    program = _native.Program(
        len(replay.inputs),
        externals,
        registers.elements,
        registers.values,
        registers.shape_code,
        registers.stride_code,
        *totals,
        works_in_place,
        list(steps),
    )
    dtypes = [value.dtype for value in (*replay.inputs, *outputs)]
    tensors = {slot: type_of(value) for slot, value in replay.values.items()}
    return Plan(program, replay.definition, dtypes, tensors, arena_bytes, registers.of_size)
