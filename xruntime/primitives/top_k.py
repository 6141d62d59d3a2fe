"""The places of the best few elements of each row."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import INT64, NDArray
from xruntime.graph.sizes import Dim
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.records import KERNEL_DTYPE, Register

ROW_SORTED_WHOLE = 64  # elements


class TopKOptions(NamedTuple):
    dtype: _native.DType
    k: Register
    largest: bool


class TopK(StepValue):
    """Best first. Of equal values the earlier is the better, and NaN is the largest. It takes no bool or float16."""

    __slots__ = ("largest",)
    name = "top k"

    def __init__(self, rows: Value, k: Dim, largest: bool) -> None:
        super().__init__((rows.shape[0], k), INT64, rows)
        self.largest = largest

    def attributes(self) -> Hashable:
        return self.largest

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return best_places(operands[0], value_of(self.shape[1]), self.largest)

    def needs_adjacent(self, position: int) -> bool:
        return True

    def lower(self, site: Site) -> None:
        rows, k = self.operands[0], self.shape[1]
        accesses = [site.access(layout, layout.strides) for layout in site.results + site.operands]
        options = TopKOptions(KERNEL_DTYPE[rows.dtype], site.register(k), self.largest)
        label = Label("{} of {} in {} rows", (k, *rows.shape[::-1]))
        site.emit("top_k", rows.shape, accesses, options, Cost(rows.shape, 0.2, 1), label)


def _stable_order(rows: NDArray, largest: bool) -> NDArray:
    if not largest:
        return rows.argsort(kind="stable")
    return rows.shape[1] - 1 - rows[:, ::-1].argsort(kind="stable")[:, ::-1]


def best_places(rows: NDArray, k: int, largest: bool) -> NDArray:
    """Finds the k-th value of each row, and sorts only what is at least as good."""
    length = rows.shape[1]
    if length <= max(ROW_SORTED_WHOLE, 2 * k) or not k:
        return _stable_order(rows, largest)[:, :k]
    last = length - k if largest else k - 1
    bound = np.partition(rows, last)[:, last, None]
    if (bound != bound).any():
        return _stable_order(rows, largest)[:, :k]
    chosen = ~(rows < bound) if largest else rows <= bound
    if np.count_nonzero(chosen) > k * len(rows):
        ties = rows == bound
        room = k - np.count_nonzero(chosen ^ ties, axis=1, keepdims=True)
        chosen &= ~ties | (ties.cumsum(1) <= room)
    places = np.flatnonzero(chosen).reshape(-1, k) % length
    each = np.arange(len(rows))[:, None]
    return places[each, _stable_order(rows[each, places], largest)]
