"""Kernels that walk one axis in order. None takes float16."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import BOOL, INT64, UINT8, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.reductions import collapsed
from xruntime.primitives.step import Cost, Site, StepValue
from xruntime.program.records import KERNEL_DTYPE


class AlongAxisOptions(NamedTuple):
    function: str
    dtype: _native.DType


class AlongAxis(StepValue):
    """NumPy's function of that name: cumsum, cumprod, argmax, argmin, prod of floats, or count_nonzero of bytes.

    Only that one and the two that find a position take bools. All but the first two leave the axis as 1. For argmax
    and argmin it must not be empty.
    """

    __slots__ = ("axis", "name")

    def __init__(self, function: str, x: Value, axis: int) -> None:
        shape = x.shape if function.startswith("cum") else collapsed(x.shape, [axis])
        super().__init__(shape, INT64 if function.startswith(("arg", "count")) else x.dtype, x)
        self.name, self.axis = function, axis

    def attributes(self) -> Hashable:
        return self.name, self.axis

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        options = {"dtype": self.dtype} if self.name.startswith("cum") else {"keepdims": True}
        x = operands[0].view(UINT8) != 0 if operands[0].dtype == BOOL else operands[0]
        return getattr(np, self.name)(x, self.axis, **options)

    def lower(self, site: Site) -> None:
        order = [axis for axis in range(self.ndim) if axis != self.axis] + [self.axis]
        source, target = site.operands[0].along(order), site.results[0].along(order)
        accesses = [site.access(source, source.strides), site.access(target, target.strides)]
        dtype = self.operands[0].dtype
        options = AlongAxisOptions(f"{self.name} of truths" if dtype is BOOL else self.name, KERNEL_DTYPE[dtype])
        site.emit("along_axis", source.shape, accesses, options, Cost(source.shape, 0.3, 1))
