"""Convolution, in float32 or float64."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOAT64, NDArray
from xruntime.graph.sizes import Dim, key
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.stencil import Stencil, WindowAxis


class Conv(Stencil):
    """Correlates (N, C, *spatial) with a weight of (O, C / groups, *kernel). Padding is zeros."""

    __slots__ = ("groups",)

    def __init__(self, x: Value, weight: Value, axes: Sequence[WindowAxis], groups: Dim) -> None:
        super().__init__(weight.shape[0], axes, x, weight)
        self.groups = groups

    def attributes(self) -> Hashable:
        return super().attributes(), key(self.groups)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        x, weight = (operand.astype(FLOAT64) for operand in operands)
        batch, outputs, *counts = shape = [value_of(dim) for dim in self.shape]
        groups, depth, places = value_of(self.groups), weight.shape[1], int(np.prod(counts))
        result = np.zeros((batch, groups, outputs // groups, places))
        for index, read in self.taps(value_of, x, 0):
            matrices = np.moveaxis(weight, (0, 1), (-2, -1))[index].reshape(groups, outputs // groups, depth)
            result += matrices @ read.reshape(batch, groups, depth, places)
        return result.reshape(shape)
