"""Checks the indices that no step would look at. NumPy raises for one out of bounds, even if its element is dropped."""

from __future__ import annotations

from xruntime.errors import BoundsError
from xruntime.graph.definition import Replay
from xruntime.graph.order import depth_first
from xruntime.graph.value import Value, in_order, inheriting_origin
from xruntime.primitives.checks import Check
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.scatter import Scatter
from xruntime.primitives.views import Slice, unstretched
from xruntime.program.faults import Fault


def checks_of_unread_indices(replay: Replay, roots: list[Value]) -> list[Value]:
    if not any(node.is_traced for node in replay.definition.nodes):
        return []
    indexing = [value for value in in_order(list(replay.values.values())) if isinstance(value, (Gather, Scatter))]
    computed = set(depth_first(roots, _read_whole)) if indexing else set()
    return [_check(value) for value in indexing if value not in computed]


def _read_whole(value: Value) -> tuple[Value, ...]:
    """The operands of which it needs every element."""
    if isinstance(value, Slice):
        return ()
    return value.operands[-1:] if isinstance(value, (Gather, Assemble)) else value.operands


def _check(value: Gather | Scatter) -> Value:
    table, index = value.operands[:2]
    with inheriting_origin(value):
        index, length = unstretched(index), table.shape[0]
        outside = (index < -length) | (index >= length)
        return Check(outside, Fault(BoundsError, f"an index is out of bounds for axis {value.axis}"))
