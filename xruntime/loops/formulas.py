"""A formula on scalars as a fused loop, for a step that gives that loop its operands block by block."""

from __future__ import annotations

from collections.abc import Sequence

from xruntime._native import Backend, BufferKind
from xruntime.compiler.steps import Loop, Term
from xruntime.graph.value import Value, in_order
from xruntime.loops.operations import LinkTable
from xruntime.loops.stages import StagedLoop
from xruntime.program.layout import Storage, dense_layout
from xruntime.program.records import LoopRecord

_BLOCK = (2, 2)  # stands for any matrix


def formula_loop(
    backend: Backend, reads: Sequence[Value], results: Sequence[Value], link_table: LinkTable
) -> tuple[LoopRecord, list[int]]:
    """The loop, and for each of its operands in memory, a position among the reads and then the results."""
    layouts = [dense_layout(Storage(BufferKind.arena), _BLOCK, x.itemsize) for x in (*reads, *results)]
    terms = {x: Term("load", x.dtype, x, layouts=(layout,)) for x, layout in zip(reads, layouts, strict=False)}
    for x in in_order(results):
        if x not in terms:
            terms[x] = Term("map" if x.operands else "constant", x.dtype, x, tuple([terms[arg] for arg in x.operands]))
    stores = [(terms[x], layout) for x, layout in zip(results, layouts[len(reads) :], strict=True)]
    staged = StagedLoop(backend, Loop(_BLOCK, terms=list(terms.values()), stores=stores), link_table)
    return staged.record, [layouts.index(layout) for layout in staged.layouts if layout]
