"""Makes one step of a layer's rotary embeddings and of its writes to the caches of keys and values."""

from __future__ import annotations

from collections.abc import Hashable

from xruntime.compiler.rewriting import count_readers, rewrite
from xruntime.graph.value import Input, Value, in_order, inheriting_origin
from xruntime.primitives.attention import Attention
from xruntime.primitives.heads import Heads, Part
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import base_of


def join_heads(roots: list[Value]) -> list[Value]:
    order = in_order(roots)
    if not any(isinstance(value, (Attention, Heads)) for value in order):
        return roots
    return _side_by_side(_with_appends(roots, order))


def _with_appends(roots: list[Value], order: list[Value]) -> list[Value]:
    """A cache that attention reads becomes a part, which also rotates the new rows if only it reads them."""
    attended = {base_of(x) for value in order if isinstance(value, Attention) for x in value.operands[1:3]}
    readers = count_readers(order, roots)

    def replace(value: Value) -> Value:
        if value in attended and _extends_an_input(value):
            part = Part(value.operands[1], past=value.operands[0], length=value.shape[-2])
        elif isinstance(value, Heads) and value.parts[0].cos is None:
            (part,) = value.parts
        else:
            return value
        if isinstance(part.x, Heads) and readers[part.x] == 1 and (rotary := part.x.parts[0]).past is None:
            part = rotary._replace(past=part.past, starts=part.starts, length=part.length)
        with inheriting_origin(value):
            return Heads([part])

    return rewrite(roots, replace, order)


def _extends_an_input(value: Value) -> bool:
    if not isinstance(value, Assemble) or len(value.operands) != 2:
        return False
    return isinstance(value.operands[0], Input) and value.joined_axis == value.ndim - 2


def _side_by_side(roots: list[Value]) -> list[Value]:
    """Parts that come after equally many others cannot depend on each other, so they may share a step."""
    order = in_order(roots)
    generations: dict[Value, int] = {}
    groups: dict[Hashable, list[Heads]] = {}
    for value in order:
        generations[value] = max([generations[x] for x in value.operands], default=0) + isinstance(value, Heads)
        if isinstance(value, Heads):
            groups.setdefault((generations[value], value.ndim), []).append(value)
    results: dict[Value, Value] = {}
    steps = []
    for group in groups.values():
        if len(group) > 1:
            with inheriting_origin(group[0]):
                steps.append(Heads([member.parts[0] for member in group]))
            for member, result in zip(group, steps[-1].results, strict=True):
                results[member], result.origin = result, member.origin
    for value in [*order, *steps]:
        value.operands = tuple([results.get(operand, operand) for operand in value.operands])
    return [results.get(root, root) for root in roots]
