"""Keeps every read of an array ahead of the write that replaces it.

Values are put in the order in which the user's code made them, where each read came before the write. Fusion could
move a read later, into the step that uses its result. Where that would cross the write, the result is stored first,
as NumPy stores every result.
"""

from __future__ import annotations

from xruntime.compiler.in_place import InPlace
from xruntime.compiler.rewriting import Graph, copy_of
from xruntime.compiler.steps import FUSIBLE
from xruntime.graph.value import Value, in_order
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import View, base_of, split_views

_REASON = "a write replaces what it reads"


def protect_reads(graph: Graph, in_place: InPlace, must_store: dict[Value, str]) -> list[Value]:
    """Values in an order that their steps must keep to, as far as writes go. Adds to `must_store`."""
    if not in_place.overwritten_by:
        return graph.roots
    order = in_order(graph.roots)
    sequence = sorted([value for value in order if not isinstance(value, View)], key=graph.times(order).__getitem__)
    ranks = {value: rank for rank, value in enumerate(sequence)}
    deadlines = dict(in_place.overwritten_by)  # for each value, the first write that would change what it gives
    snapshots: dict[Value, dict[Value, Value]] = {}  # by the write that they precede, and by what they copy

    def snapshot(value: Value, write: Value) -> Value:
        copy = snapshots.setdefault(write, {}).setdefault(value, copy_of(value))
        must_store[copy] = _REASON
        return copy

    for value in sequence:
        first = in_place.settled.get(value, 0)
        for position in range(first, len(value.operands)):
            operand = value.operands[position]
            write = deadlines.get(base_of(operand))
            # A write's first piece is checked against its target when its loop is built.
            if write is None or (write is value and position == first and isinstance(value, Assemble)):
                continue
            if ranks[value] < ranks[write]:
                if isinstance(value, FUSIBLE):
                    deadlines[value] = min(deadlines.get(value, write), write, key=ranks.__getitem__)
                continue
            base, views = split_views(operand)
            if isinstance(base, FUSIBLE):
                must_store.setdefault(base, _REASON)
                del deadlines[base]
            elif repeating := [view for view in views if view.repeats]:
                repeating[0].operands = (snapshot(repeating[0].operands[0], write),)
            else:
                value.operands = (*value.operands[:position], snapshot(operand, write), *value.operands[position + 1 :])
    return [*[x for value in sequence for x in (*snapshots.get(value, {}).values(), value)], *graph.roots]
