"""Notices when the code that builds a subgraph reads a tensor's shape.

That code may turn what it read into plain ints, such as the axis `x.ndim - 1`, which are wrong at another rank.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from xruntime.graph.sizes import Dim, Shape


class ShapeReading(NamedTuple):
    """What a tensor's shape was at the declared ranks, and the user's line that read it."""

    shape: Shape
    where: str


def _noting(name: str) -> Any:
    def method(self: WatchedShape, *args: Any) -> Any:
        self.on_read()
        return getattr(tuple, name)(self, *args)

    return method


class WatchedShape(tuple[Dim, ...]):
    """A shape that tells when it is looked into. Printing it does not count."""

    on_read: Callable[[], None]

    __len__, __iter__, __getitem__, __contains__ = map(_noting, ("__len__", "__iter__", "__getitem__", "__contains__"))
    __eq__, __ne__, __hash__, count, index = map(_noting, ("__eq__", "__ne__", "__hash__", "count", "index"))
    __add__, __mul__, __rmul__ = map(_noting, ("__add__", "__mul__", "__rmul__"))

    def __radd__(self, other: tuple[Any, ...]) -> tuple[Any, ...]:
        return other + tuple(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)
