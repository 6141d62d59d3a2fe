"""How values get from one part of a graph into another: as arrays, but with what was known of them.

Constants stay constants, so they are still folded and packed. Fixed sizes stay fixed, and equal sizes stay equal.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xruntime.compiler.rewriting import duplicate
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Slot
from xruntime.graph.order import depth_first
from xruntime.graph.sizes import Dim, Size, resolve
from xruntime.graph.value import Input, Value, in_order
from xruntime.primitives.known import boxed, from_items
from xruntime.primitives.maps import size_value

Recipe = Callable[[Sequence[Input]], Value]  # makes a value again, from the inputs of the other part; hashable
SizePlace = tuple[int, int | None]  # an input and its axis, or None for its one element


@dataclass(frozen=True)
class Carried:
    position: int

    def __call__(self, inputs: Sequence[Input]) -> Value:
        return inputs[self.position]


@dataclass(frozen=True)
class _Sizes:
    items: tuple[int | SizePlace, ...]
    shape: tuple[int, ...]
    dtype: DType

    def __call__(self, inputs: Sequence[Input]) -> Value:
        def size(position: int, axis: int | None) -> Dim:
            return inputs[position].element(0) if axis is None else inputs[position].shape[axis]

        return from_items(boxed([size(*x) if isinstance(x, tuple) else x for x in self.items], self.shape), self.dtype)


@dataclass(frozen=True)
class _Constant:
    structure: Hashable
    value: Value = field(compare=False)

    @classmethod
    def of(cls, value: Value) -> _Constant:
        copy = duplicate(value)
        numbers = {x: number for number, x in enumerate(in_order([copy]))}
        for x in numbers:
            x.origin = x.known = None
        rows: list[Any] = [
            (type(x), x.attributes(), x.shape, x.dtype, x.weak, *map(numbers.get, x.operands)) for x in numbers
        ]
        return cls(tuple(rows), copy)

    def __call__(self, inputs: Sequence[Input]) -> Value:
        return duplicate(self.value)  # since passes change values in place


@dataclass(frozen=True)
class _Composite:
    join: Callable[..., Value]
    parts: tuple[Recipe, ...]

    def __call__(self, inputs: Sequence[Input]) -> Value:
        return self.join(*[part(inputs) for part in self.parts])


class Carrier:
    """`arrays` are the values that cross, as the other part's `inputs`. `recipes` restore the slots from those."""

    def __init__(self, values: Mapping[Slot, Value], names: Mapping[Slot, str], first: int = 0) -> None:
        """The other part has `first` inputs ahead of these."""
        self.arrays: list[Value] = []
        self.inputs: list[Slot] = []
        self._first = first
        self._positions: dict[Value, int] = {}
        self._places: dict[tuple[int], SizePlace] = {}
        self._constants: set[Value] = set()
        wholes = depth_first(list(values.values()), lambda x: x.members)
        for x in in_order(wholes):
            is_fixed = not isinstance(x, Input) and not any(isinstance(dim, Size) for dim in x.sizes_used())
            if is_fixed and self._constants.issuperset(x.operands):
                self._constants.add(x)
        # Tensors first, so that a size is found in a shape where possible.
        in_turn = sorted(values, key=lambda slot: values[slot].known is not None)
        self.recipes = {slot: self._recipe(values[slot], names.get(slot)) for slot in in_turn}

    @property
    def key(self) -> Hashable:
        """Two carriers with equal keys can lead to the same part."""
        return tuple(self.recipes.items()), tuple([(x.shape, x.dtype, x.weak) for x in self.inputs])

    def _recipe(self, value: Value, name: str | None) -> Recipe:
        if value.join is not None:
            return _Composite(value.join, tuple([self._recipe(part, name) for part in value.members]))
        if value in self._constants:
            return _Constant.of(value)
        if value.known is None:
            return Carried(self._position(value, name))
        items = [self._place(x) if isinstance(x, Size) else int(x) for x in map(resolve, value.known.flat)]
        return _Sizes(tuple(items), value.known.shape, value.dtype)

    def _position(self, value: Value, name: str | None) -> int:
        if value not in self._positions:
            position = self._positions[value] = self._first + len(self.arrays)
            shape = [
                "size{}.{}".format(*self._places.setdefault(dim.key, (position, axis)))
                if isinstance(dim, Size)
                else int(dim)
                for axis, dim in enumerate(map(resolve, value.shape))
            ]
            self.arrays.append(value)
            self.inputs.append(Slot("input", name, value.dtype, tuple(shape), pinned=True, weak=value.weak))
        return self._positions[value]

    def _place(self, size: Size) -> SizePlace:
        if size.key not in self._places:
            self._places[size.key] = self._position(size_value(size), "a size"), None
        return self._places[size.key]
