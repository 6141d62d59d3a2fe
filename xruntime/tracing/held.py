"""Things that traces know by identity, held so that we can tell when the program has let go of them.

A weak reference would not do: plans point into an array's memory, which must outlast them.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray


class Held:
    """The only reference that traces have to a thing. All else refers to this."""

    __slots__ = ("__weakref__", "thing")

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def is_abandoned(self) -> bool:
        """Whether the program can no longer reach the thing."""
        return sys.getrefcount(self.thing) == 2  # ours, and the argument

    @property
    def nbytes(self) -> int:
        return self.thing.nbytes if isinstance(self.thing, np.ndarray) else 0

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self.thing.__array_interface__


_by_identity: weakref.WeakValueDictionary[int, Held] = weakref.WeakValueDictionary()


def hold(thing: Any) -> Held:
    return _by_identity.setdefault(id(thing), Held(thing))


def held_view(array: NDArray) -> NDArray:
    """The same elements, kept alive by the array's `Held`."""
    return np.asarray(hold(array))
