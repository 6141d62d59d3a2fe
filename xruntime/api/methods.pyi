"""The methods of a tensor that call the op of their name, for editors and type checkers."""

from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from xruntime.api.types import IntLike, Ints, TensorLike
from xruntime.graph.array import Array

class ArrayMethods(Array):
    def argmax(self, axis: IntLike | None = None, out: Self | None = None, *, keepdims: bool = False) -> Self:
        """`xruntime.argmax` of this tensor."""
    def argmin(self, axis: IntLike | None = None, out: Self | None = None, *, keepdims: bool = False) -> Self:
        """`xruntime.argmin` of this tensor."""
    def max(
        self,
        axis: Ints | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Self:
        """`xruntime.max` of this tensor."""
    def min(
        self,
        axis: Ints | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Self:
        """`xruntime.min` of this tensor."""
    def sum(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Self:
        """`xruntime.sum` of this tensor."""
    def prod(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Self:
        """`xruntime.prod` of this tensor."""
    def mean(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        *,
        where: TensorLike = True,
    ) -> Self:
        """`xruntime.mean` of this tensor."""
    def std(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: TensorLike = 0,
        keepdims: bool = False,
        *,
        where: TensorLike = True,
        mean: TensorLike | None = None,
        correction: TensorLike | None = None,
    ) -> Self:
        """`xruntime.std` of this tensor."""
    def var(
        self,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: TensorLike = 0,
        keepdims: bool = False,
        *,
        where: TensorLike = True,
        mean: TensorLike | None = None,
        correction: TensorLike | None = None,
    ) -> Self:
        """`xruntime.var` of this tensor."""
    def cumsum(self, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Self | None = None) -> Self:
        """`xruntime.cumsum` of this tensor."""
    def cumprod(self, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Self | None = None) -> Self:
        """`xruntime.cumprod` of this tensor."""
    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
        *,
        device: str | None = None,
        out: Self | None = None,
    ) -> Self:
        """`xruntime.astype` of this tensor."""
    def round(self, decimals: IntLike = 0, out: Self | None = None) -> Self:
        """`xruntime.round` of this tensor."""
    def copy(self, order: str = "C") -> Self:
        """`xruntime.copy` of this tensor."""
    def searchsorted(
        self, v: TensorLike, side: str = "left", sorter: TensorLike | None = None, *, out: Self | None = None
    ) -> Self:
        """`xruntime.searchsorted` of this tensor."""
    def ravel(self, order: str = "C", *, out: Self | None = None) -> Self:
        """`xruntime.ravel` of this tensor."""
    def squeeze(self, axis: Ints | None = None, *, out: Self | None = None) -> Self:
        """`xruntime.squeeze` of this tensor."""
    def swapaxes(self, axis1: IntLike, axis2: IntLike, *, out: Self | None = None) -> Self:
        """`xruntime.swapaxes` of this tensor."""
    def repeat(self, repeats: TensorLike, axis: IntLike | None = None, *, out: Self | None = None) -> Self:
        """`xruntime.repeat` of this tensor."""
    def take(
        self, indices: TensorLike, axis: IntLike | None = None, out: Self | None = None, mode: str = "raise"
    ) -> Self:
        """`xruntime.take` of this tensor."""
    def dot(self, b: TensorLike, out: Self | None = None) -> Self:
        """`xruntime.dot` of this tensor."""
    def diagonal(self, offset: IntLike = 0, axis1: IntLike = 0, axis2: IntLike = 1, *, out: Self | None = None) -> Self:
        """`xruntime.diagonal` of this tensor."""
    def trace(
        self,
        offset: IntLike = 0,
        axis1: IntLike = 0,
        axis2: IntLike = 1,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
    ) -> Self:
        """`xruntime.trace` of this tensor."""
    def view(
        self, dtype: DTypeLike = np.ndarray, type: type[np.ndarray] = np.ndarray, *, out: Self | None = None
    ) -> Self:
        """`xruntime.view` of this tensor."""
    def argsort(
        self,
        axis: IntLike = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        out: Self | None = None,
    ) -> Self:
        """`xruntime.argsort` of this tensor."""
    def nonzero(
        self,
    ) -> tuple[Self, ...]:
        """`xruntime.nonzero` of this tensor."""
