"""Primitives that work along axes. None takes float16, and only `Reduce` by max or min takes bool."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import BOOL, FLOAT64, FLOATS, UINT8, NDArray
from xruntime.graph.sizes import Shape, product
from xruntime.graph.value import Value, ValueOf

LONGEST_FUSED_ROW = 1 << 16  # a longer row leaves the cache anyway, and its passes are better shared among threads


def collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape`, with size 1 along `axes`."""
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))


class Reduce(Value):
    """Combines elements by sum, prod, max or min, or floats also by fmax or fmin.

    `axes` are sorted, and stay in the shape with size 1. An empty reduction gives the identity, such as -inf for max.
    With `of_truths` the elements are the bytes of bools, and it matters only whether the result is 0.
    """

    __slots__ = ("axes", "combine", "of_truths")

    def __init__(self, combine: str, x: Value, axes: Sequence[int], *, of_truths: bool = False) -> None:
        super().__init__(collapsed(x.shape, axes), x.dtype, x)
        self.combine, self.axes, self.of_truths = combine, tuple(axes), of_truths

    def attributes(self) -> Hashable:
        return self.combine, self.axes, self.of_truths

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        (x,) = operands
        if self.combine in ("sum", "prod"):
            # Each result comes from one contiguous row, which NumPy sums pairwise.
            kept = [value_of(dim) for dim in self.shape]
            moved = np.moveaxis(x, self.axes, range(x.ndim - len(self.axes), x.ndim))
            length = value_of(product(x.shape[axis] for axis in self.axes))
            rows = np.ascontiguousarray(moved).reshape(*kept, length)
            return getattr(np, self.combine)(rows, axis=-1, dtype=x.dtype)
        if self.combine in ("fmax", "fmin"):
            return getattr(np, self.combine).reduce(x, self.axes, keepdims=True, initial=np.nan)
        if x.dtype == BOOL:
            return (np.any if self.combine == "max" else np.all)(x.view(UINT8) != 0, self.axes, keepdims=True)
        low, high = (-np.inf, np.inf) if self.dtype in FLOATS else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return getattr(np, self.combine)(x, self.axes, keepdims=True, initial=low if self.combine == "max" else high)


class AlongRows(Value):
    """Each result depends on its whole row, which runs along `axes`."""

    __slots__ = ("axes",)

    def __init__(self, x: Value, axes: Sequence[int]) -> None:
        super().__init__(x.shape, x.dtype, x)
        self.axes = tuple(axes)

    def attributes(self) -> Hashable:
        return self.axes


class Normalize(AlongRows):
    """x / sqrt(mean(x * x) + epsilon) along the last axes. If `centred`, x first loses its mean."""

    __slots__ = ("centred", "epsilon")

    def __init__(self, x: Value, axes: Sequence[int], epsilon: float, centred: bool) -> None:
        super().__init__(x, axes)
        self.epsilon, self.centred = epsilon, centred

    def attributes(self) -> Hashable:
        return self.axes, self.epsilon, self.centred

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        x = np.ascontiguousarray(operands[0])
        x = x - x.mean(self.axes, keepdims=True) if self.centred else x
        return x / np.sqrt((x * x).mean(self.axes, keepdims=True) + self.epsilon)


class Softmax(AlongRows):
    """exp(x - max) / sum along an axis. A row that is all -inf, or holds NaN or +inf, is NaN."""

    __slots__ = ()

    def __init__(self, x: Value, axis: int) -> None:
        super().__init__(x, [axis])

    @property
    def axis(self) -> int:
        return self.axes[0]

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return softmax_reference(operands[0], self.axis)


def softmax_reference(x: NDArray, axis: int) -> Any:
    rows = np.ascontiguousarray(np.moveaxis(x, axis, -1), FLOAT64)
    powers = np.exp(rows - rows.max(-1, keepdims=True, initial=-np.inf))
    return np.moveaxis(powers / powers.sum(-1, keepdims=True), -1, axis)
