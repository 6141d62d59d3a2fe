"""Moves the last ops before a sum of floats into its kernel, with the same bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xruntime.backends.lanes import NATIVE_DTYPE, Operation
from xruntime.backends.rows import varies_along_rows

# These follow native/kernels/kernels.h.
_COMBINES = ("sum", "prod", "max", "min", "fmax", "fmin")
_TERMS = ((), ("square",), ("absolute",), ("multiply",), ("square", "subtract"), ("absolute", "subtract"))


@dataclass(slots=True)
class ReduceKernel:
    combine: str
    functors: tuple[str, ...] = ()  # the outermost first

    def details(self, operation: Operation) -> list[int]:
        return [_COMBINES.index(self.combine), NATIVE_DTYPE[operation.dtype], _TERMS.index(self.functors)]


def absorb_terms(order: list[Operation], is_heavy: Callable[[Operation], object]) -> None:
    """Changes the reductions in place. Another reader of an absorbed op computes it again, which beats a store."""
    for operation in order:
        if operation.kind != "reduce":
            continue
        kernel = operation.detail = ReduceKernel(operation.detail.value.combine)
        while kernel.combine == "sum" and operation.dtype.kind == "f" and len(operation.args) == 1:
            (x,) = operation.args
            if x.kind != "run" or x.per_row or (*kernel.functors, x.detail) not in _TERMS:
                break
            # The order of two makes no difference, and only the second can be a scalar.
            first, *second = sorted(x.args, key=lambda arg: not varies_along_rows(arg))
            if first.kind == "constant" or first in second:
                break
            # What is in registers had better stay there, unless a scalar would have to be copied along the row.
            if second and varies_along_rows(*second) and any(a.kind == "run" and not is_heavy(a) for a in x.args):
                break
            kernel.functors, operation.args = (*kernel.functors, x.detail), (first, *second)
