"""Chooses the order in memory of the axes of each elementwise or assembled result.

A result inherits the order in which its operands lie, so that its loop transposes nothing. It does so only if its
readers have no preference, or one of them prefers that order. Otherwise it is in C order, like every input and
output. So a ReLU between two channels-last matmuls stays channels-last, whatever order the graph gives its axes.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from xruntime.graph.value import Value
from xruntime.primitives.maps import Map
from xruntime.primitives.movement import Assemble
from xruntime.primitives.reductions import AlongRows
from xruntime.primitives.step import StepValue
from xruntime.primitives.views import Reshape, Transpose, View
from xruntime.program.layout import AxisOrder, axis_groups, joins_axes, long_axes


def assign_axis_orders(order: list[Value], outputs: list[Value], in_place: Container[Value]) -> dict[Value, AxisOrder]:
    """For the values that are not in C order. Arrays that are updated in place always are."""
    stated = {
        result: axes
        for value in order
        if isinstance(value, StepValue)
        for index, result in enumerate(value.results)
        if (axes := value.result_order(index)) is not None and axes != _c_order(result)
    }
    if not stated and not any(isinstance(value, Transpose) for value in order):
        return {}
    preferred = _preferred_orders(order, outputs)
    chosen, lying = dict(stated), dict(stated)  # the second has views too
    for value in order:
        if isinstance(value, View) and not value.repeats:
            (source,) = value.operands
            axes = None if _has_no_order(source) else _through(value, lying.get(source) or _c_order(source), True)
        elif isinstance(value, (Map, Assemble)) and value not in in_place:
            given = {lying.get(x) for x in value.operands if _has_axes_of(value, x) and not _has_no_order(x)}
            axes = given.pop() if len(given) == 1 else None
            if axes is None or axes not in preferred.get(value, {axes}):
                continue
            chosen[value] = axes
        else:
            continue
        if axes is not None and axes != _c_order(value):
            lying[value] = axes
    return chosen


def _c_order(value: Value) -> AxisOrder:
    return tuple(long_axes(value.shape))


def _has_axes_of(value: Value, operand: Value) -> bool:
    return isinstance(value, Map) or _c_order(operand) == _c_order(value)


def _has_no_order(value: Value) -> bool:
    """A broadcast is small, and as quick to read in any order."""
    while isinstance(value, View) and not value.repeats:
        value = value.operands[0]
    return isinstance(value, View)


def _preferred_orders(order: list[Value], outputs: list[Value]) -> dict[Value, set[AxisOrder]]:
    preferred = {output: {_c_order(output)} for output in outputs}
    for value in reversed(order):
        for position, operand in enumerate(value.operands):
            for axes in _asked_of(value, position, preferred.get(value, set())):
                if axes is not None:
                    preferred.setdefault(operand, set()).add(axes)
    return preferred


def _asked_of(reader: Value, position: int, preferred: set[AxisOrder]) -> Iterable[AxisOrder | None]:
    """The orders that a reader prefers for an operand, given those that its own readers prefer."""
    if isinstance(reader, (Map, Assemble)):
        return preferred if _has_axes_of(reader, reader.operands[position]) else []
    if isinstance(reader, View) and not reader.repeats:
        carried = [axes for asked in preferred if (axes := _through(reader, asked, False)) is not None]
        return carried or ([_c_order(reader.operands[0])] if isinstance(reader, Reshape) and joins_axes(reader) else [])
    if isinstance(reader, StepValue):
        return [reader.operand_order(position)]
    return [_c_order(reader.operands[position])] if isinstance(reader, AlongRows) else []


def _through(view: View, axes: AxisOrder, forward: bool) -> AxisOrder | None:
    """An order of a view's operand as an order of the view, or else the other way round. None if there is none."""
    (source,) = view.operands
    if isinstance(view, Transpose):
        return tuple([view.order.index(axis) if forward else view.order[axis] for axis in axes])
    wanted = _c_order(view if forward else source)
    if isinstance(view, Reshape):
        groups = [group if forward else group[::-1] for group in axis_groups(source.shape, view.shape)]
        if any(not old or old[0] not in axes for old, _ in groups):
            return None
        groups.sort(key=lambda group: axes.index(group[0][0]))
        if [axis for old, _ in groups for axis in old] != list(axes):
            return None
        return tuple([axis for _, new in groups for axis in new])
    kept = tuple([axis for axis in axes if axis in wanted])
    return kept if len(kept) == len(wanted) else None
