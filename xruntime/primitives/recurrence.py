"""A recurrent layer as one step. Its cell is a formula for one unit, which becomes ordinary fused loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.dtypes import FLOAT64, DType, NDArray
from xruntime.graph.sizes import product
from xruntime.graph.value import Value, ValueOf, in_order
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.primitives.views import stretch
from xruntime.program.layout import Layout
from xruntime.program.records import KERNEL_DTYPE, LoopRecord, MatMulTypes

Times = Callable[[Value, int], Value]
# `cell(times, state, inputs)` gives the next state and then the output, by elementwise ops on scalars.
# `times(x, gate)` is this unit's element of the product of all units' `x` with that gate's weights.
Cell = Callable[[Times, list[Value], list[Value]], list[Value]]


class Place(NamedTuple):
    """Where a loop finds or leaves a value: in one of the step's accesses, in a gate's sums, or in a state."""

    access: int | None = None
    gate: int | None = None
    state: int | None = None
    is_next: bool = False  # the state after this time step


class GateProduct(NamedTuple):
    state: int
    first_gate: int
    gates: int


class PhaseOptions(NamedTuple):
    products: list[GateProduct]
    places: list[Place]  # of the loop's operands in memory
    loop: LoopRecord


class DirectionOptions(NamedTuple):
    phases: list[PhaseOptions]
    is_backward: bool


class RecurrenceOptions(NamedTuple):
    types: MatMulTypes
    directions: list[DirectionOptions]
    gates: int
    carried: int
    states: int  # with those that only go from one phase to another
    is_packed: bool


class _Read(Value):
    __slots__ = ("place",)

    def __init__(self, dtype: DType, place: Place) -> None:
        super().__init__((), dtype)
        self.place = place

    def attributes(self) -> Hashable:
        return self.place


class _Phase(NamedTuple):
    """What can be done before a product needs the other units' results."""

    products: list[GateProduct]
    stores: dict[Place, Value]

    @property
    def order(self) -> list[Value]:
        return in_order(self.stores.values())

    def described(self) -> Hashable:
        numbers = {value: number for number, value in enumerate(self.order)}
        values = [(type(x), x.attributes(), x.dtype, *[numbers[operand] for operand in x.operands]) for x in numbers]
        return tuple(self.products), tuple(values), tuple([(at, numbers[x]) for at, x in self.stores.items()])


def _phases(cell: Cell, dtype: DType, carried: int, inputs: Sequence[Value]) -> list[_Phase]:
    """The cell's formula, cut wherever it multiplies something other than a state."""
    state: list[Value] = [_Read(dtype, Place(state=number)) for number in range(carried)]
    numbers = {x: number for number, x in enumerate(state)}
    factors: dict[int, int] = {}  # each gate's state
    phases: list[_Phase] = []

    def add_phase(stores: dict[Place, Value]) -> None:
        read = [x.place.gate for x in in_order(stores.values()) if isinstance(x, _Read)]
        products: list[GateProduct] = []
        for gate in sorted({gate for gate in read if gate is not None}):
            last = products[-1] if products else None
            if last and (last.state, last.first_gate + last.gates) == (factors[gate], gate):
                products[-1] = last._replace(gates=last.gates + 1)
            else:
                products.append(GateProduct(factors[gate], gate, 1))
        phases.append(_Phase(products, stores))

    def times(x: Value, gate: int) -> Value:
        if x not in numbers:
            numbers[x] = len(numbers)
            add_phase({Place(state=numbers[x]): x})
        factors[gate] = numbers[x]
        return _Read(dtype, Place(gate=gate))

    first = _first_input(carried)
    *following, output = cell(times, state, [_Read(x.dtype, Place(access)) for access, x in enumerate(inputs, first)])
    stores = {Place(state=number, is_next=True): x for number, x in enumerate(following)}
    add_phase(stores | {Place(first - 1): output})
    return phases


def _first_input(carried: int) -> int:
    """Among the accesses, after the weights, the first and the last states, and the output."""
    return 2 + 2 * carried


class Recurrence(StepValue):
    """Gives the outputs, of shape (steps, directions, rows, units), and then the last states.

    Each direction is a cell and whether it goes backwards. The weights are (directions, units, gates * units), the
    first states (directions, rows, units), and the inputs broadcast to the outputs' shape.
    """

    __slots__ = ("_directions", "_gates")
    name = "recurrence"

    def __init__(
        self,
        directions: Sequence[tuple[Cell, bool]],
        gates: int,
        weights: Value,
        firsts: Sequence[Value],
        inputs: Sequence[Value],
    ) -> None:
        shape, dtype = (inputs[0].shape[0], *firsts[0].shape), weights.dtype
        stretched = [stretch(x, shape) for x in inputs]
        super().__init__(shape, dtype, weights, *firsts, *stretched, others=[(shape[1:], dtype)] * len(firsts))
        self._directions = [(_phases(cell, dtype, len(firsts), inputs), back) for cell, back in directions]
        self._gates = gates

    def attributes(self) -> Hashable:
        return tuple([(*[phase.described() for phase in phases], back) for phases, back in self._directions])

    def packed_operand(self, operands: list[Layout]) -> int | None:
        return 0 if operands[0].is_fixed_weight else None

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        carried = len(self.results) - 1
        weights, inputs = operands[0].astype(FLOAT64), operands[1 + carried :]
        outputs = np.empty(tuple(map(value_of, self.shape)), self.dtype)
        lasts = [np.array(first) for first in operands[1 : 1 + carried]]
        for way, (phases, is_backward) in enumerate(self._directions):
            gates = np.split(weights[way], self._gates, 1)
            for time in range(len(outputs))[:: -1 if is_backward else 1]:
                held = {Place(state=number): last[way] for number, last in enumerate(lasts)}
                held |= {Place(access): x[time, way] for access, x in enumerate(inputs, _first_input(carried))}
                for phase in phases:
                    for state, first, count in phase.products:
                        for gate in range(first, first + count):
                            held[Place(gate=gate)] = (held[Place(state=state)] @ gates[gate]).astype(self.dtype)
                    held |= zip(phase.stores, _evaluated(phase, held, value_of), strict=True)
                outputs[time, way] = held[Place(_first_input(carried) - 1)]
                for number, last in enumerate(lasts):
                    last[way] = held[Place(state=number, is_next=True)]
        return [outputs, *lasts]

    def lower(self, site: Site) -> None:
        (weights, *operands), (outputs, *lasts) = site.operands, site.results
        carried, types = len(lasts), MatMulTypes(dtype := KERNEL_DTYPE[self.dtype], dtype, dtype)
        is_packed = self.packed_operand(site.operands) is not None
        if is_packed:
            access, types, _ = site.packed(weights, types, self.ndim)
        else:
            access = site.access(weights, (0, *weights.strides))
        accesses = [access, *[site.access(state, (0, *state.strides)) for state in (*operands[:carried], *lasts)]]
        accesses += [site.access(layout, layout.strides) for layout in (outputs, *operands[carried:])]
        directions = [
            DirectionOptions([_lowered(phase, site) for phase in phases], back) for phases, back in self._directions
        ]
        states = carried + max(len(direction.phases) for direction in directions) - 1
        options = RecurrenceOptions(types, directions, self._gates, carried, states, is_packed)
        steps, *rows, units = self.shape
        label = Label("{0} times {1} x {2} @ {2} x {3}", (steps, product(rows), units, self._gates * units))
        site.emit("recurrence", self.shape, accesses, options, Cost((*self.shape, self._gates * units), 0.03, 2), label)


def _evaluated(phase: _Phase, held: dict[Place, NDArray], value_of: ValueOf) -> Iterable[NDArray]:
    arrays: dict[Value, NDArray] = {}
    for x in phase.order:
        found = held[x.place] if isinstance(x, _Read) else x.reference(value_of, *map(arrays.__getitem__, x.operands))
        arrays[x] = np.array(found, x.dtype)
    return [arrays[x] for x in phase.stores.values()]


def _lowered(phase: _Phase, site: Site) -> PhaseOptions:
    reads = [x for x in phase.order if isinstance(x, _Read)]
    loop, positions = site.formula(reads, list(phase.stores.values()))
    places = [*[x.place for x in reads], *phase.stores]
    return PhaseOptions(phase.products, [places[position] for position in positions], loop)
