"""Checks what a caller gives for inputs and outputs, and words the errors of the native calls."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from xruntime.arrays import BY_NAME_ADVICE, argument_problems, input_array, output_array
from xruntime.errors import CallError, DTypeError, GraphError, ShapeError, StateError
from xruntime.flow.outline import UNKNOWN
from xruntime.flow.parts import PartsEngine
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Slot, user_line
from xruntime.graph.subgraph import Tensor
from xruntime.graph.value import check_rank

FROM_DATA = "depends on data, and is known only after a run; call rt(...), which returns such an output"


class _SetupError(GraphError, StateError):
    """Bindings that do not match the externals."""


class Externals(PartsEngine):
    _externals: list[tuple[str | None, Slot]]  # the inputs, then the outputs

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs, in the order in which a call takes them."""
        return [str(slot.name) for slot in self._definition.inputs]

    @property
    def output_names(self) -> list[str]:
        """The names of the outputs, in the order in which a call returns them."""
        return list(self._definition.outputs)

    def _accept(self, index: int, source: Any, dtype: Any) -> NDArray:
        convert = input_array if index < len(self._definition.inputs) else output_array
        try:
            return convert(source, dtype, repr(self._externals[index][0]))
        except (DTypeError, ShapeError) as error:
            error.args = (f"{error} (at {user_line()})",)
            raise

    def _checked_array(self, name: str, source: Any, *, copy: bool | None = True) -> NDArray:
        """An array for the input of that name, converted to its dtype and checked against its declared shape."""
        index = self.input_names.index(name)
        dtype = self._definition.inputs[index].dtype
        array = np.array(self._accept(index, source, dtype), dtype, copy=copy, order="C")
        self._check_reshape(index, array.shape, None)
        return array

    def _check_reshape(self, index: int, shape: Any, value: Any) -> tuple[tuple[int, ...], NDArray | None]:
        slot = self._definition.inputs[index]
        try:
            sizes = tuple(map(operator.index, shape))
        except TypeError:
            raise ShapeError(f"the shape of input {slot} must be a list of integers, not {shape!r}") from None
        check_input_rank(slot, sizes)
        if not all(0 <= size < 2**63 for size in sizes):
            raise ShapeError(f"the shape {sizes} of input {slot} has a size out of range")
        if slot.pinned and (fault := _difference(sizes, slot.shape)):
            declared = f"was declared {slot.labelled_shape} at {slot.where}"
            raise ShapeError(f"input {slot} has shape {sizes}, but {declared}: {fault} (at {user_line()})")
        if value is None:
            return sizes, None
        array = np.array(self._accept(index, value, slot.dtype), slot.dtype)
        if array.shape != sizes:
            self._refuse_binding(index, array.shape, sizes)
        return sizes, array

    def _refuse_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        names = self.input_names
        given = [name for name in kwargs if name != "out" or name in names[len(args) :]]
        problems = argument_problems(names, len(args), given)
        problem = "; ".join(problems) or f"out= needs one array for each of {self.output_names}"
        if len(args) == 1 and isinstance(args[0], Mapping):
            problem = f"a dict was given; {BY_NAME_ADVICE}"
        elif len(args) == 1 and isinstance(args[0], (list, tuple)) and len(args[0]) == len(names) > 1 and not kwargs:
            problem += "; for a list of arrays, use rt(*arrays)"
        raise CallError(f"the inputs are {names}, but {problem} (at {user_line()})")

    def _refuse_binding(self, index: int, found: tuple[int, ...], wanted: tuple[int, ...]) -> NoReturn:
        if UNKNOWN in wanted:
            raise _SetupError(
                f"setup cannot bind {self._externals[index][0]!r}: its shape {FROM_DATA} (at {user_line()})"
            )
        name, needed = self._externals[index][0], f"{wanted} is needed: {_difference(found, wanted)}"
        raise ShapeError(f"the array for {name!r} has shape {found}, but {needed} (at {user_line()})")

    def _refuse_tensor(self, tensor: Any, role: str) -> NoReturn:
        name = tensor.slot if isinstance(tensor, Tensor) else repr(tensor)
        raise GraphError(f"{name} is not {role} of this runtime (at {user_line()})")

    def _refuse_setup(self, index: int, problem: str) -> NoReturn:
        name = self._externals[index][0]
        raise _SetupError(f"setup needs one array for each input and output, but {name!r} {problem} (at {user_line()})")

    def _refuse_unshaped(self, index: int) -> NoReturn:
        slot = self._definition.inputs[index]
        raise StateError(f"input {slot}, declared {slot.labelled_shape}, has no shape yet: call reshape_input")

    def _refuse_value(self, index: int) -> NoReturn:
        slot = self._definition.inputs[index]
        raise StateError(f"the array bound to {slot} no longer holds the value= that reshape_input was given")


def _difference(shape: tuple[int, ...], wanted: Sequence[int | str | None]) -> str | None:
    """The first way in which a shape departs from the rank and the integers of `wanted`."""
    if len(shape) != len(wanted):
        return f"its rank must be {len(wanted)}"
    for axis, (size, pin) in enumerate(zip(shape, wanted, strict=True)):
        if isinstance(pin, int) and size != pin:
            return f"axis {axis} must be {pin}"
    return None


def check_input_rank(slot: Slot, shape: tuple[int, ...]) -> None:
    try:
        check_rank(len(shape))
    except ShapeError as error:
        raise ShapeError(f"input {slot} has shape {shape}: {error}") from None
