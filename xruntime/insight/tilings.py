"""How each loop of a call would be tiled: as records, and as a line of text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xruntime import _native
from xruntime.backends.plan import Plan
from xruntime.graph.dtypes import NDArray
from xruntime.insight.text import counted

_KINDS = {
    "copy": "copy",
    "non_temporal_copy": "copy",
    "buffered_copy": "copy through a buffer",
    "map": "map",
    "rows": "along rows",
    "short_rows": "along short rows",
    "short_columns": "down short columns",
    "columns": "down columns",
    "long_rows": "along long rows",
}


@dataclass(frozen=True)
class TiledOperand:
    """An operand in memory. The strings are the names of enums in `native/tiling/plan.h`."""

    base: int  # the position of an input or output; after those, the arena; -1 for a constant
    role: str
    mode: str
    spacing: str
    buffering: str


@dataclass(frozen=True)
class Tiling:
    """The fields are those of `native/tiling/plan.h`."""

    method: str  # or "untiled" for the short path, or "empty"
    operands: tuple[TiledOperand, ...] = ()
    height: int = 1
    width: int = 0
    segments: int = 1
    transposed: bool = False
    packed: bool = False  # chains see the tile as one long row
    grid: tuple[int, ...] = ()
    grain: tuple[int, int] = (1, 1)
    parts: int = 1  # of each reduction
    tasks: int = 1
    threads: int = 1
    prefetcher: str = "none"
    prefetch_distance: int = 0
    family: int = 1
    non_temporal: bool = False

    def describe(self, externals: Sequence[str]) -> str:
        """`externals` are the names of the inputs, then of the outputs."""
        if self.method == "empty":
            return "none, since there are no elements"
        if self.method == "untiled":
            clauses = [f"none, {counted(self.width, 'element')} in one pass"]
        else:
            tile = f"{'transposed ' * self.transposed}tiles of {self.height:,} x {self.segments * self.width:,}"
            tasks = f"{counted(self.tasks, 'task')} on {counted(self.threads, 'thread')}"
            clauses = [f"{_KINDS[self.method]}, {tile}, {tasks}"]
        if self.parts > 1:
            clauses.append(f"each reduction in {self.parts:,} parts")
        if buffered := self._buffered(externals):
            clauses.append(f"buffers {', '.join(buffered)}")
        if self.prefetcher != "none":
            clauses.append("prefetches the next tile" if self.prefetcher == "executor" else "prefetches as it reads")
        if self.non_temporal:
            clauses.append("non-temporal stores")
        return "; ".join(clauses)

    def _buffered(self, externals: Sequence[str]) -> list[str]:
        """Leaves out the results of reductions, which are few, and copies, whose kind says it."""
        if self.method.endswith("copy"):
            return []
        names = {**dict(enumerate(externals)), len(externals): "an intermediate"}
        bases = [operand.base for operand in self.operands if operand.buffering in ("tile", "one_row")]
        return list(dict.fromkeys(names.get(base, "a constant") for base in bases))


def plan_tilings(
    plan: Plan,
    registers: Sequence[int],
    arrays: Sequence[NDArray | None] | None,
    threads: int,
    cpu: _native.CpuInfo | None = None,
) -> list[Tiling | None]:
    """One for each step, or None if it is no loop. An input or output without an array is taken to be dense."""
    items = [dtype.itemsize for dtype in plan.dtypes]
    found = _native.plan_tilings(plan.program, registers, arrays or [None] * len(items), items, threads, cpu)
    return [None if fields is None else _tiling(**fields) for fields in found]


def _tiling(operands: Sequence[dict[str, Any]] = (), **fields: Any) -> Tiling:
    return Tiling(operands=tuple(TiledOperand(**operand) for operand in operands), **fields)
