"""Builds steps: each stored value's expression becomes a loop, and loops that share work become one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from xruntime.compiler.layout import Layout, Storage, long_axes
from xruntime.compiler.placement import FUSIBLE, GIVEN, Placement
from xruntime.graph.dtypes import DType
from xruntime.graph.sizes import Shape, key, keys
from xruntime.graph.value import Constant, Value
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Assemble, Gather, Scatter
from xruntime.primitives.reductions import AlongRows, Reduce, Softmax
from xruntime.primitives.views import Slice, Transpose, View

Path = tuple[Value, ...]  # views between a value and the loop that reads it, the nearest to the value first


@dataclass(eq=False, slots=True)
class Term:
    """One value within a loop."""

    kind: str  # "load", "constant", "map", "gather", "iota", "reduce", "softmax", "normalize", "spread" or "same"
    dtype: DType
    value: Value
    args: tuple[Term, ...] = ()
    layouts: tuple[Layout, ...] = ()  # what it reads, over the loop's axes
    detail: Any = None  # a gather's indexed axis; whether a load is moved about
    per_row: bool = False


@dataclass(eq=False, slots=True)
class Loop:
    shape: Shape  # without the axes that are known to be 1
    row_axes: tuple[int, ...] = ()
    terms: list[Term] = field(default_factory=list)  # arguments first
    stores: list[tuple[Term, Layout]] = field(default_factory=list)
    needs_whole_rows: bool = False


@dataclass(eq=False, slots=True)
class Step:
    """A loop; or a value with a kernel of its own, and for a product, the loop that is its epilogue."""

    level: int
    loop: Loop | None = None
    value: Value | None = None
    operands: list[Layout] = field(default_factory=list)  # of `value`
    target: Layout | None = None
    after: Step | None = None  # writes the same storage first

    def reads(self) -> Iterator[Storage]:
        yield from (layout.storage for layout in self.operands)
        if self.loop:
            yield from (layout.storage for term in self.loop.terms for layout in term.layouts)

    def writes(self) -> Iterator[Storage]:
        if self.target:
            yield self.target.storage
        if self.loop:
            yield from (layout.storage for _, layout in self.loop.stores)


class _LoopBuilder:
    def __init__(self, placement: Placement, shape: Shape, members: list[Value]) -> None:
        self.placement, self.shape, self.axes = placement, shape, long_axes(shape)
        self.members = set(map(id, members))
        self.loop = Loop(tuple([shape[axis] for axis in self.axes]))
        self.terms: dict[tuple[int, ...], Term] = {}

    def store(self, term: Term, target: Layout) -> None:
        self.loop.stores.append((term, target.stretched(self.shape).along(self.axes)))

    def add(self, value: Value) -> None:
        if isinstance(value, (Reduce, AlongRows)):
            reduces = isinstance(value, Reduce)
            kind = "reduce" if reduces else "softmax" if isinstance(value, Softmax) else "normalize"
            term = Term(kind, value.dtype, value, (self.expand(value.operands[0]),), per_row=reduces)
            self.loop.terms.append(term)
            self.loop.row_axes = tuple(self.axes.index(axis) for axis in _row_axes(value))
            self.loop.needs_whole_rows |= not reduces
        else:
            term = self.expand(value)
        self.store(term, self.placement.in_memory(value))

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
            computed = not self.placement.is_stored(value) or (not path and id(value) in self.members)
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
            counter = Layout(Storage("counter"), value.shape, (1,))
            return Term("iota", value.dtype, value, layouts=(self._viewed(counter, path),))
        if computed and isinstance(value, Gather):
            table, index = map(self.placement.in_memory, value.operands)
            layouts = (self._viewed(table.along(range(1, len(table.shape))), path), self._viewed(index, path))
            return Term("gather", value.dtype, value, layouts=layouts, detail=(table.shape[0], table.strides[0]))
        moved = any(isinstance(view, (Transpose, Slice)) for view in path)
        return Term("load", value.dtype, value, (), (self._viewed(self.placement.in_memory(value), path),), moved)

    def _viewed(self, layout: Layout, path: Path) -> Layout:
        for view in path:
            viewed = layout.viewed(view, even=True)
            assert viewed is not None  # placement copies what strides cannot reshape
            layout = viewed
        return layout.along(self.axes)


def _strip(value: Value, path: Path) -> tuple[Value, Path]:
    views = []
    while isinstance(value, View):
        views.append(value)
        value = value.operands[0]
    return value, (*reversed(views), *path) if views else path


def _name(value: Value, path: Path) -> tuple[int, ...]:
    return (id(value), *map(id, path))


def _row_axes(value: Value) -> tuple[int, ...]:
    axes = value.axes if isinstance(value, (Reduce, AlongRows)) else ()
    return tuple([axis for axis in axes if key(value.operands[0].shape[axis]) != 1])


def _domain(value: Value) -> Shape:
    return value.operands[0].shape if isinstance(value, Reduce) else value.shape


def _connected(members: list[Value], placement: Placement) -> list[list[Value]]:
    """Splits values of one level and shape into sets that share an operand or a result."""
    if len(members) == 1:
        return [members]
    parents = list(range(len(members)))

    def find(index: int) -> int:
        while parents[index] != index:
            parents[index] = index = parents[parents[index]]
        return index

    owners = {id(member): index for index, member in enumerate(members)}
    for index, member in enumerate(members):
        stack = [] if isinstance(member, Gather) else list(member.operands)
        while stack:
            value = stack.pop()
            if isinstance(value, View) and keys(value.shape) != keys(value.operands[0].shape) and _is_given(value):
                continue
            if id(value) in owners:
                parents[find(owners[id(value)])] = find(index)
                continue
            owners[id(value)] = index
            if not placement.is_stored(value) and not isinstance(value, Gather):
                stack += value.operands
    groups: dict[int, list[Value]] = {}
    for index, member in enumerate(members):
        groups.setdefault(find(index), []).append(member)
    return list(groups.values())


def _is_given(view: Value) -> bool:
    return isinstance(_strip(view, ())[0], GIVEN)


def build_steps(placement: Placement, fuse: bool) -> list[Step]:
    levels = placement.levels()
    steps: list[Step] = []
    siblings: dict[Hashable, list[Value]] = {}
    claims: dict[Hashable, tuple[int, ...]] = {}  # a loop reduces over one set of axes
    for value in placement.order:
        if id(value) not in levels or not placement.is_stored(value):
            continue
        level = levels[id(value)]
        if not isinstance(value, (*FUSIBLE, Reduce, AlongRows)):
            steps += _own_steps(value, level, placement)
            continue
        name: Hashable = (level, keys(_domain(value))) if fuse else id(value)
        if (axes := _row_axes(value)) and claims.setdefault(name, axes) != axes:
            name = (name, axes)
        siblings.setdefault(name, []).append(value)
    for members in siblings.values():
        for group in _connected(members, placement):
            builder = _LoopBuilder(placement, _domain(group[0]), [v for v in group if isinstance(v, FUSIBLE)])
            for value in group:
                builder.add(value)
            steps.append(Step(levels[id(group[0])], builder.loop))
    return steps


def copy_step(value: Value, target: Layout, level: int, placement: Placement, after: Step | None = None) -> Step:
    builder = _LoopBuilder(placement, value.shape, [])
    builder.store(builder.expand(value), target)
    return Step(level, builder.loop, after=after)


def _own_steps(value: Value, level: int, placement: Placement) -> list[Step]:
    target = placement.in_memory(value)
    steps: list[Step] = []
    if isinstance(value, Assemble):
        for piece, region in zip(value.operands, value.regions, strict=True):
            place = target.window(region, piece.shape)
            steps.append(copy_step(piece, place, level, placement, steps[-1] if steps else None))
        return steps
    operands = value.operands
    if isinstance(value, Scatter):
        steps, operands = [copy_step(operands[0], target, level, placement)], operands[1:]
    layouts = [placement.in_memory(operand) for operand in operands]
    return [*steps, Step(level, None, value, layouts, target, steps[0] if steps else None)]
