"""Steps that write some elements of an array, chosen by an index or by a mask."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime._native import Combine
from xruntime.graph.dtypes import UINT8, UNSIGNED, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.movement import check_bounds
from xruntime.primitives.step import Cost, Site, StepValue
from xruntime.program.faults import out_of_bounds
from xruntime.program.records import KERNEL_DTYPE, Register

_COMBINES = {"add": Combine.sum, "multiply": Combine.prod, "minimum": Combine.min, "maximum": Combine.max}


class ScatterOptions(NamedTuple):
    dtype: _native.DType
    combine: Combine | None
    length: Register
    fault: int


class Scatter(StepValue):
    """A copy of `base`, with `combine` of row index[i] and updates[i] written to that row, for each i in turn.

    `combine` is "replace", "add", "multiply", "minimum" or "maximum"; only the first takes bool or
    float16. The index is int64 of rank 1, and is read as in `Gather`.
    """

    __slots__ = ("axis", "combine")
    name = "scatter"
    updates_first_operand = True

    def __init__(self, base: Value, index: Value, updates: Value, combine: str, axis: int) -> None:
        super().__init__(base.shape, base.dtype, base, index, updates)
        self.combine, self.axis = combine, axis

    def attributes(self) -> Hashable:
        return self.combine

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        base, index, updates = operands
        check_bounds(index, len(base), self.axis, value_of)
        result = base.copy()
        if self.combine == "replace":
            result[index] = updates
        else:
            getattr(np, self.combine).at(result, index, updates)
        return result

    def lower(self, site: Site) -> None:
        (index, updates), (target,) = site.operands, site.results
        accesses = [
            site.access(updates, updates.strides),
            site.access(index, (*index.strides, *[0] * (self.ndim - 1))),
            site.access(target, target.strides),
        ]
        dtype = KERNEL_DTYPE[UNSIGNED[self.itemsize] if self.combine == "replace" else self.dtype]
        length, fault = site.register(self.shape[0]), site.fault(out_of_bounds(self.axis))
        options = ScatterOptions(dtype, _COMBINES.get(self.combine), length, fault)
        site.emit("scatter", updates.shape, accesses, options, Cost(updates.shape, 1))


class MaskedWriteOptions(NamedTuple):
    dtype: _native.DType


class MaskedWrite(StepValue):
    """`where(mask, values, base)`, for a base that is written in place: it touches only the chosen elements."""

    __slots__ = ()
    name = "masked write"
    updates_first_operand = True

    def __init__(self, base: Value, values: Value, mask: Value) -> None:
        super().__init__(base.shape, base.dtype, base, values, mask)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        base, values, mask = operands
        return np.where(mask.view(UINT8) != 0, values, base)

    def lower(self, site: Site) -> None:
        accesses = [site.access(layout, layout.strides) for layout in (*site.results, *site.operands)]
        options = MaskedWriteOptions(KERNEL_DTYPE[UNSIGNED[self.itemsize]])
        site.emit("masked_write", self.shape, accesses, options, Cost(self.shape, 0.4))
