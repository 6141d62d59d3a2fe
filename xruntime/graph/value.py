"""Values: what ops' rules compute with. Each is one primitive applied to other values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import Error, ShapeError
from xruntime.graph.array import Array
from xruntime.graph.dtypes import BOOL, INT64, DType, NDArray
from xruntime.graph.sizes import Dim, Shape, Size, SizeTable, key, resolve
from xruntime.graph.weight import Weight

if TYPE_CHECKING:
    from xruntime.graph.node import Node

MAX_RANK = 16
ValueOf = Callable[[Dim], int]  # gives a size's value in the call at hand

# The node whose rule is running. While it is set, ops run their rules at once and add no node.
current_node: ContextVar[Node | None] = ContextVar("current_node", default=None)


class Value(Array):
    __slots__ = ("dtype", "known", "operands", "origin", "shape", "weak")

    def __init__(self, shape: Iterable[Dim], dtype: DType, *operands: Value) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype, self.operands, self.weak = dtype, operands, False
        self.origin = current_node.get()
        self.known: NDArray | None = None  # its elements as sizes, if it was built from them

    def attributes(self) -> Hashable:
        """All that tells this value from another of its class, shape, dtype and operands."""
        return None

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        """The value in plain NumPy."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{list(self.shape)}>"


class Input(Value):
    __slots__ = ("index", "read", "table")

    def __init__(self, index: int, shape: Shape, dtype: DType, table: SizeTable, read: Callable[[int], Any]) -> None:
        super().__init__(shape, dtype)
        self.index, self.table = index, table
        self.read = read  # an input's array by its index, or None if there is no call at hand

    def attributes(self) -> Hashable:
        return self.index

    def element(self, position: int) -> Dim:
        """An element that decides a shape. A float is seen as the bits of its float64."""
        array, bits = self.read(self.index), None
        if array is not None and position < array.size:
            item = array.flat[position]
            bits = int(np.float64(item).view(INT64) if self.dtype.kind == "f" else item.astype(INT64))
        return self.table.leaf("element", self.index, position, bits)


class Constant(Value):
    __slots__ = ("weight",)

    def __init__(self, weight: Weight) -> None:
        super().__init__(weight.shape, weight.dtype)
        self.weight = weight

    @property
    def array(self) -> NDArray:
        return self.weight.array

    def attributes(self) -> Hashable:
        return self.array.tobytes() if int(self.nbytes) <= 64 else self.weight

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return self.array


class SizeScalar(Value):
    """A size as int64 data. The compiler also makes floats, whose bits it then is."""

    __slots__ = ("dim",)

    def __init__(self, dim: Dim, dtype: DType = INT64) -> None:
        super().__init__((), dtype)
        self.dim = dim

    def attributes(self) -> Hashable:
        return key(self.dim)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.array(value_of(self.dim), f"i{self.itemsize}").view(self.dtype)


class Check(Value):
    """A root that raises `error` if `place`, an int64 scalar, is not PASSED."""

    __slots__ = ("error",)
    PASSED = 2**63 - 1

    def __init__(self, place: Value, error: Callable[[int, ValueOf], Exception]) -> None:
        super().__init__((), BOOL, place)
        self.error = error

    def attributes(self) -> Hashable:
        return id(self)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        if operands[0] != self.PASSED:
            raise self.error(int(operands[0]), value_of)
        return True


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ShapeError(f"rank {rank} is more than the limit of {MAX_RANK}")


def size_of(dim: Dim) -> int:
    """A `ValueOf` that guards."""
    dim = resolve(dim)
    return int(dim) if isinstance(dim, Size) else dim


def in_order(roots: Iterable[Value]) -> list[Value]:
    """Every value that the roots need, operands first, depth first."""
    order: list[Value] = []
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        value, ready = stack.pop()
        if ready:
            order.append(value)
        elif id(value) not in seen:
            seen.add(id(value))
            stack.append((value, True))
            stack += [(operand, False) for operand in reversed(value.operands)]
    return order


def interpret(
    order: list[Value], roots: list[Value], inputs: Callable[[int], NDArray], value_of: ValueOf
) -> list[NDArray]:
    """Runs values in plain NumPy, keeping each array only until its last reader."""
    last_reader = {id(operand): value for value in order for operand in value.operands}
    kept = {id(root) for root in roots}
    arrays: dict[int, NDArray] = {}
    with np.errstate(all="ignore"):
        for value in order:
            if isinstance(value, Input):
                arrays[id(value)] = inputs(value.index)
                continue
            operands = [arrays[id(operand)] for operand in value.operands]
            try:
                arrays[id(value)] = np.asarray(value.reference(value_of, *operands), value.dtype)
            except Error as error:
                error.origin = value.origin
                raise
            for operand in value.operands:
                if last_reader[id(operand)] is value and id(operand) not in kept:
                    arrays.pop(id(operand), None)
    return [arrays[id(root)] for root in roots]
