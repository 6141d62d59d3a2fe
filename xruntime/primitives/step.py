"""Primitives that cannot be part of a fused loop, and so are steps of their own.

Each is one class that tells the compiler all about itself: its results, the axis orders that suit it, what it
packs, and the record, cost and label of its native step. The compiler knows none of them by name.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.sizes import Dim, Shape
from xruntime.graph.value import Value, ValueOf
from xruntime.program.faults import Fault
from xruntime.program.layout import AxisOrder, Layout, Storage
from xruntime.program.records import Access, LoopRecord, MatMulTypes, Options, PostOps, Register

Transform = Callable[[NDArray], NDArray | None]


class Cost(NamedTuple):
    shape: Shape  # of the step's loops
    nanoseconds: float  # for each of their iterations, roughly
    flops: int = 0  # likewise


class Label(NamedTuple):
    """How `explain` shows a step's extent: a template, and the sizes that fill it."""

    template: str
    sizes: Shape = ()


class RowWindow(NamedTuple):
    """Row r of a step's result reads `reach` rows of its first operand, from `r * stride - before` on."""

    reach: Dim = 1
    stride: int = 1
    before: Dim = 0


class RestOfEpilogue(NamedTuple):
    """What is left of an epilogue that only starts with post-ops."""

    loop: LoopRecord
    operands: list[int]  # for each of its operands in memory, the whole epilogue's


class Epilogue(NamedTuple):
    """A fused loop that runs on each block of a step's result while that is in cache."""

    record: LoopRecord
    shape: Shape
    layouts: list[Layout | None]  # of its operands in memory; None stands for the block
    post_ops: PostOps | None
    rest: RestOfEpilogue | None

    def post_ops_after(self, sums: DType) -> PostOps | None:
        """For a matmul kernel. One with float sums cannot round."""
        return None if self.post_ops and self.post_ops.rounds and sums.kind == "f" else self.post_ops


class Packed(NamedTuple):
    access: Access
    types: MatMulTypes  # that it was packed for
    program_bytes: int  # that the program packs in all


class Twin(NamedTuple):
    """A second product of the same operand, which a step computes beside its own for its epilogue to read."""

    value: Value
    b: Layout
    block: Storage  # stands for its results among the epilogue's loads


class Site(Protocol):
    """Where one step stands in the program being built."""

    operands: list[Layout]
    results: list[Layout]  # none if an epilogue takes the result
    twin: Twin | None

    def register(self, size: Dim) -> Register: ...

    def access(self, layout: Layout | None, strides: Sequence[Dim]) -> Access:
        """`strides` has one for each axis of the step. None gives an access that is never used."""

    def packed(self, layout: Layout, types: MatMulTypes, rank: int, *, may_narrow: bool = True) -> Packed:
        """The operand that `packed_operand` chose, in packed form: if it may, in the fewest bits that lose nothing."""

    def packed_from(self, layout: Layout, transform: Transform, types: MatMulTypes, rank: int) -> Access | None:
        """The same for what `transform` makes of that operand's stack of matrices, unless it declines."""

    def fault(self, fault: Fault) -> int: ...

    def epilogue(self) -> Epilogue: ...

    def formula(self, reads: Sequence[Value], results: Sequence[Value]) -> tuple[LoopRecord, list[int]]:
        """Elementwise ops on scalars as a loop. Its operands in memory are at these positions of both lists, joined."""

    def emit(
        self, kind: str, shape: Shape, accesses: list[Access], options: Options, cost: Cost, label: Label | None = None
    ) -> None:
        """Appends a native step, whose `kind` is the name that its file in native/steps/ registers."""


class StepValue(Value):
    """With one result, it is that result. With several, it only stands for the step, and `results` has them."""

    __slots__ = ("_results",)
    name: str  # as `explain` and `profile` call it
    takes_epilogue = False
    updates_first_operand = False  # its result starts as that operand, which is then not among the site's operands

    def __init__(
        self, shape: Iterable[Dim], dtype: DType, *operands: Value, others: Sequence[tuple[Shape, DType]] = ()
    ) -> None:
        """`others` are the shapes and dtypes of any results after the first."""
        super().__init__(shape, dtype, *operands)
        types = [(self.shape, dtype), *others] if others else []
        self._results = tuple([Result(self, index, *described) for index, described in enumerate(types)])

    @property
    def results(self) -> tuple[Value, ...]:
        return self._results or (self,)

    def with_operands(self, operands: Iterable[Value]) -> Value:
        other = super().with_operands(operands)
        assert isinstance(other, StepValue)
        other._results = tuple([Result(other, k, x.shape, x.dtype) for k, x in enumerate(self._results)])
        return other

    def result_order(self, index: int) -> AxisOrder | None:
        """How it would lay a result out, if not in C order. An output's strides are the caller's regardless."""
        return None

    def operand_order(self, position: int) -> AxisOrder | None:
        """The order in which it reads an operand fastest, if it cares. It must take any strides regardless."""
        return None

    def needs_adjacent(self, position: int) -> bool:
        """Whether an operand's last axis must have no gaps. If it may have some, the operand is copied first."""
        return False

    def regrouped(self, operands: list[Layout], rows: Shape) -> list[Layout] | None:
        """For an epilogue that splits or joins the result's leading axes into `rows`: operands that give a result
        of (*rows, 1, columns), if there are any."""
        return None

    def packed_operand(self, operands: list[Layout]) -> int | None:
        """The position of a constant operand that it reads in packed form."""
        return None

    def row_window(self, operands: list[Layout], is_first: bool) -> RowWindow | None:
        """If its native step can compute any band of rows alone. The rows are axis 1, or axis 0 of a matrix.

        Unless it `is_first` in its group, it then finds only the band's part of its first operand in memory.
        """
        return None

    def lower(self, site: Site) -> None:
        raise NotImplementedError


class Result(Value):
    """One of a step's several results."""

    __slots__ = ("index",)

    def __init__(self, step: StepValue, index: int, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype, step)
        self.index = index

    def attributes(self) -> Hashable:
        return self.index

    def with_operands(self, operands: Iterable[Value]) -> Value:
        (step,) = operands
        assert isinstance(step, StepValue)
        return step.results[self.index]

    def reference(self, value_of: ValueOf, *operands: Any) -> Any:
        return operands[0][self.index]
