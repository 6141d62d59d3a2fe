"""Moves the cheap ops on either side of a softmax or a normalisation into its kernel, with the same bits."""

from __future__ import annotations

from collections import Counter

from xruntime.loops.operations import Literal, Load, Operation, RowKernel, RowNormalize


def absorb_neighbours(order: list[Operation], roots: list[Operation]) -> list[Operation]:
    """Returns the new roots. `order` has arguments before their readers."""
    reads = Counter([arg for operation in order for arg in operation.args] + roots)
    absorbed: dict[Operation, Operation] = {}
    for operation in order:
        operation.args = tuple([absorbed.get(arg, arg) for arg in operation.args])
        if isinstance(operation, RowKernel):
            _take_scale_and_addend(operation, reads)
        elif operation.applies("multiply", "add") and (kernel := _take_gain_or_bias(operation, reads)):
            absorbed[operation], reads[kernel] = kernel, reads[operation]
    return [absorbed.get(root, root) for root in roots]


def _take_scale_and_addend(kernel: RowKernel, reads: Counter[Operation]) -> None:
    def is_lone(operation: Operation, functor: str) -> bool:
        return reads[operation] == 1 and operation.applies(functor)

    (x,), extras = kernel.args, []
    if is_lone(x, "add") and x.args[0] is not x.args[1] and all(arg.varies_along_rows for arg in x.args):
        x, *extras = sorted(x.args, key=lambda arg: not is_lone(arg, "multiply"))
        kernel.extras = ("addend",)
    if is_lone(x, "multiply"):
        factor, scale = sorted(x.args, key=lambda arg: isinstance(arg, Literal))
        if isinstance(scale, Literal) and factor.varies_along_rows and factor not in extras:
            x, kernel.scale = factor, scale.bits
    kernel.args = (x, *extras)


def _take_gain_or_bias(operation: Operation, reads: Counter[Operation]) -> RowKernel | None:
    kernel, other = sorted(operation.args, key=lambda arg: not isinstance(arg, RowNormalize))
    if not isinstance(kernel, RowNormalize) or reads[kernel] > 1:
        return None
    if not isinstance(other, Load) or other in kernel.args or not other.varies_along_rows:
        return None
    name, before = ("gain", []) if operation.applies("multiply") else ("bias", ["gain"])
    if [extra for extra in kernel.extras if extra != "addend"] != before:
        return None
    kernel.extras, kernel.args = (*kernel.extras, name), (*kernel.args, other)
    return kernel
