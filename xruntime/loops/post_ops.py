"""Recognises the epilogues that a matmul kernel can do in its registers, with the same bits."""

from __future__ import annotations

from xruntime._native import Role
from xruntime.loops.operands import Operand, Operands
from xruntime.loops.operations import Literal, Load, Operation


def _is_block(operation: Operation) -> bool:
    return isinstance(operation, Load) and operation.layout is None


def find_post_ops(
    results: list[Operation], operands: Operands
) -> tuple[Operand, Operand | None, Operand | None] | None:
    """The operands of out = maximum(block + addend, floor), if that, or less, is all that the loop does."""
    result, addend, limit = results[0], None, None
    rest = result.args[0] if result.applies("copy") else result
    if rest.applies("rectify"):
        rest, limit = rest.args[0], 0
    elif rest.applies("maximum", "at_least") and isinstance(bound := rest.args[1], Literal):
        rest, limit = rest.args[0], bound.bits
    if rest.applies("add") and rest.dtype == result.dtype:
        load, block = sorted(rest.args, key=_is_block)
        if isinstance(load, Load) and not _is_block(load):
            rest, addend = block, operands.homes[load]
    if len(results) > 1 or not _is_block(rest) or rest.dtype != result.dtype:
        return None
    floor = None if limit is None else operands.add(Operand(Role.constant, result.dtype.itemsize, bits=limit))
    return operands.homes[result], addend, floor
