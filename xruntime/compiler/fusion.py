"""Builds steps: each stored value's expression becomes a loop, and loops that share work become one."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from xruntime._native import BufferKind
from xruntime.compiler.buffers import Buffers
from xruntime.compiler.steps import FUSIBLE, GIVEN, KernelStep, Loop, LoopStep, Step, Term
from xruntime.compiler.stored import Stored
from xruntime.graph.sizes import Shape, key, keys
from xruntime.graph.value import Constant, Value
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.reductions import AlongRows, Reduce
from xruntime.primitives.step import StepValue
from xruntime.primitives.views import Broadcast, Reshape, Transpose, View, base_of, split_views
from xruntime.program.layout import Layout, Storage, dense_layout, long_axes

Path = tuple[View, ...]  # views between a value and the loop that reads it, the nearest to the value first


class _LoopBuilder:
    def __init__(self, stored: Stored, buffers: Buffers, shape: Shape, members: list[Value]) -> None:
        self.stored, self.buffers, self.shape, self.axes = stored, buffers, shape, long_axes(shape)
        self.members = set(members)
        self.loop = Loop(tuple([shape[axis] for axis in self.axes]))
        self.terms: dict[tuple[int, ...], Term] = {}

    def store(self, term: Term, target: Layout) -> None:
        self.loop.stores.append((term, target.stretched(self.shape).along(self.axes)))

    def add(self, value: Value) -> None:
        if isinstance(value, (Reduce, AlongRows)):
            reduces = isinstance(value, Reduce)
            term = Term("rows", value.dtype, value, (self.expand(value.operands[0]),), per_row=reduces)
            self.loop.terms.append(term)
            self.loop.row_axes = tuple(self.axes.index(axis) for axis in _row_axes(value))
            self.loop.needs_whole_rows |= not reduces
        else:
            term = self.expand(value)
        self.store(term, self.buffers.layout(value))

    def expand(self, root: Value) -> Term:
        """The root's term, with its views pushed down to the loads."""
        terms = self.terms
        stack: list[tuple[Value, Path, list[tuple[int, ...]] | None]] = [(*_strip(root, ()), None)]
        result = _name(*stack[0][:2])
        while stack:
            value, path, args = stack.pop()
            name = _name(value, path)
            if name in terms:
                continue
            computed = value not in self.stored or (not path and value in self.members)
            if args is not None:
                term = Term("map", value.dtype, value, tuple([terms[arg] for arg in args]))
            elif computed and isinstance(value, Map):
                operands = [_strip(operand, path) for operand in value.operands]
                stack.append((value, path, [_name(*operand) for operand in operands]))
                stack += [(*operand, None) for operand in operands]
                continue
            else:
                term = self._leaf(value, path, computed)
            terms[name] = term
            self.loop.terms.append(term)
        return terms[result]

    def _leaf(self, value: Value, path: Path, computed: bool) -> Term:
        if isinstance(value, Constant) and value.size == 1:
            return Term("constant", value.dtype, value)
        if computed and isinstance(value, Iota):
            counter = Layout(Storage(BufferKind.counter), value.shape, (1,))
            return Term("iota", value.dtype, value, layouts=(self._viewed(counter, path),))
        if computed and isinstance(value, Gather):
            table, index = map(self.buffers.layout, value.operands)
            both = (self._viewed(table.along(range(1, len(table.shape))), path), self._viewed(index, path))
            return Term("gather", value.dtype, value, layouts=both, table_axis=(table.shape[0], table.strides[0]))
        moves = [view for view in path if not isinstance(view, (Reshape, Broadcast))]
        is_partial = not all(isinstance(view, Transpose) for view in moves)
        layouts = (self._viewed(self.buffers.layout(value), path),)
        return Term("load", value.dtype, value, (), layouts, is_moved=bool(moves), is_partial=is_partial)

    def _viewed(self, layout: Layout, path: Path) -> Layout:
        for view in path:
            layout = view.strided(layout)
        return layout.along(self.axes)


def _strip(value: Value, path: Path) -> tuple[Value, Path]:
    if not isinstance(value, View):
        return value, path
    base, views = split_views(value)
    return base, (*views, *path)


def _name(value: Value, path: Path) -> tuple[int, ...]:
    return (id(value), *map(id, path))


def _row_axes(value: Value) -> tuple[int, ...]:
    axes = value.axes if isinstance(value, (Reduce, AlongRows)) else ()
    return tuple([axis for axis in axes if key(value.operands[0].shape[axis]) != 1])


def _domain(value: Value) -> Shape:
    return value.operands[0].shape if isinstance(value, Reduce) else value.shape


def _connected(members: list[Value], stored: Stored) -> list[list[Value]]:
    """Splits values of one level and shape into sets that share an operand or a result.

    A shared load does not join the readers of different matmuls, since each can be the epilogue of its own.
    """
    if len(members) == 1:
        return [members]
    parents = list(range(len(members)))
    kernels: list[set[Value]] = [set() for _ in members]

    def find(index: int) -> int:
        while parents[index] != index:
            parents[index] = index = parents[parents[index]]
        return index

    def join(first: int, second: int, is_load: bool) -> None:
        first, second = find(first), find(second)
        if not (is_load and kernels[first] and kernels[second] and kernels[first].isdisjoint(kernels[second])):
            parents[first] = second
            kernels[second] |= kernels[first]

    owners, own = {member: index for index, member in enumerate(members)}, set(members)
    links: list[tuple[int, int, bool]] = []
    for index, member in enumerate(members):
        stack = [] if isinstance(member, Gather) else list(member.operands)
        while stack:
            value = stack.pop()
            if isinstance(value, View) and keys(value.shape) != keys(value.operands[0].shape) and _is_given(value):
                continue
            base = base_of(value)
            if isinstance(base, StepValue) and base.takes_epilogue:
                kernels[index].add(base)
            if value in owners:
                links.append((owners[value], index, base in stored and base not in own))
                continue
            owners[value] = index
            if value not in stored and not isinstance(value, Gather):
                stack += value.operands
    for link in sorted(links, key=lambda link: link[2]):
        join(*link)
    groups: dict[int, list[Value]] = {}
    for index, member in enumerate(members):
        groups.setdefault(find(index), []).append(member)
    return list(groups.values())


def _is_given(view: Value) -> bool:
    return isinstance(base_of(view), GIVEN)


def build_steps(stored: Stored, buffers: Buffers, fuse: bool) -> list[Step]:
    levels = stored.levels()
    steps: list[Step] = []
    siblings: dict[Hashable, list[Value]] = {}
    claims: dict[Hashable, tuple[int, ...]] = {}  # a loop reduces over one set of axes
    for value in stored.order:
        if value not in levels or value not in stored:
            continue
        for result in value.results if isinstance(value, StepValue) else [value]:
            storage = buffers.layout(result).storage
            storage.reason = storage.reason or stored.reasons.get(result) or _why_stored(value)
        level = levels[value]
        if isinstance(value, (Assemble, StepValue)):
            steps += _own_steps(value, level, stored, buffers)
            continue
        name: Hashable = (level, keys(_domain(value))) if fuse else id(value)
        if (axes := _row_axes(value)) and claims.setdefault(name, axes) != axes:
            name = (name, axes)
        siblings.setdefault(name, []).append(value)
    for members in siblings.values():
        for group in _connected(members, stored):
            builder = _LoopBuilder(stored, buffers, _domain(group[0]), [v for v in group if isinstance(v, FUSIBLE)])
            for value in group:
                builder.add(value)
            steps.append(LoopStep(levels[group[0]], builder.loop))
    return steps


def _why_stored(value: Value) -> str:
    """For a value that no loop could compute as it reads it. `attach_epilogues` explains those that take one."""
    if isinstance(value, StepValue):
        return "" if value.takes_epilogue else f"{value.name} is a kernel of its own"
    if isinstance(value, Assemble):
        return "it is assembled from pieces"
    return "the reduction must end before its result is read"


def _own_steps(value: Assemble | StepValue, level: int, stored: Stored, buffers: Buffers) -> list[Step]:
    settled = buffers.in_place.settled.get(value, 0)

    def copy(piece: Value, target: Layout) -> list[Step]:
        builder = _LoopBuilder(stored, buffers, piece.shape, [])
        builder.store(builder.expand(piece), target)
        loops = _split_if_overlapping(builder.loop, piece) if settled else [builder.loop]
        return [LoopStep(level, loop) for loop in loops]

    steps: list[Step] = []
    if isinstance(value, Assemble):
        first = 1 if value in buffers.extensions else settled
        for piece, region in zip(value.operands[first:], value.regions[first:], strict=True):
            steps += copy(piece, buffers.layout(value).window(region, piece.shape))
    else:
        operands, results = value.operands, list(map(buffers.layout, value.results))
        if value.updates_first_operand:
            steps, operands = [] if settled else copy(operands[0], results[0]), operands[1:]
        steps.append(KernelStep(level, None, value, list(map(buffers.layout, operands)), results))
    for earlier, later in itertools.pairwise(steps):
        later.after.append(earlier)
    if steps and settled:
        steps[0].overwrites = True
    return steps


def _split_if_overlapping(loop: Loop, piece: Value) -> list[Loop]:
    """A loop that could read an element after it has replaced it writes to a buffer, which is then copied."""
    ((result, target),) = loop.stores

    def is_safe(term: Term, read: Layout) -> bool:
        if read.storage.owner is not target.storage.owner:
            return True
        return term.kind == "load" and (read.same_elements(target) or read.is_apart_from(target, piece.itemsize))

    if all(is_safe(term, read) for term in loop.terms for read in term.layouts):
        return [loop]
    storage = Storage(BufferKind.arena, piece.nbytes, value=piece, reason="it overlaps the elements that it replaces")
    buffer = dense_layout(storage, loop.shape, piece.itemsize)
    loop.stores = [(result, buffer)]
    load = Term("load", piece.dtype, piece, (), (buffer,))
    return [loop, Loop(loop.shape, terms=[load], stores=[(load, target)])]
