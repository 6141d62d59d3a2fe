"""Joins a kernel such as a matmul with the loop that reads its result, which then runs on each block in cache."""

from __future__ import annotations

from collections import Counter

from xruntime._native import BufferKind
from xruntime.compiler.steps import KernelStep, Loop, LoopStep, Step, Term
from xruntime.graph.sizes import Dim, key, keys
from xruntime.primitives.matmul import Product
from xruntime.primitives.step import Twin
from xruntime.program.layout import Layout, Storage, long_axes


def attach_epilogues(steps: list[Step], fuse: bool) -> list[Step]:
    """Each step that takes an epilogue gets one: the loop that alone reads its result, or else a copy."""
    waiting = {
        step.results[0].storage: step for step in steps if isinstance(step, KernelStep) and step.value.takes_epilogue
    }
    if not waiting:
        return steps
    reads = Counter(storage for step in steps for storage in step.reads())
    writes: dict[Storage, list[int]] = {}  # the levels at which each buffer is written in place
    for step in steps:
        for storage in step.writes():
            if storage.shares:
                writes.setdefault(storage.shares, []).append(step.level)

    def obstacle(reader: Step, kernel: KernelStep) -> str:
        if not fuse:
            return "fuse=False"
        if reads[kernel.results[0].storage] > 1:
            return "several steps read the matmul's result"
        if reader.loop and reader.loop.row_axes:
            return "its reader reduces, and a matmul takes in elementwise ops only"
        if any(kernel.level < level <= reader.level for x in kernel.reads() for level in writes.get(x.owner, ())):
            return "a write replaces what it reads"
        return ""

    joined: dict[Step, Step] = {}
    for step in steps:
        if not isinstance(step, LoopStep):
            continue
        loads = [term for term in step.loop.terms if term.kind == "load" and term.layouts[0].storage in waiting]
        loads.sort(key=lambda term: -waiting[term.layouts[0].storage].level)
        first: tuple[KernelStep, list[Layout], Layout] | None = None  # as it was before it took the loop
        for term, read in [(term, term.layouts[0]) for term in loads]:
            storage = read.storage
            kernel, reason = waiting[storage], "its reader is the epilogue of another matmul"
            if first is None and storage.kind is BufferKind.arena:
                operands = kernel.operands
                if not (reason := obstacle(step, kernel) or _attach(kernel, step.loop, term)):
                    kernel.level, kernel.after, kernel.overwrites = step.level, step.after, step.overwrites
                    joined[step], first = waiting.pop(storage), (kernel, operands, read)
            elif first and _are_twins(*first, kernel, read) and not obstacle(step, kernel):
                _take_twin(first[0], kernel, term)
                joined[waiting.pop(storage)], reason = first[0], ""
            storage.reason = storage.reason or reason
    for kernel in waiting.values():
        block = Term("block", kernel.value.dtype, kernel.value)
        kernel.loop, kernel.results = Loop(kernel.value.shape, terms=[block], stores=[(block, kernel.results[0])]), []
    for step in steps:
        step.after = [joined.get(other, other) for other in step.after]
    return [step for step in steps if step not in joined]


def _attach(kernel: KernelStep, loop: Loop, term: Term) -> str:
    """Works if the loop reads each result once, and its axes can stand for the kernel's. Else says why not."""
    refusal = "its reader is not one pass over the matmul's result in order"
    whole = kernel.value.shape
    order = None if term.is_partial else _dense_order(term.layouts[0], term.dtype.itemsize)
    if not order or key(loop.shape[order[-1]]) != key(whole[-1]):
        return refusal
    *rows, columns = shape = tuple([loop.shape[axis] for axis in order])
    if keys(shape) == keys([whole[axis] for axis in long_axes(whole)]):
        positions, shape = long_axes(whole), whole
    elif regrouped := kernel.value.regrouped(kernel.operands, tuple(rows)):
        kernel.operands = regrouped
        positions, shape = [*range(len(rows)), len(rows) + 1], (*rows, 1, columns)
    else:
        return refusal
    term.kind, term.layouts, term.is_moved = "block", (), False
    loop.move_axes(shape, [positions[order.index(axis)] for axis in range(len(order))])
    kernel.loop, kernel.results = loop, []
    return ""


def _are_twins(first: KernelStep, operands: list[Layout], read: Layout, second: KernelStep, also_read: Layout) -> bool:
    """Whether they multiply one operand by two constant matrices, and are read alike, as in a gated layer."""
    one, other = first.value, second.value
    if (
        first.twin
        or not isinstance(one, Product)
        or type(one) is not type(other)
        or one.dtype is not other.dtype
        or one.attributes() != other.attributes()
    ):
        return False
    if also_read.storage.kind is not BufferKind.arena or keys(one.shape) != keys(other.shape):
        return False
    if one.packed_operand(operands) is None or other.packed_operand(second.operands) is None:
        return False
    shared = [[a, *zeros] for a, _, *zeros in (operands, second.operands)]
    return read.same_as(also_read) and len(shared[0]) == len(shared[1]) and all(map(Layout.same_elements, *shared))


def _take_twin(kernel: KernelStep, twin: KernelStep, term: Term) -> None:
    (read,) = term.layouts
    kernel.twin = Twin(twin.value, twin.operands[1], Storage(BufferKind.counter))
    term.layouts = (Layout(kernel.twin.block, read.shape, read.strides),)


def _dense_order(layout: Layout, item: int) -> list[int] | None:
    """The order of its axes in which a layout has no gaps, outermost first."""
    left, order = list(range(len(layout.shape))), []
    stride: Dim = item
    while left and key(layout.offset) == 0:
        inner = next((axis for axis in reversed(left) if key(layout.strides[axis]) == key(stride)), None)
        if inner is None:
            break
        left.remove(inner)
        order.append(inner)
        stride = stride * layout.shape[inner]
    return None if left else order[::-1]
