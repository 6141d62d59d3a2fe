"""Values: the graph that the compiler works on. Each is one primitive applied to other values.

An op's rule takes values and builds more. A value's class is its primitive, and `reference` defines that in NumPy.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

import numpy as np

from xruntime.errors import Error, ShapeError
from xruntime.graph.dtypes import FLOATS, INT64, DType, NDArray
from xruntime.graph.node import Node
from xruntime.graph.order import depth_first
from xruntime.graph.sizes import Dim, Shape, Size, SizeTable, hint, key, resolve
from xruntime.graph.symbolic import Symbolic
from xruntime.graph.weight import Weight

MAX_RANK = 16
ValueOf = Callable[[Dim], int]  # gives a size's value in the call at hand

# The node whose rule is running. While it is set, ops run their rules at once and add no node.
current_node: ContextVar[Node | None] = ContextVar("current_node", default=None)


class inheriting_origin:  # noqa: N801
    """Values that a pass builds meanwhile belong to the same node, so that messages still name the user's line."""

    __slots__ = ("_origin", "_token")

    def __init__(self, value: Value) -> None:
        self._origin = value.origin

    def __enter__(self) -> None:
        self._token = current_node.set(self._origin)

    def __exit__(self, *error: object) -> None:
        current_node.reset(self._token)


class Value(Symbolic):
    """A node of the compiler's graph. `==` and `hash` go by identity, so a rule compares elements with `equal`.

    It has none of ndarray's methods, and NumPy's functions refuse it: a rule calls ops as functions.
    """

    __slots__ = ("dtype", "known", "operands", "origin", "shape", "weak")
    __array_ufunc__ = None  # so that `np.float32(2) * value` is left to our operator
    __iter__ = None  # or Python would iterate by indexing, with a guard for each row
    # A front end's value may stand for several, which are then stored apart. `join(*members)` makes it again.
    members: Sequence[Value] = ()
    join: Callable[..., Value] | None = None

    def __init__(self, shape: Iterable[Dim], dtype: DType, *operands: Value) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype, self.operands, self.weak = dtype, operands, False
        self.origin = current_node.get()
        self.known: NDArray | None = None  # its elements as symbolic sizes; see primitives/known.py

    def attributes(self) -> Hashable:
        """Its parameters. Values that agree in these, and in class, shape, dtype and operands, may be merged."""
        return None

    def with_operands(self, operands: Iterable[Value]) -> Value:
        """The same primitive, applied to other values."""
        other = copy.copy(self)
        other.operands = tuple(operands)
        return other

    def sizes_used(self) -> Iterable[Dim]:
        """All the sizes that it depends on, apart from those of its operands."""
        return self.shape

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        """The value in plain NumPy. A step with several results gives a list."""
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
        """The element at a flat position, as a symbolic size. For a float, that holds the bits of its float64."""
        array, bits = self.read(self.index), None
        if array is not None and position < array.size:
            item = array.flat[position]
            bits = int(np.float64(item).view(INT64) if self.dtype in FLOATS else item.astype(INT64))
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
        return self.array.tobytes() if math.prod(self.weight.shape) * self.dtype.itemsize <= 64 else self.weight

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return self.array


class SizeScalar(Value):
    """A size as an int64 scalar. If the compiler gives it a float dtype, the size holds the float's bits."""

    __slots__ = ("dim",)

    def __init__(self, dim: Dim, dtype: DType = INT64) -> None:
        super().__init__((), dtype)
        self.dim = dim

    def attributes(self) -> Hashable:
        return key(self.dim)

    def sizes_used(self) -> Iterable[Dim]:
        return [self.dim]

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.array(value_of(self.dim), f"i{self.itemsize}").view(self.dtype)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ShapeError(f"rank {rank} is more than the limit of {MAX_RANK}")


def describe_value(value: Value, value_of: ValueOf | None = None) -> str:
    sizes = [(value_of or hint)(dim) for dim in value.shape]
    shown = ", ".join("?" if size is None else str(size) for size in sizes)
    return f"{value.dtype} ({shown}{',' * (len(sizes) == 1)})"


def size_of(dim: Dim) -> int:
    """A `ValueOf` that gives a size's value in the call at hand, and guards on it."""
    if type(dim) is int:
        return dim
    dim = resolve(dim)
    return int(dim) if isinstance(dim, Size) else dim


def in_order(roots: Iterable[Value]) -> list[Value]:
    """Every value that the roots need, operands first, depth first."""
    return depth_first(list(roots), attrgetter("operands"))


def interpret(
    order: list[Value], roots: list[Value], inputs: Callable[[int], NDArray], value_of: ValueOf
) -> list[NDArray]:
    """Runs values in plain NumPy, keeping each array only until its last reader."""
    last_reader = {operand: value for value in order for operand in value.operands}
    kept = set(roots)
    arrays: dict[Value, Any] = {}
    with np.errstate(all="ignore"):
        for value in order:
            if isinstance(value, Input):
                arrays[value] = inputs(value.index)
                continue
            operands = [arrays[operand] for operand in value.operands]
            try:
                result = value.reference(value_of, *operands)
                arrays[value] = result if type(result) is list else np.asarray(result, value.dtype)
            except Error as error:
                error.origin = value.origin
                raise
            for operand in value.operands:
                if last_reader[operand] is value and operand not in kept:
                    arrays.pop(operand, None)
    return [arrays[root] for root in roots]
