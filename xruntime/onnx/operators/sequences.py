"""Sequences and optionals within a model.

Each is an array of objects, which goes from task to task and which no step reads. So a sequence's length is a size,
and its tensors are never copied. Its rank says what it is. An optional that holds a sequence is just that sequence.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xruntime.errors import BoundsError, DTypeError, ShapeError
from xruntime.graph.dtypes import BOOL, INT64, OBJECT, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.float16 import as_given
from xruntime.onnx.operators.table import OPERATORS, Rule, operator
from xruntime.ops.arguments import as_axis
from xruntime.primitives.callback import call_numpy
from xruntime.primitives.known import boxed
from xruntime.primitives.maps import cast, constant, size_value

_NOTHING, _SEQUENCE, _HOLDS_A_TENSOR = range(3)  # ranks
OPERATORS["Identity"].takes_objects = True


def _on_objects(name: str, since: int) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        operator(name, since, as_given)(rule)
        OPERATORS[name].takes_objects = True
        return rule

    return register


def _sequence(x: Value) -> Value:
    if x.dtype is not OBJECT or x.ndim != _SEQUENCE:
        raise DTypeError("it needs a sequence")
    return x


def _tensor(x: Value) -> Value:
    if x.dtype is OBJECT:
        raise DTypeError("it needs a tensor, not a sequence or an optional")
    return x


def _position(given: Value | None) -> list[Value]:
    require(given is None or _tensor(given).size == 1, "a position is one integer")
    return [] if given is None else [cast(given, INT64)]


def _objects_from(function: Callable[..., Sequence[Any]], *operands: Value, rank: int = _SEQUENCE) -> Value:
    """`function` lists what the result holds."""
    return call_numpy(functools.partial(_boxing, function, rank), operands, ([None] * rank, OBJECT), is_pure=False)[0]


def _boxing(function: Callable[..., Sequence[Any]], rank: int, *arrays: NDArray) -> list[NDArray]:
    items = function(*arrays)
    return [boxed(items, (len(items), 1)[:rank])]


def _tensor_from(function: Callable[..., NDArray], *operands: Value) -> Value:
    return call_numpy(lambda *arrays: [function(*arrays)], operands, None, is_pure=False)[0]


def _place(items: NDArray, position: NDArray | None, beyond: int = 0) -> int:
    """Counted from the start. By default it is the last that is allowed."""
    place = len(items) - 1 + beyond if position is None else position.item()
    if not -len(items) <= place < len(items) + beyond:
        raise BoundsError(f"position {place} is out of bounds for a sequence of {len(items)}")
    return place + len(items) * (place < 0)


@_on_objects("SequenceEmpty", 11)
def sequence_empty(*, dtype: int = 1) -> Value:
    return _objects_from(list)


@_on_objects("SequenceConstruct", 11)
def sequence_construct(*tensors: Value) -> Value:
    if len({_tensor(x).dtype for x in tensors}) > 1:
        raise DTypeError("a sequence's tensors have one dtype")
    return _objects_from(lambda *arrays: arrays, *tensors)


@_on_objects("SequenceLength", 11)
def sequence_length(items: Value) -> Value:
    return size_value(_sequence(items).shape[0])


@_on_objects("SequenceAt", 11)
def sequence_at(items: Value, position: Value) -> Value:
    return _tensor_from(lambda arrays, place: arrays[_place(arrays, place)], _sequence(items), *_position(position))


@_on_objects("SequenceInsert", 11)
def sequence_insert(items: Value, tensor: Value, position: Value | None = None) -> Value:
    return _objects_from(_inserted, _sequence(items), _tensor(tensor), *_position(position))


def _inserted(items: NDArray, tensor: NDArray, position: NDArray | None = None) -> list[NDArray]:
    if len(items) and items[0].dtype != tensor.dtype:
        raise DTypeError(f"a sequence of {items[0].dtype} cannot take {tensor.dtype}")
    place = _place(items, position, 1)
    return [*items[:place], tensor, *items[place:]]


@_on_objects("SequenceErase", 11)
def sequence_erase(items: Value, position: Value | None = None) -> Value:
    return _objects_from(_erased, _sequence(items), *_position(position))


def _erased(items: NDArray, position: NDArray | None = None) -> list[NDArray]:
    place = _place(items, position)
    return [*items[:place], *items[place + 1 :]]


@operator("SplitToSequence", 11, as_given)
def split_to_sequence(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    require(split is None or split.ndim <= 1, "split is a length, or a list of them")
    function = functools.partial(_pieces, as_axis(axis, x.ndim), split is not None or bool(keepdims))
    return _objects_from(function, x, constant(1, INT64) if split is None else cast(split, INT64))


def _pieces(axis: int, keeps_axis: bool, x: NDArray, split: NDArray) -> list[NDArray]:
    size, lengths = x.shape[axis], split.tolist()
    if (min(lengths, default=0) < 0 or sum(lengths) != size) if split.ndim else lengths <= 0:
        raise ShapeError(f"{lengths} cannot split axis {axis} of size {size}")
    starts = np.cumsum([0, *lengths])[:-1] if split.ndim else range(0, size, lengths)
    pieces = np.split(x, starts, axis)[1:]
    return pieces if keeps_axis else [piece.squeeze(axis) for piece in pieces]


@_on_objects("ConcatFromSequence", 11)
def concat_from_sequence(items: Value, *, axis: int, new_axis: int = 0) -> Value:
    return _tensor_from(functools.partial(_joined, np.stack if new_axis else np.concatenate, axis), _sequence(items))


def _joined(join: Callable[..., NDArray], axis: int, items: NDArray) -> NDArray:
    try:
        return join(list(items), axis)
    except ValueError as error:
        raise ShapeError(str(error)) from None


@_on_objects("Optional", 15)
def optional(x: Value | None = None, *, type: str = "") -> Value:
    if x is None:
        return _objects_from(lambda: [None], rank=_NOTHING)
    return _sequence(x) if x.dtype is OBJECT else _objects_from(lambda array: [array], x, rank=_HOLDS_A_TENSOR)


def _is_nothing(x: Value | None) -> bool:
    return x is None or (x.dtype is OBJECT and x.ndim == _NOTHING)


@_on_objects("OptionalHasElement", 15)
def optional_has_element(x: Value | None = None) -> Value:
    return constant(not _is_nothing(x), BOOL)


@_on_objects("OptionalGetElement", 15)
def optional_get_element(x: Value) -> Value:
    require(not _is_nothing(x), "the optional is empty")
    return _tensor_from(lambda box: box[0, 0], x) if x.dtype is OBJECT and x.ndim == _HOLDS_A_TENSOR else x
