"""The task that calls a loop's body again and again."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime import _native
from xruntime.backends.summary import TensorType
from xruntime.errors import Error, UnsupportedError
from xruntime.flow.outline import outline
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Slot
from xruntime.insight import current_visitor


class Loop:
    """Takes a limit on the passes, the state and what the body captures. Gives the last state and the stacked rows."""

    def __init__(self, body: Callable[..., Any], definition: Definition, carried: int, tests: bool) -> None:
        self.body, self.carried, self.tests = body, carried, tests
        self._stacks = len(definition.outputs) - carried
        self._row_types = functools.lru_cache(16)(functools.partial(_row_types, definition, carried))

    def __call__(self, passes: NDArray, *arrays: NDArray) -> list[NDArray]:
        visitor = current_visitor.get()
        body = self.body if visitor is None else lambda *args: visitor.call(self.body, args)
        state, stacks = _native.run_loop(body, arrays, self.carried, self._stacks, int(passes), self.tests)
        if stacks is None:
            types = self._row_types(tuple([array.shape for array in arrays]))
            stacks = [np.empty((0, *[max(int(dim), 0) for dim in row.shape]), row.dtype) for row in types]
        return [*state, *stacks]


def _row_types(definition: Definition, carried: int, shapes: tuple[tuple[int, ...], ...]) -> list[TensorType]:
    """The types of the rows that a pass would give, for the empty stacks of a loop that made none."""
    rows = list(definition.outputs.values())[carried:]
    try:
        tensors = outline(definition, shapes, {})
    except Error:
        if any(slot.dtype is None for slot in rows):
            raise
        tensors = {}  # an error in a body counts only if the body runs
    return [tensors.get(slot) or _declared(slot) for slot in rows]


def _declared(row: Slot) -> TensorType:
    if row.dtype is None:
        raise UnsupportedError("the loop made no pass, and only a pass would tell the rank of what it stacks")
    return TensorType(tuple([size if isinstance(size, int) else 0 for size in row.shape]), row.dtype, False)
