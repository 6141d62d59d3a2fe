"""The operations of a loop, as kernels see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from xruntime._native import Combine, StageKind, Summand
from xruntime.compiler.steps import Term
from xruntime.graph.dtypes import DType
from xruntime.graph.sizes import key
from xruntime.program.layout import Layout
from xruntime.program.records import KERNEL_DTYPE, CastOptions, GatherOptions, Options, ReduceOptions, RowOptions

# Nanoseconds for a byte of a result, with 64-byte vectors.
LIGHT, MOVE, DIVIDE, HEAVY = 0.002, 0.005, 0.012, 0.04


@dataclass(eq=False, slots=True)
class Operation:
    dtype: DType  # that picks its kernel; the result is as wide
    per_row: bool  # it has one element for each row of a reduction
    args: tuple[Operation, ...]
    is_mask: bool = field(default=False, kw_only=True)  # a truth as a lane of all ones or all zeros
    depth: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        if self.args:
            self.depth = 1 + max([arg.depth for arg in self.args])

    @property
    def width(self) -> int:
        """Of the lanes that it works on."""
        return self.dtype.itemsize

    @property
    def varies_along_rows(self) -> bool:
        """If not, a chain reads it as a scalar, where other kernels would need it copied along the row."""
        return True

    def applies(self, *functors: str) -> bool:
        return False


@dataclass(eq=False, slots=True)
class Literal(Operation):
    bits: int

    @property
    def varies_along_rows(self) -> bool:
        return False


@dataclass(eq=False, slots=True)
class Load(Operation):
    layout: Layout | None  # None for the block of results that an epilogue is given
    is_moved: bool

    @property
    def varies_along_rows(self) -> bool:
        return self.layout is None or key(self.layout.strides[-1]) != 0


@dataclass(eq=False, slots=True)
class Elementwise(Operation):
    """A functor on lanes of one width. Neighbours of the same width form a chain."""

    functor: str

    @property
    def width(self) -> int:
        return (self.args[0] if self.functor == "to_bool" else self).dtype.itemsize

    def applies(self, *functors: str) -> bool:
        return self.functor in functors


@dataclass(eq=False, slots=True)
class OwnStage(Operation):
    """An operation that is a whole stage."""

    kind: ClassVar[StageKind]
    nanoseconds: ClassVar[float] = MOVE
    flops: ClassVar[int] = 0

    def options(self, reads: Sequence[int]) -> Options:
        """`reads` are the numbers of its arguments' operands."""
        return ()


@dataclass(eq=False, slots=True)
class Cast(OwnStage):
    source: DType
    kind = StageKind.cast

    def options(self, reads: Sequence[int]) -> Options:
        return CastOptions(KERNEL_DTYPE[self.source], KERNEL_DTYPE[self.dtype])


@dataclass(eq=False, slots=True)
class Reduction(OwnStage):
    combine: Combine
    of_truths: bool
    summand: Summand = Summand.plain
    kind = StageKind.reduce
    flops = 1

    def options(self, reads: Sequence[int]) -> Options:
        return ReduceOptions(self.combine, KERNEL_DTYPE[self.dtype], self.summand, self.of_truths)


@dataclass(eq=False, slots=True)
class RowKernel(OwnStage):
    """f(x * scale + addend) * gain + bias. Its arguments are x and then the `extras`; its numbers are bits."""

    scale: int
    epsilon: int = 0
    centred: bool = False
    extras: tuple[str, ...] = ()

    def options(self, reads: Sequence[int]) -> Options:
        given = dict(zip(self.extras, reads[1:], strict=True))
        return RowOptions(self.scale, self.epsilon, self.centred, *map(given.get, ("addend", "gain", "bias")))


@dataclass(eq=False, slots=True)
class RowSoftmax(RowKernel):
    kind = StageKind.softmax
    nanoseconds = HEAVY
    flops = 5


@dataclass(eq=False, slots=True)
class RowNormalize(RowKernel):
    kind = StageKind.normalize
    nanoseconds = 3 * MOVE
    flops = 6


@dataclass(eq=False, slots=True)
class RowBroadcast(OwnStage):
    """A value for each row, seen along the row."""

    kind = StageKind.broadcast

    @property
    def varies_along_rows(self) -> bool:
        return False


@dataclass(eq=False, slots=True)
class Counter(OwnStage):
    """Gives the positions that its one layout steps through."""

    layouts: tuple[Layout, ...]
    kind = StageKind.iota


@dataclass(eq=False, slots=True)
class Lookup(OwnStage):
    """Reads a table at an index. Those are its two layouts."""

    layouts: tuple[Layout, ...]
    table: GatherOptions
    kind = StageKind.gather
    nanoseconds = 2 * HEAVY

    def options(self, reads: Sequence[int]) -> Options:
        return self.table


LinkTable = Callable[[Term], GatherOptions]  # gives a gather's table its registers and its fault


def bits_of(scalar: Any) -> int:
    return int(scalar.view(f"u{scalar.itemsize}").item())
