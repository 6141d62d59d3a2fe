"""A function of NumPy arrays in the middle of a graph. Its results may have sizes that the data decide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from xruntime.errors import ShapeError, UndeterminedError, UnsupportedError
from xruntime.graph.dtypes import INT64, DType
from xruntime.graph.scope import NEEDS_A_RUN, current_scope
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Constant, Value, current_node, in_order, interpret, size_of
from xruntime.graph.weight import Weight
from xruntime.primitives.views import with_shape

ResultType = tuple[Sequence[Dim | None], DType]  # None is a size that the data decide
_Task = TypeVar("_Task", bound=Callable[..., Sequence[Any]])

TASKS: dict[str, Callable[..., Sequence[Any]]] = {}


def task(function: _Task) -> _Task:
    """Lets a stored plan call it by name, also as a `partial` with arguments that JSON can hold."""
    TASKS[f"{function.__module__}.{function.__name__}"] = function
    return function


def may_call_numpy() -> bool:
    """False in a trace, which must stay one native call. A compiled function runs such lines as Python."""
    node = current_node.get()
    return node is not None and not node.is_traced


def call_numpy(
    function: Callable[..., Sequence[Any]], operands: Sequence[Value], *types: ResultType | None, is_pure: bool = True
) -> list[Value]:
    """From a rule: the results of `function(*arrays)`, which gives a list of arrays of these types.

    A type of None is one of which nothing is known. The function outlives the rule, so it must hold no value
    and no size. It must not write to its arguments.
    """
    node, scope = current_node.get(), current_scope.get()
    if node is None or not may_call_numpy():
        raise UnsupportedError("it is left to NumPy, since it needs the arrays' values")
    if node.is_eager or (is_pure and all(slot.weight for slot in node.reads)):
        arrays = interpret(in_order(operands), list(operands), lambda index: np.empty(0), size_of)
        results: list[Value] = [Constant(Weight(array, copy=False)) for array in function(*arrays)]
    elif scope is None or (None in types and not scope.has_data):
        raise UndeterminedError(NEEDS_A_RUN)
    else:
        results = scope.answer(function, operands) or [scope.unknown(*described) for described in filter(None, types)]
    return [_checked(x, described[0]) if described else x for x, described in zip(results, types, strict=True)]


def _checked(result: Value, shape: Sequence[Dim | None]) -> Value:
    """The guards here also tell the plan which sizes are equal."""
    message = f"the function gave shape {result.shape}, but was declared to give {tuple(shape)}"
    if result.ndim != len(shape):
        raise ShapeError(message)
    dims = [found if wanted is None else wanted for found, wanted in zip(result.shape, shape, strict=True)]
    for found, wanted in zip(result.shape, dims, strict=True):
        require(found == wanted, message)
    return with_shape(result, dims)


def computed(x: Value) -> Value:
    """The same tensor, once a run has computed it. A rule can then read its integers as sizes, with no guard."""
    return call_numpy(_unchanged, [x], (x.shape, x.dtype))[0]


@task
def _unchanged(array: Any) -> list[Any]:
    return [array]


def true_positions(mask: Value) -> Value:
    """The index of each element that is not zero, in C order: one row for each axis."""
    return call_numpy(_true_positions, [mask], ((mask.ndim, None), INT64))[0]


@task
def _true_positions(mask: Any) -> list[Any]:
    found = (mask if mask.dtype == bool else mask != 0).nonzero()
    return [found[0][None] if len(found) == 1 else np.array(found)]
