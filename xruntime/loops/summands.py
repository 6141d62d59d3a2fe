"""Moves the last ops before a sum of floats into its kernel, with the same bits."""

from __future__ import annotations

from xruntime._native import Backend, Combine, Summand
from xruntime.graph.dtypes import FLOATS
from xruntime.loops.chains import heavy_kernel
from xruntime.loops.operations import Elementwise, Literal, Operation, Reduction

# What a summand becomes when it takes in the op that makes its argument.
_LONGER = {
    (Summand.plain, "square"): Summand.square,
    (Summand.plain, "absolute"): Summand.magnitude,
    (Summand.plain, "multiply"): Summand.product,
    (Summand.square, "subtract"): Summand.squared_difference,
    (Summand.magnitude, "subtract"): Summand.absolute_difference,
}


def absorb_summands(order: list[Operation], backend: Backend) -> None:
    """Changes the sums in place. Another reader of an absorbed op computes it again, which beats a store."""
    for total in order:
        if isinstance(total, Reduction) and total.combine is Combine.sum and total.dtype in FLOATS:
            while len(total.args) == 1 and _absorb(total, total.args[0], backend):
                pass


def _absorb(total: Reduction, x: Operation, backend: Backend) -> bool:
    if not isinstance(x, Elementwise) or x.per_row or (total.summand, x.functor) not in _LONGER:
        return False
    # The order of two arguments makes no difference, and only the second can be a scalar.
    first, *second = sorted(x.args, key=lambda arg: not arg.varies_along_rows)
    if isinstance(first, Literal) or first in second:
        return False
    # An argument that a chain has in registers would have to be stored for the sum. That pays only if the
    # other is a scalar, which the chain would have to copy along the row.
    in_registers = any(isinstance(arg, Elementwise) and not heavy_kernel(backend, arg) for arg in x.args)
    if second and second[0].varies_along_rows and in_registers:
        return False
    total.summand, total.args = _LONGER[total.summand, x.functor], (first, *second)
    return True
