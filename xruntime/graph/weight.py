"""The storage of a constant."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from xruntime.errors import DTypeError
from xruntime.graph.dtypes import NDArray, as_dtype

_tokens = itertools.count()


def plain_array(source: Any) -> NDArray:
    """`source` as a base-class ndarray, without a copy where it has a buffer."""
    if isinstance(source, np.ndarray):
        if type(source) is not np.ndarray and isinstance(source, np.ma.MaskedArray):
            raise DTypeError("a masked array would lose its mask; pass array.filled(...)")
    elif hasattr(source, "__dlpack__"):
        return np.from_dlpack(source)
    return np.asarray(source)


class Weight:
    """An immutable array that subgraphs, runtimes and their variants share, with what was derived from it."""

    __slots__ = ("__weakref__", "_array", "_restore", "derived", "dtype", "shape", "token")

    def __init__(self, array: Any, *, copy: bool = True) -> None:
        array = plain_array(array)
        self.dtype, self.shape = as_dtype(array.dtype), array.shape
        copy = copy or not array.flags.aligned
        self._array: NDArray | None = np.array(array, self.dtype, copy=copy or None, order="C")
        self._restore: Callable[[], NDArray] | None = None
        self.derived: dict[Hashable, Any] = {}  # other forms of it, such as one packed for a matmul
        self.token = next(_tokens)  # unique, so a cache may use it as a key without keeping the weight alive

    @property
    def array(self) -> NDArray:
        """C-contiguous, aligned and in native byte order."""
        array = self._array = self.peek()
        return array

    def peek(self) -> NDArray:
        """The array. If it was released, it is restored only for as long as the caller holds it."""
        array = self._array
        if array is None:
            assert self._restore is not None
            return self._restore()
        return array

    def holds(self, array: NDArray) -> bool:
        """Whether the array has the same dtype, shape and bits."""
        bits = f"u{self.dtype.itemsize}"
        return array.dtype == self.dtype and np.array_equal(array.view(bits), self.peek().view(bits))

    def release(self, restore: Callable[[], NDArray]) -> None:
        """Drops the array, now that a derived form holds the same values."""
        self._restore, self._array = restore, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Weight, (self.peek(),)
