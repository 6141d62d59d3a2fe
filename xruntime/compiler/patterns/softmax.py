"""exp(x - max) / sum, along one axis."""

from __future__ import annotations

from xruntime.compiler.patterns.reading import Found, operands_of
from xruntime.graph.value import Value
from xruntime.primitives.reductions import Reduce, Softmax
from xruntime.primitives.views import unstretched


def _reduced_axis(value: Value, combine: str, x: Value) -> int | None:
    if isinstance(value, Reduce) and value.combine == combine and value.operands[0] is x and len(value.axes) == 1:
        return value.axes[0]
    return None


def find_softmax(quotient: Value) -> Found | None:
    powers, total = quotient.operands
    for shifted in operands_of(powers, "exp"):
        if operands_of(shifted, "subtract"):
            x, largest = shifted.operands
            axis = _reduced_axis(unstretched(total), "sum", powers)
            if axis is not None and axis == _reduced_axis(unstretched(largest), "max", x):
                inner = [powers, total, unstretched(total), shifted, largest, unstretched(largest)]
                return Found(Softmax(x, axis), inner)
    return None
