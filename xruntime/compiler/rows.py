"""Joins a reduction along rows with the loops that follow it, so that each row is read from memory once."""

from __future__ import annotations

from xruntime._native import BufferKind
from xruntime.compiler.steps import LoopStep, Step, Term
from xruntime.graph import sizes
from xruntime.graph.sizes import keys
from xruntime.primitives.reductions import LONGEST_FUSED_ROW


def fuse_rows(steps: list[Step]) -> list[Step]:
    """`steps` are in order. A group grows while its loops stay within a row."""
    if not any(step.loop and step.loop.row_axes for step in steps):
        return steps
    result: list[Step] = []
    group: _RowGroup | None = None
    for step in steps:
        if group and group.take(step):
            continue
        starts = _RowGroup.can_start(step)
        if group and (
            starts or step.after or step.overwrites or any(storage in group.results for storage in step.reads())
        ):
            result.append(group.step)
            group = None
        if starts:
            group = _RowGroup(step)
        else:
            result.append(step)
    result += [group.step] if group else []
    read = {storage for step in result for storage in step.reads()}
    for step in result:
        if step.loop and step.loop.needs_whole_rows:
            step.loop.stores = [
                (t, at) for t, at in step.loop.stores if at.storage in read or at.storage.kind is not BufferKind.arena
            ]
    return result


def _lies_across_rows(load: Term, first_row_axis: int) -> bool:
    """Whether its adjacent elements belong to different rows, as with channels last. Whole rows would be gathered."""
    return load.dtype.itemsize in keys(load.layouts[0].strides[:first_row_axis])


class _RowGroup:
    def __init__(self, step: Step) -> None:
        assert step.loop is not None
        self.step, self.loop = step, step.loop
        self.lead = self.loop.row_axes[0]
        self.results = {layout.storage: (term, layout) for term, layout in self.loop.stores}

    @staticmethod
    def can_start(step: Step) -> bool:
        loop = step.loop
        if loop is None or not loop.row_axes or loop.row_axes != tuple(range(loop.row_axes[0], len(loop.shape))):
            return False
        loads = [term for term in loop.terms if term.kind == "load"]
        if loads and all(_lies_across_rows(term, loop.row_axes[0]) for term in loads):
            return False
        return loop.row_axes[0] > 0 or len(loop.shape) == 1

    def take(self, step: Step) -> bool:
        loop, shape = step.loop, self.loop.shape
        if loop is None or not isinstance(step, LoopStep) or step.after or step.overwrites:
            return False
        if any(layout.storage.value is not term.value for term, layout in loop.stores):
            return False  # a piece of something larger
        per_row = keys(loop.shape) == keys(shape[: self.lead]) and not loop.row_axes
        if per_row and any(term.kind in ("gather", "iota") for term in loop.terms):
            return False
        if not per_row and (keys(loop.shape) != keys(shape) or loop.row_axes not in ((), self.loop.row_axes)):
            return False
        links = [term for term in loop.terms if any(layout.storage in self.results for layout in term.layouts)]
        if not (links or loop.row_axes) or not all(self._within_row(term, per_row) for term in links):
            return False
        if not self.loop.needs_whole_rows and not sizes.product(shape[self.lead :]) <= LONGEST_FUSED_ROW:
            return False
        if per_row:
            loop.move_axes(shape, list(range(self.lead)))
        for term in loop.terms:
            term.per_row |= per_row
        for term in links:
            source, _ = self.results[term.layouts[0].storage]
            term.kind = "same" if source.per_row == per_row else "broadcast"
            term.args, term.layouts = (source,), ()
        self.loop.terms += loop.terms
        self.loop.stores += loop.stores
        self.loop.needs_whole_rows |= bool(links) or loop.needs_whole_rows
        self.results.update({layout.storage: (term, layout) for term, layout in loop.stores})
        return True

    def _within_row(self, term: Term, per_row: bool) -> bool:
        if term.kind != "load":
            return False
        (read,) = term.layouts
        source, written = self.results[read.storage]
        return (source.per_row and read.same_as(written.along(range(self.lead)))) if per_row else read.same_as(written)
