"""The limits on tensors that operators make, and on those that they read as shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from xruntime.graph import sizes
from xruntime.graph.sizes import Dim, Shape, Size
from xruntime.graph.value import Value, in_order
from xruntime.onnx.limits import MAX_ELEMENTS, MAX_SHAPE_ELEMENTS, check_limit
from xruntime.ops.arguments import as_dim, as_dims
from xruntime.primitives.known import is_settled, readable
from xruntime.primitives.views import Reshape, base_of


def _elements(x: Value) -> int:
    """The count of elements in the call at hand. It adds no guard."""
    return math.prod([sizes.hint(dim) or 0 for dim in x.shape])


def _elements_for_tiny_inputs(x: Value) -> int:
    """The count of elements if no open input size were over 2: the part that the file decides, not the caller."""

    def evaluate(size: Size, *args: int) -> int:
        return min(size.hint or 0, 2) if size.op in sizes.LEAVES else sizes.evaluate(size, *args)

    done: dict[tuple[int], int] = {}
    return math.prod([max(sizes.fold(dim, done, evaluate), 0) for dim in x.shape])


def check_growth(results: Iterable[Value], operands: Iterable[Value | None]) -> None:
    """A result may be past the limit only if an operand is as large, or if the caller's sizes make it so."""
    for result in results:
        count = _elements(result)
        if count > MAX_ELEMENTS and all(x is None or _elements(x) < count for x in operands):
            check_limit(_elements_for_tiny_inputs(result), MAX_ELEMENTS, "elements in a tensor that the model sizes")


def bounded(x: Value) -> Value:
    """Checks that `x` is small enough to evaluate while planning, where reshaping a broadcast makes a full copy."""
    if not is_settled(x := readable(x)):
        copies = [v for v in in_order([x]) if isinstance(v, Reshape) and _elements(v) > _elements(base_of(v))]
        largest = max(map(_elements, [x, *copies]))
        check_limit(largest, MAX_SHAPE_ELEMENTS, "elements in a tensor that decides a shape")
    return x


def dims_of(x: Value) -> Shape:
    return as_dims(bounded(x))


def dim_of(x: Value) -> Dim:
    return as_dim(bounded(x))
