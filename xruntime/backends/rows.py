"""Moves the cheap ops on either side of a softmax or a normalisation into its kernel, with the same bits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from xruntime.backends.lanes import Operation, bits_of
from xruntime.compiler.fusion import Term
from xruntime.graph.sizes import key
from xruntime.primitives.reductions import Normalize

ROW_KERNELS = ("softmax", "normalize")


@dataclass(slots=True)
class RowKernel:
    """Computes f(x * scale + addend) * gain + bias. Its operation's args are x and then the `extras`."""

    scale: int
    epsilon: int
    centred: bool
    extras: tuple[str, ...] = ()

    def details(self) -> list[int]:
        return [self.scale, self.epsilon, self.centred, *[name in self.extras for name in ("addend", "gain", "bias")]]


def absorb_neighbours(order: list[Operation], roots: list[Operation]) -> None:
    """Changes operations in place; `order` has arguments before their readers."""
    reads = Counter([arg for operation in order for arg in operation.args] + roots)

    def alone(operation: Operation, functor: str) -> bool:
        return reads[operation] == 1 and operation.kind == "run" and operation.detail == functor

    for operation in order:
        if operation.kind in ROW_KERNELS:
            (x,), kernel, extras = operation.args, _plain_kernel(operation), []
            if alone(x, "add") and x.args[0] is not x.args[1] and all(map(varies_along_rows, x.args)):
                x, *extras = sorted(x.args, key=lambda arg: not alone(arg, "multiply"))
                kernel.extras = ("addend",)
            if alone(x, "multiply"):
                factor, scale = sorted(x.args, key=lambda arg: arg.kind == "constant")
                if scale.kind == "constant" and varies_along_rows(factor) and factor not in extras:
                    x, kernel.scale = factor, scale.detail
            operation.args, operation.detail = (x, *extras), kernel
        elif operation.kind == "run" and operation.detail in ("multiply", "add"):
            unit, other = sorted(operation.args, key=lambda arg: arg.kind != "normalize")
            if unit.kind != "normalize" or reads[unit] > 1 or other.kind != "load" or other in unit.args:
                continue
            done = [name for name in unit.detail.extras if name != "addend"]
            name, before = ("gain", []) if operation.detail == "multiply" else ("bias", ["gain"])
            if done == before and varies_along_rows(other):
                unit.detail.extras += (name,)
                operation.kind, operation.args, operation.detail = unit.kind, (*unit.args, other), unit.detail


def _plain_kernel(operation: Operation) -> RowKernel:
    def bits(number: float) -> int:
        return bits_of(np.array(number, operation.dtype))

    value = operation.detail.value
    if isinstance(value, Normalize):
        return RowKernel(bits(1), bits(value.epsilon), value.centred)
    return RowKernel(bits(1), 0, False)


def varies_along_rows(operation: Operation) -> bool:
    """A run takes anything else as a scalar, where the kernel would need it copied along the row."""
    if operation.kind == "load":
        term: Term = operation.detail
        return key(term.layouts[0].strides[-1]) != 0
    return operation.kind not in ("constant", "spread")
