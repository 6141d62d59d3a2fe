"""What the compiler makes of a graph: steps, each of which is one pass over memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from xruntime._native import BufferKind
from xruntime.graph.dtypes import DType
from xruntime.graph.sizes import Shape
from xruntime.graph.value import Constant, Input, SizeScalar, Value
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Gather
from xruntime.primitives.step import StepValue, Twin
from xruntime.program.layout import Layout, Storage

GIVEN = (Input, Constant, SizeScalar)  # in memory before any step runs
FUSIBLE = (Map, Gather, Iota)  # a loop can compute any one element by itself

TermKind = Literal[
    "load",
    "constant",
    "block",  # the results that an epilogue is given
    "map",
    "gather",
    "iota",
    "rows",  # a reduction, a softmax or a normalisation
    "same",  # as its argument, which an earlier part of the loop made
    "broadcast",  # its argument has one value for each row, and this sees it along the row
]


@dataclass(eq=False, slots=True)
class Term:
    """One value within a loop."""

    kind: TermKind
    dtype: DType
    value: Value
    args: tuple[Term, ...] = ()
    layouts: tuple[Layout, ...] = ()  # what it reads, over the loop's axes
    per_row: bool = False
    is_moved: bool = False  # a load whose elements are not at their own positions
    is_partial: bool = False  # a load that may leave some elements out
    table_axis: Shape = ()  # the length and the stride of a gather's indexed axis


@dataclass(eq=False, slots=True)
class Loop:
    shape: Shape  # without the axes that are known to be 1
    row_axes: tuple[int, ...] = ()  # those that it reduces or normalises
    terms: list[Term] = field(default_factory=list)  # arguments first
    stores: list[tuple[Term, Layout]] = field(default_factory=list)
    needs_whole_rows: bool = False  # it uses a row's result within that row

    def move_axes(self, shape: Shape, positions: list[int]) -> None:
        """Makes its axes those at `positions` of another shape."""

        def moved(layout: Layout) -> Layout:
            strides = dict(zip(positions, layout.strides, strict=True))
            return Layout(layout.storage, shape, tuple([strides.get(k, 0) for k in range(len(shape))]), layout.offset)

        for term in self.terms:
            term.layouts = tuple(map(moved, term.layouts))
        self.shape, self.stores = shape, [(term, moved(layout)) for term, layout in self.stores]


@dataclass(eq=False, slots=True)
class Step:
    level: int  # it reads only the results of lower levels
    loop: Loop | None
    after: list[Step] = field(default_factory=list, kw_only=True)  # that must run first, though it reads none of them
    overwrites: bool = field(default=False, kw_only=True)  # it begins a write in place

    def read_layouts(self) -> Iterator[Layout]:
        if self.loop:
            yield from (layout for term in self.loop.terms for layout in term.layouts)

    def reads(self) -> Iterator[Storage]:
        return (layout.storage for layout in self.read_layouts())

    def writes(self) -> Iterator[Storage]:
        if self.loop:
            yield from (layout.storage for _, layout in self.loop.stores)

    def in_arena(self) -> list[Storage]:
        return [storage.owner for storage in (*self.reads(), *self.writes()) if storage.kind is BufferKind.arena]

    def values(self) -> list[Value]:
        """Those that it computes."""
        terms = self.loop.terms if self.loop else []
        return [term.value for term in terms if term.kind not in ("load", "constant", "same", "broadcast")]


@dataclass(eq=False, slots=True)
class LoopStep(Step):
    loop: Loop


@dataclass(eq=False, slots=True)
class KernelStep(Step):
    """A primitive with a kernel of its own. Its `loop` is its epilogue, if it takes one."""

    value: StepValue
    operands: list[Layout]
    results: list[Layout]
    twin: Twin | None = None

    def read_layouts(self) -> Iterator[Layout]:
        yield from self.operands
        if self.twin:
            yield self.twin.b
        yield from Step.read_layouts(self)

    def writes(self) -> Iterator[Storage]:
        yield from (layout.storage for layout in self.results)
        yield from Step.writes(self)

    def values(self) -> list[Value]:
        return [self.value, *([self.twin.value] if self.twin else []), *Step.values(self)]
