"""A plan: one variant's program, and what Python needs to describe it and to word its errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from xruntime import _native
from xruntime.backends.summary import StepSummary, TensorType, type_of
from xruntime.compiler.rewriting import Graph
from xruntime.errors import ReadOnlyError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.node import Node, Slot
from xruntime.graph.rules import describe_node
from xruntime.graph.sizes import Dim
from xruntime.graph.value import ValueOf
from xruntime.program.faults import Fault
from xruntime.program.records import BandGroupRecord, External, ProgramRecord, StepRecord
from xruntime.program.registers import Registers


@dataclass(eq=False)
class Plan:
    program: _native.Program
    definition: Definition
    dtypes: list[DType]  # of the inputs, then the outputs
    tensors: dict[Slot, TensorType]
    registers: dict[tuple[int], tuple[int]]
    arena_bytes: Dim = 0
    steps: list[StepSummary] = field(default_factory=list)
    faults: list[tuple[Node | None, Fault]] = field(default_factory=list)
    extends: list[int] = field(default_factory=list)  # as in `Schedule`
    is_partial: bool = False  # whether only a run tells what else a call does
    stop: Any = None  # the end of a part
    kept: Any = None  # the arrays that the program points into, and their weights
    record: ProgramRecord | None = None  # until it has been stored, or is known not to be
    interpreter: Callable[[list[Any], list[int]], None] | None = None

    @classmethod
    def of(cls, replay: Replay, graph: Graph, program: _native.Program, registers: Registers) -> Plan:
        dtypes = [value.dtype for value in (*graph.inputs, *graph.outputs)]
        tensors = {slot: type_of(value) for slot, value in replay.values.items()}
        return cls(program, replay.definition, dtypes, tensors, registers.of_size)

    def value_of(self, registers: Sequence[int]) -> ValueOf:
        """Evaluates sizes for the call that left these registers."""
        known = {name: registers[index] for name, (index,) in self.registers.items()}
        return lambda dim: int(sizes.fold(sizes.resolve(dim), known, sizes.evaluate))

    def raise_fault(self, number: int, value: int, limit: int, registers: Sequence[int]) -> NoReturn:
        origin, fault = self.faults[number]
        value_of = self.value_of(registers)
        raise self.in_context(fault.exception(value, limit, value_of), origin, value_of)

    def check_writes(self, arrays: list[NDArray]) -> None:
        """Raises unless the program may write these inputs in place."""
        slots = self.definition.inputs
        for index in self.definition.writes:
            if not arrays[index].flags.writeable:
                raise ReadOnlyError(f"the function writes to {slots[index]}, which is read-only; pass a copy")
            for other, array in enumerate(arrays):
                if other != index and np.shares_memory(arrays[index], array):
                    raise UnsupportedError(
                        f"the function writes to {slots[index]}, which overlaps {slots[other]}; pass a copy of one"
                    )

    def in_context(self, error: Exception, origin: Node | None, value_of: ValueOf) -> Exception:
        if origin is None:
            return error
        return type(error)(f"{describe_node(origin, self.tensors.__getitem__, value_of)}: {error}")  # type: ignore[arg-type]


def start_registers(graph: Graph) -> Registers:
    return Registers([value.ndim for value in (*graph.inputs, *graph.outputs)])


def make_record(
    graph: Graph,
    registers: Registers,
    steps: Sequence[StepRecord] = (),
    band_groups: Sequence[BandGroupRecord] = (),
    *,
    arena_bytes: Dim = 0,
    picoseconds: Dim = 0,
    fits: dict[int, Dim] | None = None,
    works_in_place: bool = False,
) -> ProgramRecord:
    """Adds what every backend needs: the guards, and the shapes of the externals."""
    shapes = [list(range(first, first + x.ndim)) for first, x in zip(registers.dims, graph.inputs, strict=False)]
    shapes += [registers.each(output.shape) for output in graph.outputs]
    externals = [
        External(shape, registers.strides[i], registers((fits or {}).get(i, 1)), i in graph.writes)
        for i, shape in enumerate(shapes)
    ]
    totals = registers(arena_bytes), registers(picoseconds)
    for size, expected in graph.table.guards:
        registers.guard(size, expected)
    for leaf in graph.table.leaves():
        registers.unresolved(leaf)
    code = registers.shape_code, registers.stride_code
    rest = *code, *totals, works_in_place, list(steps), list(band_groups)
    return ProgramRecord(len(graph.inputs), externals, registers.elements, registers.values, *rest)
