"""Primitives that copy elements to other places."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import Dim, Shape, key, keys
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.views import region_index
from xruntime.program.faults import out_of_bounds
from xruntime.program.layout import Region


class Assemble(Value):
    """A tensor made by writing each operand to a region of it, as in a concatenation or `x[a:b] = y`.

    The operands have its rank and dtype. Together they cover it, and where they overlap the later one wins.
    """

    __slots__ = ("regions",)

    def __init__(self, shape: Sequence[Dim], pieces: Sequence[tuple[Value, Region]]) -> None:
        super().__init__(shape, pieces[0][0].dtype, *[piece for piece, _ in pieces])
        self.regions = tuple(region for _, region in pieces)

    def attributes(self) -> Hashable:
        return tuple(tuple(map(keys, region)) for region in self.regions)

    def is_covered_by(self, piece: Value, region: Region) -> bool:
        return keys(piece.shape) == keys(self.shape) and all(keys(axis) == (0, 1) for axis in region)

    @property
    def joined_axis(self) -> int | None:
        """The axis along which its pieces follow each other, if it is a concatenation of several."""
        for axis in range(self.ndim if len(self.operands) > 1 else 0):
            start: Dim = 0
            for piece, region in zip(self.operands, self.regions, strict=True):
                expected = [(key(start) if other == axis else 0, 1) for other in range(self.ndim)]
                if list(map(keys, region)) != expected:
                    break
                start = start + piece.shape[axis]
            else:
                return axis
        return None

    def sizes_used(self) -> Iterable[Dim]:
        return [*self.shape, *[dim for region in self.regions for axis in region for dim in axis]]

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        result = np.empty([value_of(dim) for dim in self.shape], operands[0].dtype)
        for piece, region in zip(operands, self.regions, strict=True):
            result[region_index(region, piece.shape, value_of)] = piece
        return result


class Gather(Value):
    """result[p] = table[index[p], p], for a table of shape (length, *index.shape) and an int64 index.

    Both are usually broadcast views. A negative index counts from the end; one out of range raises.
    """

    __slots__ = ("axis",)

    def __init__(self, table: Value, index: Value, axis: int) -> None:
        super().__init__(index.shape, table.dtype, table, index)
        self.axis = axis  # of the user's tensor, for the message

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        table, index = operands
        check_bounds(index, len(table), self.axis, value_of)
        return np.take_along_axis(table, index[None], 0)[0, ...] if index.size else np.empty(index.shape, table.dtype)


def check_bounds(index: NDArray, length: int, axis: int, value_of: ValueOf) -> None:
    outside = index[(index < -length) | (index >= length)]
    if outside.size:
        raise out_of_bounds(axis).exception(int(outside[0]), length, value_of)


def whole(shape: Shape) -> Region:
    """The region that covers a shape."""
    return ((0, 1),) * len(shape)
