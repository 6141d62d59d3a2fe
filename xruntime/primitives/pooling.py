"""Pooling, in float32 or float64. A maximum also takes int8 and uint8."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOAT64, FLOATS, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.stencil import Stencil, WindowAxis


class Pool(Stencil):
    """The "max", "sum" or, of floats, "min" of each window. Padding takes no part, and NaN is kept."""

    __slots__ = ("combine",)

    def __init__(self, combine: str, x: Value, axes: Sequence[WindowAxis]) -> None:
        super().__init__(x.shape[1], axes, x)
        self.combine = combine

    @property
    def identity(self) -> float:
        """The result of a window that holds only padding."""
        if self.combine != "max":
            return 0 if self.combine == "sum" else np.inf
        return -np.inf if self.dtype in FLOATS else np.iinfo(self.dtype).min

    def attributes(self) -> Hashable:
        return super().attributes(), self.combine

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        result = np.full([value_of(dim) for dim in self.shape], self.identity, FLOAT64)
        for _, read in self.taps(value_of, operands[0], self.identity):
            {"sum": np.add, "max": np.maximum, "min": np.minimum}[self.combine](result, read, out=result)
        return result
