"""Primitives that copy elements to other places."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime.errors import BoundsError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import Dim, Shape, keys
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.views import Region, region_index


class Assemble(Value):
    """Pieces of its own rank and dtype, each written to a region. Later ones win; together they cover it."""

    __slots__ = ("regions",)

    def __init__(self, shape: Sequence[Dim], pieces: Sequence[tuple[Value, Region]]) -> None:
        super().__init__(shape, pieces[0][0].dtype, *[piece for piece, _ in pieces])
        self.regions = tuple(region for _, region in pieces)

    def attributes(self) -> Hashable:
        return tuple(tuple(map(keys, region)) for region in self.regions)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        result = np.empty([value_of(dim) for dim in self.shape], operands[0].dtype)
        for piece, region in zip(operands, self.regions, strict=True):
            result[region_index(region, piece.shape, value_of)] = piece
        return result


class Gather(Value):
    """result[p] = table[index[p], p], for a table of shape (length, *index.shape) and an int64 index.

    Both are usually broadcast views. A negative index counts from the end; one out of range raises.
    """

    __slots__ = ()

    def __init__(self, table: Value, index: Value) -> None:
        super().__init__(index.shape, table.dtype, table, index)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        table, index = operands
        _check_bounds(index, len(table))
        return np.take_along_axis(table, index[None], 0)[0, ...] if index.size else np.empty(index.shape, table.dtype)


class Scatter(Value):
    """A copy of `base`, with `combine` of row index[i] and updates[i] written to that row, for each i in turn.

    `combine` is "replace", "add", "multiply", "minimum" or "maximum"; only the first takes bool or
    float16. The index is int64 of rank 1, and is read as in `Gather`.
    """

    __slots__ = ("combine",)

    def __init__(self, base: Value, index: Value, updates: Value, combine: str) -> None:
        super().__init__(base.shape, base.dtype, base, index, updates)
        self.combine = combine

    def attributes(self) -> Hashable:
        return self.combine

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        base, index, updates = operands
        _check_bounds(index, len(base))
        result = base.copy()
        if self.combine == "replace":
            result[index] = updates
        else:
            getattr(np, self.combine).at(result, index, updates)
        return result


def out_of_bounds(index: int, length: int) -> BoundsError:
    return BoundsError(f"index {index} is out of bounds for an axis of size {length}")


def _check_bounds(index: NDArray, length: int) -> None:
    outside = index[(index < -length) | (index >= length)]
    if outside.size:
        raise out_of_bounds(int(outside[0]), length)


def whole(shape: Shape) -> Region:
    return ((0, 1),) * len(shape)
