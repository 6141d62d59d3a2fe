"""Several weights as one, with no second copy of their elements."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from xruntime.graph.dtypes import NDArray
from xruntime.graph.weight import Weight


class JoinedWeight(Weight):
    """A concatenation, made when it is first read. Once it holds its elements in any form, the parts drop theirs."""

    __slots__ = ("_axis", "_parts")

    @classmethod
    def of(cls, parts: Sequence[Weight], axis: int) -> Weight:
        """The same object for the same parts, so that all plans share it."""
        name = cls, axis, *[part.token for part in parts]
        if name not in parts[0].derived:
            parts[0].derived[name] = cls(list(parts), axis)
        joined: Weight = parts[0].derived[name]
        return joined

    def __init__(self, parts: list[Weight], axis: int) -> None:
        super().__init__(np.empty(0, parts[0].dtype))
        shape = parts[0].shape
        self.shape = (*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :])
        self._parts, self._axis = parts, axis
        super().release(lambda: np.concatenate([part.peek() for part in parts], axis))

    @property
    def array(self) -> NDArray:
        array = super().array
        if self._parts:
            self._restore = None
            self._replace_parts()
        return array

    def release(self, restore: Callable[[], NDArray]) -> None:
        super().release(restore)
        self._replace_parts()

    def _replace_parts(self) -> None:
        parts, self._parts = self._parts, []
        ends = itertools.accumulate(part.shape[self._axis] for part in parts)
        for part, end in zip(parts, ends, strict=True):
            part.release(functools.partial(self._part, end - part.shape[self._axis], end))

    def _part(self, start: int, end: int) -> NDArray:
        return self.peek()[(*[slice(None)] * self._axis, slice(start, end))].copy()
