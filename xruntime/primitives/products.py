"""Matrix products and attention, in float32 or float64. Operands have the same leading axes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOAT64, NDArray
from xruntime.graph.sizes import Dim, key
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.reductions import softmax_reference


class MatMul(Value):
    """(..., m, k) @ (..., k, n)."""

    __slots__ = ()

    def __init__(self, a: Value, b: Value) -> None:
        super().__init__((*a.shape[:-1], b.shape[-1]), a.dtype, a, b)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].astype(FLOAT64) @ operands[1].astype(FLOAT64)


class Attention(Value):
    """softmax(q @ k.mT * scale + bias) @ v, for q (..., m, d), k (..., n, d) and v (..., n, e).

    `scale` is a scalar, and `bias` is (..., m, n) or None. With a `diagonal`, query i sees the keys
    up to i + diagonal. With `nan_as_zero`, a row whose softmax is NaN has weights of 0.
    """

    __slots__ = ("diagonal", "nan_as_zero")

    def __init__(
        self,
        q: Value,
        k: Value,
        v: Value,
        scale: Value,
        bias: Value | None = None,
        diagonal: Dim | None = None,
        nan_as_zero: bool = False,
    ) -> None:
        super().__init__((*q.shape[:-1], v.shape[-1]), q.dtype, q, k, v, scale, *([] if bias is None else [bias]))
        self.diagonal, self.nan_as_zero = diagonal, nan_as_zero

    def attributes(self) -> Hashable:
        return None if self.diagonal is None else key(self.diagonal), self.nan_as_zero

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        q, k, v, scale, *bias = (x.astype(FLOAT64) for x in operands)
        scores = q @ k.mT * scale + sum(bias)
        if self.diagonal is not None:
            scores = np.where(np.tri(q.shape[-2], k.shape[-2], value_of(self.diagonal), bool), scores, -np.inf)
        weights = softmax_reference(scores, -1)
        return (np.where(np.isnan(weights), 0, weights) if self.nan_as_zero else weights) @ v
