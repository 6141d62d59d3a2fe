"""Lowers a schedule to the program that C++ runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from xruntime import _native
from xruntime.backends import packing
from xruntime.backends.lanes import NATIVE_DTYPE, UNSIGNED
from xruntime.backends.plan import Fault, Plan, finish_plan, start_registers
from xruntime.backends.summary import Summaries
from xruntime.backends.tiles import TileProgram
from xruntime.compiler.fusion import Step, Term
from xruntime.compiler.layout import Layout, Storage
from xruntime.compiler.pipeline import schedule
from xruntime.graph import sizes
from xruntime.graph.definition import Replay
from xruntime.graph.sizes import Dim, Shape
from xruntime.graph.value import Check, Value
from xruntime.primitives.movement import Scatter, out_of_bounds
from xruntime.primitives.products import Attention, MatMul
from xruntime.primitives.reductions import AlongAxis

_AXIS_FUNCTIONS = ("argmax", "argmin", "cumsum", "cumprod")
_UPDATES = ("replace", "add", "multiply", "minimum", "maximum")
_ENOUGH_ELEMENTS = 1 << 32  # to count as a long call; more could overflow the estimate

Access = tuple[int, int, int, list[int]]


def compile_plan(backend: _native.Backend, replay: Replay, outputs: list[Value], *, fuse: bool) -> Plan:
    return _Lowering(backend, replay, outputs, fuse).plan


class _Lowering:
    def __init__(self, backend: _native.Backend, replay: Replay, outputs: list[Value], fuse: bool) -> None:
        self.backend, self.externals = backend, len(replay.inputs) + len(outputs)
        self.schedule = schedule(replay, outputs, fuse=fuse, arena_gap=_native.ARENA_GAP)
        self.registers = start_registers(replay, outputs)
        self.arrays: list[Any] = []
        self.faults: list[Fault] = []
        self.summaries = Summaries(self.schedule.placement.reasons)
        self.costs: dict[Any, tuple[Shape, float]] = {}
        self.read_as_is = {storage.weight for step in self.schedule.steps for storage in _unpacked_reads(step)}
        self.weight_bytes = sum(_packed_bytes(step) for step in self.schedule.steps)

        steps = [self._lower(step) for step in self.schedule.steps]
        conditions = {index: storage.conditions for index, storage in self.schedule.placement.externals.items()}
        picoseconds = [
            sizes.minimum(sizes.product(shape), _ENOUGH_ELEMENTS) * (int(nanoseconds * 1000) + 1)
            for shape, nanoseconds in self.costs.values()
        ]
        self.plan = finish_plan(
            replay,
            outputs,
            self.registers,
            steps,
            arena_bytes=self.schedule.arena_bytes,
            picoseconds=sum(picoseconds),
            fits={index: functools.reduce(sizes.minimum, needs) for index, needs in conditions.items() if needs},
            works_in_place=len(outputs) == 1 and _works_in_place(self.schedule.steps),
        )
        self.plan.steps, self.plan.faults, self.plan.arrays = self.summaries.steps, self.faults, self.arrays

    def _lower(self, step: Step) -> _native.Step:
        value = step.value
        if value is None:
            native = self._loop(step)
        elif isinstance(value, MatMul):
            native = self._product(step)
        elif isinstance(value, Attention):
            native = self._attention(step, value)
        elif isinstance(value, AlongAxis):
            native = self._along_axis(step, value)
        elif isinstance(value, Scatter):
            native = self._scatter(step, value)
        else:
            assert isinstance(value, Check)
            error = value.error
            self.faults.append((value.origin, lambda place, _, value_of: error(place, value_of)))
            self._note(step, "check", (), 0, 0)
            native = _native.Step.check([self._access(step.operands[0])], len(self.faults) - 1)
        if _native.ARENA_GAP:
            touched = [s for s in (*step.reads(), *step.writes()) if s.kind == "arena"]
            native.in_arena = [(self.registers(s.offset), self.registers(s.nbytes)) for s in touched]
        return native

    def _loop(self, step: Step) -> _native.Step:
        loop = step.loop
        assert loop is not None
        tiles = TileProgram(self.backend, loop, self._gather)
        plain = "copy" if tiles.is_copy else "elementwise"
        kind = "rows" if loop.needs_whole_rows else "reduction" if loop.row_axes else plain
        self._note(step, kind, loop.shape, tiles.nanoseconds, tiles.flops)
        accesses = [self._access(layout) for layout in tiles.layouts if layout]
        return _native.Step.fused(self.registers.each(loop.shape), accesses, tiles.native)

    def _product(self, step: Step) -> _native.Step:
        assert step.loop is not None
        a, b = step.operands
        tiles = TileProgram(self.backend, step.loop, self._gather)
        shape = (*step.loop.shape, a.shape[-1])
        zeros = [self.registers(0)] * len(shape)
        accesses = [self._access(at, (*at.strides, 0)) if at else (-1, 0, zeros[0], zeros) for at in tiles.layouts]
        accesses.append(self._access(a, (*a.strides[:-1], 0, a.strides[-1])))
        is_packed = packing.is_packable(b)
        if is_packed:
            panels = packing.packed(self.backend, b, release=b.storage.weight not in self.read_as_is)
            self.arrays += [panels, b.storage.weight]
            accesses.append((-1, panels.ctypes.data, zeros[0], zeros))
        else:
            accesses.append(self._access(b, (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])))
        self._note(step, "matmul", shape, 0.015, 2)
        weight_bytes = self.weight_bytes if is_packed else 0
        return _native.Step.product(self.registers.each(shape), accesses, tiles.native, tiles.shortcut, weight_bytes)

    def _attention(self, step: Step, value: Attention) -> _native.Step:
        assert step.target is not None
        q, k, v, scale, *bias = step.operands
        shape = (*q.shape[:-1], k.shape[-2], q.shape[-1], v.shape[-1])
        queries, keys, depth, width = range(4)

        def access(layout: Layout, *roles: int) -> Access:
            inner = dict(zip(roles, layout.strides[-2:], strict=True))
            return self._access(layout, (*layout.strides[:-2], *[inner.get(role, 0) for role in range(4)]))

        accesses = [access(q, queries, depth), access(k, keys, depth), access(v, keys, width)]
        accesses += [access(step.target, queries, width), self._access(scale, (0,) * len(shape))]
        accesses += [access(layout, queries, keys) for layout in bias]
        diagonal = -1 if value.diagonal is None else self.registers(value.diagonal)
        self._note(step, "attention", (*shape[:-2], shape[-2] + shape[-1]), 0.03, 2)
        dims = self.registers.each(shape)
        return _native.Step.attention(dims, accesses, self.backend, value.itemsize, diagonal, value.nan_as_zero)

    def _along_axis(self, step: Step, value: AlongAxis) -> _native.Step:
        assert step.target is not None
        order = [axis for axis in range(value.ndim) if axis != value.axis] + [value.axis]
        source, target = step.operands[0].along(order), step.target.along(order)
        self._note(step, value.function, source.shape, 0.3, 1)
        kernel = _AXIS_FUNCTIONS.index(value.function), NATIVE_DTYPE[value.operands[0].dtype]
        accesses = [self._access(source), self._access(target)]
        return _native.Step.along_axis(self.registers.each(source.shape), accesses, self.backend, *kernel)

    def _scatter(self, step: Step, value: Scatter) -> _native.Step:
        assert step.target is not None
        index, updates = step.operands
        accesses = [self._access(updates), self._access(index, (*index.strides, *[0] * (value.ndim - 1)))]
        dtype = UNSIGNED[value.itemsize] if value.combine == "replace" else value.dtype
        self._note(step, "scatter", updates.shape, 1, 0)
        return _native.Step.scatter(
            self.registers.each(updates.shape),
            [*accesses, self._access(step.target)],
            NATIVE_DTYPE[dtype],
            _UPDATES.index(value.combine),
            self.registers(value.shape[0]),
            self._bounds_fault(value),
        )

    def _gather(self, term: Term) -> list[int]:
        return [*self.registers.each(term.detail), self._bounds_fault(term.value)]

    def _bounds_fault(self, value: Value) -> int:
        self.faults.append((value.origin, lambda index, length, _: out_of_bounds(index, length)))
        return len(self.faults) - 1

    def _access(self, layout: Layout, strides: Sequence[Dim] | None = None) -> Access:
        storage, buffer, address, offset = layout.storage, -1, 0, layout.offset
        if storage.kind == "external":
            buffer = storage.external
        elif storage.kind == "arena":
            buffer, offset = self.externals, storage.offset + offset
        elif storage.kind == "size":
            buffer, offset = self.externals + 1, 8 * self.registers(storage.size)
        elif storage.weight is not None:
            self.arrays += [storage.weight.array, storage.weight]
            address = self.arrays[-2].ctypes.data
        else:
            address = _native.COUNTER_ORIGIN
        return (
            buffer,
            address,
            self.registers(offset),
            self.registers.each(layout.strides if strides is None else strides),
        )

    def _note(self, step: Step, kind: str, shape: Shape, nanoseconds: float, flops: int) -> None:
        name = sizes.keys(shape)
        self.costs[name] = (shape, self.costs.get(name, (shape, 0))[1] + nanoseconds)
        self.summaries.add(step, kind, shape, flops)


def _packed_bytes(step: Step) -> int:
    if not isinstance(step.value, MatMul) or not packing.is_packable(step.operands[1]):
        return 0
    return int(sizes.product(step.operands[1].shape[-2:])) * step.value.itemsize


def _unpacked_reads(step: Step) -> list[Storage]:
    reads = list(step.reads())
    if _packed_bytes(step):
        del reads[1]
    return reads


def _works_in_place(steps: list[Step]) -> bool:
    """Whether each element of the output is written after the last read of that element of any input."""
    loop = steps[0].loop
    if len(steps) != 1 or steps[0].value is not None or loop is None or loop.row_axes:
        return False
    return not any(term.kind == "gather" or (term.kind == "load" and term.detail) for term in loop.terms)
