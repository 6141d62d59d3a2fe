"""Ordering a graph without recursion, so that its depth has no limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def depth_first(roots: Sequence[_Item], needs: Callable[[_Item], Sequence[_Item]]) -> list[_Item]:
    """Each item once, after all that it needs, which are visited in the order given."""
    order: list[_Item] = []
    seen: set[_Item] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        item, ready = stack.pop()
        if ready:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack += [(item, True)] + [(need, False) for need in reversed(needs(item))]
    return order
