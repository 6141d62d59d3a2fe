"""Ordering a graph without recursion, so that its depth has no limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item", bound=Hashable)
_READY = object()  # on the stack, above an item whose needs lie above it


def depth_first(roots: Sequence[_Item], needs: Callable[[_Item], Sequence[_Item]]) -> list[_Item]:
    """Each item once, after all that it needs, which are visited in the order given."""
    order: list[_Item] = []
    seen: set[_Item] = set()
    stack: list[Any] = list(roots)[::-1]
    while stack:
        item = stack.pop()
        if item is _READY:
            order.append(stack.pop())
        elif item not in seen:
            seen.add(item)
            needed = needs(item)
            if seen.issuperset(needed):
                order.append(item)
            else:
                stack += item, _READY
                stack += needed[::-1]
    return order
